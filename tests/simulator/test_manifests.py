import json

import pytest

from app.model import names
from app.sandbox import build
from tests.e2e.harness import storage
from tests.simulator.builders import queue, queues, timing

TWO = queues(queue("a"), queue("b", guaranteed=4))


def test_a_job_keeps_to_its_parallelism_until_its_completions(simulate):
    job = build.job("j", queue="root.a", annotations=timing(5, 10))
    job["spec"] |= {"parallelism": 2, "completions": 5}
    result = simulate(queues=TWO, workload=[job])
    a = result["queues"]["root.a"]
    assert (result["seconds"], a["completed"], a["wait"]["max"]) == (5 + 30, 5, 0)


def test_the_default_duration_is_not_for_deployments(simulate):
    workload = [build.deployment("d", 2, queue="root.a"), build.pod("p", queue="root.b", app="b")]
    result = simulate(queues=TWO, workload=workload, duration="1m")
    assert (result["ended"], result["seconds"]) == ("steady", 60)
    assert (result["queues"]["root.a"]["running"], result["queues"]["root.b"]["completed"]) == (2, 1)


def test_a_limit_stands_for_a_missing_request(simulate):
    pod = build.pod("p", queue="root.a")
    pod["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 1.5}}
    assert simulate(queues=TWO, workload=[pod])["queues"]["root.a"]["usage"]["cpu"]["at_end"] == 1.5


@pytest.mark.parametrize(
    ("cpu", "resources", "charged"),
    [
        (None, {"limits": {"cpu": "3"}}, 3),
        (1, {"limits": {"cpu": "3"}}, 1),
        (1, {"limits": {"cpu": "3"}, "requests": {"cpu": "2"}}, 2),
    ],
)
def test_pod_level_requests_get_the_api_servers_defaults(simulate, cpu, resources, charged):
    pod = build.pod("p", cpu, queue="root.a")
    pod["spec"]["resources"] = resources
    assert simulate(queues=TWO, workload=[pod])["queues"]["root.a"]["usage"]["cpu"]["at_end"] == charged


@pytest.mark.parametrize(("operator", "running"), [("Gt", 1), ("Lt", 2)])
def test_tolerations_compare_numbers(simulate, operator, running):
    nodes = [
        build.node(f"n{sla}", cpu, taints=[{"key": "sla", "value": sla, "effect": "NoSchedule"}])
        for sla, cpu in (("1000", 1), ("95", 2))
    ]
    tolerations = [{"key": "sla", "operator": operator, "value": "900"}]
    workload = [build.deployment("d", 3, queue="root.a", tolerations=tolerations)]
    assert simulate(nodes, queues=TWO, workload=workload)["queues"]["root.a"]["running"] == running


@pytest.mark.parametrize(("spread_by", "running"), [("Deployment", 1), ("Service", 1), (None, 0)])
def test_replicas_and_the_pods_of_a_service_spread(simulate, spread_by, running):
    small = {"cpu": "100m", "queue": "root.a", "labels": {"tier": "web"}, "annotations": timing(1)}
    workload = [
        *(build.pod(f"load-{node}", 3, queue="root.a", node=node) for node in ("n1", "n2")),
        (build.deployment if spread_by == "Deployment" else build.job)("web", 6, **small),
        build.pod("large", 7.8, queue="root.c", annotations=timing(10)),
    ]
    if spread_by == "Service":
        workload.append(build.manifest("Service", "web", spec={"selector": {"tier": "web"}}))
    nodes = [build.node(f"n{index}", 8) for index in range(3)]
    result = simulate(nodes, queues=queues(queue("a"), queue("c")), workload=workload)
    assert result["queues"]["root.c"]["running"] == running


def test_a_daemon_set_makes_room_on_each_node_that_it_selects(simulate):
    nodes = [build.node(name, 1, labels={"pool": name[0]}) for name in ("x1", "x2", "y1")]
    daemons = build.daemon_set("agent", nodeSelector={"pool": "x"}, annotations=timing(60))
    result = simulate(nodes, queues=TWO, workload=[build.deployment("d", 3, queue="root.a"), daemons])
    assert sorted((v["node"], v["cause"]) for v in result["evictions"]) == [
        ("x1", "required_node"),
        ("x2", "required_node"),
    ]
    assert (result["queues"]["(no queue)"]["running"], result["queues"]["root.a"]["waiting"]) == (2, 2)


@pytest.mark.parametrize(
    ("bound", "evicted"),
    [({"minAvailable": 3}, 1), ({"maxUnavailable": "30%"}, 2), ({"maxUnavailable": 0}, 0)],
)
def test_a_budget_limits_evictions(simulate, bound, evicted):
    workload = [
        build.deployment("web", 4, queue="root.a"),
        build.disruption_budget("web", {"workload": "web"}, **bound),
        build.deployment("late", 4, queue="root.b", app="b", annotations=timing(60)),
    ]
    found = simulate(queues=TWO, workload=workload)["queues"]
    assert found["root.a"]["evicted"] == found["root.b"]["running"] == evicted


@pytest.mark.parametrize(("policy", "evicted"), [("PreemptLowerPriority", 1), ("Never", 0)])
@pytest.mark.parametrize(
    "who", [{"queue": "root.a"}, {"scheduler": "default-scheduler"}, {"scheduler": "other"}]
)
def test_a_priority_class_preempts_and_a_bare_victim_stays_gone(simulate, policy, evicted, who):
    workload = [
        build.priority_class("high", 10, preemptionPolicy=policy),
        *(build.pod(f"low-{index}", 2, queue="root.a") for index in range(2)),
        build.pod("urgent", 2, priorityClassName="high", annotations=timing(60), **who),
    ]
    cluster = simulate(queues=TWO, workload=workload)["queues"]["(cluster)"]
    assert [cluster[key] for key in ("pods", "running", "evicted", "waiting")] == [3, 2, evicted, 1 - evicted]


def test_pods_in_no_queue_take_turns_too(simulate):
    pods = [build.pod(f"p{index}", 4, scheduler="default-scheduler") for index in range(3)]
    result = simulate(workload=pods, duration="100")
    assert (result["ended"], result["queues"]["(no queue)"]["completed"]) == ("finished", 3)


def test_a_namespace_sets_its_queues_quota(simulate):
    namespace = build.namespace("team", annotations={"yunikorn.apache.org/namespace.quota": '{"cpu": "1"}'})
    result = simulate(workload=[namespace, build.job("j", 3, namespace="team")], duration="10")
    assert (result["seconds"], result["queues"]["root.team"]["completed"]) == (30, 3)


def test_placeholders_keep_room_for_late_members(simulate):
    groups = [{"name": "all", "minMember": 4, "minResource": {"cpu": "1"}}]
    gang = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: "all"}
    workload = [
        build.pod("driver", queue="root.a", app="spark", annotations=gang | timing(0, 200)),
        build.job("executors", 3, queue="root.a", app="spark", annotations=gang | timing(100, 100)),
        build.pod("other", namespace="x", queue="root.c", annotations=timing(50, 10)),
    ]
    found = simulate(queues=queues(queue("a"), queue("c")), workload=workload)["queues"]
    assert (found["root.a"]["pods"], found["root.a"]["completed"]) == (4, 4)
    assert found["root.a"]["wait"]["max"] <= 1
    assert found["root.c"]["wait"]["max"] == 150


def test_the_dump_of_a_cluster_counts_each_pod_once(simulate):
    deployment = build.deployment("web", 2, queue="root.a")
    deployment["metadata"]["uid"] = "d"
    pods = [build.pod(f"web-{index}", queue="root.a", node="n") for index in range(3)]
    pods[2]["status"] = {"phase": "Succeeded"}
    for pod in pods:
        pod["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
        pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "uid": "r"}]
    dump = {"kind": "List", "items": [deployment, *pods, build.node("n")]}
    a = simulate(None, queues=TWO, workload=dump)["queues"]["root.a"]
    assert (a["pods"], a["running"], a["wait"]) == (2, 2, None)


def test_the_short_form_of_nodes(simulate):
    rows = "arrival,duration,gpu,pods,node_selector,tolerations\n0,10,2,3,pool=big,gpu\n0,10,1,1,pool=big,\n"
    result = simulate("2:cpu=8,gpu=2,pods=5,label:pool=big,taint:gpu", trace=rows)
    assert result["capacity"] == {"cpu": 16, "nvidia.com/gpu": 4, "pods": 10}
    assert (result["seconds"], result["queues"]["root.default"]["completed"]) == (20, 3)
    assert "TaintToleration" in result["unstarted"][0]["reason"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ": the file holds no manifests"),
        ("kind: Pod\n---\n- [", ":4: not valid YAML"),
        ("# nothing\nname: x", ":2: this is not a Kubernetes manifest"),
        ("kind: Pod\nmetadata: {name: p}", ":1: Pod 'p': it has no containers"),
        ("kind: Node\nmetadata: {name: n}", ":1: Node 'n': it has neither status.allocatable"),
        ([build.pod("p", cpu="lots")], ":1: Pod 'p': cpu: 'lots' is not a quantity"),
        ([build.pod("p", priorityClassName="x")], ":1: Pod 'p': no PriorityClass named 'x'"),
        ([build.pod("p", annotations=timing("soon"))], "'soon' is not a time"),
        ([build.pod("p", annotations={"simulate.kube-usher/run": "1"})], "is neither"),
        ([build.deployment("d", 10**6)], "replicas must be between 0 and 150,000"),
        ([build.pod("p"), build.pod("p")], "Pod 'p': it is given twice"),
        ("[" * 200 + "x" + "]" * 200, "nested more than"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "manifests",
)
def test_a_faulty_manifest_is_named(usher, save, content, message):
    ran = usher("--nodes", "1:cpu=1", "-w", path := save(content))
    assert (ran.exit_code, ran.stdout) == (1, "")
    assert ran.stderr.startswith(path)
    assert message in ran.stderr


@pytest.mark.parametrize(
    ("given", "running", "reason"),
    [
        ([], 2, ""),
        ([storage.storage_class("other")], 0, "the storage class disks, which does not exist"),
        ([storage.storage_class("disks", "csi", waits=False)], 2, ""),
        (
            [storage.storage_class("disks"), storage.volume("v", "disks", node="n")],
            1,
            "no volume can be bound",
        ),
        ([storage.storage_class("disks", "csi"), storage.csi_node("n", csi=1)], 1, "too many volumes of csi"),
    ],
)
def test_storage_decides_which_pods_start(simulate, given, running, reason):
    claims = [storage.claim(name, "disks") for name in "pq"]
    pods = [build.pod(name, queue="root.a", volumes=storage.mounting(name)) for name in "pq"]
    result = simulate([build.node("n")], queues=TWO, workload=[*given, *claims, *pods])
    assert result["queues"]["root.a"]["running"] == running
    assert reason in "".join(row["reason"] for row in result["unstarted"])
