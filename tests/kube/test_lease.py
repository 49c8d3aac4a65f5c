import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

from app.kube import lease as leases
from app.kube.lease import LeaseFollower
from tests.fakes import failure, hang, running, until

pytestmark = pytest.mark.anyio

PATH = "/apis/coordination.k8s.io/v1/namespaces/ns/leases/scheduler"


def held_by(holder, age=0):
    renewed = (datetime.now(UTC) - timedelta(seconds=age)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {"spec": {"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 15}}


async def caught_up():
    pass


@pytest.fixture
async def follower(api, monkeypatch):
    monkeypatch.setattr(leases, "POLL_SECONDS", 0.01)
    return LeaseFollower(api.client.pool(1), "ns", "scheduler", "usher-1")


@pytest.mark.parametrize(
    ("lease", "leads"),
    [
        pytest.param(lambda: held_by("usher-1_abc"), True, id="its-own-scheduler"),
        pytest.param(lambda: held_by("usher-10_abc"), False, id="a-longer-host-name"),
        pytest.param(lambda: held_by(""), False, id="released"),
        pytest.param(lambda: held_by("usher-1_abc", age=13), False, id="no-longer-renewed"),
        pytest.param(lambda: failure(404), False, id="deleted"),
        pytest.param(lambda: failure(500), True, id="one-failed-look"),
    ],
)
async def test_whether_a_leader_still_leads(api, follower, lease, leads):
    api.script("GET", PATH, held_by("usher-1_abc"), lease(), hang)
    looks = []
    async with running(follower.run(caught_up, lambda: looks.append(follower.leads()))):
        await until(lambda: len(looks) == 2)
    assert looks == [True, leads]


async def test_a_process_that_was_frozen_does_not_lead_when_it_thaws(api, follower, monkeypatch):
    api.script("GET", PATH, held_by("usher-1_abc"), hang)
    looked = asyncio.Event()
    async with running(follower.run(caught_up, looked.set)):
        await looked.wait()
        assert follower.leads()
        thawed = time.monotonic() + leases.CONFIRMED_SECONDS
        with monkeypatch.context() as later:
            later.setattr(time, "monotonic", lambda: thawed)
            assert not follower.leads()


async def test_it_leads_only_once_the_watch_has_caught_up(api, follower):
    api.script("GET", PATH, held_by("usher-1_abc"), hang)
    current = asyncio.Event()
    async with running(follower.run(current.wait, lambda: None)):
        await until(lambda: follower.holder)
        assert not follower.leads()
        current.set()
        await until(follower.leads)


@pytest.mark.parametrize(("holder", "lost"), [("usher-1_abc", [0, 1, 0]), ("other_abc", [0, 0, 0])])
async def test_only_a_leader_loses_sight_of_the_lease_and_not_for_long(
    api, follower, monkeypatch, holder, lost
):
    api.script("GET", PATH, held_by(holder), failure(500), hang)
    looks = []
    async with running(follower.run(caught_up, lambda: looks.append(time.monotonic()))):
        await until(lambda: len(looks) == 2)

    def has_lost_sight_after(seconds):
        with monkeypatch.context() as later:
            later.setattr(time, "monotonic", lambda: looks[0] + seconds)
            return follower.has_lost_sight()

    assert list(map(has_lost_sight_after, (0, 5, 60))) == lost


@pytest.mark.parametrize(("transitions", "proofs"), [((1, 1, 1), 1), ((1, 1, 3), 2)])
async def test_a_slow_proof_goes_on_across_looks_until_the_lease_changes_hands(
    api, follower, monkeypatch, transitions, proofs
):
    monkeypatch.setattr(leases, "CONFIRMED_SECONDS", 0.5)
    own = held_by("usher-1_abc")["spec"]
    api.script("GET", PATH, *({"spec": own | {"leaseTransitions": n}} for n in transitions), hang)
    begun, looks = [], []

    async def catch_up():
        begun.append(True)
        await until(lambda: len(api.requests) == len(transitions))

    async with running(follower.run(catch_up, lambda: looks.append(follower.leads()))):
        await until(lambda: len(looks) == 3)
    assert (looks, len(begun)) == ([False, False, True], proofs)
