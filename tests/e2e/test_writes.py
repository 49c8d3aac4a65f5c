"""Each kind of write against the real API server, whose preconditions the core relies on."""

from functools import partial

import pytest

from app.config.settings import Settings
from app.kube.client import Client
from app.kube.credentials import load_credentials
from app.kube.decode import decode_pod
from app.kube.writer import Writer
from app.model import names
from app.model.gang import GangOutcome
from app.model.instructions import (
    Annotate,
    Announce,
    Bind,
    DeletePlaceholder,
    Evict,
    FailPod,
    Fence,
    Ungate,
    Wake,
)
from app.model.pod import Receipt, User
from app.model.topology import TopologyRequest
from app.sandbox import build
from tests.fakes import RecordingInbox, running, until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def write(cluster):
    """Performs one instruction to its end, and returns what the core was told."""
    load = partial(load_credentials, cluster.plane.kubeconfig)
    client, inbox = Client(await load(), load), RecordingInbox()
    writer = Writer(client, inbox, "me", Settings, lambda: True, lambda: False)

    async def write(instruction):
        inbox.calls.clear()
        writer.perform(instruction)
        await until(lambda: inbox.calls if isinstance(instruction, Bind | Evict) else not len(writer.editor))
        return list(inbox.calls)

    async with running(writer.run(), writer.editor.run(), writer.recorder.run()):
        yield write
    await client.close()


def idle_pod(cluster, **fields):
    return decode_pod(cluster.add_pod("p", scheduler="nobody", **fields))


async def test_a_fence_voids_an_older_binding_and_a_binding_carries_the_receipt(cluster, write):
    pod, receipt = idle_pod(cluster), Receipt("root.a", "app", User("ann", ("staff",)), 12.0, True)
    [(event, fenced)] = await write(Fence(pod))
    assert event == "fenced"
    assert await write(Bind(pod, "n")) == [("bind_conflicted", fenced)]
    topology = TopologyRequest("example.com/rack", needs_levels=True)
    bind = Bind(fenced, "n", receipt, GangOutcome.STARTED, topology)
    assert await write(bind) == [("bind_succeeded", pod.uid)]
    bound = decode_pod(cluster.pod("p"))
    assert (bound.node_name, bound.receipt, bound.gang.topology) == ("n", receipt, topology)
    assert cluster.pod("p")["metadata"]["annotations"][names.GANG_OUTCOME] == "started"


async def test_no_write_touches_a_namesake(cluster, write):
    cluster.add_node("n")
    cluster.wait_running(cluster.add_pod("p", node="n"))
    actual = decode_pod(cluster.pod("p"))
    old = actual._replace(uid="00000000-0000-0000-0000-000000000000")
    for instruction in [
        *(Bind(old, "n"), Wake(old), Wake(old, "n"), Ungate(old), Fence(old), Annotate(old, {"a": "b"})),
        *(Evict(old), DeletePlaceholder(old), FailPod(old, "Why", "because")),
    ]:
        assert await write(instruction) == [("pod_gone", old.uid)], instruction
    assert decode_pod(cluster.pod("p")) == actual


async def test_one_patch_wakes_and_nominates(cluster, write):
    await write(Wake(idle_pod(cluster), "n"))
    woken = decode_pod(cluster.pod("p"))
    assert (woken.woken, woken.nominated_node) == (True, "n")


async def test_ungating_leaves_other_gates_and_is_safe_to_repeat(cluster, write):
    pod = idle_pod(cluster, schedulingGates=[{"name": "example.com/other"}, {"name": names.GATE}])
    for _ in range(2):
        await write(Ungate(pod))
        assert cluster.pod("p")["spec"]["schedulingGates"] == [{"name": "example.com/other"}]


async def test_a_pod_that_changed_is_still_failed(cluster, write):
    pod = idle_pod(cluster)
    await write(Wake(pod))
    await write(FailPod(pod, "GangTimeout", "it took too long"))
    status = cluster.pod("p")["status"]
    assert (status["phase"], status["reason"]) == ("Failed", "GangTimeout")


async def test_a_pod_that_was_bound_meanwhile_is_not_failed_and_can_be_evicted(cluster, write):
    cluster.add_node("n")
    pod = idle_pod(cluster)
    await write(Bind(pod, "n"))
    await write(FailPod(pod, "GangTimeout", "it took too long"))
    assert cluster.pod("p")["status"]["phase"] != "Failed"
    assert await write(Evict(pod)) == [("eviction_accepted", pod.uid)]
    cluster.wait_gone("p")


async def test_a_repeated_event_is_counted(cluster, write):
    pod = idle_pod(cluster)
    path = "/api/v1/namespaces/default/events"

    def counts():
        events = cluster.client.request("GET", path)["items"]
        return [event["count"] for event in events if event["involvedObject"].get("uid") == pod.uid]

    for count in (1, 2):
        await write(Announce(pod, "Waiting", "x" * 5000))
        await until(lambda count=count: counts() == [count])


async def test_the_429_of_a_budget_is_a_refusal_at_once(cluster, write):
    cluster.add_node("n")
    cluster.wait_running(cluster.add_pod("p", node="n", labels={"tier": "web"}))
    cluster.create(build.disruption_budget("web", {"tier": "web"}, minAvailable=1))
    [(event, _, problem)] = await write(Evict(decode_pod(cluster.pod("p"))))
    assert event == "eviction_refused"
    assert "disruption budget" in problem
