"""Stand-ins for operators: their CRDs with no schema, and the objects that each makes of a resource.

Jobs and StatefulSets among those objects are left to the real controllers.
"""

import json

from app.model import names
from app.sandbox import build
from app.sandbox.client import ignoring
from tests.e2e.harness.waiting import eventually

COSCHEDULING, VOLCANO = "scheduling.x-k8s.io/v1alpha1", "scheduling.volcano.sh/v1beta1"
JOB_SET, LWS = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class CustomResources:
    def __init__(self, client):
        self._client = client
        self._defined = set()

    def define(self, api_version, kind):
        group, version = api_version.split("/")
        name = f"{kind.lower()}s.{group}"
        if name in self._defined:
            return
        served = {"name": version, "served": True, "storage": True}
        served["schema"] = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        served["subresources"] = {"status": {}}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": f"{kind.lower()}s"}}
        metadata = {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}}
        self._client.request(
            "POST", _DEFINITIONS, {"metadata": metadata, "spec": spec | {"versions": [served]}}
        )
        self._defined.add(name)
        eventually(lambda: self._exists(f"/apis/{api_version}/{kind.lower()}s"), what=f"{name} to be served")

    def drop_status_subresource(self, api_version, kind):
        path = f"{_DEFINITIONS}/{kind.lower()}s.{api_version.partition('/')[0]}"
        removal = [{"op": "remove", "path": "/spec/versions/0/subresources"}]
        self._client.request("PATCH", path, removal, "application/json-patch+json")
        eventually(lambda: "/status" not in self._client.text(f"/apis/{api_version}"))

    def apply(self, manifest):
        self.define(manifest["apiVersion"], manifest["kind"])
        patch_type = "application/apply-patch+yaml"
        return self._client.request("PATCH", _path(manifest), manifest, patch_type, fieldManager="test")

    def get(self, manifest):
        return self._client.request("GET", _path(manifest))

    def remove_all(self):
        for name in self._defined:
            self._client.request("DELETE", f"{_DEFINITIONS}/{name}")
        eventually(lambda: not any(self._exists(f"{_DEFINITIONS}/{name}") for name in self._defined))

    def _exists(self, path):
        with ignoring(404, 429):
            return bool(self._client.request("GET", path))
        return False


def _path(manifest):
    plural, name = f"{manifest['kind'].lower()}s", manifest["metadata"]["name"]
    return f"/apis/{manifest['apiVersion']}/namespaces/default/{plural}/{name}"


def resource(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {"ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]}


def marked(template, labels=None, annotations=None, **spec):
    metadata = template.get("metadata", {})
    labels = metadata.get("labels", {}) | (labels or {})
    annotations = metadata.get("annotations", {}) | (annotations or {})
    return {"metadata": {"labels": labels, "annotations": annotations}, "spec": template["spec"] | spec}


def pod_from(template, name, owner=None):
    metadata = template["metadata"] | (owned_by(owner) if owner else {})
    return build.manifest("Pod", name, "default", metadata, spec=template["spec"])


def jobs_of(job_set, role, attempt=0):
    """The Jobs of one of a JobSet's `replicatedJobs`."""
    metadata = job_set["metadata"]
    (item,) = [item for item in job_set["spec"]["replicatedJobs"] if item["name"] == role]
    for index in range(item.get("replicas", 1)):
        marks = {"jobset-name": metadata["name"], "jobset-uid": metadata["uid"], "replicatedjob-name": role}
        marks |= {"job-index": str(index), "restart-attempt": str(attempt)}
        marks = {JOB_SET + key: value for key, value in marks.items()}
        spec = item["template"]["spec"]
        spec = {"completionMode": "Indexed", "completions": 1, **spec}
        spec["template"] = marked(spec["template"], marks, marks)
        own = {"labels": marks, "annotations": marks, **owned_by(job_set)}
        yield build.manifest("Job", f"{metadata['name']}-{role}-{index}", "default", own, spec=spec)


def job_set_of(train_job, runtime):
    spec, nodes = json.loads(json.dumps(runtime["spec"]["template"]["spec"])), train_job["spec"]["trainer"]
    spec["replicatedJobs"][0]["template"]["spec"] |= dict.fromkeys(
        ("parallelism", "completions"), nodes["numNodes"]
    )
    job_set = resource("jobset.x-k8s.io/v1alpha2", "JobSet", train_job["metadata"]["name"], **spec)
    job_set["metadata"] |= owned_by(train_job)
    return job_set


def lws_stateful_set(lws, group=None):
    """That of all leaders, or that of one group's workers."""
    name, spec = lws["metadata"]["name"], lws["spec"]["leaderWorkerTemplate"]
    selector = {f"{LWS}name": name} | (
        {f"{LWS}worker-index": "0"} if group is None else {f"{LWS}group-index": str(group)}
    )
    labels = selector | {f"{LWS}template-revision-hash": "5b7d"}
    template = marked(spec["workerTemplate"], labels, {f"{LWS}size": str(spec["size"])})
    return build.manifest(
        "StatefulSet",
        name if group is None else f"{name}-{group}",
        "default",
        owned_by(lws),
        spec={
            "replicas": lws["spec"]["replicas"] if group is None else spec["size"] - 1,
            "ordinals": {"start": 0 if group is None else 1},
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": selector},
            "template": template,
        },
    )


def lws_leader(leaders, group):
    """A leader's pod, with the label that the operator's webhook adds."""
    template = marked(leaders["spec"]["template"], {f"{LWS}group-index": str(group)})
    return pod_from(template, f"{leaders['metadata']['name']}-{group}", leaders)


def mpi_pod_group(mpi_job):
    members = mpi_job["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] + 1
    return resource(COSCHEDULING, "PodGroup", mpi_job["metadata"]["name"], minMember=members)


def mpi_workers(mpi_job):
    name, template = mpi_job["metadata"]["name"], _mpi_template(mpi_job, "Worker")
    replicas = mpi_job["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"]
    return [pod_from(template, f"{name}-worker-{index}", mpi_job) for index in range(replicas)]


def mpi_launcher(mpi_job):
    spec = {"template": _mpi_template(mpi_job, "Launcher")}
    return build.manifest(
        "Job", f"{mpi_job['metadata']['name']}-launcher", "default", owned_by(mpi_job), spec=spec
    )


def _mpi_template(mpi_job, role):
    labels = {"scheduling.x-k8s.io/pod-group": mpi_job["metadata"]["name"]}
    labels["training.kubeflow.org/job-role"] = role.lower()
    template = mpi_job["spec"]["mpiReplicaSpecs"][role]["template"]
    return marked(template, labels, schedulerName="yunikorn", restartPolicy="Never")


def ray_pods(ray):
    """As KubeRay makes them in its YuniKorn mode."""
    own, spec = ray["metadata"]["labels"], ray["spec"]
    head = spec["headGroupSpec"] | {"groupName": "headgroup", "replicas": 1, "minReplicas": 1}
    roles = [head, *spec["workerGroupSpecs"]]
    groups = [
        {
            "name": role["groupName"],
            "minMember": role["minReplicas"],
            "minResource": role["template"]["spec"]["containers"][0]["resources"]["requests"],
        }
        for role in roles
    ]
    labels = {"applicationId": own[names.APP_ID], "queue": own[names.QUEUE]}
    for role in roles:
        annotations = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: role["groupName"]}
        template = marked(role["template"], labels, annotations, schedulerName="yunikorn")
        for index in range(role["replicas"]):
            yield pod_from(template, f"{ray['metadata']['name']}-{role['groupName']}-{index}", ray)


def argo_pods(workflow):
    """Those of its first parallel steps."""
    name, spec = workflow["metadata"]["name"], workflow["spec"]
    templates = {template["name"]: template for template in spec["templates"]}
    for step in templates[spec["entrypoint"]]["steps"][0]:
        container = templates[step["template"]]["container"] | {"name": "main"}
        template = {"metadata": spec["podMetadata"], "spec": {"containers": [container]}}
        labels = {"workflows.argoproj.io/workflow": name}
        template = marked(template, labels, schedulerName=spec["schedulerName"])
        yield pod_from(template, f"{name}-{step['name']}", workflow)
