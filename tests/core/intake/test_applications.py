import pytest

from app.core.intake import applications
from app.core.records import app_ids
from app.core.records.application import AppState
from app.model.pod import PodFacts, Receipt, Submission, User
from app.model.refusals import OtherGates, OverQuota, Unplaced
from tests.core.world import World, cores, queue

BY_NAMESPACE = [{"name": "tag", "value": "namespace", "create": True}]


@pytest.mark.parametrize(
    ("written", "unique", "expected"),
    [
        ("job", False, "job"),
        ("", False, "yunikorn-team-autogen"),
        ("", True, "team-uid"),
        ("team-uniqueautogen", False, "team-uid"),
    ],
)
def test_application_id(written, unique, expected):
    pod = PodFacts("uid", "team", "p", 0, {}, submission=Submission(written))
    assert app_ids.named_by(pod, unique=unique) == expected


@pytest.mark.parametrize(
    ("scheduler", "leaf", "managed"),
    [
        ("yunikorn", "", True),
        ("default-scheduler", "q", True),
        ("default-scheduler", "", False),
        ("other", "q", False),
    ],
)
def test_which_pods_are_managed(scheduler, leaf, managed):
    world = World(queue("q"), queue("default"))
    world.pod("p", 1, leaf, scheduler_name=scheduler)
    assert (world.settle().record("p").app is not None) == managed


def test_states_and_the_completion_timer():
    world = World(queue("q")).node("n")
    world.pod("p", 1, "q")
    app = world.settle().app("p")
    world.delete("p")
    assert world.run(applications.COMPLETING_TIME - 1).app("p") is app
    assert world.run(1).app("p") is None
    assert [state for _, state in app.states] == ["New", "Accepted", "Running", "Completing", "Completed"]


def test_applications_are_scoped_by_namespace():
    world = World(queue("a"), queue("b")).node("n")
    world.pod("mine", 1, "a", app="job")
    world.pod("theirs", 1, "b", app="job", namespace="other")
    assert (world.settle().used("a"), world.used("b")) == (1, 1)


def test_a_rejected_pod_waits_and_is_placed_after_a_reload():
    world = World(queue("a")).node("n")
    world.pod("p", 1, "later")
    assert isinstance(world.settle().why("p"), Unplaced)
    assert world.app("p").state is AppState.REJECTED
    world.reload(queue("a"), queue("later"))
    assert (world.settle().used("later"), world.app("p").state) == (1, AppState.RUNNING)


def test_fixing_a_waiting_pods_label_places_it_again():
    world = World(queue("a")).node("n")
    world.pod("p", 1, "typo")
    world.settle().change("p", submission=Submission("p", "root.a"))
    assert world.settle().used("a") == 1


def test_nobody_submits_through_the_recovery_queue():
    world = World(queue("a")).node("n")
    world.pod("preset", 1, "missing", app="x", node_name="n")
    world.pod("follower", 1, "missing", app="x")
    assert world.settle().used("@recovery@") == 1
    assert isinstance(world.why("follower"), Unplaced)


@pytest.mark.parametrize("restart", [False, True])
def test_a_removed_queue_drains_and_comes_back_whole(restart):
    world = World(queue("a", max=3), queue("b")).node("n", 8)
    world.pods_of("old", 2, 1, "a")
    world.settle().reload(queue("b"))
    if restart:
        world.restart()
    world.settle().reload(queue("b"), queue("unrelated"))
    world.pod("refused", 1, "a")
    assert isinstance(world.run(20).why("refused"), Unplaced)
    assert (world.queue("a").draining, world.used("a")) == (True, 2)
    world.reload(queue("a", max=3), queue("b"))
    world.pod("late", 1, "a")
    assert list(world.settle().bound()) == ["old0", "old1", "refused"]
    world.delete(*world.pods)
    assert not world.run(60).queue("a").draining


@pytest.mark.parametrize(
    "path", ["root", "elsewhere.a", "root..a", "root" + ".a" * 5000, "root.a b"], ids=range(5)
)
def test_a_receipt_that_names_no_possible_queue_is_ignored(path):
    world = World(queue("a")).node("n")
    world.pod("p", 1, "a", node_name="n", receipt=Receipt(path, "p", User(), 0, True))
    assert (world.settle().used("a"), len(world.engine.state.tree.queues)) == (1, 2)


def test_empty_dynamic_and_draining_queues_go():
    world = World(queue("old"), placementrules=BY_NAMESPACE).node("n")
    world.pod("p", scheduler_name="yunikorn")
    world.settle().reload(queue("new"), placementrules=BY_NAMESPACE)
    assert list(world.run(20).queue("").children) == ["default", "new"]
    world.delete("p")
    assert list(world.run(45).queue("").children) == ["new"]


def test_namespace_annotations_override_the_template_and_apply_when_they_change():
    template = {"childtemplate": {"resources": {"max": {"cpu": 3}, "guaranteed": {"cpu": 1}}}}
    world = World(root=template, placementrules=BY_NAMESPACE).node("n", 8)
    world.namespace("team", quota=cores(1))
    world.pods_of("p", 4, namespace="team", scheduler_name="yunikorn")
    assert (world.settle().used("team"), world.queue("team").guaranteed) == (1, cores(1))
    world.namespace("team", quota=cores(2))
    assert world.settle().used("team") == 2
    world.namespace("team")
    assert world.settle().used("team") == 3


def test_a_pod_ahead_of_its_namespace_waits_for_the_quota_that_may_come_with_it():
    world = World(placementrules=BY_NAMESPACE).node("n", 8)
    world.engine.gone(world.namespace("team"), world.now)
    world.pods_of("p", 2, namespace="team", scheduler_name="yunikorn")
    assert world.settle().bound() == {}
    world.namespace("team", quota=cores(1))
    assert isinstance(world.settle().why("p1"), OverQuota)


def test_dynamic_queues_are_bounded(monkeypatch):
    monkeypatch.setattr(applications, "MAX_DYNAMIC_QUEUES", 2)
    world = World(placementrules=[{"name": "provided", "create": True}]).node("n")
    for name in "abc":
        world.pod(name, 1, name)
    assert world.settle().why("c").causes == ("queue root.c would pass the limit of 2 dynamic queues",)
    world.delete("a")
    assert "c" in world.run(applications.COMPLETING_TIME + applications.EMPTY_QUEUE_TIME + 1).bound()


def test_a_pod_is_ignored_while_another_controller_gates_it():
    world = World(queue("q")).node("n")
    world.pod("p", 1, "q", gated=True, other_gates=("example.com/wait",))
    assert world.settle().why("p") == OtherGates(("example.com/wait",))
    assert (world.log, world.queue("q").pending) == ([], {})
    world.change("p", other_gates=())
    assert world.settle().bound() == {"p": "n"}


def test_a_node_that_registers_again_keeps_its_pods():
    world = World(queue("q")).node("n", 2)
    world.pod("p", 1, "q")
    world.settle().remove_node("n")
    world.pods_of("new", 2, 1, "q")
    assert list(world.settle().node("n", 2).settle().bound()) == ["p", "new0"]


def test_a_pod_that_something_else_bound_gets_a_receipt_so_that_relabelling_moves_no_charge():
    world = World(queue("a"), queue("b")).node("n", 200)
    names = world.pods_of("p", 100, 1, "a", node_name="n")
    assert sum(bool(pod.receipt) for pod in world.run(1).pods.values()) == 50
    world.restart()
    world.run(2)
    for name in names:
        world.change(name, submission=world.pods[name].submission._replace(queue="root.b"))
    world.restart()
    assert (world.settle().used("a"), world.used("b")) == (100, 0)


def test_a_receipt_waits_for_a_queue_and_an_orphan_of_a_daemon_set_gets_none():
    world = World(queue("default"), placementrules=[{"name": "provided"}]).node("n")
    world.pod("orphan", node_name="n", scheduler_name="yunikorn", daemon_set="gone")
    assert world.run(2).pods["orphan"].receipt is None

    world = World(queue("other")).node("n")
    world.pod("early", 1, "late", node_name="n")
    assert world.run(2).pods["early"].receipt is None
    world.reload(queue("late"))
    assert world.run(2).pods["early"].receipt.queue == "root.late"
