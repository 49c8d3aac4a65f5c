import pytest

from app.core.records import app_ids
from app.core.records.application import Tenant
from app.model.pod import PodFacts, Receipt, Submission, User
from app.model.refusals import OverQuota, TooLargeForQuota, Unplaced
from tests.core.world import World, cores, gang_of, queue

FIRST = "yunikorn-default-autogen"
ANN, BOB = User("ann", ("dev", "ops")), User("bob", ("dev",))
CLOSED = {"submitacl": ""}
QUEUES = (queue("ann", submitacl="ann"), queue("bob", max=1, submitacl="bob"), queue("all", submitacl="*"))


def tenants():
    return World(*QUEUES, root=CLOSED).node("n", 16)


def send(world, name, user, leaf, app_id="", cpu=1, **facts):
    world.pod(name, cpu, scheduler_name="yunikorn", submission=Submission(app_id, leaf, user), **facts)


def charge(world, name):
    receipt = world.pods[name].receipt
    return receipt.queue, receipt.user.name, receipt.app_id


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("written", ["", FIRST])
def test_a_generated_id_carries_nobody_into_a_neighbours_queue(written, restarts):
    world = tenants()
    for name, user, leaf, cpu in [
        ("own", ANN, "ann", 1),
        ("large", BOB, "bob", 8),
        ("intruder", BOB, "ann", 1),
        ("small", BOB, "bob", 1),
    ]:
        send(world, name, user, leaf, written, cpu)
        if world.settle() and restarts:
            world.restart()
    assert list(world.settle().bound()) == ["own", "small"]
    assert charge(world, "own") == ("root.ann", "ann", FIRST)
    assert charge(world, "small") == ("root.bob", "bob", world.record("large").app.id)
    assert (type(world.why("large")), type(world.why("intruder"))) == (TooLargeForQuota, Unplaced)
    assert not any(world.events(name, "QueueOverridden") for name in world.pods)


@pytest.mark.parametrize(
    ("user", "leaf", "shares"),
    [
        (ANN, "all", True),
        (ANN, "root.ALL", True),
        (User("ann", ("ops", "dev")), "all", True),
        (User("ann", ("dev",)), "all", False),
        (BOB, "all", False),
        (ANN, "ann", False),
    ],
)
def test_who_shares_a_generated_id(user, leaf, shares):
    world = tenants()
    send(world, "first", ANN, "all")
    send(world, "second", user, leaf)
    assert (charge(world.settle(), "second")[2] == FIRST) == shares


@pytest.mark.parametrize("written", ["", "default-uniqueautogen"])
def test_naming_anothers_generated_id_gains_nothing(written):
    world = tenants()
    send(world, "first", BOB, "all")
    send(world, "own", ANN, "ann", written)
    send(world, "intruder", BOB, "ann", world.record("own").app.id)
    assert isinstance(world.settle().why("intruder"), Unplaced)
    world.restart()
    assert isinstance(world.settle().why("intruder"), Unplaced)


def test_an_id_that_was_taken_beforehand_captures_nobody():
    world = tenants()
    send(world, "first", ANN, "all")
    send(
        world,
        "trap",
        BOB,
        "bob",
        next(app_ids.further(Tenant.of("default", Submission(user=ANN), "root.ann"))),
    )
    send(world, "own", ANN, "ann")
    assert charge(world.settle(), "own")[:2] == ("root.ann", "ann")


def test_a_gang_stays_one_application_when_the_first_id_falls_free():
    world, member = tenants(), {"gang": gang_of(w=(2, 1)), "group": "w"}
    send(world, "first", BOB, "all")
    send(world, "m0", ANN, "ann", **member)
    assert [pod.receipt.queue for pod in world.run(5).placeholders()] == ["root.ann"]
    world.delete("first")
    world.run(40).restart()
    send(world, "m1", ANN, "ann", **member)
    assert charge(world.run(5), "m0") == charge(world, "m1")
    assert (world.placeholders(), world.used("ann")) == ([], 2)


def test_pods_that_an_older_version_bound_keep_their_queue_user_and_id():
    world = tenants()
    send(world, "old", BOB, "bob", cpu=8, node_name="n", receipt=Receipt("root.ann", FIRST, ANN, 0, False))
    world.restart()
    send(world, "anns", ANN, "ann")
    send(world, "bobs", BOB, "bob")
    send(world, "astray", ANN, "bob")
    assert world.settle().record("old").app is world.record("anns").app is world.app(FIRST)
    assert (world.used("ann"), world.used("bob"), type(world.why("astray"))) == (9, 1, Unplaced)


def test_a_running_application_does_not_outlast_its_users_access():
    world = tenants()
    send(world, "before", ANN, "ann")
    world.settle().reload(queue("ann", submitacl="bob"), root=CLOSED)
    send(world.settle(), "after", ANN, "ann")
    assert isinstance(world.settle().why("after"), Unplaced)


@pytest.mark.parametrize("before", [[], [queue("default", max=0)]], ids=["rejected", "in the fallback"])
def test_new_queues_take_the_waiting_pods_that_name_them(before):
    world = World(queue("other"), *before).node("n")
    for leaf in ("x", "y"):
        send(world, leaf, ANN, leaf)
    world.settle().reload(queue("x"), queue("y"), *before)
    assert [charge(world.settle(), leaf)[0] for leaf in ("x", "y")] == ["root.x", "root.y"]


@pytest.mark.parametrize(("user", "leaf", "waits"), [(BOB, "bob", True), (ANN, "ann", False)])
@pytest.mark.parametrize("first", ["ann", "bob"])
def test_admission_gates_a_pod_by_its_own_queue(first, user, leaf, waits):
    world = tenants()
    for name in sorted(["ann", "bob"], key=lambda name: name != first):
        send(world, name, {"ann": ANN, "bob": BOB}[name], name, FIRST)
    draft = PodFacts("", "default", "", 0, cores(1), scheduler_name="yunikorn")
    draft = draft._replace(submission=Submission(FIRST, leaf, user))
    assert world.settle().engine.would_wait(draft, world.now) == waits


@pytest.mark.parametrize(("leaf", "warned"), [("all", True), ("nowhere", True), ("bob", False), ("", False)])
def test_a_chosen_id_is_shared_and_an_overridden_label_is_reported(leaf, warned):
    world = tenants()
    send(world, "driver", BOB, "root.bob", "spark")
    send(world, "executor", ANN, leaf, "spark")
    assert isinstance(world.settle().why("executor"), OverQuota)
    assert bool(world.events("executor", "QueueOverridden")) == warned


@pytest.mark.parametrize("length", [1, 37, 38, 44, 45, 46, 47, 53, 54, 63])
def test_every_generated_id_is_recognised_whatever_the_namespace(length):
    namespace = "n" * length
    further = next(app_ids.further(Tenant.of(namespace, Submission(), "root.a")))
    assert len(further) <= 63
    for app_id in (app_ids.of_namespace(namespace), app_ids.as_label(namespace, unique=False), further):
        assert app_ids.is_shared(app_id, namespace)
        assert not app_ids.is_shared(app_id, "other")


def test_nothing_is_kept_of_a_tenant_that_has_gone():
    world = tenants()
    send(world, "own", ANN, "ann")
    send(world, "intruder", BOB, "ann")
    world.settle().delete("own", "intruder")
    cluster = world.run(40).engine.state.cluster
    assert not (cluster.tenant_apps or cluster.vetted_apps)
