"""The checker must catch a breach of each promise by each feature, and pass the closest innocent history."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.chaos import promises, reservations
from tests.chaos.facts import DEVICES, ENDED_BY_OWNER, PLACEHOLDER, WHOLE_GANG
from tests.chaos.history import History
from tests.chaos.layout import H100, T4
from tests.e2e.harness.faults import gang

ANN, BOB = {"user": "ann"}, {"user": "bob"}
ANY_GPU, DEVICE = {"cpu": 0, "gpus": 1}, {"cpu": 0, "devices": 1}
AN_H100 = ANY_GPU | {"model": "h100"}


def full(**users):
    return History(**users).run("b1 b2 b3 b4")


def two_flavors(most=8, **options):
    return History(most, **options).node("t")


def whole(size):
    return {"app": "gang", "annotations": {WHOLE_GANG: str(size)}}


def cases(table):
    return pytest.mark.parametrize(("history", "expected"), table.values(), ids=table)


def found(history):
    """In whatever order the events came."""
    return [violation.partition(":")[0] for violation in promises.judge(history.events[::-1]).violations]


OVER, PARTIAL, NEEDLESS, PASSED = ["overshoot"], ["partial start"], ["needless eviction"], ["passed over"]

QUOTAS = {
    "fills-a-quota": (History(2).run("a1 b1"), []),
    "passes-a-parent": (History(2).run("a1 b1 b2"), OVER),
    "takes-a-finished-pods-quota": (History(2).run("a1 b1").finish("a1").run("b2"), []),
    "binds-before-it-is-freed": (History(2).run("a1 b1 b2").finish("a1"), OVER),
    "a-lower-limit-on-its-way": (History(3).run("a1").configure(1, in_force=False).run("b1"), []),
    "a-lower-limit-in-force": (History(3).run("a1").configure(1, in_force=True).run("b1"), OVER),
    "fills-a-users-limit": (History(ann=1).run("a1", **ANN).run("b1 b2", **BOB), []),
    "passes-a-users-limit": (History(ann=1).run("a1 b1", **ANN), OVER),
    "each-user-has-a-limit": (History(ann=2, each=1).run("a1 a2", **ANN).run("b1", **BOB).run("b2"), []),
    "passes-each-users-limit": (History(ann=2, each=1).run("a1 b1", **BOB), OVER),
    "goes-on-in-another-flavor": (two_flavors({H100: 1}).run("b1", **ANY_GPU).run("b2", "t", **ANY_GPU), []),
    "passes-a-flavors-max": (two_flavors({H100: 1}).run("b1 b2", **ANY_GPU), OVER),
    "passes-a-users-flavor": (History(ann={H100: 1}).run("b1 b2", **ANY_GPU, **ANN), OVER),
    "forgets-a-removed-nodes-flavor": (
        History({H100: 1})
        .node("m", "h100")
        .run("b1", "m", **ANY_GPU)
        .node("m", "h100", "DELETED")
        .run("b2", **ANY_GPU),
        OVER,
    ),
    "fills-a-device-max": (History({DEVICES: 2}).run("b1", devices=2), []),
    "passes-a-device-max": (History({DEVICES: 1}).run("b1", devices=2), OVER),
    "a-gang-passes-a-max": (History(2).run("b1 b2 b3", **whole(2)), OVER),
    "a-placeholder-passes-a-users-limit": (
        History(ann=1).pods("b1", **ANN).run("b2 b3", app="b1", annotations={PLACEHOLDER: "true"}),
        OVER,
    ),
    "backfill-passes-a-max": (
        History(1).run("b1", run_time=60).pods("b2").reserves("b2").run("b3", run_time=5),
        OVER,
    ),
}


@cases(QUOTAS)
def test_no_quota_is_passed(history, expected):
    assert found(history) == expected


def reserving(history, small, large, names="b0"):
    """Two small pods ran when the large ask reserved, and one of them has ended."""
    history.run("b1 b2", run_time=60, **small).pods(names, **{"app": "gang", **large})
    return history.reserves("gang").finish("b1")


TWO_H100S = AN_H100 | {"gpus": 2}
WAITS = {
    "backfill-ends-in-time": (reserving(History(), {}, {"cpu": 4}).run("b3", run_time=60), []),
    "backfill-ends-too-late": (reserving(History(), {}, {"cpu": 4}).later(1).run("b3", run_time=60), PASSED),
    "takes-the-reserved-node": (reserving(History(), {}, {"cpu": 4}).run("b3"), PASSED),
    "takes-another-node": (reserving(two_flavors(), {}, {"cpu": 4}).run("b3", "t"), []),
    "takes-what-a-gang-leaves": (reserving(History(), {}, whole(3), "b7 b8 b9").run("b3"), []),
    "takes-a-gangs-room": (reserving(History(), {}, whole(3), "b7 b8 b9").run("b3 b4"), PASSED),
    "takes-a-queues-quota": (reserving(History(2), {}, {"cpu": 2}).run("b3"), PASSED),
    "takes-a-users-quota": (reserving(History(ann=2), ANN, ANN | {"cpu": 2}).run("b3", **ANN), PASSED),
    "is-another-user": (reserving(History(ann=2), ANN, ANN | {"cpu": 2}).run("b3", **BOB), []),
    "takes-a-flavors-quota": (
        reserving(History({H100: 2}).node("m", "h100"), AN_H100, TWO_H100S).run("b3", **ANY_GPU),
        PASSED,
    ),
    "takes-another-flavor": (
        reserving(two_flavors({H100: 2}), AN_H100, TWO_H100S).run("b3", "t", **ANY_GPU),
        [],
    ),
    "takes-a-reserved-device": (reserving(History(), DEVICE, {"devices": 2}).run("b3", **DEVICE), PASSED),
    "takes-no-device": (reserving(History(), DEVICE, {"devices": 2}).run("b3"), []),
}


@cases(WAITS)
def test_no_ask_is_passed_over(history, expected):
    assert found(history) == expected


def backfilled(seconds):
    return History().pods("b0", cpu=4).run("b1", run_time=60).later(seconds)


def borrowed(shape, history=None):
    return (history or History()).run("b1 b2", **shape).run("b3 b4")


def evicted_for_gang(history):
    return history.run("b1", **ANY_GPU).pods("a1 a2", **whole(2), **ANY_GPU).evict("b1")


EVICTIONS = {
    "for-a-guarantee": (full().pods("a1 a2").evict("b1 b2"), []),
    "for-a-parents-quota": (History(2).run("b1 b2").pods("a1").evict("b1"), []),
    "for-nobody": (full().evict("b1"), NEEDLESS),
    "deletes-outright": (full().remove("b1"), NEEDLESS),
    "deleted-by-its-owner": (History().run("b1", annotations={ENDED_BY_OWNER: "true"}).remove("b1"), []),
    "one-too-many": (full().pods("a1").evict("b1 b2"), NEEDLESS),
    "past-the-guarantee": (full().pods("a1 a2 a3").evict("b1 b2 b3"), NEEDLESS),
    "beside-free-room": (History().run("b1 b2 b3").pods("a1").evict("b1"), NEEDLESS),
    "beside-room-that-may-be-held": (History().run("b1 b2 b3").pods("b4 a1").evict("b1"), []),
    "takes-the-victim-below-its-own": (History(2).run("a1 a2").pods("b1").evict("a1"), NEEDLESS),
    "the-need-just-ended": (full().pods("a1").finish("b4").fault().evict("b1"), []),
    "the-need-ended-long-ago": (full().pods("a1").finish("b4").fault().fault().evict("b1"), NEEDLESS),
    "for-a-user-within-a-limit": (full(ann=1).pods("a1", **ANN).evict("b1"), []),
    "for-a-user-at-a-limit": (
        History(ann=1).run("b1 b2 b3").run("b4", **ANN).pods("a1", **ANN).evict("b1"),
        NEEDLESS,
    ),
    "for-a-flavor": (borrowed(ANY_GPU).pods("a1", **ANY_GPU).evict("b1"), []),
    "for-a-flavors-max": (History({H100: 1}).run("b1", **ANY_GPU).pods("a1", **ANY_GPU).evict("b1"), []),
    "past-a-flavors-guarantee": (borrowed(ANY_GPU).pods("a1 a2", **ANY_GPU).evict("b1 b2"), NEEDLESS),
    "past-it-once-the-first-victim-is-gone": (
        borrowed(ANY_GPU).pods("a1 a2", **AN_H100).evict("b1").remove("b1").evict("b2"),
        NEEDLESS,
    ),
    "a-pod-with-no-gpu": (borrowed(ANY_GPU).pods("a1", gpus=1).evict("b3"), NEEDLESS),
    "beside-another-flavor": (borrowed(ANY_GPU, two_flavors()).pods("a1", **ANY_GPU).evict("b1"), NEEDLESS),
    "a-gang-passes-the-other-flavors-max": (evicted_for_gang(two_flavors({T4: 1}, h100s=2)), []),
    "a-gang-lacks-room-in-the-other-flavor": (
        evicted_for_gang(two_flavors(h100s=2).run("b2", "t", **ANY_GPU)),
        [],
    ),
    "a-gang-fits-the-other-flavor": (evicted_for_gang(two_flavors(h100s=2)), NEEDLESS),
    "in-a-flavor-that-is-not-owed": (
        borrowed(ANY_GPU, two_flavors()).run("b5 b6", "t", **ANY_GPU).pods("a1", **ANY_GPU).evict("b5"),
        NEEDLESS,
    ),
    "for-the-cpu-beside-a-gpu": (full().node("t").pods("a1", gpus=1, model="h100").evict("b1"), []),
    "for-a-device": (borrowed(DEVICE).pods("a1", devices=1).evict("b1"), []),
    "past-a-device-guarantee": (borrowed(DEVICE).pods("a1 a2", **DEVICE).evict("b1 b2"), NEEDLESS),
    "a-pod-with-no-device": (borrowed(DEVICE).pods("a1", devices=1).evict("b3"), NEEDLESS),
    "beside-a-free-device": (History().run("b1", **DEVICE).pods("a1", **DEVICE).evict("b1"), NEEDLESS),
    "a-gang-whole": (History().run("b1 b2 b3 b4", **whole(4)).pods("a1").evict("b1 b2 b3 b4"), []),
    "a-gang-for-nobody": (History().run("b1 b2", **whole(2)).evict("b1 b2"), NEEDLESS),
    "for-a-gang": (full().pods("a1 a2", **whole(2)).evict("b1 b2"), []),
    "for-a-gang-that-lacks-members": (full().pods("a1", **whole(2)).evict("b1"), NEEDLESS),
    "backfill-that-overstays": (backfilled(70).evict("b1"), []),
    "backfill-that-keeps-its-time": (backfilled(65).evict("b1"), NEEDLESS),
    "an-overstayer-in-nobodys-way": (
        History().pods("b0").run("b1", run_time=60).later(70).evict("b1"),
        NEEDLESS,
    ),
    "an-overstayer-that-came-first": (
        History().run("b1", run_time=60).later(5).pods("b0", cpu=4).later(70).evict("b1"),
        NEEDLESS,
    ),
}


@cases(EVICTIONS)
def test_no_eviction_is_needless(history, expected):
    assert found(history) == expected


IDLE = {
    "fits": (History().run("b1").pods("a1"), ["a1"]),
    "no-quota": (History(1).run("b1").pods("a1"), []),
    "no-room": (full().pods("a1"), []),
    "a-user-at-a-limit": (History(ann=1).run("b1", **ANN).pods("b2", **ANN), []),
    "behind-another-users-limit": (
        History(ann=1).run("b1", **ANN).pods("b2", **ANN).pods("b3", **BOB),
        ["b3"],
    ),
    "its-flavor-is-at-its-max": (two_flavors({H100: 1}).run("b1", **ANY_GPU).pods("b2", **AN_H100), []),
    "another-flavor-is-free": (two_flavors({H100: 1}).run("b1", **ANY_GPU).pods("b2", **ANY_GPU), ["b2"]),
    "no-device-is-free": (two_flavors().run("b1", devices=2).pods("b2", **DEVICE), []),
    "a-device-is-free": (History().run("b1", **DEVICE).pods("b2", **DEVICE), ["b2"]),
    "a-gang-that-fits": (History().run("b1").pods("a1", annotations=gang(3)), ["a1"]),
    "a-gang-that-does-not": (History().run("b1").pods("a1", annotations=gang(4)), []),
    "a-gang-fits-no-one-flavor": (two_flavors().pods("b1 b2 b3", **whole(3), **ANY_GPU), []),
    "the-room-may-be-reserved": (History().run("b1").pods("b2", cpu=4).pods("a1"), []),
    "the-quota-may-be-reserved": (History(2).run("b1").pods("b2", cpu=2).pods("b3"), []),
    "the-device-may-be-reserved": (
        History().run("b1", **DEVICE).pods("b2", devices=2).pods("b3", **DEVICE),
        [],
    ),
    "a-reservation-keeps-one-node": (
        two_flavors(12).run("b1").run("b2", "t").pods("b3", cpu=4).pods("a1"),
        ["a1"],
    ),
    "a-reservation-keeps-what-it-needs": (
        History().run("b1", devices=2).pods("b2", devices=1).pods("a1"),
        ["a1"],
    ),
    "what-never-fits-reserves-nothing": (History().pods("b1", cpu=5).pods("a1"), ["a1"]),
}


@cases(IDLE)
def test_no_room_is_idle(history, expected):
    assert reservations.idle(history.world) == expected


STARTS = {
    "fits": (History().run("a1").run("b1 b2 b3", **whole(3)), []),
    "without-room": (History().run("a1 a2").run("b1 b2", **whole(3)), PARTIAL),
    "task-groups-without-quota": (History(2).run("b1", annotations=gang(3)), PARTIAL),
    "without-its-users-quota": (History(ann=2).run("b1", **whole(3), **ANN), PARTIAL),
    "without-room-in-its-flavor": (two_flavors().run("b1", **whole(3), **ANY_GPU), PARTIAL),
    "with-its-devices": (History().run("b1", **whole(2), **DEVICE), []),
    "without-its-devices": (History().run("b1", **whole(3), **DEVICE), PARTIAL),
}


@cases(STARTS)
def test_no_gang_starts_in_part(history, expected):
    assert found(history) == expected


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param(History().run("b1 b2", **whole(2)), [], id="runs"),
        pytest.param(History().pods("b1 b2", **whole(2)), [], id="waits"),
        pytest.param(History().pods("b2", **whole(2)).run("b1", **whole(2)), ["b1"], id="started-in-part"),
        pytest.param(History().run("b1 b2", **whole(2)).evict("b1 b2"), [], id="evicted-whole"),
        pytest.param(History().run("b1 b2", **whole(2)).evict("b1"), ["b2"], id="evicted-in-part"),
        pytest.param(History().run("b1 b2", **whole(2)).finish("b1"), [], id="one-finished"),
    ],
)
def test_broken_gangs(history, expected):
    assert promises.broken(history.events) == expected


def test_the_judge_loads_none_of_ushers_code():
    probe = "import sys, tests.chaos.promises; print([m for m in sys.modules if m.split('.')[0] == 'app'])"
    assert subprocess.check_output([sys.executable, "-c", probe], cwd=Path(__file__).parents[2]) == b"[]\n"
