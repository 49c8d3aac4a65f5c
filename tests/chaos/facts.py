"""Pods and queues as the checker reads them. Nothing here comes from Usher's code, not even a name.

It understands only what the run makes: whole amounts, queues named by label, and one container a pod.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

QUEUE = "yunikorn.apache.org/queue"
APPLICATION = "yunikorn.apache.org/app-id"
USER = "yunikorn.apache.org/user.info"
TASK_GROUPS = "yunikorn.apache.org/task-groups"
PLACEHOLDER = "internal.yunikorn.apache.org/placeholder"
RUN_TIME = "scheduling.kube-usher/run-time"
GANG_OUTCOME = "kube-usher/gang-outcome"
BACKFILLED = "kube-usher/backfilled-for"
KEPT_DEVICES = "kube-usher/devices"
DEVICES = "gpu.example.com.deviceclass.resource.k8s.io/devices"

# What the run itself writes on pods.
ENDED_BY_OWNER = "chaos/ended-by-owner"  # before the churn deletes it
WHOLE_GANG = "chaos/whole-gang"  # the size of a gang that is not of task groups
TEMPLATE_PREFIX = "devices-"  # a claim template's name ends in its count


class Account(NamedTuple):
    """A queue, or one user's part of it."""

    queue: str
    user: str = ""

    def __str__(self):
        return f"{self.user} in {self.queue}" if self.user else self.queue


@dataclass(frozen=True)
class Pod:
    uid: str
    name: str
    namespace: str
    queue: str
    app: str
    user: str
    request: Counter
    selector: dict
    node: str
    run_time: float  # infinite if it declares none
    created: float
    started: float  # infinite until it has
    leaving: bool
    ended_by_owner: bool
    placeholder: bool
    backfilled: bool  # by Usher's own word, so it excuses nothing
    gang_size: int
    whole: bool  # its gang is evicted whole
    gave_up: bool  # its gang is Soft, and timed out

    @property
    def waiting(self):
        return not (self.node or self.leaving or self.placeholder)

    @property
    def accounts(self):
        parts = self.queue.split(".")
        queues = [".".join(parts[:depth]) for depth in range(len(parts), 0, -1)]
        return [Account(queue, user) for queue in queues for user in (self.user, "")]


@dataclass(frozen=True)
class Configuration:
    limits: dict  # by account
    guarantees: dict  # by path, for every queue
    flavors: list

    def limit(self, account, resource):
        unlisted = self.limits.get(Account(account.queue, "*"), {}) if account.user else {}
        return self.limits.get(account, unlisted).get(resource, math.inf)


def read_pod(item):
    metadata, spec = item["metadata"], item["spec"]
    labels, annotations = metadata["labels"], metadata.get("annotations", {})
    groups = json.loads(annotations.get(TASK_GROUPS, "[]"))
    whole = int(annotations.get(WHOLE_GANG, 0))
    return Pod(
        uid=metadata["uid"],
        name=metadata["name"],
        namespace=metadata["namespace"],
        queue=labels[QUEUE],
        app=labels[APPLICATION],
        user=json.loads(annotations.get(USER, "{}")).get("user", "nobody"),
        request=_read_request(spec, annotations),
        selector=spec.get("nodeSelector", {}),
        node=spec.get("nodeName", ""),
        run_time=float(annotations.get(RUN_TIME, "inf").removesuffix("s")),
        created=read_time(metadata["creationTimestamp"]),
        started=read_time(item.get("status", {}).get("startTime")),
        leaving="deletionTimestamp" in metadata,
        ended_by_owner=ENDED_BY_OWNER in annotations,
        placeholder=PLACEHOLDER in annotations,
        backfilled=BACKFILLED in annotations,
        gang_size=sum(group["minMember"] for group in groups) + whole,
        whole=bool(whole),
        gave_up=annotations.get(GANG_OUTCOME) == "dissolved",
    )


def read_configuration(text):
    [partition] = json.loads(text)["partitions"]
    limits, guarantees = {}, {}
    for path, queue in _walk(partition, ""):
        resources = queue.get("resources", {})
        limits[Account(path)] = read_amounts(resources.get("max", {}))
        guarantees[path] = read_amounts(resources.get("guaranteed", {}))
        for limit in queue.get("limits", ()):
            limits |= {Account(path, user): read_amounts(limit["maxresources"]) for user in limit["users"]}
    return Configuration(limits, guarantees, partition.get("flavors", []))


def read_amounts(amounts):
    return Counter({name: int(amount) for name, amount in amounts.items() if name not in ("memory", "pods")})


def read_time(text):
    return datetime.fromisoformat(text).timestamp() if text else math.inf


def _read_request(spec, annotations):
    request = read_amounts(spec["containers"][0].get("resources", {}).get("requests", {}))
    for claim in spec.get("resourceClaims", ()):
        request[DEVICES] += int(claim["resourceClaimTemplateName"].removeprefix(TEMPLATE_PREFIX))
    if KEPT_DEVICES in annotations:
        request[DEVICES] += int(annotations[KEPT_DEVICES].partition("=")[2])
    return request


def _walk(parent, prefix):
    for queue in parent.get("queues", ()):
        yield (path := prefix + queue["name"]), queue
        yield from _walk(queue, f"{path}.")
