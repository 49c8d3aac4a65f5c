"""One realistic pod's life and one node, recorded from the real API server, to be copied many times."""

import json
import re
from typing import NamedTuple

import orjson

from app.model import names
from app.sandbox import build
from app.sandbox.client import path_of
from tests.bench import workloads

# In the recorded JSON, each of these stands for something that differs from copy to copy.
_BLANK = re.compile(rb"zz(\w+?)zz")
_WHEN = "2025-01-01T00:00:00Z"


class Template:
    def __init__(self, item):
        metadata = item["metadata"] | {"uid": "zzuidzz", "resourceVersion": "zzversionzz"}
        metadata["creationTimestamp"] = "zzcreatedzz"
        text = orjson.dumps(item | {"metadata": metadata}).replace(_WHEN.encode(), b"zzstartedzz")
        self._text = _BLANK.sub(rb"%(\1)s", text.replace(b"%", b"%%"))

    def fill(self, **blanks):
        return self._text % {name.encode(): str(value).encode() for name, value in blanks.items()}


class Recording(NamedTuple):
    node: Template
    pending: Template
    bound: Template
    running: Template


def record(client):
    node = client.create(_node())
    client.delete("Node", "zznamezz")
    pending = client.create(_pod())
    receipt = {
        names.CHARGED_QUEUE: "zzqueuezz",
        names.CHARGED_APPLICATION: "zzappzz",
        names.CHARGED_USER: pending["metadata"]["annotations"][names.USER_INFO],
        names.SUBMITTED: "1735689600",
        names.ORIGINATOR: "false",
    }
    binding = build.manifest(
        "Pod", "zznamezz", metadata={"annotations": receipt}, target={"name": "zznodezz"}
    )
    client.request("POST", path_of("Pod", "zznamezz/binding"), binding | {"kind": "Binding"})
    bound = client.get("Pod", "zznamezz")
    running = client.patch("Pod", "zznamezz/status", {"status": _running(pending["spec"]["containers"])})
    client.delete("Pod", "zznamezz", gracePeriodSeconds=0)
    return Recording(*map(Template, (node, pending, bound, running)))


def _node():
    labels = {workloads.ZONE: "zzzonezz", "node.kubernetes.io/instance-type": "general-8xlarge"}
    node = build.node("zznamezz", workloads.NODE_CORES, "128Gi", labels=labels)
    node["status"]["images"] = [
        {"names": [f"registry.example/image-{i}@sha256:{i:064}"], "sizeBytes": 10**8} for i in range(25)
    ]
    return node


def _pod():
    """A Deployment's pod with a proxy beside it, probes, settings and a mounted token."""
    user = json.dumps({"user": "ana", "groups": ["dev", "system:authenticated"]})
    pod = build.pod(
        "zznamezz",
        "900m",
        "2Gi",
        queue="zzqueuezz",
        app="zzappzz",
        labels={"app.kubernetes.io/name": "zzappzz", "pod-template-hash": "zzappzz", "tier": "backend"},
        annotations={names.USER_INFO: user, "prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
        serviceAccountName="default",
        volumes=[{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
    )
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "zzappzz", "uid": "zzappzz"}
    pod["metadata"]["ownerReferences"] = [owner]
    (main,) = pod["spec"]["containers"]
    main |= {
        "image": "registry.example/team/service:1.42.0",
        "env": [{"name": f"SETTING_{i}", "value": f"value-{i}"} for i in range(8)],
        "ports": [{"containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/token"}],
    }
    proxy = {
        "name": "proxy",
        "image": "registry.example/proxy:2.1",
        "resources": {"requests": {"cpu": "50m"}},
    }
    pod["spec"]["containers"].append(proxy)
    return pod


def _running(containers):
    conditions = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    return {
        "phase": "Running",
        "podIP": "10.1.2.3",
        "startTime": _WHEN,
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": _WHEN} for kind in conditions],
        "containerStatuses": [
            {
                **{key: container[key] for key in ("name", "image", "resources")},
                "imageID": f"{container['image']}@sha256:{0:064}",
                "containerID": f"containerd://{0:064}",
                "ready": True,
                "state": {"running": {"startedAt": _WHEN}},
            }
            for container in containers
        ],
    }
