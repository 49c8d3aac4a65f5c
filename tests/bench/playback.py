"""A fake API server on loopback that serves copies of a recording, for sizes too large for a real one.

Pod number `i` runs on node `i % nodes` from the start. Further ones arrive, and are bound, over the watch.
"""

import asyncio
import uuid
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

import orjson
from aiohttp import web

from app.sandbox.process import LOOPBACK, free_port
from tests.bench import workloads

APPLICATION_SIZE = 15


@cache
def _moment(seconds):
    return (datetime(2025, 1, 1) + timedelta(seconds=seconds)).isoformat() + "Z"


class Playback:
    def __init__(self, recording, nodes, pods, queues):
        self.nodes, self.pods, self.queues = nodes, pods, queues
        self.evictions = 0
        self._recording = recording
        self._events = []  # of pods; one's position is its resource version
        self._changed = asyncio.Event()
        self._port = free_port()
        self.url = f"http://{LOOPBACK}:{self._port}"

    async def __aenter__(self):
        pod = "/api/v1/namespaces/default/pods/pod-{index}"
        app = web.Application()
        app.add_routes(
            [
                web.post(f"{pod}/binding", self._bind),
                web.post(f"{pod}/eviction", self._evict),
                web.get("/{path:.*}", self._read),
                web.route("*", "/{path:.*}", self._accept),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self._port).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def pending(self, index):
        return self._pod(self._recording.pending, index, len(self._events) + 1)

    def announce(self, change, item):
        self._events.append(b'{"type":"%s","object":%s}\n' % (change.encode(), item))
        self._changed.set()
        self._changed = asyncio.Event()

    def _pod(self, template, index, version=0, node=None):
        app = index // APPLICATION_SIZE
        return template.fill(
            name=f"pod-{index}",
            uid=uuid.UUID(int=index),
            version=version,
            node=node or f"node-{index % self.nodes}",
            app=f"app-{app}",
            created=_moment(10 * app),
            started=_moment(10 * app + index % 5),
            queue=workloads.leaf(app, self.queues),
        )

    def _node(self, index):
        return self._recording.node.fill(
            name=f"node-{index}", uid=index, version=0, zone=index % 3, created=_moment(index)
        )

    async def _bind(self, request):
        index, node = int(request.match_info["index"]), orjson.loads(await request.read())["target"]["name"]
        for template in (self._recording.bound, self._recording.running):
            self.announce("MODIFIED", self._pod(template, index, len(self._events) + 1, node))
        return web.json_response({}, status=201)

    async def _evict(self, request):
        self.evictions += 1
        index = int(request.match_info["index"])
        self.announce("DELETED", self._pod(self._recording.running, index, len(self._events) + 1))
        return web.json_response({}, status=201)

    async def _accept(self, request):
        """Reviews of Usher's rights, events, patches and the usage history."""
        return web.json_response({"metadata": {"resourceVersion": "1"}, "status": {"allowed": True}})

    async def _read(self, request):
        if "watch" in request.query:
            return await self._watch(request)
        if "limit" not in request.query:  # no list: discovery, or the usage history
            return web.json_response({"message": "not found"}, status=404)
        count, render = {
            "/api/v1/pods": (self.pods, lambda index: self._pod(self._recording.running, index)),
            "/api/v1/nodes": (self.nodes, self._node),
            "/api/v1/namespaces": (1, lambda _: b'{"metadata":{"name":"default","uid":"default"}}'),
        }.get(request.path, (0, None))
        start = int(request.query.get("continue", 0))
        end = min(count, start + int(request.query["limit"]))
        is_proof = request.path == "/api/v1/pods" and request.query["limit"] == "1"  # of having caught up
        version = str(len(self._events) if is_proof else 0)
        metadata = orjson.dumps({"resourceVersion": version, "continue": str(end) if end < count else ""})
        items = b",".join(render(index) for index in range(start, end))
        return web.Response(body=b'{"metadata":%s,"items":[%s]}' % (metadata, items))

    async def _watch(self, request):
        events = self._events if request.path == "/api/v1/pods" else []
        sent, response = int(request.query["resourceVersion"]), web.StreamResponse()
        await response.prepare(request)
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(int(request.query["timeoutSeconds"])):
                while True:
                    if news := events[sent:]:
                        sent += len(news)
                        await response.write(b"".join(news))
                    else:
                        await (self._changed if events is self._events else asyncio.Event()).wait()
        return response
