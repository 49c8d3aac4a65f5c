import json
from dataclasses import replace

import pytest

from app.config.loading import MAX_BYTES, load_document
from app.web.observers.units import duration
from tests.core.world import START, queue
from tests.web.api.served import ANN, P, Served, busy_cluster

QUEUES = """\
partitions:
  - name: default
    nodesortpolicy: {type: binpacking, resourceweights: {vcore: 4}}
    preemption: {enabled: false}
    queues:
      - name: root
        submitacl: "*"
        queues:
          - &first
            name: 010
            maxapplications: "3"
            resources: {max: {vcore: 2, nvidia.com/gpu: 1}}
            properties: {priority.offset: 5}
          - {<<: *first, name: second}
"""


@pytest.fixture(scope="module")
def world():
    return busy_cluster()


def ids(applications):
    return sorted(app["applicationID"] for app in applications)


def test_a_queue_is_in_yunikorns_units_and_leaves_out_what_is_empty(world):
    assert world.get(f"{P}/queue/root.org.ml") == {
        "queuename": "root.org.ml",
        "status": "Active",
        "partition": "default",
        "parent": "root.org",
        "isLeaf": True,
        "isManaged": True,
        "maxResource": {"vcore": 2000},
        "guaranteedResource": {"vcore": 1000},
        "allocatedResource": {"vcore": 2000, "pods": 2},
        "pendingResource": {"vcore": 2000, "pods": 2},
        "headroom": {"vcore": 0, "pods": 328},
        "absUsedCapacity": {"vcore": 100},
        "runningApps": 1,
        "currentPriority": 0,
        "sortingPolicy": "fifo",
        "prioritySorting": True,
        "preemptionEnabled": True,
        "isPreemptionFence": False,
        "isPriorityFence": False,
        "preemptionDelay": "30s",
        "quotaPreemptionDelay": "0s",
    }


def test_children_come_with_the_tree_or_on_request(world):
    [org] = world.get(f"{P}/queues")["children"]
    assert (
        [child["queuename"] for child in org["children"]]
        == org["childNames"]
        == ["root.org.ml", "root.org.etl"]
    )
    assert world.get(f"{P}/queue/root.org?subtree") == org
    assert "children" not in world.get(f"{P}/queue/root.org")


def test_a_queue_name_may_hold_a_slash_and_a_hash():
    world = Served(queue("a/b#c")).node("n")
    world.pod("one", 1, "a/b#c")
    world.settle()
    assert world.get(f"{P}/queue/root.a%2Fb%23c")["queuename"] == "root.a/b#c"
    assert ids(world.get(f"{P}/queue/root.a%2Fb%23c/applications")) == ["one"]


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        ("applications/ACTIVE", ["spark", "train"]),
        ("applications/active?status=running", ["train"]),
        ("applications/active?status=Accepted", ["spark"]),
        ("applications/active?status=reserving", ["spark"]),
        ("applications/rejected", ["lost"]),
        ("applications/completed", ["victim"]),
        ("queue/root.org.ml/applications", ["train"]),
        ("queue/root.org.ml/applications/active?status=new", []),
        ("queue/root.org/applications", []),
    ],
)
def test_lists_of_applications(world, route, expected):
    assert ids(world.get(f"{P}/{route}")) == expected


def test_an_application_shows_its_asks_and_allocations(world):
    app = world.get(f"{P}/queue/root.org.ml/application/train")
    assert (app["user"], app["groups"], app["applicationState"]) == ("ann", ["staff"], "Running")
    assert app["startTime"] == (START + 40) * 1000
    assert [each["nodeId"] for each in app["allocations"]] == ["a", "a"]
    assert [each["allocationTags"]["kubernetes.io/meta/podName"] for each in app["requests"]] == [
        "train2",
        "train3",
    ]
    assert "root.org.ml is at its max" in app["requests"][0]["allocationLog"][0]["message"]
    assert "no queue takes" in world.get(f"{P}/application/lost")["rejectedMessage"]


def test_a_finished_application_keeps_what_it_used():
    world = Served(queue("q")).node("n", labels={"node.kubernetes.io/instance-type": "big"})
    pods = world.pods_of("p", 2, 1.5, "q", app="job")
    world.run(10).delete(*pods)
    [app] = world.run(31).get(f"{P}/applications/completed")
    assert app["maxUsedResource"] == {"vcore": 3000, "pods": 2}
    assert app["resourceHistory"] == {"resourceUsage": {"big": {"vcore": 30_000, "pods": 20}}}
    assert (app["queueName"], app["finishedTime"]) == ("root.q", int(START + 40) * 10**9)


def test_an_id_in_two_namespaces_gives_the_oldest_unless_told():
    world = Served(queue("q")).node("n")
    world.pod("old", 1, "q", app="same", namespace="z")
    world.pod("new", 2, "q", app="same", namespace="a")
    world.settle()
    assert world.get(f"{P}/application/same")["usedResource"]["vcore"] == 1000
    assert world.get(f"{P}/application/same", namespace="a")["usedResource"]["vcore"] == 2000


def test_a_node_tells_allocated_from_occupied(world):
    node = world.get(f"{P}/node/a")
    assert [node[field]["vcore"] for field in ("allocated", "occupied", "available", "utilized")] == [
        2000,
        1000,
        1000,
        50,
    ]
    assert [each["allocationTags"]["foreign"] for each in node["foreignAllocations"]] == ["default"]
    assert {each["nodeID"]: each["schedulable"] for each in world.get(f"{P}/nodes")} == {
        "a": True,
        "small": True,
        "off": False,
    }


def test_a_bucket_of_utilisation_includes_its_upper_bound():
    world = Served()
    for name, cpu in {"empty": 0, "tenth": 1, "more": 1.001, "over": 11}.items():
        world.node(name, cpu=10).pod(name, cpu, node_name=name)
    [partition] = world.settle().get("/ws/v1/scheduler/node-utilizations")
    [buckets] = [each["utilization"] for each in partition["utilizations"] if each["type"] == "vcore"]
    assert {each["bucketName"]: each["nodeNames"] for each in buckets if "nodeNames" in each} == {
        "0-10%": ["empty", "tenth"],
        "10-20%": ["more"],
        "90-100%": ["over"],
    }


def test_usage_by_user_and_group(world):
    user = world.get(f"{P}/usage/user/{ANN.name}")
    assert user["groups"] == {"train": "staff"}
    assert user["queues"]["children"][0]["children"][0] == {
        "queuePath": "root.org.ml",
        "resourceUsage": {"vcore": 2000, "pods": 2},
        "runningApplications": ["train"],
    }
    [group] = world.get("/ws/v1/partition/any/usage/groups")
    [org] = group["queues"]["children"]
    assert (group["groupName"], org["maxResources"], org["maxApplications"]) == ("staff", {"vcore": 8000}, 5)


def test_the_partition_counts_applications_and_containers(world):
    [partition] = world.get("/ws/v1/partitions")
    assert partition["applications"] == {"Running": 1, "Accepted": 1, "Rejected": 1, "total": 3}
    assert (partition["totalNodes"], partition["totalContainers"]) == (3, 2)
    assert partition["capacity"]["utilization"]["vcore"] == 33


def test_placement_rules_end_with_recovery():
    parent = {"name": "fixed", "value": "root.teams"}
    rule = {
        "name": "tag",
        "value": "namespace",
        "create": True,
        "parent": parent,
        "filter": {"type": "deny", "users": ["^bot.*"]},
    }
    first, last = Served(queue("teams", parent=True), placementrules=[rule]).get(f"{P}/placementrules")
    assert first == {
        "name": "tag",
        "parameters": {"create": "true", "tagName": "namespace"},
        "filter": {"type": "deny", "userExp": "^bot.*"},
        "parentRule": {
            "name": "fixed",
            "parameters": {"create": "false", "queue": "root.teams", "qualified": "true"},
        },
    }
    assert last["name"] == "recovery"


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [
        ("/ws/v1/partition/other/queues", 404, "Partition not found"),
        (f"{P}/queue/root.none", 404, "Queue not found"),
        (f"{P}/application/none", 404, "Application not found"),
        (f"{P}/queue/root.org.etl/application/train", 404, "Application not found"),
        (f"{P}/node/none", 404, "Node not found"),
        (f"{P}/usage/user/none", 404, "User not found"),
        (f"{P}/usage/group/none", 404, "Group not found"),
        (f"{P}/queue/root..a", 400, "invalid queue name"),
        (f"{P}/usage/user/%00", 400, "invalid user name"),
        (f"{P}/applications/asleep", 400, "the state must be"),
        (f"{P}/queue/root.org/applications/completed", 400, "the state must be active"),
        (f"{P}/applications/active?status=asleep", 400, "the status must be"),
        ("/ws/v1/events/batch?count=0", 400, "count: "),
        ("/ws/v1/events/batch?start=x", 400, "start: "),
        ("/usher/v1/nodes?limit=1001", 400, "limit: "),
        ("/usher/v1/explain/default/none", 404, "Pod not found"),
        ("/nothing", 404, "Not Found"),
    ],
)
def test_errors_have_yunikorns_shape(world, path, code, message):
    response = world.request(path)
    error = response.json()
    assert response.status_code == error["status_code"] == code
    assert error["message"] == error["description"]
    assert error["message"].startswith(message)


def test_the_configuration_is_shown_as_written_and_can_be_read_back():
    world = Served()
    configuration = world.status.configuration = load_document(QUEUES)
    assert load_document(world.request("/ws/v1/config").text).partition == configuration.partition
    shown = world.request("/ws/v1/config", headers={"Accept": "application/json"}).json()
    [partition] = shown["Partitions"]
    assert shown["Checksum"] == configuration.checksum
    assert partition["Preemption"] == {"Enabled": False}
    assert partition["NodeSortPolicy"] == {"Type": "binpacking", "ResourceWeights": {"vcore": 4}}
    first, second = partition["Queues"][0]["Queues"]
    assert first == second | {"Name": "010"}
    assert (first["MaxApplications"], first["Resources"]) == (
        3,
        {"Max": {"vcore": "2", "nvidia.com/gpu": "1"}},
    )


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        pytest.param(QUEUES, "", id="good"),
        pytest.param(QUEUES.replace("vcore: 2", "vcore: lots"), "line 12", id="bad-amount"),
        pytest.param(b"\xff\xfe\xfd", "UTF-8", id="binary"),
        pytest.param(json.dumps({"partitions": [{"name": "\ud800"}]}), "line 1", id="half-a-character"),
        pytest.param(b"#" * (MAX_BYTES + 1), "larger than the limit", id="too-large"),
    ],
)
def test_validation_always_answers_200(world, content, reason):
    response = world.request("/ws/v1/validate-conf", "POST", content=content)
    assert (response.status_code, response.json()["allowed"]) == (200, not reason)
    assert reason in response.json()["reason"]


@pytest.mark.parametrize(
    ("trouble", "failing"),
    [
        ({}, []),
        ({"drift_count": 1}, ["Books"]),
        ({"core_errors": 1}, ["Scheduling errors"]),
        ({"dead_tasks": {"the writer": "KeyError"}}, ["Background tasks"]),
        ({"configuration_problems": ["line 3: no"]}, ["Configuration"]),
    ],
)
def test_the_health_check_names_what_is_wrong(trouble, failing):
    world = Served()
    for name, value in trouble.items():
        setattr(world.status, name, value)
    report = world.get("/ws/v1/scheduler/healthcheck")
    assert [check["Name"] for check in report["HealthChecks"] if not check["Succeeded"]] == failing
    assert report["Healthy"] == (not failing)


def test_the_state_dump_agrees_with_the_other_routes(world):
    moved = world.request("/ws/v1/fullstatedump")
    assert moved.status_code == 301
    response = world.request(moved.headers["location"])
    assert response.headers["content-encoding"] == "gzip"
    dump = response.json()
    assert dump["nodes"] == [{"partitionName": "default", "nodesInfo": world.get(f"{P}/nodes")}]
    assert dump["queues"] == [world.get(f"{P}/queues")]
    assert ids(dump["applications"]) == ["lost", "spark", "train", "victim"]


def test_sums_past_64_bits_do_not_break_a_reply():
    world = Served(queue("q")).node("n")
    world.pods_of("huge", 3, 1, "q", app="huge", resources={"memory": 2**63 - 1})
    world.run(2)
    assert world.get(f"{P}/queues")["pendingResource"]["memory"] == 2**63 - 1
    for path in ("/debug/fullstatedump", "/usher/v1/overview", "/usher/v1/applications", "/metrics"):
        assert world.request(path).status_code == 200


def test_a_pods_life_as_event_records():
    world = Served(queue("q")).node("n")
    uid = world.pods[world.pod("p", 1, "q", app="job")].uid
    world.settle().delete("p")
    world.run(31).engine.seen(replace(world.nodes["n"], unschedulable=True), world.now)
    records = world.get("/ws/v1/events/batch")["EventRecords"]

    def changes(subject, name):
        mine = [each for each in records if (each["type"], each["objectID"]) == (subject, name)]
        return [(each["eventChangeType"], each.get("eventChangeDetail", 0)) for each in mine]

    assert {
        (2, 0),
        (1, 203),
        (2, 201),
        (1, 204),
        (2, 200),
        (1, 206),
        (3, 500),
        (1, 207),
        (1, 208),
        (3, 0),
    } == set(changes(2, "job"))
    assert changes(3, "n") == [(2, 0), (2, 303), (3, 303), (1, 302)]
    assert changes(4, "root.q") == [(2, 0), (2, 405), (3, 405)]
    [bound] = [each for each in records if each.get("eventChangeDetail") == 200]
    assert (bound["referenceID"], bound["resource"]["resources"]["vcore"]) == (uid, {"value": 1000})


def test_the_event_ring_follows_its_settings():
    world = Served()
    world.set(event_capacity=5, event_response_size=3)
    for index in range(9):
        world.node(f"n{index}")
    batch = world.get("/ws/v1/events/batch")
    assert (batch["LowestID"], batch["HighestID"], batch["EventRecords"]) == (5, 9, None)
    records = world.get("/ws/v1/events/batch", start=6, count=100)["EventRecords"]
    assert [each["objectID"] for each in records] == ["n5", "n6", "n7"]
    world.set(event_tracking=False)
    assert world.request("/ws/v1/events/batch").status_code == 500


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (0.25, "250ms"), (30, "30s"), (60, "1m0s"), (3601.5, "1h0m1.5s")]
)
def test_durations_read_as_gos_do(seconds, text):
    assert duration(seconds) == text
