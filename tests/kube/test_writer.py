"""Outcomes under faults. What the writes do to a real API server is in tests/e2e/test_writes.py."""

from types import SimpleNamespace

import pytest
from aiohttp import web

from app.config.settings import Settings
from app.kube import events
from app.kube.decode import decode_pod
from app.kube.writer import Writer
from app.model import names
from app.model.gang import GangSpec, TaskGroup
from app.model.instructions import (
    Annotate,
    Announce,
    Bind,
    CreatePlaceholder,
    Evict,
    Fence,
    Nominate,
    Show,
    Ungate,
    Wake,
)
from app.model.refusals import NoRoom
from tests.fakes import cut, failure, pod_object, running, until

pytestmark = pytest.mark.anyio

POD = decode_pod(pod_object("p"))
NO_ROOM = NoRoom({"cpu": 1000}, 0, {})
PODS = "/api/v1/namespaces/ns/pods"
PATH = f"{PODS}/p"
EVENTS = "/api/v1/namespaces/ns/events"


@pytest.fixture
def standing():
    return SimpleNamespace(leads=True, stale=False)


@pytest.fixture
async def writer(api, inbox, standing):
    writer = Writer(api.client, inbox, "me", Settings, lambda: standing.leads, lambda: standing.stale)
    async with running(writer.run(), writer.editor.run(), writer.recorder.run()):
        yield writer


def over_budget(**headers):
    causes = [{"reason": "DisruptionBudget", "message": "it needs 3 healthy pods"}]
    status = {"kind": "Status", "code": 429, "message": "cannot evict", "details": {"causes": causes}}
    return web.json_response(status, status=429, headers=headers)


def overloaded():
    return web.Response(status=429, text="too many requests", headers={"Retry-After": "1"})


async def outcome(inbox):
    await until(lambda: inbox.calls)
    [(event, *_)] = inbox.calls
    return event


@pytest.mark.parametrize(
    ("replies", "fresh", "expected"),
    [
        pytest.param([{}], None, "bind_succeeded", id="created"),
        pytest.param([failure(404)], None, "pod_gone", id="deleted"),
        pytest.param([failure(403)], None, "bind_failed", id="forbidden"),
        pytest.param([failure(429, retry_after=1), {}], None, "bind_succeeded", id="throttled-briefly"),
        pytest.param([failure(429, retry_after=9)], None, "bind_failed", id="throttled-for-long"),
        pytest.param([failure(504)], None, "bind_unknown", id="server-time-out"),
        pytest.param([cut], None, "bind_unknown", id="cut"),
        pytest.param([failure(409)], pod_object("p", version="2"), "bind_conflicted", id="changed"),
        pytest.param([failure(409)], pod_object("p", "other"), "pod_gone", id="a-namesake"),
        pytest.param([failure(409)], failure(404), "pod_gone", id="deleted-since"),
        pytest.param([failure(409)], failure(500), "bind_unknown", id="cannot-look"),
        pytest.param([failure(409)], pod_object("p"), "bind_unknown", id="a-storage-error-as-409"),
    ],
)
async def test_the_outcome_of_a_bind(api, inbox, writer, replies, fresh, expected):
    api.script("POST", f"{PATH}/binding", *replies)
    api.script("GET", PATH, fresh)
    writer.perform(Bind(POD, "n"))
    assert await outcome(inbox) == expected
    assert len(api.seen("POST")) == len(replies)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        pytest.param({}, "eviction_accepted", id="accepted"),
        pytest.param(over_budget(), "eviction_refused", id="a-budget"),
        pytest.param(over_budget(**{"Retry-After": "10"}), "eviction_refused", id="a-budget-out-of-date"),
        pytest.param(failure(404), "pod_gone", id="gone"),
    ],
)
async def test_the_outcome_of_an_eviction(api, inbox, writer, reply, expected):
    api.script("POST", f"{PATH}/eviction", reply)
    writer.perform(Evict(POD))
    assert await outcome(inbox) == expected
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        pytest.param([cut, {}], "eviction_accepted", id="cut"),
        pytest.param([failure(504), failure(429), failure(404)], "pod_gone", id="landed-late"),
        pytest.param([failure(500) for _ in range(7)], "eviction_refused", id="a-lasting-fault"),
        pytest.param([*(overloaded() for _ in range(10)), {}], "eviction_accepted", id="throttled"),
        pytest.param([failure(429), over_budget()], "eviction_refused", id="throttled-then-a-budget"),
        pytest.param([failure(429) for _ in range(11)], "eviction_refused", id="throttled-for-ever"),
    ],
)
async def test_an_eviction_in_doubt_or_throttled_is_repeated(
    api, inbox, writer, monkeypatch, replies, expected
):
    monkeypatch.setattr("app.kube.writer.backoff", lambda *_: 0)
    api.script("POST", f"{PATH}/eviction", *replies)
    writer.perform(Evict(POD))
    assert await outcome(inbox) == expected
    assert len(api.requests) == len(replies)


async def test_a_throttled_eviction_waits_as_long_as_the_server_asks(api, inbox, writer):
    api.script("POST", f"{PATH}/eviction", overloaded())
    writer.perform(Evict(POD))
    assert await outcome(inbox) == "eviction_accepted"
    assert api.requests[1].at - api.requests[0].at >= 1


@pytest.mark.parametrize("status", [429, 503])
async def test_an_eviction_that_nobody_needs_any_more_is_not_repeated(api, inbox, writer, status):
    inbox.engine.wants_eviction = lambda uid: not api.requests
    api.script("POST", f"{PATH}/eviction", failure(status))
    writer.perform(Evict(POD))
    assert await outcome(inbox) == "eviction_refused"
    assert len(api.requests) == 1


async def test_a_stale_view_stops_an_eviction_that_was_already_decided(api, inbox, writer, standing):
    writer.perform(Evict(POD))
    standing.stale = True
    assert await outcome(inbox) == "eviction_refused"
    assert not api.requests


async def test_a_placeholder_that_exists_is_no_failure(api, inbox, writer):
    group = TaskGroup("g", 1, {"pods": 1})
    api.script("POST", PODS, failure(409, reason="AlreadyExists"), failure(409, "the quota was modified"))
    for count in (1, 2):
        writer.perform(CreatePlaceholder(POD, group, GangSpec((group,)), POD))
        await until(lambda count=count: len(api.requests) == count)
    await until(lambda: inbox.calls)
    assert inbox.calls == [("placeholder_failed", POD.uid, "the quota was modified")]


async def test_edits_are_coalesced_and_retried_until_done(api, writer):
    api.script("PATCH", f"{PATH}/status", failure(500), cut)
    for edit in [Wake(POD, "n"), Wake(POD), Annotate(POD, {"a": "1"}), Annotate(POD, {"b": "2"})]:
        writer.perform(edit)
    await until(lambda: not len(writer.editor))
    assert [request.path for request in api.requests] == [f"{PATH}/status", PATH, *[f"{PATH}/status"] * 2]
    assert api.requests[1].body["metadata"]["annotations"] == {"a": "1", "b": "2"}
    assert api.requests[-1].body["status"] == {"nominatedNodeName": "n"}


async def test_a_retry_waits_as_long_as_the_server_asks(api, writer):
    api.script("PATCH", PATH, failure(429, retry_after=1))
    writer.perform(Ungate(POD))
    await until(lambda: not len(writer.editor))
    assert api.requests[1].at - api.requests[0].at >= 1


async def test_a_bind_cancels_a_waiting_wake_and_nomination(api, inbox, writer):
    writer.perform(Nominate(POD, "n"))
    writer.perform(Wake(POD))
    writer.perform(Bind(POD, "n"))
    await until(lambda: inbox.calls and not len(writer.editor))
    assert [request.verb for request in api.requests] == ["POST"]


async def test_a_standby_writes_nothing_and_keeps_only_fences_for_its_return(api, inbox, writer, standing):
    api.script("PATCH", PATH, pod_object("p", version="2"))
    standing.leads = False
    for write in [Bind(POD, "n"), Evict(POD), Wake(POD), Fence(POD), Announce(POD, "Why", "because")]:
        writer.perform(write)
    await until(lambda: len(inbox.calls) == 2)
    assert {event for event, *_ in inbox.calls} == {"bind_failed", "eviction_refused"}
    assert not api.requests

    writer.abandon()
    standing.leads = True
    await until(lambda: not len(writer.editor))
    assert [list(request.body["metadata"]["annotations"]) for request in api.requests] == [[names.FENCE]]
    assert inbox.calls[-1] == ("fenced", POD._replace(version="2"))


async def test_a_backlog_of_events_is_bounded_and_delays_no_other_reason(api, writer, monkeypatch):
    monkeypatch.setattr(events, "QUEUE_LIMIT", 1000)
    for number in range(1500):
        writer.perform(Announce(POD._replace(uid=str(number)), "Waiting", "for quota"))
    writer.perform(Announce(POD, "Preempted", "by another"))
    await until(lambda: any(request.body["reason"] == "Preempted" for request in api.requests))
    assert len(api.requests) < 100
    assert writer.recorder.dropped == 500


async def test_only_the_latest_waiting_message_is_sent_and_it_is_cut_to_the_limit(api, writer):
    writer.perform(Announce(POD, "Waiting", "out of date"))
    writer.perform(Announce(POD, "Waiting", "é" * 2000))
    await until(lambda: api.requests)
    assert api.requests[0].body["message"] == "é" * 510 + "..."


async def test_an_expired_event_is_created_again(api, writer):
    writer.perform(Announce(POD, "Waiting", "for quota"))
    await until(lambda: api.requests)
    api.script("PATCH", f"{EVENTS}/{api.requests[0].body['metadata']['name']}", failure(404))
    writer.perform(Announce(POD, "Waiting", "for quota"))
    await until(lambda: [request.verb for request in api.requests] == ["POST", "PATCH", "POST"])


def gated_pod(version):
    pod = pod_object("p", version=version)
    pod["spec"]["schedulingGates"] = [{"name": names.GATE}]
    return pod


@pytest.mark.parametrize(("refusal", "reason"), [(NO_ROOM, "Unschedulable"), (None, "SchedulingGated")])
async def test_only_the_latest_mark_is_written_and_it_reads_back(api, writer, refusal, reason):
    for each in (None, NO_ROOM, refusal):
        writer.perform(Show(POD, each))
    await until(lambda: not len(writer.editor))
    [request] = api.requests
    assert request.path == f"{PATH}/status"
    assert request.body["metadata"] == {"uid": POD.uid, "resourceVersion": POD.version}
    assert [each["reason"] for each in request.body["status"]["conditions"]] == [reason]
    marked = decode_pod(gated_pod("2") | {"status": request.body["status"]})
    assert (marked.shown, marked.failed_attempt) == (refusal is not None, None)


@pytest.mark.parametrize(
    ("fresh", "versions"),
    [
        pytest.param(gated_pod("7"), [POD.version, "7"], id="still-gated"),
        pytest.param(pod_object("p", version="7"), [POD.version], id="ungated"),
        pytest.param(failure(404), [POD.version], id="gone"),
    ],
)
async def test_a_pod_that_has_changed_is_marked_only_if_it_is_still_gated(api, writer, fresh, versions):
    api.script("PATCH", f"{PATH}/status", failure(409))
    api.script("GET", PATH, fresh)
    writer.perform(Show(POD, NO_ROOM))
    await until(lambda: not len(writer.editor))
    assert [request.body["metadata"]["resourceVersion"] for request in api.seen("PATCH")] == versions


async def test_ungating_cancels_a_waiting_mark(api, writer):
    writer.perform(Show(POD, NO_ROOM))
    writer.perform(Ungate(POD))
    await until(lambda: not len(writer.editor))
    assert [request.path for request in api.requests] == [PATH]


@pytest.mark.parametrize(("node", "written"), [("n", "n"), ("", None)], ids=["set", "cleared"])
async def test_only_the_latest_nomination_is_written(api, writer, node, written):
    writer.perform(Nominate(POD, "earlier"))
    writer.perform(Nominate(POD, node))
    await until(lambda: not len(writer.editor))
    assert [request.body["status"] for request in api.requests] == [{"nominatedNodeName": written}]


async def test_a_nomination_is_given_up_once_the_pod_is_bound(api, writer):
    bound = pod_object("p", version="2")
    bound["spec"]["nodeName"] = "n"
    api.script("PATCH", f"{PATH}/status", failure(422))
    api.script("GET", PATH, bound)
    writer.perform(Nominate(POD, "n"))
    await until(lambda: not len(writer.editor))
    assert [request.verb for request in api.requests] == ["PATCH", "GET"]
