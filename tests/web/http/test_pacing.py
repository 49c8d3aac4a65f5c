import asyncio
import json
import random

import pytest

from app.web.http import pacing
from app.web.http.pacing import Pacer, Recent, in_order
from app.web.http.replies import json_reply
from tests.web.api.served import P, Served

pytestmark = pytest.mark.anyio


@pytest.fixture
def tiny_slices(monkeypatch):
    monkeypatch.setattr(pacing, "SLICE_SECONDS", -1)


async def test_sorting_in_pieces_sorts():
    numbers = random.Random(1).choices(range(500), k=2345)
    assert await Pacer().run(in_order(numbers, lambda number: -number)) == sorted(numbers, reverse=True)


@pytest.mark.usefixtures("tiny_slices")
async def test_iterators_become_lists_at_any_depth():
    reply = await json_reply(
        Pacer(), {"a": iter([{"b": iter([])}, 2]), "c": {"children": iter([1])}, "d": None}
    )
    body = b"".join([part async for part in reply.body_iterator])
    assert json.loads(body) == {"a": [{"b": []}, 2], "c": {"children": [1]}, "d": None}


@pytest.mark.parametrize(("free_below", "runs"), [(-1, 1), (60, 3)], ids=["costly", "cheap"])
async def test_only_a_costly_result_is_reused(monkeypatch, free_below, runs):
    monkeypatch.setattr(pacing, "_ALWAYS_FRESH_SECONDS", free_below)
    monkeypatch.setattr(pacing, "_REST_FACTOR", 10**9)
    started = []

    def job():
        started.append(sum(range(10**6)))
        yield
        return len(started)

    recent = Recent(Pacer(), job)
    assert max(await asyncio.gather(*(recent.get() for _ in range(3)))) == runs


@pytest.mark.usefixtures("tiny_slices")
@pytest.mark.parametrize(
    "path",
    [
        "/debug/fullstatedump",
        "/metrics",
        f"{P}/usage/users",
        "/usher/v1/applications",
        "/usher/v1/nodes",
        "/usher/v1/queues",
        "/usher/v1/waiting",
        "/usher/v1/explain/default/stuck",
    ],
)
async def test_the_cluster_may_change_between_slices(path):
    world = Served(placementrules=[{"name": "provided", "create": True}]).node("n", cpu=3)
    world.pod("stuck", 99, "q0")
    chance = random.Random(path)

    def churn(step):
        world.pod(f"p{step}", 1, f"q{chance.randrange(6)}")
        if len(world.pods) > 12:
            world.delete(chance.choice(list(world.pods)[1:]))
        if "spare" in world.nodes:
            world.remove_node("spare")
        else:
            world.node("spare", cpu=0.5)
        world.run(3)

    for step in range(20):
        churn(-step - 1)
    async with world.client() as client:
        reading, turns = asyncio.create_task(client.get(path)), 0
        while not reading.done():
            turns += 1
            if turns < 60:
                churn(turns)
            await asyncio.sleep(0)
    assert turns > 5
    assert reading.result().status_code == 200
    assert path == "/metrics" or reading.result().json()
