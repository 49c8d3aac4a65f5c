"""A scripted API server on loopback, and a stand-in for the core that only records what it is told."""

import asyncio
import json
import time
from collections import defaultdict, deque
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web

from app.config.loading import default_configuration
from app.core.engine import Engine
from app.kube.client import Client
from app.kube.credentials import Credentials


async def until(check, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.005)
    return result


@asynccontextmanager
async def running(*jobs):
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome


def pod_object(name, uid=None, version="1", node="", **metadata):
    return {
        "metadata": {
            "name": name,
            "namespace": "ns",
            "uid": uid or f"uid-{name}",
            "resourceVersion": version,
            "creationTimestamp": "2026-01-01T00:00:00Z",
            **metadata,
        },
        "spec": {"nodeName": node, "containers": [{"name": "main"}]},
    }


def failure(code, message="no", retry_after=None, reason=""):
    headers = {"Retry-After": str(retry_after)} if retry_after else {}
    return web.json_response(
        {"kind": "Status", "code": code, "message": message, "reason": reason}, status=code, headers=headers
    )


async def hang(request):
    await asyncio.Future()


async def cut(request):
    request.transport.abort()
    return web.Response()


class Request(NamedTuple):
    verb: str
    path: str
    query: dict
    body: dict | None
    authorization: str | None
    at: float


class FakeApi:
    """Gives each scripted reply once, in order. After that a watch hangs and anything else gets `{}`."""

    def __init__(self):
        self.requests = []
        self.token = "first"  # what the client finds when it loads its credentials again
        self._scripts = defaultdict(deque)

    def script(self, verb, path, *replies):
        """A reply is a dict, a Response or an async handler. The verb of a watch is WATCH."""
        self._scripts[verb, path].extend(replies)

    def seen(self, verb):
        return [request for request in self.requests if request.verb == verb]

    async def __aenter__(self):
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.client = Client(await self._credentials(), self._credentials)
        return self

    async def __aexit__(self, *_):
        await self.client.close()
        await self._runner.cleanup()

    async def stop_listening(self):
        for site in self._runner.sites:
            await site.stop()

    async def _credentials(self):
        return Credentials(self.url, f"Bearer {self.token}")

    async def _handle(self, request):
        verb = "WATCH" if "watch" in request.query else request.method
        body = json.loads(await request.read() or "null")
        authorization = request.headers.get("Authorization")
        self.requests.append(
            Request(verb, request.path, dict(request.query), body, authorization, time.monotonic())
        )
        script = self._scripts[verb, request.path]
        reply = script.popleft() if script else hang if verb == "WATCH" else {}
        if isinstance(reply, dict):
            return web.json_response(reply)
        return reply if isinstance(reply, web.StreamResponse) else await reply(request)


class RecordingEngine:
    """Any method that is not set on it is an event: `calls` gets its name and arguments, less the time."""

    def __init__(self):
        self.calls = []
        self.uids = set()
        self.instructions = []
        self.ready = True
        real = Engine(default_configuration().partition, (), 0)
        self.view, self.listen = real.view, real.listen  # for Status

    def wants_eviction(self, uid):
        return True

    def pod_uids(self):
        return set(self.uids)

    def take_instructions(self):
        taken, self.instructions = self.instructions, []
        return taken

    def __getattr__(self, name):
        def event(*arguments):
            self.calls.append((name, *arguments[:-1]))

        return event


class RecordingInbox:
    def __init__(self):
        self.engine = RecordingEngine()
        self.calls = self.engine.calls

    def tell(self, event, *arguments):
        event(*arguments, 0.0)
