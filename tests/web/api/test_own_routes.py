import asyncio

import pytest

from app.core.views import Blockers
from app.core.views.waiting.explain import why_waiting
from app.model.constraints import Taint
from app.model.pod import User
from tests.core.world import gang_of, queue
from tests.web.api.served import P, Served, busy_cluster


@pytest.fixture(scope="module")
def world():
    return busy_cluster()


def names(page, key="name"):
    return [item[key] for item in page["items"]]


def test_the_overview_adds_up(world):
    overview = world.own("overview")
    assert [overview[field]["cpu"] for field in ("capacity", "used", "allocated")] == [6000, 4000, 2000]
    assert [overview[field] for field in ("nodes", "running", "preemptions", "problems")] == [3, 2, 1, []]
    reasons = overview["waitingByReason"]
    assert (reasons["OverQuota"], reasons["Unplaced"]) == (2, 1)
    assert sum(reasons.values()) == overview["waiting"] == world.own("waiting")["total"]


def test_a_parent_counts_what_waits_below_it(world):
    [org] = world.own("queues")["children"]
    etl, ml = org["children"]
    assert (ml["path"], ml["waiting"], ml["max"]) == ("root.org.ml", 2, {"cpu": 2000})
    assert (org["waiting"], org["applications"]) == (2 + etl["waiting"], 2)


def test_shared_answers_are_each_pods_own(world):
    state = world.engine.state
    blockers = Blockers(state)
    assert [blockers.of(pod) for pod in state.books.unbound] == [
        why_waiting(state, pod) for pod in state.books.unbound
    ]


@pytest.mark.parametrize(
    ("query", "total", "expected"),
    [
        ({"search": "TRAIN"}, 2, ["train2", "train3"]),
        ({"search": "train", "offset": 1, "limit": 1}, 2, ["train3"]),
        ({"search": "train", "offset": 9}, 2, []),
        ({"search": "unplaced"}, 1, ["lost"]),
        ({"reason": "OverQuota"}, 2, ["train2", "train3"]),
        ({"queue": "root.org.ml"}, 2, ["train2", "train3"]),
    ],
)
def test_lists_are_filtered_and_paged(world, query, total, expected):
    page = world.own("waiting", **query)
    assert (page["total"], names(page)) == (total, expected)


def test_an_application_shows_its_gang_and_a_pod_to_explain(world):
    [spark] = world.own("applications", queue="root.org.etl")["items"]
    assert (spark["state"], spark["waitingPod"], spark["pods"]) == ("Reserving", "driver", 1)
    assert [spark["gang"][field] for field in ("members", "present", "withRoom", "phase")] == [
        8,
        1,
        1,
        "assembling",
    ]


def test_preemptions_name_both_pods(world):
    [row] = world.own("preemptions")["items"]
    assert [row[field] for field in ("name", "node", "cause", "preemptor")] == [
        "victim",
        "small",
        "required_node",
        "default/agent",
    ]


def test_holds_and_reservations_bring_their_nodes_to_the_top():
    world = Served(queue("q")).node("a", cpu=0.5).node("full", cpu=1).node("roomy", cpu=4)
    world.grace, world.scheduler_runs = 60, False
    world.pod("victim", 1, "q", node_name="full")
    world.daemon("agent", "full")
    world.pod("held", 2, "q")
    world.run(1)
    [hold], [reservation] = world.own("holds")["items"], world.own("reservations")["items"]
    assert (hold["name"], hold["node"], hold["stage"]) == ("held", "roomy", "held")
    assert (reservation["name"], reservation["cause"], reservation["victims"]) == (
        "agent",
        "required_node",
        ["default/victim"],
    )
    full, roomy, _ = world.own("nodes")["items"]
    assert (full["reservations"], roomy["holds"], roomy["held"]["cpu"]) == ([reservation], [hold], 2000)
    assert world.own("overview")["running"] == 1
    assert world.get(f"{P}/node/full")["isReserved"]


def test_room_for_a_missing_member_is_not_shown_as_a_pod():
    world = Served(queue("q")).node("n")
    world.intercept = lambda instruction: type(instruction).__name__ == "CreatePlaceholder"
    world.pod("driver", 1, "q", app="job", gang=gang_of(all=(3, 1)), group="all")
    world.run(2)
    assert sorted(names(world.own("holds"))) == ["", "", "driver"]
    assert len(world.get(f"{P}/node/n")["allocations"]) == 1
    assert world.get(f"{P}/application/job")["usedResource"]["vcore"] == 1000


def test_history_is_bounded_and_yunikorns_is_by_the_minute():
    world = busy_cluster()
    summary = asyncio.run(world.status.summary.get())
    for second in range(0, 5000, 5):
        world.status.history.add(world.engine.view, summary, second)
    assert len(world.own("history")["samples"]) == 720
    assert [(each["at"], each["running"]) for each in world.own("history", since=4990)["samples"]] == [
        (4995, 2)
    ]
    assert world.get("/ws/v1/history/containers")[1] == {"timestamp": 60 * 10**9, "totalContainers": "2"}
    assert world.get("/ws/v1/history/apps")[0]["totalApplications"] == "1"


def test_explain_gives_the_limit_the_line_the_remedy_and_the_story(world):
    report = world.own("explain/default/train3")
    figures = {"requested": {"cpu": 1000}, "used": {"cpu": 2000}, "max": {"cpu": 2000}}
    assert report["limit"] == {
        "kind": "queue",
        "name": "",
        "queue": "root.org.ml",
        "neverFits": False,
        **figures,
    }
    assert report["line"] == {
        "position": 2,
        "length": 2,
        "ahead": ["default/train2"],
        "queuesAhead": ["root.org.etl"],
        "reasons": [],
    }
    assert (
        "Raise the max of queue root.org.ml to cpu 4. That also covers 1 pod that goes first."
        in report["remedies"]
    )
    assert [each["kind"] for each in report["story"]] == ["pod_arrived", "pod_blocked"]


def test_the_place_in_line_is_the_order_in_which_pods_start():
    world = Served(queue("q", max=1)).node("n")
    world.pod("running", 1, "q")
    world.settle()
    pods = [
        world.pod(f"p{index}", 1, "q", priority=priority) for index, priority in enumerate((0, 5, 0, 9, 5))
    ]
    world.settle()
    for name in sorted(pods, key=lambda name: world.own(f"explain/default/{name}")["line"]["position"]):
        world.delete(*world.bound())
        assert list(world.settle().bound()) == [name]


def test_raising_the_limit_as_advised_starts_the_pod():
    def limited(cpu):
        return queue("q", limits=[{"limit": "ann", "users": ["ann"], "maxresources": {"cpu": cpu}}])

    world = Served(limited(2)).node("n")
    world.pods_of("p", 2, 1.5, "q", user=User("ann"))
    report = world.settle().own("explain/default/p1")
    assert (report["limit"]["kind"], report["limit"]["name"]) == ("user", "ann")
    assert report["remedies"] == [
        "Wait until pods of user ann in queue root.q free cpu 1.",
        "Raise the max of user ann in queue root.q to cpu 3.",
    ]
    world.reload(limited(3))
    assert "p1" in world.run(1).bound()


def test_explain_counts_the_nodes_that_fail_each_predicate():
    world = Served(queue("q")).node("a", cpu=1).node("b", cpu=1).node("c", taints=(Taint("gpu"),))
    world.pod("big", 2, "q")
    report = world.run(1).own("explain/default/big")
    failures = [(each["predicate"], each["nodes"]) for each in report["nodes"]["failures"]]
    assert failures == [("NodeResourcesFit", 2), ("TaintToleration", 1)]
    assert any("toleration" in remedy for remedy in report["remedies"])
    assert not any("preempt" in remedy or "Free room" in remedy for remedy in report["remedies"])

    world.pod("filler", 3, "q", node_name="d")
    report = world.node("d").run(1).own("explain/default/big")
    assert [each["nodes"] for each in report["nodes"]["failures"]] == [3, 1]
    assert any(remedy.startswith("Free room on 1 node") for remedy in report["remedies"])


def test_explain_says_when_preemption_begins():
    world = Served(queue("owed", guaranteed=2), queue("greedy")).node("n", cpu=2)
    world.pod("hog", 2, "greedy")
    world.settle().pod("late", 1, "owed")
    remedies = world.run(10).own("explain/default/late")["remedies"]
    assert any("guarantee of root.owed" in remedy and "in 20 s" in remedy for remedy in remedies)


def test_explain_of_a_bound_pod_names_its_node(world):
    report = world.own("explain/default/foreign")
    assert (report["message"], report["managed"], report["remedies"]) == ("it is bound to a", False, [])


def test_explain_points_out_a_scheduler_that_is_not_served():
    world = Served(queue("q"))
    world.pod("typo", 1, "q", scheduler_name="unicorn")
    message = world.settle().own("explain/default/typo")["message"]
    assert message == "its scheduler is unicorn, and Usher serves default-scheduler, yunikorn"
