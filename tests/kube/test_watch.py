import asyncio
import json

import pytest
from aiohttp import web

from app.kube import watch as watching
from app.kube.decode import decode_node
from app.kube.mirrors import FactsMirror, PodMirror
from app.kube.watch import Watch
from tests.fakes import failure, pod_object, running, until

pytestmark = pytest.mark.anyio


def page(*items, version="10", more=""):
    return {"metadata": {"resourceVersion": version, "continue": more}, "items": list(items)}


def stream(*events, tail=b"", stays_open=False):
    """Sends each event in two pieces, as a network may."""

    async def reply(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for kind, item in events:
            line = json.dumps({"type": kind, "object": item}).encode() + b"\n"
            await response.write(line[:20])
            await asyncio.sleep(0.002)
            await response.write(line[20:])
        await response.write(tail)
        if stays_open:
            await asyncio.Future()
        return response

    return reply


def bookmark(version):
    return "BOOKMARK", {"metadata": {"resourceVersion": version}}


def node(uid, cpu="4", version="1"):
    metadata = {"name": "n", "uid": uid, "resourceVersion": version}
    return {"metadata": metadata, "status": {"allocatable": {"cpu": cpu}}}


def told(inbox):
    return [(event, getattr(about, "uid", about)) for event, about in inbox.calls]


@pytest.fixture
async def watch(api, inbox):
    return Watch(api.client.pool(0), "pods", "/pods", PodMirror(inbox))


async def test_lists_by_pages_then_resumes_from_the_last_event_or_bookmark(api, inbox, watch):
    api.script("GET", "/pods", page(pod_object("a"), more="next"), failure(503), page(pod_object("b")))
    api.script("WATCH", "/pods", stream(("DELETED", pod_object("a", version="11"))), stream(bookmark("15")))
    async with running(watch.run()):
        await until(lambda: len(api.seen("WATCH")) == 3)
    assert [request.query.get("continue") for request in api.seen("GET")] == [None, "next", "next"]
    assert [request.query["resourceVersion"] for request in api.seen("WATCH")] == ["10", "11", "15"]
    assert told(inbox) == [("pod_seen", "uid-a"), ("pod_seen", "uid-b"), ("pod_gone", "uid-a")]
    assert not watch.health.stale


async def test_pages_shrink_while_objects_are_large_and_nothing_is_lost(api, inbox, watch, monkeypatch):
    monkeypatch.setattr(watching, "PAGE_BYTES", 50_000)
    pods = [pod_object(f"p{index}") | {"padding": "x" * 60_000 * (index < 2)} for index in range(9)]

    async def reply(request):
        start = int(request.query.get("continue", 0))
        end = start + int(request.query["limit"])
        return web.json_response(page(*pods[start:end], more=str(end) if end < len(pods) else ""))

    api.script("GET", "/pods", *[reply] * 9)
    async with running(watch.run()):
        await until(watch.listed.is_set)
    assert [int(request.query["limit"]) for request in api.seen("GET")] == [250, 62, 15, 3, 1, 1, 1, 2, 4]
    assert told(inbox) == [("pod_seen", f"uid-p{index}") for index in range(9)]


@pytest.mark.parametrize("expiry", [lambda: failure(410), lambda: stream(("ERROR", {"code": 410}))])
async def test_after_a_410_a_fresh_list_reveals_deletes_and_a_reused_name(api, inbox, watch, expiry):
    api.script("GET", "/pods", page(pod_object("p", "old")), page(pod_object("p", "new"), version="20"))
    api.script("WATCH", "/pods", expiry())
    async with running(watch.run()):
        await until(lambda: len(api.seen("WATCH")) == 2)
    assert told(inbox) == [("pod_seen", "old"), ("pod_seen", "new"), ("pod_gone", "old")]
    assert (watch.health.relists, api.seen("WATCH")[1].query["resourceVersion"]) == (1, "20")


async def test_a_list_removes_what_the_core_held_before_it_but_not_what_came_during_it(api, inbox, watch):
    async def outrun_by_a_webhook(request):
        inbox.engine.uids.add("during")
        return web.json_response(page())

    inbox.engine.uids.add("before")
    api.script("GET", "/pods", outrun_by_a_webhook)
    async with running(watch.run()):
        await watch.listed.wait()
    assert told(inbox) == [("pod_gone", "before")]


async def test_an_expired_continue_token_starts_the_list_again(api, inbox, watch):
    api.script("GET", "/pods", page(pod_object("a"), more="next"), failure(410), page(pod_object("b")))
    async with running(watch.run()):
        await watch.listed.wait()
    assert told(inbox) == [("pod_seen", "uid-a"), ("pod_seen", "uid-b"), ("pod_gone", "uid-a")]


async def test_an_event_cut_short_is_asked_for_again(api, watch):
    api.script("GET", "/pods", page())
    api.script("WATCH", "/pods", stream(bookmark("12"), tail=b'{"type": "ADD'))
    async with running(watch.run()):
        await until(lambda: len(api.seen("WATCH")) == 2)
        assert watch.health.stale
    assert api.seen("WATCH")[1].query["resourceVersion"] == "12"


async def test_a_silent_watch_is_stale_until_data_flows_again(api, watch, monkeypatch):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 1)
    monkeypatch.setattr(watching, "SILENCE_SECONDS", 1.1)
    flowing = asyncio.Event()

    async def held_back(request):
        await flowing.wait()
        return await stream(bookmark("11"), stays_open=True)(request)

    api.script("GET", "/pods", page())
    api.script("WATCH", "/pods", stream(stays_open=True), held_back)
    async with running(watch.run()):
        await until(lambda: len(api.seen("WATCH")) == 2)
        assert watch.health.stale
        flowing.set()
        await until(lambda: not watch.health.stale)


async def test_an_undecodable_pod_keeps_its_last_facts_and_stops_no_other(api, inbox, watch):
    broken = pod_object("a", version="2") | {"spec": {"containers": 7}}
    api.script("GET", "/pods", page(pod_object("a")), page(broken, pod_object("b")))
    api.script("WATCH", "/pods", failure(410))
    async with running(watch.run()):
        await until(lambda: watch.health.relists)
    assert told(inbox) == [("pod_seen", "uid-a"), ("pod_seen", "uid-b")]
    assert watch.health.skipped == 1


def test_a_new_version_alone_matters_only_for_an_unbound_pod(inbox):
    mirror = PodMirror(inbox)
    for version, where in [("1", ""), ("2", ""), ("3", "n"), ("4", "n")]:
        mirror.put(json.dumps(pod_object("a", version=version, node=where)).encode())
    assert [facts.version for _, facts in inbox.calls] == ["1", "2", ""]


def test_a_heartbeat_is_not_passed_on_but_a_change_or_a_namesake_is(inbox):
    mirror = FactsMirror(inbox, decode_node)
    for item in [node("one"), node("one", version="2"), node("one", cpu="8"), node("two", cpu="8")]:
        mirror.put(json.dumps(item).encode())
    assert [(event, facts.capacity["cpu"]) for event, facts in inbox.calls] == [
        ("seen", 4000),
        ("seen", 8000),
        ("gone", 8000),
        ("seen", 8000),
    ]


async def quiet(request):
    await asyncio.sleep(0.6 * int(request.query["timeoutSeconds"]))
    return await stream()(request)


def added(name, version, **how):
    return stream(("ADDED", pod_object(name, version=version)), **how)


@pytest.mark.parametrize(
    ("present", "replies", "lists"),
    [
        pytest.param("20", [added("a", "20", stays_open=True)], 0, id="busy"),
        pytest.param("20", [added("a", "12"), stream(bookmark("20"), stays_open=True)], 0, id="a-bookmark"),
        pytest.param("20", [quiet], 1, id="only-quiet"),
        pytest.param("20", [stream(bookmark("12")), quiet], 1, id="an-old-bookmark"),
        pytest.param("5", [quiet], 1, id="etcd-was-restored"),
    ],
)
async def test_catching_up_takes_the_present_version_or_a_list(api, inbox, watch, present, replies, lists):
    api.script("GET", "/pods", page(), page(version=present), page(pod_object("a"), version=present))
    api.script("WATCH", "/pods", stream(stays_open=True), *replies)
    async with running(watch.run()):
        await until(lambda: api.seen("WATCH"))
        await asyncio.wait_for(watch.catch_up(), 10)
        assert told(inbox) == [("pod_seen", "uid-a")]
        assert (watch.health.relists, watch.health.errors) == (lists, 0)


async def test_a_watch_at_the_present_version_is_left_alone(api, watch):
    api.script("GET", "/pods", page(), page())
    async with running(watch.run()):
        await until(lambda: api.seen("WATCH"))
        await asyncio.wait_for(watch.catch_up(), 10)
    assert [request.verb for request in api.requests] == ["GET", "WATCH", "GET"]


async def test_a_list_that_began_before_the_question_proves_nothing(api, inbox, watch):
    async def overtaken(request):
        await until(lambda: len(api.seen("GET")) == 2)
        return web.json_response(page())

    api.script("GET", "/pods", overtaken, page(version="20"))
    api.script("WATCH", "/pods", *[added("a", "20", stays_open=True)] * 2)
    async with running(watch.run()):
        await until(lambda: api.requests)
        await asyncio.wait_for(watch.catch_up(), 10)
        assert told(inbox) == [("pod_seen", "uid-a")]


async def test_a_long_list_is_worth_a_watch_that_lasts_until_a_bookmark(api, watch):
    probe = {"metadata": {"resourceVersion": "20", "remainingItemCount": 5000}}
    api.script("GET", "/pods", page(), probe)
    api.script("WATCH", "/pods", stream(stays_open=True), stream(bookmark("20"), stays_open=True))
    async with running(watch.run()):
        await until(lambda: api.seen("WATCH"))
        await asyncio.wait_for(watch.catch_up(), 10)
    assert api.seen("WATCH")[1].query["timeoutSeconds"] == "3"
