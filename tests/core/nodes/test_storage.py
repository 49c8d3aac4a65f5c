import random

import pytest

from app.core.nodes.storage import filters
from app.core.nodes.storage.needs import OTHER_ZONE
from app.model import storage as s
from app.model.constraints import NodeTerm, Requirement
from app.model.refusals import ClaimProblem, MissingClaim, UnusableClaim
from tests.core.nodes.builders import cache_of, node, pod
from tests.core.world import selecting

ONCE, ONE_POD = frozenset({"ReadWriteOnce"}), frozenset({"ReadWriteOncePod"})
ZONE = "topology.kubernetes.io/zone"
LOCAL = s.StorageClassFacts("local", waits_for_consumer=True)
CLOUD = s.StorageClassFacts("cloud", "disks", waits_for_consumer=True)


def within(key, *values):
    return (NodeTerm((Requirement(key, "In", values),)),)


def claim(name="data", storage_class="local", size=1, modes=ONCE, namespace="ns", **fields):
    fields.setdefault("phase", s.BOUND if fields.get("volume") else s.PENDING)
    return s.ClaimFacts(namespace, name, traits=s.VolumeTraits(storage_class, size, modes), **fields)


def volume(name, on="", size=1, storage_class="local", modes=ONCE, key="host", **fields):
    traits = s.VolumeTraits(storage_class, size, modes)
    return s.VolumeFacts(name, within(key, on) if on else None, traits, **{"available": True, **fields})


def using(*claims, name="probe"):
    return pod()._replace(uid=name, name=name, claims=claims)


def cluster(*objects):
    cache = cache_of(
        node("a", host="a", **{ZONE: "x"}), node("b", host="b", **{ZONE: "y"}), node("c", host="c")
    )
    for facts in (LOCAL, CLOUD, *objects):
        cache.storage.put(facts)
    return cache


def passing(cache, probe):
    """Every form of the question must give the same answer."""
    names = [name for name in "abc" if cache.check(probe, name) is None]
    assert sorted(cache.fitting(probe)) == names
    assert sum(cache.diagnose(probe).values()) == 3 - len(names)
    assert set(names) <= set(cache.closest(probe))
    assert not any(cache.audit())
    return "".join(names)


@pytest.mark.parametrize(
    ("objects", "problem"),
    [
        ([claim(storage_class="typo")], (ClaimProblem.NO_CLASS, "typo")),
        ([claim(storage_class="")], (ClaimProblem.NOT_BOUND,)),
        ([claim(storage_class="now"), s.StorageClassFacts("now", "disks")], (ClaimProblem.NOT_BOUND,)),
        ([claim(volume="v", phase=s.PENDING), volume("v")], (ClaimProblem.NOT_BOUND,)),
        ([claim(volume="v")], (ClaimProblem.VOLUME_LOST, "v")),
        ([claim(volume="v", phase=s.LOST), volume("v")], (ClaimProblem.VOLUME_LOST, "v")),
        ([claim(size=2), volume("v")], (ClaimProblem.NO_VOLUME, "local")),
        ([claim(), volume("v", available=False)], (ClaimProblem.NO_VOLUME, "local")),
        ([claim(), volume("v", deleting=True)], (ClaimProblem.NO_VOLUME, "local")),
        ([claim(), volume("v", modes=ONE_POD)], (ClaimProblem.NO_VOLUME, "local")),
        ([claim(selector=selecting(disk="fast")), volume("v")], (ClaimProblem.NO_VOLUME, "local")),
        (
            [claim(uid="new"), volume("v", claim=s.ClaimReference("ns", "data", "old"))],
            (ClaimProblem.NO_VOLUME, "local"),
        ),
        ([claim(), volume("v")], None),
        ([claim(storage_class="cloud")], None),
        ([s.ClaimFacts("ns", "data", "of an old snapshot")], None),
    ],
)
def test_what_rules_out_every_node(objects, problem):
    assert cluster(*objects).storage.obstacle(using("data")) == (problem and UnusableClaim("data", *problem))


def test_a_claim_that_is_missing_or_being_deleted():
    for cache in (cluster(), cluster(claim(deleting=True))):
        assert cache.storage.obstacle(using("data")) == MissingClaim("data")


@pytest.mark.parametrize(
    ("objects", "nodes"),
    [
        ([claim(volume="v"), volume("v", "b")], "b"),
        ([claim(volume="v"), volume("v", labels={ZONE: "x"})], "ac"),
        ([claim(volume="v"), volume("v", labels={"failure-domain.beta.kubernetes.io/zone": "y__z"})], "bc"),
        ([claim(size=2), volume("v", "a"), volume("w", "b", 3)], "b"),
        ([claim(), volume("v", "a"), volume("w", "b", claim=s.ClaimReference("ns", "data"))], "b"),
        ([claim(storage_class="cloud")], "abc"),
        ([claim(storage_class="cloud", selected_node="b")], "b"),
        ([claim(storage_class="z"), s.StorageClassFacts("z", "disks", True, within(ZONE, "y"))], "b"),
        ([claim(storage_class="cloud"), s.CsiDriverFacts("disks", True)], ""),
        (
            [
                claim(storage_class="cloud", size=5),
                s.CsiDriverFacts("disks", True),
                s.CapacityFacts("ns", "1", "cloud", selecting(host="a"), 4),
                s.CapacityFacts("ns", "2", "cloud", selecting(host="b"), 5),
                s.CapacityFacts("ns", "3", "cloud", None, 9),
                volume("v", "c", 5, "cloud"),
            ],
            "bc",
        ),
        ([claim(storage_class="cloud"), s.CsiNodeFacts("a", {"disks": 0, "other": 5})], "bc"),
    ],
)
def test_where_a_claim_can_go(objects, nodes):
    assert passing(cluster(*objects), using("data")) == nodes


def test_a_zone_is_named_as_the_obstacle():
    cache = cluster(claim(volume="v"), volume("v", labels={ZONE: "x"}))
    assert cache.diagnose(using("data")) == {OTHER_ZONE: 1}


def test_each_claim_of_a_pod_needs_a_volume_of_its_own_and_the_smallest_is_taken():
    disks = [volume("a9", "a", 9), volume("a2", "a", 2), volume("b9", "b", 9)]
    assert passing(cluster(claim("large", size=5), claim("small"), *disks), using("large", "small")) == "a"


def test_a_seated_pod_keeps_its_volume_from_others_until_it_leaves():
    cache = cluster(claim("1"), claim("2"), volume("v", "a"))
    first, second = using("1", name="first"), using("2")
    assert cache.check(second, "a", beside=[first]) == filters.NO_VOLUME
    cache.seat(first, "a")
    assert passing(cache, second) == ""
    assert cache.check(first, "a", without=[first]) is cache.check(second, "a", without=[first]) is None
    assert passing(cache, using("1")) == "a"  # it would share the claim
    cache.unseat(first, "a")
    assert passing(cache, second) == "a"


def test_when_the_scheduler_binds_another_volume_the_one_counted_on_is_free_again():
    cache = cluster(claim("1"), claim("2"), volume("v", "a"), volume("w", "a", 2))
    cache.seat(using("1", name="first"), "a")
    cache.storage.put(volume("w", "a", 2, claim=s.ClaimReference("ns", "1")))
    assert passing(cache, using("2")) == "a"


def test_a_claim_for_one_pod_is_freed_only_by_evicting_its_user():
    cache = cluster(claim(volume="v", modes=ONE_POD), volume("v"))
    user, probe = using("data", name="user"), using("data")
    assert cache.check(probe, "a", beside=[user]).predicate == "VolumeRestrictions"
    cache.seat(user, "a")
    assert passing(cache, probe) == ""
    assert [cache.check(probe, name).eviction_helps for name in "ab"] == [True, False]
    assert (list(cache.closest(probe)), cache.check(probe, "a", without=[user])) == (["a"], None)


def test_a_shared_volume_takes_one_attach_slot():
    claims = [claim(name, "cloud") for name in "123"]
    cache = cluster(*claims, s.CsiNodeFacts("a", {"disks": 2}))
    first, second = using("1", name="first"), using("1", "2", name="second")
    cache.seat(first, "a")
    cache.seat(second, "a")
    assert (passing(cache, using("2")), passing(cache, using("3"))) == ("abc", "bc")
    assert cache.check(using("3"), "a", without=[first]).eviction_helps
    assert cache.check(using("3"), "a", without=[second]) is None
    assert not cache.check(using(*"123"), "a").eviction_helps


def test_without_storage_classes_an_unbound_claim_may_go_anywhere():
    cache, probe = cluster(claim(storage_class="unknown")), using("data")
    cache.storage.set_readable(s.STORAGE_CLASSES, False)
    assert (cache.storage.obstacle(probe), passing(cache, probe)) == (None, "abc")
    assert cache.storage.needs(probe).unreadable == s.STORAGE_CLASSES


@pytest.mark.parametrize("seed", range(20))
def test_a_node_never_seats_more_claims_than_it_has_volumes(seed):
    dice = random.Random(seed)
    cache, disks, seated = cluster(*(claim(str(index)) for index in range(8))), {}, {}
    for step in range(100):
        probe = using(name := str(dice.randrange(8)), name=name)
        if dice.random() < 0.1:
            disks[step] = dice.choice("abc")
            cache.storage.put(volume(f"v{step}", disks[step]))
        elif name in seated:
            cache.unseat(probe, seated.pop(name))
        else:
            spare = [each for each in "abc" if [*disks.values()].count(each) > [*seated.values()].count(each)]
            assert passing(cache, probe) == "".join(spare)
            if spare:
                seated[name] = dice.choice(spare)
                cache.seat(probe, seated[name])
