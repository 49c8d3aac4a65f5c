"""What the routes say stays true: totals, trouble, old figures, and pods and applications that have ended."""

import pytest

from app.core.views import SILENCE_LIMIT
from app.model import refusals as r
from app.model.constraints import Taint
from app.model.pod import User
from app.model.quantity import parse_quantity
from app.model.resources import format_resources
from app.model.wording import describe
from tests.core.world import gang_of, queue
from tests.web.api.served import Served, busy_cluster

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def busy():
    return busy_cluster()


def failing(world):
    return [notice["name"] for notice in world.own("overview")["notices"]]


def test_the_parts_add_up_to_every_pod_even_on_a_node_that_is_gone():
    world = busy_cluster()
    world.pod("theirs", 7, scheduler_name="other")
    world.pod("orphan", 3, node_name="deleted")
    overview = world.settle().own("overview")
    bound = [pod for pod in world.pods.values() if pod.node_name]
    unbound = [pod for pod in world.pods.values() if not pod.node_name]
    for count, amounts, pods in [("running", "used", bound), ("waiting", "pending", unbound)]:
        assert sum(part[count] for part in overview["parts"]) == len(pods)
        assert sum(part[amounts].get("cpu", 0) for part in overview["parts"]) == sum(
            pod.request["cpu"] for pod in pods
        )
    assert overview["used"]["cpu"] == sum(pod.request["cpu"] for pod in bound)
    for part in overview["parts"]:
        assert world.own("waiting", unmanaged=True, part=part["name"])["total"] == part["waiting"]
    assert world.own("waiting")["total"] == overview["waiting"] == len(unbound) - 1


def test_a_node_is_in_one_state():
    world = Served().node("fine").node("ill", ready=False).node("off", unschedulable=True)
    world.node(
        "both", unschedulable=True, taints=(Taint("node.kubernetes.io/unreachable", "", "NoSchedule"),)
    )
    overview = world.own("overview")
    assert overview["nodesByState"] == {"ready": 1, "not_ready": 2, "cordoned": 1}
    assert (overview["usable"]["cpu"], overview["capacity"]["cpu"]) == (4000, 16_000)


@pytest.mark.parametrize("case", ["new", "refused before", "in no queue"])
def test_a_silent_scheduler_fails_the_health_check_until_it_is_back(case):
    world = Served(queue("q")).node("n", 1)
    world.pod("first", 1, "q")
    if case == "refused before":
        world.pod("p", 1, "q")
    world.run(100).scheduler_runs = False
    world.delete("first")
    if case != "refused before":
        world.pod("p", 1, "" if case == "in no queue" else "q")
    assert failing(world.run(SILENCE_LIMIT - 2)) == []
    for _ in range(20):  # while its holds lapse and return
        assert failing(world.run(7)) == ["Scheduler"]
    world.scheduler_runs = True
    assert (failing(world.run(300)), list(world.bound())) == ([], ["p"])


def test_pods_that_a_working_scheduler_leaves_alone_raise_no_alarm():
    world = Served(queue("q", max=2), queue("other")).node("n", 8)
    world.refuse("a device", "refused")
    world.pod("refused", 1, "other")
    world.pod("huge", 64, "other")
    world.pods_of("p", 3, 1, "q")
    world.pod("gated", 1, "q", gated=True)
    world.pod("theirs", 1, scheduler_name="other")
    world.ignored.add("theirs")
    assert [failing(world.run(13)) for _ in range(30)] == [[]] * 30


def test_a_gang_that_loses_room_says_so():
    world = Served(queue("q")).node("n", 3)
    world.pods_of("g", 5, 1, "q", app="g", gang=gang_of(w=(5, 1)), group="w")
    assert world.run(5).own("explain/default/g0")["gang"]["withRoom"] == 3
    world.pod("intruder", 2, node_name="n")
    report, [app] = world.run(1).own("explain/default/g0"), world.own("applications")["items"]
    assert report["gang"]["withRoom"] == app["gang"]["withRoom"] == 1
    for message in (report["message"], app["message"], world.own("waiting")["items"][0]["message"]):
        assert message.startswith("1 of 5 gang members have room")


def test_a_pod_above_its_max_can_never_fit_and_the_use_beside_it_is_real():
    world = Served(queue("q", max=8)).node("n", 16)
    world.pod("running", 3, "q")
    world.pod("big", 10, "q")
    limit = world.settle().own("explain/default/big")["limit"]
    assert [limit[key] for key in ("neverFits", "requested", "max", "used")] == [
        True,
        {"cpu": 10_000},
        {"cpu": 8000},
        {"cpu": 3000},
    ]


def test_a_hard_gang_that_fails_stays_among_the_finished_with_its_cause():
    world = Served(queue("q")).node("n", 1)
    world.pods_of("g", 2, 1, "q", app="g", gang=gang_of(30, True, w=(2, 1)), group="w")
    assert world.run(100).own("applications")["total"] == 0
    [app] = world.own("applications", show="all", queue="root.q", search="failed within")["items"]
    assert (app["state"], app["queue"], app["finished"] < world.now) == ("Failed", "root.q", True)
    assert "not all 2 members could start within 30 s" in app["message"]


def test_an_evicted_pod_says_when_for_whom_and_why_before_and_after_it_goes():
    world = Served(queue("owed", guaranteed=1), queue("greedy")).node("n", 1)
    world.grace = 30
    world.pod("victim", 1, "greedy")
    world.settle().pod("heir", 1, "owed")
    going = world.run(40).own("explain/default/victim")
    assert (going["terminating"], going["eviction"]["cause"], going["eviction"]["preemptor"]) == (
        True,
        "guarantee",
        "default/heir",
    )
    assert world.run(60).request("/usher/v1/explain/default/victim").status_code == 404
    gone = world.own("explain/default/victim", ended=True)
    assert (gone["stage"], gone["eviction"], gone["message"]) == (
        "ended",
        going["eviction"],
        going["message"],
    )
    assert [each["kind"] for each in gone["story"]] == [
        "pod_arrived",
        "pod_bound",
        "pod_evicted",
        "pod_ended",
    ]
    world.pod("victim", 1, "greedy")
    assert world.settle().own("explain/default/victim")["eviction"] is None


@pytest.mark.parametrize("at_once", [False, True])
def test_another_schedulers_victim_is_listed_once_it_is_deleted(at_once):
    world = Served(queue("q")).node("n")
    world.pod("low", 1, "q")
    world.settle().change("low", preempted_by="other")
    assert world.own("preemptions")["total"] == 0
    (world.delete if at_once else world.terminate)("low")
    [row] = world.run(5).own("preemptions")["items"]
    assert (row["name"], row["queue"], row["cause"]) == ("low", "root.q", "scheduler")


def test_queues_are_marked_with_the_resource_that_holds_them_back():
    ann = [{"limit": "ann", "users": ["ann"], "maxresources": {"cpu": 1}}]
    world = Served(
        queue("count", max={"pods": 1}),
        queue("org", queue("team"), max={GPU: 1}),
        queue("apps", maxapplications=1),
        queue("users", limits=ann),
        queue("owed", guaranteed=64),
        queue("paused", properties={"queue.state": "paused"}),
        queue("full-and-content", max=2),
    ).node("n", 16, {GPU: 4})
    for path in ("count", "org.team", "apps", "users", "paused", "full-and-content"):
        world.pods_of(path, 2, 1, path, user=User("ann"), resources={GPU: 1} if "org" in path else {})
    world.pod("huge", 32, "owed")
    marks = {
        each["name"]: [tuple(t.values()) for t in each["troubles"]]
        for each in world.run(1).own("queues")["children"]
    }
    assert marks == {
        "count": [("max", "pods")],
        "org": [("max", GPU)],
        "apps": [("max", "applications")],
        "users": [("limit", "cpu")],
        "owed": [("guarantee", "cpu")],
        "paused": [("paused", "")],
        "full-and-content": [],
    }
    assert (
        'usher_queue_trouble{kind="max",queue="root.count",resource="pods"} 1'
        in world.request("/metrics").text
    )


@pytest.mark.parametrize(
    ("route", "search", "expected"),
    [
        ("waiting", "Over quota ", ["train2", "train3"]),
        ("waiting", "is at its max: cpu\N{NO-BREAK SPACE}2", ["train2", "train3"]),
        ("nodes", "cordoned", ["off"]),
        ("nodes", "default/foreign", ["a"]),
        ("preemptions", "Required node", ["victim"]),
        ("applications", "default \N{MIDDLE DOT} ann", ["train"]),
    ],
)
def test_the_words_on_screen_are_found(busy, route, search, expected):
    items = busy.own(route, search=search)["items"]
    assert [item.get("name") or item["id"] for item in items] == expected


def test_names_are_in_natural_order():
    order = ["node-1a", "node-2", "node-10"]
    world = Served(*map(queue, sorted(order)))
    for name in sorted(order):
        world.node(name)
    assert [node["name"] for node in world.own("nodes")["items"]] == order
    assert [each["name"] for each in world.own("queues")["children"]] == order


@pytest.mark.parametrize("edge", [2**20, 2**30, 8 * 2**30, 10**9, 2**40])
@pytest.mark.parametrize("gap", [1, 1000, 2**20 - 1])
def test_rounding_never_contradicts_the_sentence(edge, gap):
    used, requested = edge - gap, gap + 1
    refusal = r.OverQuota(r.LimitOwner("q"), {"memory": requested}, {"memory": used}, {"memory": edge})
    words = describe(refusal).split()
    shown_used, shown_max, shown_request = (parse_quantity("memory", words[at]) for at in (-8, -6, -3))
    assert shown_used < shown_max < shown_used + shown_request
    assert (
        parse_quantity("memory", format_resources({"memory": edge + gap}, exact=True).split()[1])
        == edge + gap
    )


def test_the_timeline_has_the_starts_that_explanations_give_and_that_then_happen():
    world = Served(queue("q")).node("n", 4)
    world.pods_of("old", 2, 2, "q", app="old", run_time=600.0)
    world.settle().pod("big", 4, "q", run_time=300.0)
    world.pod("later", 4, "q")
    world.pod("last", 4, "q")
    began = world.now
    spans = world.run(10).own("timeline")["items"]
    assert [(each["application"], each["state"], each["pods"]) for each in spans] == [
        ("big", "reserved", 1),
        ("old", "running", 2),
        ("later", "waiting", 1),
        ("last", "waiting", 1),
    ]
    assert [[at and at - began for at in (each["start"], each["end"])] for each in spans] == [
        [600, 900],
        [0, 600],
        [900, None],
        [None, None],
    ]
    for span in (spans[0], *spans[2:]):
        report = world.own(f"explain/default/{span['pod']}")
        assert (span["start"], span["startUnknown"]) == (
            report["expectedStart"],
            report["expectedStartUnknown"],
        )
    world.run(590).delete("old0", "old1")
    assert list(world.settle().bound()) == ["big"]


def test_pods_that_reserve_the_same_room_are_not_all_expected_at_once():
    world = Served(queue("a"), queue("b"), queue("c")).node("n", 4).node("busy", 4)
    world.pod("short", 4, "a", run_time=600.0, node_name="n")
    world.pod("long", 4, "a", run_time=9000.0, node_name="busy")
    began = world.settle().now
    for leaf in "abc":
        world.pod(leaf, 4, leaf, run_time=100.0)
        world.run(5)
    starts = [each["start"] - began for each in world.own("timeline")["items"] if each["state"] != "running"]
    assert sorted(starts) == [600, 700, 800]
