"""The files in config/examples/gangs. Spark's are in `test_gangs_workloads` and `test_gangs_spark`."""

import re

import pytest
import yaml

from app.model import names
from tests.e2e.harness import operators
from tests.e2e.harness.admission import admitting, start_controllers
from tests.e2e.harness.gangs import (
    RECIPES,
    History,
    lacks_one_core,
    named,
    placeholders,
    recipe,
    starts_with_one_more_core,
    wait_placeholders,
)
from tests.e2e.harness.usher import FREQUENT_CHECKS, as_config_map, queue, queues_file
from tests.e2e.harness.waiting import eventually

QUEUES = queues_file(queue("batch"))


def charged_queues(cluster):
    return {pod["metadata"]["annotations"][names.CHARGED_QUEUE] for pod in named(cluster, "")}


def test_a_job(cluster):
    """As installed: behind the webhook and its gates, and with only the manifests' rights."""
    manual = (RECIPES.parents[2] / "docs/gangs.md").read_text()
    assert yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]) == recipe("job")
    history, usher = History(cluster), admitting(cluster, QUEUES)
    start_controllers(cluster, "job")
    cluster.add_node("n", 3)
    cluster.client.as_user("ana", ["system:masters"]).create(recipe("job"))
    lacks_one_core(cluster, "train", 4)
    gang = usher.get(f"/usher/v1/explain/default/{named(cluster, 'train')[0]['metadata']['name']}")["gang"]
    assert [gang[key] for key in ("kind", "name", "members", "withRoom")] == ["Job", "train", 4, 3]
    starts_with_one_more_core(cluster, "train", 4)
    assert charged_queues(cluster) == {"root.batch"}
    assert not history.placeholders()

    second = recipe("job")
    second["metadata"]["name"] = "second"
    cluster.add_node("more", 3)
    cluster.client.as_user("ana", ["system:masters"]).create(second)
    lacks_one_core(cluster, "second", 4)
    cluster.finish(named(cluster, "train")[0])
    cluster.wait_bound_count(4, "second", settle=0)
    assert 'usher_gangs{kind="Job",phase="started"} 2' in usher.http.get("/metrics").text


def test_a_job_set_and_its_restart(cluster, custom):
    job_set = custom.apply(recipe("jobset"))
    cluster.start_usher(QUEUES)
    cluster.start_controllers("job")
    cluster.add_node("n", 4)
    jobs = cluster.client.create_all(operators.jobs_of(job_set, "coordinator"))
    starts_with_one_more_core(cluster, "train", 5, present=1)
    assert [bool(pod["spec"].get("nodeName")) for pod in placeholders(cluster)] == [True] * 4
    other = cluster.add_pod("other", queue="root.batch")
    jobs += cluster.client.create_all(operators.jobs_of(job_set, "workers"))
    cluster.wait_bound_count(5, "train", settle=0)
    assert not placeholders(cluster) and not cluster.node_of(other)

    for job in jobs:
        cluster.client.delete("Job", job["metadata"]["name"], propagationPolicy="Background")
    cluster.delete(named(cluster, "train"))
    cluster.wait_bound(other)
    cluster.client.create_all(operators.jobs_of(job_set, "coordinator", attempt=1))
    lacks_one_core(cluster, "train", 5)
    cluster.finish(other)
    cluster.wait_bound_count(1, "train", settle=0)
    assert charged_queues(cluster) == {"root.batch"}


@pytest.mark.parametrize("policy", ["LeaderCreated", "LeaderReady"])
def test_a_leader_worker_set(cluster, custom, policy):
    """Leaders are made here, since the operator's webhook labels them. Workers are the real controller's."""
    lws = recipe("leaderworkerset")
    lws["spec"]["startupPolicy"] = policy
    lws = custom.apply(lws)
    cluster.start_usher(QUEUES)
    cluster.start_controllers("statefulset")
    cluster.add_node("n", 5)
    leaders = operators.lws_stateful_set(lws)
    leaders["metadata"]["uid"] = "leaders"
    for group in (0, 1):
        leader = cluster.create(operators.lws_leader(leaders, group))
        if policy == "LeaderCreated":
            cluster.create(operators.lws_stateful_set(lws, group))
        if group == 1:
            starts_with_one_more_core(cluster, "serve-1", 3, present=3 if policy == "LeaderCreated" else 1)
        cluster.wait_running(leader)
        if policy == "LeaderReady":
            wait_placeholders(cluster, 2)
            cluster.create(operators.lws_stateful_set(lws, group))
        cluster.wait_bound_count(3, f"serve-{group}", settle=0)
        wait_placeholders(cluster, 0)  # on spare room, a member may be bound before its placeholder has gone


def test_a_train_job(cluster, custom):
    runtime, train_job = map(custom.apply, recipe("trainjob"))
    job_set = custom.apply(operators.job_set_of(train_job, runtime))
    cluster.start_usher(QUEUES)
    cluster.start_controllers("job")
    cluster.add_node("n", 2)
    cluster.client.create_all(operators.jobs_of(job_set, "node"))
    starts_with_one_more_core(cluster, "train", 3)
    assert charged_queues(cluster) == {"root.batch"}


def test_an_mpi_job(cluster, custom):
    mpi_job = custom.apply(recipe("mpijob"))
    custom.apply(operators.mpi_pod_group(mpi_job))
    cluster.start_usher(QUEUES)
    cluster.start_controllers("job")
    cluster.add_node("n", 2)
    cluster.client.create_all(operators.mpi_workers(mpi_job))
    starts_with_one_more_core(cluster, "pi", 3, present=2)
    other = cluster.add_pod("other", queue="root.batch")
    cluster.wait_explained(other, "insufficient cpu")
    cluster.create(operators.mpi_launcher(mpi_job))
    cluster.wait_bound_count(3, "pi", settle=0)
    assert not placeholders(cluster) and not cluster.node_of(other)


def test_a_ray_cluster_with_an_empty_group(cluster, custom):
    cluster.start_usher(QUEUES)
    cluster.add_node("n", 2)
    pods = cluster.client.create_all(operators.ray_pods(custom.apply(recipe("raycluster"))))
    starts_with_one_more_core(cluster, "ray", 3)
    assert not any(cluster.events(pod, "TaskGroupsError") for pod in pods)


def test_an_argo_workflow_and_an_airflow_run_are_one_application_each(cluster, custom):
    settings = {"service.applicationIdLabels": "workflows.argoproj.io/workflow,dag_id+run_id"}
    usher = cluster.start_usher(as_config_map(QUEUES, FREQUENT_CHECKS | settings))
    cluster.add_node("n", 5)
    pods = list(operators.argo_pods(custom.apply(recipe("argo-workflow"))))
    for index, run in enumerate(["monday", "monday", "tuesday"]):
        template = operators.marked(recipe("airflow-pod"), {"dag_id": "etl", "run_id": run})
        pods.append(operators.pod_from(template, f"task-{index}"))
    cluster.wait_bound(cluster.client.create_all(pods))

    def applications():
        return {app["id"]: app["pods"] for app in usher.get("/usher/v1/applications")["items"]}

    eventually(lambda: applications() == {"report": 2, "etl-monday": 2, "etl-tuesday": 1})
