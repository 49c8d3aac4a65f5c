"""Gangs as users write them, and the order in which the API server saw things happen to pods."""

import json
from pathlib import Path

import yaml

from app.model import names
from app.sandbox import build
from tests.e2e.harness.waiting import eventually

RECIPES = Path(__file__).parents[3] / "config/examples/gangs"
AS_GANG = {names.GANG: "true"}


def recipe(name):
    """Its one document, or a list of them."""
    documents = list(yaml.safe_load_all((RECIPES / f"{name}.yaml").read_text()))
    return documents if documents[1:] else documents[0]


def group(name, members, cpu=1, **fields):
    return {"name": name, "minMember": members, "minResource": {"cpu": str(cpu)}, **fields}


def declaring(*groups, member_of="w", timeout=600, style="Soft"):
    """The annotations of a pod that declares a gang."""
    return {
        names.TASK_GROUPS: json.dumps(groups),
        names.TASK_GROUP_NAME: member_of,
        names.GANG_PARAMETERS: f"placeholderTimeoutInSeconds={timeout} gangSchedulingStyle={style}",
    }


def members(app, size, queue="root.a", timeout=600, style="Soft", **options):
    """The manifests of a whole gang of one-core pods: `app-0` and so on."""
    annotations = declaring(group("w", size), timeout=timeout, style=style)
    return [
        build.pod(f"{app}-{i}", app=app, queue=queue, annotations=annotations, **options) for i in range(size)
    ]


def driver(app, workers, queue="root.a", timeout=600, style="Soft", **options):
    """A one-core pod, named as its application, that declares itself and one-core workers."""
    groups = (group("driver", 1), group("w", workers))
    annotations = declaring(*groups, member_of="driver", timeout=timeout, style=style)
    return build.pod(app, app=app, queue=queue, annotations=annotations, **options)


def worker(name, app, cpu=1, **options):
    return build.pod(name, cpu, app=app, queue="root.a", annotations={names.TASK_GROUP_NAME: "w"}, **options)


def is_placeholder(pod):
    return pod["metadata"].get("annotations", {}).get(names.PLACEHOLDER) == "true"


def placeholders(cluster, namespace=None):
    return [pod for pod in cluster.pods(namespace) if is_placeholder(pod)]


def wait_placeholders(cluster, count, namespace=None):
    eventually(lambda: len(placeholders(cluster, namespace)) == count, what=f"{count} placeholders")
    return placeholders(cluster, namespace)


def named(cluster, prefix):
    """The pods that are neither finished nor on their way out."""
    pods = [pod for pod in cluster.pods() if pod["metadata"]["name"].startswith(prefix)]
    staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    return [pod for pod in staying if pod["status"]["phase"] in ("Pending", "Running")]


def wait_told(cluster, prefix, *phrases):
    """Until one of these pods has all the phrases in its events."""

    def told():
        texts = [cluster.explanation(pod) for pod in named(cluster, prefix)]
        assert any(all(phrase in text for phrase in phrases) for text in texts), (
            f"Expected {phrases} in {texts}"
        )
        return True

    eventually(told)


def lacks_one_core(cluster, prefix, members):
    """Expect a gang that has room for all members but one, and that has started none."""
    wait_told(cluster, prefix, f"{members - 1} of {members} gang members have room")
    assert not [pod["metadata"]["name"] for pod in named(cluster, prefix) if "nodeName" in pod["spec"]]


def starts_with_one_more_core(cluster, prefix, members, present=None):
    lacks_one_core(cluster, prefix, members)
    cluster.add_node(f"for-{prefix.strip('-')}", 1)
    cluster.wait_bound_count(present or members, prefix, settle=0)


class History:
    """Every change to a pod since this was made. Polling would miss a placeholder that lived a moment."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._start = cluster.client.request("GET", "/api/v1/pods", limit=1)["metadata"]["resourceVersion"]

    def changes(self):
        end = self._cluster.create(build.pod("end-of-history", scheduler="nobody"))
        self._cluster.delete(end)
        changes = []
        for kind, pod in self._cluster.client.watch("Pod", resourceVersion=self._start, timeoutSeconds=40):
            if pod["metadata"]["uid"] == end["metadata"]["uid"]:
                return changes
            changes.append((kind, pod))
        raise AssertionError("the watch ended early")

    def placeholders(self):
        return [pod for kind, pod in self.changes() if kind == "ADDED" and is_placeholder(pod)]

    def bindings(self):
        """The pods, in the order in which they got a node."""
        bound = {pod["metadata"]["uid"]: pod for _, pod in self.changes() if "nodeName" in pod["spec"]}
        return list(bound.values())

    def running(self):
        """After each change, the pods that take room."""
        pods = {}
        for kind, pod in self.changes():
            ended = kind == "DELETED" or pod["status"]["phase"] in ("Succeeded", "Failed")
            if "nodeName" in pod["spec"] and not ended:
                pods[pod["metadata"]["uid"]] = pod
            else:
                pods.pop(pod["metadata"]["uid"], None)
            yield list(pods.values())
