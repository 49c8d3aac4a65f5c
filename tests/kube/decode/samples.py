"""Objects as the API server sends them."""

import json

from app.model import names


def container(name="main", **requests):
    return {"name": name, "resources": {"requests": requests}}


def a_pod(*, labels=None, annotations=None, status=None, **spec):
    return {
        "metadata": {"name": "p", "namespace": "ns", "labels": labels, "annotations": annotations},
        "spec": {"containers": [container(cpu="1")], **spec},
        "status": status,
    }


def a_group(**fields):
    return {"name": "workers", "minMember": 2, "minResource": {"cpu": "1"}, **fields}


SELECTOR = {
    "matchLabels": {"app": "web"},
    "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["db"]}],
}
NODE_TERMS = {
    "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
RULES = {
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}],
    "affinity": {
        "nodeAffinity": {REQUIRED: NODE_TERMS},
        "podAntiAffinity": {REQUIRED: [{"topologyKey": "host", "labelSelector": SELECTOR}]},
    },
    "topologySpreadConstraints": [
        {
            "topologyKey": "zone",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": SELECTOR,
            "matchLabelKeys": ["hash"],
        }
    ],
}
FULL_GROUP = a_group(labels={"app": "web"}, annotations={"note": "x"}, **RULES)

# Every field that any decoder reads.
EVERYTHING = {
    "metadata": {
        "name": "web-0",
        "namespace": "ns",
        "uid": "u1",
        "resourceVersion": "7",
        "generation": 2,
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "deletionTimestamp": "2026-01-01T00:00:30Z",
        "labels": {"app": "web", "hash": "abc", "queue": "root.a"},
        "annotations": {
            names.USER_INFO: '{"user": "ana", "groups": ["dev"]}',
            names.TASK_GROUPS: json.dumps([FULL_GROUP]),
            names.TASK_GROUP_NAME: "workers",
            names.GANG_PARAMETERS: "gangSchedulingStyle=Hard",
            names.GANG_DEADLINE: "100.5",
            names.GANG_OUTCOME: "started",
            names.CHARGED_QUEUE: "root.a",
            names.CHARGED_APPLICATION: "app",
            names.CHARGED_USER: '{"user": "ana"}',
            names.SUBMITTED: "50",
            names.WAKE: "1",
            "yunikorn.apache.org/namespace.quota": '{"cpu": "4"}',
            "yunikorn.apache.org/namespace.maxApps": "3",
        },
        "ownerReferences": [{"kind": "DaemonSet", "uid": "ds"}],
    },
    "spec": {
        **RULES,
        "schedulerName": "yunikorn",
        "nodeName": "n1",
        "priority": 5,
        "priorityClassName": "high",
        "preemptionPolicy": "Never",
        "schedulingGates": [{"name": names.GATE}, {"name": "example.com/other"}],
        "imagePullSecrets": [{"name": "pull"}],
        "containers": [{**container(cpu="1"), "ports": [{"hostPort": 80}, {"containerPort": 81}]}],
        "initContainers": [{**container("side", memory="1Ki"), "restartPolicy": "Always"}],
        "overhead": {"cpu": "10m"},
        "resources": {"requests": {"cpu": "2"}},
        "volumes": [
            {"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "b", "ephemeral": {}},
            {"name": "c", "emptyDir": {}},
        ],
        "taints": [{"key": "gpu", "effect": "NoExecute"}],
        "unschedulable": True,
        "selector": SELECTOR,
        "volumeName": "pv",
        "storageClassName": "fast",
        "accessModes": ["ReadWriteOnce"],
        "volumeMode": "Block",
        "capacity": {"storage": "1Gi"},
        "claimRef": {"namespace": "ns", "name": "data", "uid": "c1"},
        "csi": {"driver": "disks", "volumeHandle": "d1"},
        "drivers": [{"name": "disks", "allocatable": {"count": 3}}, {"name": "files"}],
        "storageCapacity": True,
        "nodeAffinity": {"required": NODE_TERMS},
    },
    "status": {
        "phase": "Running",
        "nominatedNodeName": "n2",
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "r", "message": "m"}],
        "containerStatuses": [{**container(cpu="1"), "allocatedResources": {"cpu": "1"}}],
        "allocatable": {"cpu": "3900m", "pods": "110", "hugepages-1Gi": "0"},
        "observedGeneration": 2,
        "disruptionsAllowed": 1,
    },
    "provisioner": "kubernetes.io/aws-ebs",
    "volumeBindingMode": "WaitForFirstConsumer",
    "allowedTopologies": [{"matchLabelExpressions": [{"key": "zone", "values": ["x"]}]}],
    "storageClassName": "fast",
    "nodeTopology": SELECTOR,
    "capacity": "2Gi",
    "maximumVolumeSize": "1Gi",
}
