"""Streams need a real listener: only there does a reader hang up."""

import asyncio
import json
from contextlib import AsyncExitStack

import httpx
import pytest

from app.web.http.listener import Address, Listener
from tests.fakes import until
from tests.web.api.served import Served

pytestmark = pytest.mark.anyio
STREAM = "/ws/v1/events/stream"


@pytest.fixture
def world():
    return Served().node("first").node("second")


@pytest.fixture
async def client(world):
    listener = Listener(Address("127.0.0.1", 0))
    serving = asyncio.create_task(listener.serve(world.api))
    async with httpx.AsyncClient(
        base_url=f"http://{listener.address}", trust_env=False, timeout=30
    ) as client:
        yield client
    serving.cancel()
    await asyncio.gather(serving, return_exceptions=True)


async def test_a_stream_gives_the_instance_the_last_records_then_new_ones(world, client):
    async with client.stream("GET", STREAM, params={"count": 1}) as response:
        lines = response.aiter_lines()
        assert json.loads(await anext(lines)) == {"InstanceUUID": world.status.events.instance}
        assert json.loads(await anext(lines))["objectID"] == "second"
        world.node("third")
        assert json.loads(await anext(lines))["objectID"] == "third"


@pytest.mark.parametrize("setting", ["max_streams", "max_streams_per_host"])
async def test_streams_past_a_limit_are_refused_until_one_closes(world, client, setting):
    world.set(**{setting: 2})
    async with AsyncExitStack() as streams:
        responses = [await streams.enter_async_context(client.stream("GET", STREAM)) for _ in range(3)]
        assert [response.status_code for response in responses] == [200, 200, 503]
        assert b"Too many streaming connections" in await responses[2].aread()
    await until(lambda: not world.status.streams)
    async with client.stream("GET", STREAM) as response:
        assert response.status_code == 200


async def test_a_reader_that_the_ring_overtakes_is_cut_off_and_not_given_a_gap(world, client):
    world.set(event_capacity=3)
    async with client.stream("GET", STREAM) as response:
        lines = response.aiter_lines()
        await anext(lines)
        for index in range(4):
            world.node(f"n{index}")
        assert [line async for line in lines] == []
