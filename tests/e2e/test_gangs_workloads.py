"""Jobs written for YuniKorn, and the Spark recipes. Operators are played by the tests."""

import json
from pathlib import Path

import pytest
import yaml

from app.model import names
from app.sandbox import build
from tests.e2e.harness.gangs import (
    History,
    is_placeholder,
    placeholders,
    recipe,
    starts_with_one_more_core,
    wait_placeholders,
)
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
WORKLOADS = CHECKOUT.parent / "shared/corpus/workloads"
needs_corpus = pytest.mark.skipif(not WORKLOADS.is_dir(), reason="the corpus of YuniKorn files is absent")


@pytest.fixture
def usher(cluster):
    return cluster.start_usher(
        queues_file(*map(queue, ["sandbox", "fifo", "default", "mpi", "spark", "batch"]))
    )


def workload(name):
    return yaml.safe_load((WORKLOADS / f"{name}.yaml").read_text())


def spark_pod(name, template, memory, **annotations):
    """What spark-submit makes of a pod template."""
    metadata = template["metadata"]
    return build.pod(
        name,
        1,
        memory,
        scheduler=template["spec"]["schedulerName"],
        labels=metadata["labels"] | {"spark-app-selector": "spark-1f"},
        annotations=metadata.get("annotations", {}) | annotations,
    )


def run_spark(cluster, driver, executors):
    history = History(cluster)
    cluster.add_node("n", len(executors))
    cluster.create(driver)
    wait_placeholders(cluster, len(executors))
    cluster.stays_pending(driver, seconds=0.5)
    cluster.add_node("one-more", 1)
    cluster.wait_bound(driver)
    cluster.wait_bound(cluster.client.create_all(executors))
    assert not placeholders(cluster)
    order = [is_placeholder(pod) for pod in history.bindings()]
    assert order == [True] * len(executors) + [False] * (1 + len(executors))


def test_the_spark_recipe_runs_in_cluster_mode(cluster, usher):
    executors = [spark_pod(f"exec-{index}", recipe("spark-executor"), "1433Mi") for index in range(3)]
    run_spark(cluster, spark_pod("driver", recipe("spark-driver"), "1433Mi"), executors)


def test_the_spark_recipe_runs_in_client_mode(cluster, usher):
    cluster.add_node("n", 2)
    cluster.client.create_all(
        spark_pod(f"exec-{i}", recipe("spark-client-executor"), "1433Mi") for i in range(3)
    )
    starts_with_one_more_core(cluster, "exec", 3)


@needs_corpus
def test_yunikorns_spark_templates_run(cluster, usher):
    driver = spark_pod("driver", workload("assembled-spark-gang-driver-template"), "2Gi")
    in_group = {names.TASK_GROUP_NAME: "spark-executor"}
    run_spark(cluster, driver, [spark_pod("exec", workload("spark-executor-template"), "2Gi", **in_group)])


@needs_corpus
def test_gang_jobs_run_under_the_job_controller(cluster, usher):
    def pods_of(job):
        return cluster.pods(labelSelector=f"job-name={job['metadata']['name']}")

    def succeeded(job):
        return cluster.client.get("Job", job["metadata"]["name"])["status"].get("succeeded", 0)

    cluster.start_controllers("job")
    cluster.add_node("n", 3)
    hard, small = workload("gang-job-hard-timeout"), workload("gang-job")
    impatient = json.loads(
        json.dumps(hard).replace("InSeconds=60", "InSeconds=2").replace("gang-app", "quick")
    )
    impatient["spec"]["backoffLimit"] = 0
    cluster.create(impatient)
    eventually(
        lambda: any(pod["status"].get("reason") == "ResourceReservationTimeout" for pod in pods_of(impatient))
    )
    eventually(lambda: cluster.client.get("Job", "quick-timeout")["status"].get("failed") == 4)

    cluster.create(hard)
    eventually(lambda: any("3 of 4 gang members have room" in cluster.explanation(p) for p in pods_of(hard)))
    cluster.create(small)
    cluster.wait_bound_count(2, "gang-scheduling", settle=0)
    assert not cluster.bound("gang-app")
    cluster.add_node("more", 2)
    cluster.wait_bound_count(4, "gang-app", settle=0)
    cluster.wait_running(pods := pods_of(hard) + pods_of(small))
    cluster.finish(pods)
    eventually(lambda: (succeeded(hard), succeeded(small)) == (4, 2))
    assert not placeholders(cluster)


def ray_roles():
    ray = workload("raycluster-gang")
    (workers,) = ray["spec"]["workerGroupSpecs"]
    head = ray["spec"]["headGroupSpec"]["template"]
    roles = {"headgroup": (1, head), workers["groupName"]: (workers["minReplicas"], workers["template"])}
    return ray["metadata"]["labels"], roles


def mpi_roles():
    specs = workload("mpijob-pi")["spec"]["mpiReplicaSpecs"]
    roles = {role.lower(): (spec["replicas"], spec["template"]) for role, spec in specs.items()}
    return specs["Worker"]["template"]["labels"], roles


@needs_corpus
@pytest.mark.parametrize("read_roles", [ray_roles, mpi_roles])
def test_an_operators_pods_start_together(cluster, usher, read_roles):
    """Each replica set is a task group, and every pod carries the whole declaration."""
    history = History(cluster)
    labels, roles = read_roles()
    groups = [
        {
            "name": role,
            "minMember": size,
            "minResource": template["spec"]["containers"][0]["resources"]["limits"],
        }
        for role, (size, template) in roles.items()
    ]
    pods = []
    for role, (size, template) in roles.items():
        annotations = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: role}
        for index in range(size):
            pod = build.pod(f"{role}-{index}", labels=labels, annotations=annotations)
            pods.append(pod | {"spec": pod["spec"] | template["spec"]})

    cluster.add_node("n", 2)
    cluster.client.create_all(pods)
    eventually(lambda: any("2 of 3 gang members have room" in cluster.explanation(pod) for pod in pods))
    assert not cluster.bound()
    cluster.add_node("more", 1)
    cluster.wait_bound(pods)
    assert not history.placeholders()
