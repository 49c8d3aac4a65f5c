import pytest

from app.model.pod import User
from app.model.refusals import LimitOwner, OverQuota, TooLargeForQuota, TooManyApplications
from tests.core.world import World, cores, queue

GPU = "nvidia.com/gpu"


@pytest.mark.parametrize(
    ("used", "expected"),
    [
        pytest.param(6, None, id="fills-the-quota-exactly"),
        pytest.param(7, OverQuota(LimitOwner("root.ml"), {GPU: 2}, {GPU: 7}, {GPU: 8}), id="one-over"),
    ],
)
def test_a_parents_max_limits_its_children(used, expected):
    world = World(queue("ml", queue("train"), queue("serve"), max={GPU: 8})).node("n", 64, {GPU: 64})
    world.pod("first", 1, "ml.train", resources={GPU: used})
    world.settle().pod("second", 1, "ml.serve", resources={GPU: 2})
    assert world.settle().why("second") == expected


def test_a_max_limits_only_what_it_names_and_zero_forbids():
    world = World(queue("a", max={GPU: 0})).node("n", 64, {GPU: 8})
    world.pod("gpu", 1, "a", resources={GPU: 1})
    world.pod("plain", 60, "a")
    assert world.settle().why("gpu") == TooLargeForQuota(LimitOwner("root.a"), {GPU: 1}, {GPU: 0})
    assert list(world.bound()) == ["plain"]


def test_freed_quota_is_used_with_no_time_passing():
    world = World(queue("a", max=2)).node("n", 8)
    world.pods_of("p", 4, 1, "a")
    assert list(world.settle().bound()) == ["p0", "p1"]
    world.delete("p0")
    assert list(world.settle().bound()) == ["p1", "p2"]


def test_a_terminating_pod_keeps_its_quota():
    world = World(queue("a", max=1)).node("n")
    world.grace = 30
    world.pods_of("p", 2, 1, "a")
    world.settle().terminate("p0")
    assert "p1" not in world.run(29).bound()
    assert "p1" in world.run(1).bound()


def test_growth_is_charged_at_once_and_shrinking_frees():
    world = World(queue("a", max=4)).node("n", 16)
    world.pod("p", 1, "a")
    world.settle().change("p", request=cores(3, pods=1))
    world.pod("w", 2, "a")
    assert (world.settle().used("a"), list(world.bound())) == (3, ["p"])
    world.change("p", request=cores(1, pods=1))
    assert (world.settle().used("a"), list(world.bound())) == (3, ["p", "w"])


def test_a_max_lowered_after_the_grant_holds_at_bind():
    world = World(queue("a", max=4)).node("n", 16)
    world.scheduler_runs = False
    world.pods_of("p", 4, 1, "a")
    world.settle().reload(queue("a", max=2))
    world.scheduler_runs = True
    assert len(world.run(5).bound()) == 2


def test_maxapplications_counts_applications_on_every_ancestor():
    leaves = queue("a", maxapplications=2), queue("b", maxapplications=2)
    world = World(queue("org", *leaves, maxapplications=2)).node("n", 16)
    world.pods_of("x", 3, 1, "org.a", app="x")
    world.pod("y", 1, "org.b")
    world.settle().pod("z", 1, "org.b")
    assert world.settle().why("z") == TooManyApplications(LimitOwner("root.org"), 2, 2)
    assert len(world.bound()) == 4
    world.delete("y")
    assert "z" in world.settle().bound()


def test_a_completing_application_queues_again():
    world = World(queue("a", maxapplications=1)).node("n")
    world.pod("first", 1, "a", app="x")
    world.settle().delete("first")
    world.pod("other", 1, "a")
    world.settle().pod("again", 1, "a", app="x")
    assert isinstance(world.settle().why("again"), TooManyApplications)


def test_users_have_a_limit_each_and_groups_a_pool():
    limits = [
        {"groups": ["dev"], "maxresources": {"cpu": 10}},
        {"groups": ["*"], "maxresources": {"cpu": 4}},
        {"users": ["*"], "maxresources": {"cpu": 6}},
    ]
    world = World(queue("q", limits=limits)).node("n", 64)
    for name, group in [("u1", "dev"), ("u2", "dev"), ("u3", "ops"), ("u4", "qa")]:
        world.pods_of(f"{name}-", 8 if group == "dev" else 3, 1, "q", app=name, user=User(name, (group,)))
        world.settle()
    assert [len(world.bound(user)) for user in ("u1", "u2", "u3", "u4")] == [6, 4, 3, 1]
    assert world.why("u1-7").owner == LimitOwner("root.q", "user", "u1")
    assert world.why("u2-7").owner == LimitOwner("root.q", "group", "dev")
    assert world.why("u4-2").owner == LimitOwner("root.q", "group", "*")


def test_a_limit_added_by_a_reload_counts_what_already_runs():
    world = World(queue("q")).node("n", 64)
    world.pods_of("old", 2, 1, "q", user=User("u", ()))
    world.settle().reload(queue("q", limits=[{"users": ["u"], "maxresources": {"cpu": 3}}]))
    world.pods_of("new", 2, 1, "q", user=User("u", ()))
    assert list(world.settle().bound("new")) == ["new0"]
    world.reload(queue("q"))
    assert len(world.settle().bound("new")) == 2
