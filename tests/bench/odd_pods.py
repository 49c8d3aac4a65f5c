"""Pods that are large in one way each. A maker takes the size and a mark that makes the pod like no other."""

import json

from app.model import names
from app.sandbox import build
from tests.bench.workloads import ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def absent(key):
    return {"key": key, "operator": "DoesNotExist"}


def term(*requirements, key=build.HOSTNAME, **fields):
    return {"topologyKey": key, "labelSelector": {"matchExpressions": list(requirements)}, **fields}


def shunning(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def on_nodes(*terms):
    written = [{"matchExpressions": list(requirements)} for requirements in terms]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": written}}}}


def among(key, values, operator="In"):
    return {"key": key, "operator": operator, "values": list(values)}


def affinity_terms(size, mark):
    terms = [term(absent(f"{mark}-{i}"), key=(ZONE, build.HOSTNAME)[i % 2]) for i in range(size)]
    return {"affinity": {"podAffinity": {REQUIRED: terms}}}


def anti_affinity_terms(size, mark):
    return shunning(*(term(absent(f"{mark}-{i}")) for i in range(size)))


def spread_constraints(size, mark):
    """The API server allows one for each key."""
    keys = [ZONE, build.HOSTNAME, *(f"{mark}-{i}" for i in range(size))][:size]
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [term(absent(mark), key=key, **rule) for key in keys]}


def preferences(size, mark):
    terms = [{"weight": 1, "podAffinityTerm": term(absent(f"{mark}-{i}"))} for i in range(size)]
    return {"affinity": {"podAffinity": {PREFERRED: terms}}}


def selector_requirements(size, mark):
    return shunning(term(*(absent(f"{mark}-{i}") for i in range(size))))


def selector_values(size, mark):
    return shunning(term(among("app", (f"{mark}-{i}" for i in range(size)))))


def namespaces(size, mark):
    """Half are namespaces and half are values, as an index might hold every pair."""
    listed = [f"{mark}-{i}" for i in range(size)]
    return shunning(term(among("app", listed[::2]), namespaces=listed[1::2]))


def node_terms(size, mark):
    return on_nodes(*([among(f"{mark}-{i}", ["x"])] for i in range(size - 1)), [absent(mark)])


def node_comparisons(size, mark):
    terms = ([among(build.HOSTNAME, [str(i)], "Gt")] for i in range(size - 1))
    return on_nodes(*terms, [absent(mark)])


def node_values(size, mark):
    return on_nodes([among(build.HOSTNAME, (f"{mark}-{i}" for i in range(size)), "NotIn")])


def tolerations(size, mark):
    return {"tolerations": [{"key": f"{mark}-{i}", "operator": "Exists"} for i in range(size)]}


def host_ports(size, mark):
    ports = [{"containerPort": 1 + i, "hostPort": 1 + i} for i in range(size)]
    return {"containers": [{"name": mark, "image": "pause", "ports": ports}]}


def claims(size, mark):
    volumes = [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": f"claim-{i}"}} for i in range(size)]
    return {"volumes": volumes, "labels": {"mark": mark}}


def containers(size, mark):
    asked = {"requests": {"memory": "1Ki"}}
    return {
        "containers": [{"name": f"{mark}-{i}", "image": "pause", "resources": asked} for i in range(size)]
    }


def labels(size, mark):
    """With those that name its queue and its application."""
    return {"labels": {f"{mark}-{i}": "x" for i in range(size - 2)}}


def annotations(size, mark):
    return {"annotations": {f"{mark}-{i}": "x" for i in range(size)}}


def gates(size, mark):
    return {"schedulingGates": [{"name": f"{mark}-{i}"} for i in range(size)]}


def resource_names(size, mark):
    """With cpu and pods."""
    return {"resources": {f"example.com/{mark}-{i}": 1 for i in range(size - 2)}}


def user_groups(size, mark):
    user = {"user": mark, "groups": [f"group-{i}" for i in range(size)]}
    return {"annotations": {names.USER_INFO: json.dumps(user)}}


def task_group_terms(size, mark):
    group = {"minMember": 1, "minResource": {"cpu": "100m"}}
    groups = [{"name": f"g{i}", **group, **anti_affinity_terms(size, f"{mark}-{i}")} for i in range(5)]
    return {"annotations": {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: "g0"}}


# The limit or, where there is none, far more than a workload brings.
SIZES = {
    affinity_terms: 20,
    anti_affinity_terms: 20,
    spread_constraints: 10,
    preferences: 500,
    selector_requirements: 100,
    selector_values: 1000,
    namespaces: 1000,
    node_terms: 200,
    node_comparisons: 200,
    node_values: 5000,
    tolerations: 100,
    host_ports: 500,
    claims: 200,
    containers: 300,
    labels: 200,
    annotations: 1000,
    gates: 1000,
    resource_names: 100,
    user_groups: 2000,
    task_group_terms: 20,
}


def odd_pod(name, cpu="100m", **options):
    return build.pod(name, cpu, **{"queue": "root.odd", "app": name, **options})
