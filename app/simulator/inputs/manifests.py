"""Manifests as jobs and cluster objects: those that people write, and those that `kubectl get` prints."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count

from app.config.problems import shown
from app.core.nodes.node_rules import rules_failure
from app.kube import decode
from app.kube.decode import devices
from app.kube.decode.fields import Json, annotations_of, child, children, flag, integer, text
from app.kube.decode.pod_groups import decode_workload
from app.model.cluster import ClusterFacts, DaemonSetFacts, NodeFacts
from app.model.constraints import Selector
from app.model.owners import OwnerFacts
from app.model.pod import PodFacts
from app.model.storage import ClaimFacts
from app.simulator.inputs import nodes, owners, pods, storage, values
from app.simulator.inputs.documents import Document
from app.simulator.inputs.files import InputError, blamed_on
from app.simulator.scenario import DEFAULT_GRACE, MAX_PARALLELISM, BudgetSpec, Job, Portion, Scenario

ARRIVAL = "simulate.kube-usher/arrival"
DURATION = "simulate.kube-usher/duration"

_OBJECTS: Mapping[str, Callable[[Json], ClusterFacts]] = {
    "Node": nodes.from_manifest,
    "Namespace": decode.decode_namespace,
    "PriorityClass": decode.decode_priority_class,
    "Service": decode.decode_service,
    "PersistentVolumeClaim": decode.decode_claim,
    "PersistentVolume": storage.volume_from_manifest,
    "StorageClass": decode.decode_storage_class,
    "CSINode": decode.decode_csi_node,
    "CSIDriver": decode.decode_csi_driver,
    "CSIStorageCapacity": decode.decode_capacity,
    "PodGroup": owners.pod_group,
    "Workload": decode_workload,
    "DeviceClass": devices.decode_device_class,
    "ResourceSlice": devices.decode_slice,
    "ResourceClaim": devices.decode_device_claim,
    "ResourceClaimTemplate": devices.decode_device_template,
}
_OPERATED = {"JobSet": ("Job", owners.jobs_of), "LeaderWorkerSet": ("StatefulSet", owners.stateful_sets_of)}
_CONTROLLERS = ("Job", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", *_OPERATED)
_PORTION = re.compile(r"([0-9]{1,9})(%?)")


def add_manifests(scenario: Scenario, documents: list[Document], duration: float | None) -> None:
    """`duration` is for the pods of Jobs, and for bare pods, that state none."""
    reader = _Reader(scenario, duration)
    documents = [document._replace(body=_in_namespace(document.body)) for document in documents]
    for read in (reader.read_surroundings, reader.read_workload):
        for document in documents:
            with blamed_on(document.place):
                read(document)
    reader.finish()


class _Reader:
    def __init__(self, scenario: Scenario, duration: float | None) -> None:
        self._scenario, self._duration = scenario, duration
        self._first = len(scenario.objects)  # those before it come from elsewhere
        self._priorities = dict(pods.BUILT_IN_PRIORITIES)
        self._nodes = {facts.name: facts for facts in scenario.objects if isinstance(facts, NodeFacts)}
        self._places: dict[tuple[str, str, str], str] = {}
        self._owners: set[str] = set()  # UIDs
        self._has_owned_pods = False
        self._serials = count(1)
        self._names: set[tuple[str, str, str]] = set()  # of the controllers that are played
        self._arrivals: list[Job] = []
        self._present: list[Job] = []
        self._warnings: dict[str, str] = {}  # the first of each topic

    def read_surroundings(self, document: Document) -> None:
        place, kind, body = document
        metadata = body["metadata"]
        if kind not in (*_OBJECTS, *_CONTROLLERS, "Pod", "PodDisruptionBudget"):
            self._warnings.setdefault(kind, f"{place}: objects of this kind are ignored")
            return
        key = (kind, text(metadata, "namespace"), metadata["name"])
        if key in self._places and not metadata.get("generateName"):
            raise InputError(f"{place}: it is given twice, first at {self._places[key]}")
        self._places[key] = place
        uids = [text(owner, "uid") for owner in children(metadata, "ownerReferences")]
        self._owners.update(uids)
        self._has_owned_pods |= kind == "Pod" and bool(uids)
        if kind == "PriorityClass":
            self._priorities |= pods.priorities_of(body)
        if kind == "PodDisruptionBudget":
            self._scenario.budgets.append(_budget(body))
        elif kind in _OBJECTS:
            self._scenario.objects.append(facts := _OBJECTS[kind](body))
            if isinstance(facts, NodeFacts):
                self._nodes[facts.name] = facts
            for fault in getattr(facts, "faults", ()):
                self._scenario.warnings.append(f"{place}: {fault}")

    def read_workload(self, document: Document) -> None:
        place, kind, body = document
        if kind == "Pod":
            self._add_pod(place, body)
        elif kind in _CONTROLLERS:
            # In the dump of a cluster, a controller's pods stand for it.
            uid = text(body["metadata"], "uid")
            if uid and (self._has_owned_pods or uid in self._owners):
                if kind in owners.OWNERS and kind != "Deployment":
                    self._scenario.objects.append(owners.OWNERS[kind](body))
            elif kind in _OPERATED:
                self._add_operated(place, kind, body)
            else:
                self._add_controller(kind, body)

    def finish(self) -> None:
        scenario, jobs = self._scenario, [*self._present, *self._arrivals]
        scenario.warnings += self._warnings.values()
        scenario.start = max([scenario.start, *(job.template.created for job in self._present)])
        scenario.present += self._present
        scenario.arrivals.append(sorted(self._arrivals, key=lambda job: job.arrival))
        scenario.pods += sum(job.completions for job in jobs)
        scenario.objects[self._first :] = storage.provisioned(scenario.objects, self._first)
        # What pods refer to is taken to exist. It comes first, so that a manifest of it prevails.
        templates = [job.template for job in jobs]
        implied: list[ClusterFacts] = [
            *(ClaimFacts(pod.namespace, claim) for pod in templates for claim in pod.claims),
            *(
                DaemonSetFacts(pod.daemon_set, pod.namespace, Selector())
                for pod in templates
                if pod.daemon_set
            ),
        ]
        scenario.objects[:0] = dict.fromkeys(implied)

    def _add_pod(self, place: str, body: Json) -> None:
        facts = pods.admitted(body, self._priorities)
        if facts.finished or (facts.deleted_at is not None and not facts.node_name):
            return
        if facts.node_name and facts.node_name not in self._nodes:
            problem = "its node is not among the nodes, so it and pods like it are scheduled anew"
            self._warnings.setdefault("node", f"{place}: {problem}")
            facts = facts._replace(node_name="", receipt=None, deleted_at=None)
        facts = facts._replace(running=bool(facts.node_name))
        kinds = [text(owner, "kind") for owner in children(body["metadata"], "ownerReferences")]
        job = self._job(facts, body, body, kinds[0] if kinds else "Pod")
        if job.arrival or not (facts.node_name or facts.created):
            self._arrivals.append(job._replace(template=facts._replace(deleted_at=None)))
        else:
            self._present.append(job._replace(template=facts._replace(uid=f"given-{len(self._present):07}")))

    def _add_operated(self, place: str, kind: str, body: Json) -> None:
        if any(role.later for role in owners.OWNERS[kind](body).roles):
            self._warnings.setdefault("order", f"{place}: its start-up order is ignored")
        self._scenario.objects.append(owner := self._owner(kind, body))
        part_kind, parts_of = _OPERATED[kind]
        for part in parts_of(body, owner):
            self._add_controller(part_kind, part)

    def _owner(self, kind: str, body: Json) -> OwnerFacts:
        serial = next(self._serials)
        owner = owners.owner_of(kind, body, text(body["metadata"], "uid") or f"owner-{serial}")
        if (key := (owner.namespace, owner.kind, owner.name)) in self._names:  # as with `generateName`
            return replace(owner, name=f"{owner.name}-{serial}")
        self._names.add(key)
        return owner

    def _add_controller(self, kind: str, body: Json) -> None:
        spec, metadata = child(body, "spec"), body["metadata"]
        template = child(spec, "template")
        own = child(template, "metadata") | {key: metadata[key] for key in ("name", "namespace")}
        if kind == "Job":
            added = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), metadata["name"])
            own["labels"] = added | child(own, "labels")
        if owner := self._owner(kind, body) if kind in owners.OWNERS else None:
            own |= owners.reference_to(owner)
        facts = pods.admitted({"metadata": own, "spec": child(template, "spec")}, self._priorities)
        facts = facts._replace(deleted_at=None, replica=kind not in ("Job", "DaemonSet"))
        job = self._job(facts, body, template, kind)._replace(owner=owner)
        if kind == "DaemonSet":
            daemon = pods.as_daemon(job.template._replace(daemon_set=f"daemon-set/{facts.full_name}"))
            rules = daemon.constraints.node_rules
            eligible = [name for name, node in self._nodes.items() if rules_failure(rules, node, "") is None]
            self._arrivals += [job._replace(template=pods.pinned(daemon, name)) for name in eligible]
            return
        parallelism = values.count_in(
            spec, "parallelism" if kind == "Job" else "replicas", 1, MAX_PARALLELISM
        )
        completions = (
            values.count_in(spec, "completions", parallelism, 10**9) if kind == "Job" else parallelism
        )
        completions -= integer(child(body, "status"), "succeeded")
        if parallelism and completions > 0 and not flag(spec, "suspend"):
            early = job.replaced_early and text(spec, "podReplacementPolicy") != "Failed"
            self._arrivals.append(
                job._replace(parallelism=parallelism, completions=completions, replaced_early=early)
            )

    def _job(self, facts: PodFacts, owner: Json, pod: Json, kind: str) -> Job:
        annotations = annotations_of(child(pod, "metadata")) | annotations_of(owner["metadata"])
        for key in annotations:
            if key.startswith("simulate.kube-usher/") and key not in (ARRIVAL, DURATION):
                raise ValueError(f"the annotation {shown(key)} is neither {ARRIVAL} nor {DURATION}")
        usual = self._duration if kind in ("Job", "Pod") else None
        spec = child(pod, "spec")
        return Job(
            facts,
            arrival=values.parse_seconds(annotations.get(ARRIVAL, "0").strip()),
            duration=values.parse_run_time(annotations[DURATION].strip())
            if DURATION in annotations
            else usual,
            grace=values.count_in(
                spec, "terminationGracePeriodSeconds", int(DEFAULT_GRACE), int(values.MAX_SECONDS)
            ),
            replaced=kind != "Pod" and not facts.static,
            replaced_early=kind not in ("StatefulSet", "DaemonSet"),
        )


def _in_namespace(body: Json) -> Json:
    return body | {
        "metadata": body["metadata"] | {"namespace": body["metadata"].get("namespace") or "default"}
    }


def _budget(body: Json) -> BudgetSpec:
    spec = child(body, "spec")
    least, most = (_portion(spec, key) for key in ("minAvailable", "maxUnavailable"))
    facts = replace(decode.decode_budget(body), disruptions_allowed=0)
    return BudgetSpec(facts, least or Portion(0), most)


def _portion(spec: Json, key: str) -> Portion | None:
    if spec.get(key) is None:
        return None
    if parts := _PORTION.fullmatch(str(spec[key])):
        return Portion(int(parts[1]), percent=bool(parts[2]))
    raise ValueError(f"{key} must be a number of pods or a percentage")
