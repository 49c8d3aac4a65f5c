"""The real `usher serve` at the limits of Kubernetes, with a playback for API server and scheduler."""

import asyncio
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import aiohttp
import orjson

from tests.bench import workloads
from tests.bench.core import SAMPLE
from tests.bench.playback import Playback
from tests.bench.recording import record
from tests.e2e.harness.usher import queue
from tests.e2e.harness.waiting import eventually

PODS_PER_NODE = 30
WAVE = 100  # pods that arrive together
STARVED = queue("starved", guaranteed=workloads.NODE_CORES, properties={"preemption.delay": "1ms"})


def scale(rig):
    recording = record(rig.plane.client)
    for _ in rig.each_run():
        for size, nodes, queues in [("small", 500, 100), ("large", 5000, 1000)]:
            nodes, queues = rig.scaled(nodes, 10), rig.scaled(queues)
            playback = Playback(recording, nodes, nodes * PODS_PER_NODE, queues)
            with _serving(playback) as call:
                yield from _run(rig, size, playback, call)


def _run(rig, size, playback, call):
    tree, kubeconfig = workloads.tree(playback.queues, STARVED), rig.plane.write_kubeconfig(url=playback.url)
    with rig.usher(tree, f"scale-{size}", kubeconfig) as usher:
        arrivals = min(rig.scaled(2000), 2 * playback.nodes)  # what the nodes have room for
        cpu = usher.cpu_seconds()
        with usher.profiled():
            call(_schedule(playback, usher.extender_url, arrivals))
        yield f"scale.{size}.cpu_ms", (usher.cpu_seconds() - cpu) / arrivals * 1000
        if size == "small":
            return
        for trial in () if rig.profiles else (_reload, _preempt, _dump):
            with usher.watched():
                trial(usher, playback, call)
            yield f"scale.stall.{trial.__name__.strip('_')}_ms", usher.longest_stall * 1000
        yield "scale.memory_mib", usher.peak_mebibytes()
        yield "scale.ready_seconds", usher.seconds_to_ready
    bare_list = [sys.executable, "-m", "tests.bench.bare_list", playback.url]
    yield "scale.list_seconds", float(subprocess.check_output(bare_list))


async def _schedule(playback, url, count):
    """As the scheduler does: filter one pod at a time, and bind in the background."""

    async def post(verb, body):
        async with session.post(f"{url}/{verb}", data=body, raise_for_status=True) as response:
            return orjson.loads(await response.read())

    async def bind(pod, node):
        reply = await post(
            "bind", orjson.dumps({"PodUID": orjson.loads(pod)["metadata"]["uid"], "Node": node})
        )
        assert not reply["Error"], reply

    async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as binds:
        for start in range(0, count, WAVE):
            wave = {}
            for index in range(start, min(count, start + WAVE)):
                wave[index] = playback.pending(playback.pods + index)
                playback.announce("ADDED", wave[index])
            for index, pod in wave.items():
                first = index * SAMPLE
                offered = [
                    f"node-{i % playback.nodes}" for i in range(first, first + min(SAMPLE, playback.nodes))
                ]
                request = b'{"Pod":%s,"NodeNames":%s}' % (pod, orjson.dumps(offered))
                async with asyncio.timeout(60):
                    while not (passed := (await post("filter", request))["NodeNames"]):  # noqa: ASYNC110
                        await asyncio.sleep(0.01)  # it outran its turn
                binds.create_task(bind(pod, passed[0]))


def _reload(usher, playback, call):
    """Every leaf's max changes."""
    usher.write_queues(workloads.tree(playback.queues, STARVED, leaf_max=90_000))
    eventually(lambda: usher.log().count("loaded the configuration") == 2, 120, "the reload")
    time.sleep(2)  # for the work that it leaves to be done in slices


def _preempt(usher, playback, call):
    """A pod under its guarantee needs half a node, and every node is nearly full."""

    async def submit():
        pod = orjson.loads(playback.pending(2 * playback.pods))
        urgent = workloads.build.pod("urgent", workloads.NODE_CORES // 2, queue="root.starved", app="urgent")
        pod["metadata"]["labels"], pod["spec"] = urgent["metadata"]["labels"], urgent["spec"]
        playback.announce("ADDED", orjson.dumps(pod))

    call(submit())
    eventually(lambda: playback.evictions, 120, "an eviction")


def _dump(usher, playback, call):
    plain = {"Accept-Encoding": "identity"}
    with usher.http.stream("GET", "/ws/v1/fullstatedump", headers=plain, follow_redirects=True) as response:
        size = sum(map(len, response.raise_for_status().iter_raw()))
    assert size > 100 * playback.pods


@contextmanager
def _serving(playback):
    """Gives a function that runs a coroutine on the playback's own loop, and waits for it."""

    def call(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    call(playback.__aenter__())
    try:
        yield call
    finally:
        call(playback.__aexit__())
        loop.call_soon_threadsafe(loop.stop)
