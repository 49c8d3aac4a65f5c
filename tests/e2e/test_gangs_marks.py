"""Gangs declared for other systems, and gangs declared wrongly."""

import time

from app.model import names
from app.sandbox import build
from app.sandbox.process import free_port
from tests.e2e.harness.admission import install, is_called, start
from tests.e2e.harness.gangs import AS_GANG, declaring, group, named, starts_with_one_more_core, wait_told
from tests.e2e.harness.operators import COSCHEDULING, VOLCANO, resource
from tests.e2e.harness.usher import queue, queues_file, scheduler_config
from tests.e2e.harness.waiting import consistently, eventually

QUEUES = queues_file(queue("a"), queue("small", max=2), queue("research"))


def coscheduled(name):
    return {"queue": "root.a", "labels": {"scheduling.x-k8s.io/pod-group": name}}


def in_volcano(name, task="worker"):
    return {"annotations": {"scheduling.k8s.io/group-name": name, "volcano.sh/task-spec": task}}


def in_kueue(name, count):
    labels = {"kueue.x-k8s.io/pod-group-name": name}
    return {"labels": labels, "annotations": {"kueue.x-k8s.io/pod-group-total-count": count}}


def remedies(usher, pod):
    return " ".join(usher.get(f"/usher/v1/explain/default/{pod}")["remedies"])


def test_pod_groups_whose_crds_are_installed_after_usher_starts(cluster, custom):
    """Usher looks every 15 s. Pods that come before the next look wait for it, and none runs alone."""
    usher = cluster.start_usher(QUEUES)
    cluster.add_node("n", 2)
    custom.apply(resource(COSCHEDULING, "PodGroup", "co", minMember=3))
    tasks = {"minMember": 3, "minTaskMember": {"ps": 1, "worker": 2}, "queue": "research"}
    volcano = custom.apply(resource(VOLCANO, "PodGroup", "vc", **tasks))
    cluster.add_pods("co", 3, **coscheduled("co"))
    cluster.add_pod("orphan", **coscheduled("absent"))
    starts_with_one_more_core(cluster, "co", 3)

    cluster.add_node("more", 3)
    workers = cluster.add_pods("vc", 3, **in_volcano("vc"))
    wait_told(cluster, "vc", "gang of 3: 2 have arrived")
    cluster.stays_pending(workers, seconds=0.3)
    cluster.add_pod("vc-ps", **in_volcano("vc", "ps"))
    assert "vc-ps" in cluster.wait_bound_count(3, "vc", settle=0)
    assert cluster.pod("vc-ps")["metadata"]["annotations"][names.CHARGED_QUEUE] == "root.research"
    assert "status" not in custom.get(volcano), "Volcano's own scheduler may be running"

    cluster.wait_explained("orphan", "coscheduling PodGroup absent", "does not exist")
    assert "absent" in remedies(usher, "orphan")
    custom.apply(resource(COSCHEDULING, "PodGroup", "absent", minMember=1))
    cluster.add_node("last", 2)
    cluster.wait_bound("orphan")


def test_with_no_crd_kueues_pods_are_a_gang_and_others_run_one_by_one_with_a_warning(cluster):
    cluster.add_node("n", 2)
    cluster.add_pods("co", 3, **coscheduled("co"))
    time.sleep(1)  # creation times are whole seconds, and only a look after a pod's counts
    cluster.start_usher(QUEUES)
    cluster.wait_bound_count(2, "co", settle=0)
    wait_told(
        cluster, "co", "its pods run one by one, since the cluster has no podgroups.scheduling.x-k8s.io"
    )


def test_in_volcanos_place_usher_serves_its_name_and_admits_its_pod_groups(cluster, custom):
    """With the rights of the shipped manifests, which at first lack that to patch PodGroups."""
    install(cluster, port := free_port())
    role = cluster.client.get("ClusterRole", "usher")
    older = [rule for rule in role["rules"] if "podgroups/status" not in rule["resources"]]
    cluster.client.patch("ClusterRole", "usher", {"rules": older})
    early = custom.apply(resource(VOLCANO, "PodGroup", "early", minMember=3, queue="research"))
    served = ("--scheduler-name", "yunikorn", "--scheduler-name", "volcano")
    usher = start(cluster, port, QUEUES, *served, scheduler=False)
    eventually(lambda: "cannot admit a PodGroup" in usher.log())
    cluster.client.patch("ClusterRole", "usher", {"rules": role["rules"]})
    eventually(lambda: custom.get(early).get("status") == {"phase": "Inqueue"})

    custom.drop_status_subresource(VOLCANO, "PodGroup")
    late = custom.apply(resource(VOLCANO, "PodGroup", "late", minMember=2))
    eventually(lambda: custom.get(late).get("status") == {"phase": "Inqueue"})

    cluster.client.delete("MutatingWebhookConfiguration", "usher-admission")  # or it renames the scheduler
    eventually(lambda: not is_called(cluster))
    cluster.start_scheduler(scheduler_config(usher.extender_port, "--no-leader-elect", *served))
    cluster.add_node("n", 2)
    pods = cluster.add_pods("early", 3, scheduler="volcano", **in_volcano("early"))
    assert {pod["spec"]["schedulerName"] for pod in pods} == {"volcano"}
    starts_with_one_more_core(cluster, "early", 3)


def test_each_mistake_gets_a_warning_with_a_remedy_and_blocks_nobody(cluster):
    usher = cluster.start_usher(QUEUES)
    cluster.start_controllers("job")
    cluster.add_node("n", 8)
    cluster.add_pod("word", queue="root.a", app="word", annotations={names.GANG: "four"})
    cluster.add_pod("bare", queue="root.a", app="bare", annotations=AS_GANG)
    cluster.add_pod("count", queue="root.a", **in_kueue("count", "-1"))
    for size in "23":
        cluster.add_pod(f"odd-{size}", queue="root.a", app="odd", annotations={names.GANG: size})
    cluster.create(build.job("large", 3, queue="root.small", annotations=AS_GANG))
    cluster.add_pod("zero", queue="root.a", app="zero", annotations=declaring(group("w", 1), timeout=0))
    cluster.wait_bound(cluster.add_pod("plain", queue="root.a"), "zero")
    cluster.wait_explained("zero", "placeholderTimeoutInSeconds=0 means 900 s", "gangSchedulingStyle=Wait")
    for prefix, problem, remedy in [
        ("word", "scheduling.kube-usher/gang is 'four'", "Write a whole number"),
        ("bare", "no owner to take a size from", "to the number of members"),
        ("count", "pod-group-total-count is '-1'", "Write a whole number"),
        ("odd", "different sizes: 2 and 3", "Give all its pods the same size"),
        ("large", "the gang of 3 needs cpu 3", "Raise the max of queue root.small"),
    ]:
        wait_told(cluster, prefix, problem, remedy)
        assert remedy in remedies(usher, named(cluster, prefix)[-1]["metadata"]["name"])
    consistently(lambda: set(cluster.bound()) == {"plain", "zero"}, 0.3)
    for pod, size in [("word", "false"), ("odd-3", "2")]:
        cluster.client.patch("Pod", pod, {"metadata": {"annotations": {names.GANG: size}}})
    cluster.wait_bound("word", "odd-2", "odd-3")
