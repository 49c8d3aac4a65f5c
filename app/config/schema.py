"""The shape of queues.yaml as a JSON Schema. Editors get it whole, and the loader takes its keys from it."""

from typing import Any, TypeAlias

from app.config.partition import QUEUE_NAME
from app.model.topology import MAX_LEVELS

Schema: TypeAlias = dict[str, Any]

# Editors type `1`, `no` and an empty value before checking them. The loader reads all of them as text.
_TEXT = ["string", "number", "boolean", "null"]


def _text(description: str, **more: Any) -> Schema:
    return {"description": description, "type": _TEXT, **more}


def _flag(description: str) -> Schema:
    words = "[Tt]rue|TRUE|[Ff]alse|FALSE|[YyNn]|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF"
    return {"description": description, "type": ["boolean", "string", "null"], "pattern": f"^({words})$"}


def _count(description: str) -> Schema:
    kinds = ["integer", "string", "null"]
    return {"description": description, "type": kinds, "minimum": 0, "pattern": "^[0-9]+$"}


def _list(description: str, items: Schema) -> Schema:
    return {"description": description, "type": ["array", "null"], "items": items}


def _map(description: str, values: Schema) -> Schema:
    return {"description": description, "type": ["object", "null"], "additionalProperties": values}


def _record(*required: str, **keys: Schema) -> Schema:
    return {
        "type": "object" if required else ["object", "null"],
        "properties": keys,
        "required": list(required),
        "additionalProperties": False,
    }


def _one(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _amounts(description: str) -> Schema:
    return _map(description, _one("quantity"))


_NAMES = _list("Names, or '*'.", {"type": _TEXT})
_MATCHES = _list("Names, or one regular expression.", {"type": _TEXT})
_LIMITS = _list("Limits for users and groups, here and in every queue below.", _one("limit"))
_ACL = "Users and groups as 'user1,user2 group1,group2', or '*'."
_MAX_APPLICATIONS = _count("How many applications may run at once. 0 is unlimited.")

# A bad property value is a warning, so these only suggest.
PROPERTIES: Schema = {
    "application.sort.policy": _text("The order of applications in a leaf.", examples=["fifo", "fair"]),
    "application.sort.priority": _text("Whether priority comes first.", examples=["enabled", "disabled"]),
    "priority.policy": _text("A fence shows the parent only the offset.", examples=["default", "fence"]),
    "priority.offset": _text("Added to the queue's priority.", examples=["0"]),
    "preemption.policy": _text("Who may preempt whom.", examples=["default", "fence", "disabled"]),
    "preemption.delay": _text("How long a pod waits before it preempts.", examples=["30s"]),
    "preemption.within.queue": _text(
        "Whether a pod may evict its own leaf's pods of lower priority.", examples=["disabled", "priority"]
    ),
    "gang.scheduling": _text("Whether the pods of one owner are a gang.", examples=["default", "auto"]),
    "quota.preemption.delay": _text("How long a queue may stay above its max.", examples=["15m"]),
    "application.runtime.default": _text("The run time of pods that declare none.", examples=["2h"]),
    "application.runtime.max": _text("How long a pod may declare, and run.", examples=["3d"]),
    "fairshare.halflife": _text("How fast its children's and users' past usage fades.", examples=["24h"]),
    "fairshare.weight": _text("Divides the queue's share, so that more gets more.", examples=["1"]),
    "queue.state": _text("Whether it starts and takes work.", examples=["open", "paused", "closed"]),
    "priority.annotation": _text("Whether pods may reorder their leaf.", examples=["enabled", "disabled"]),
}

DEFINITIONS: dict[str, Schema] = {
    "partition": _record(
        "queues",
        name=_text("Pods go to the partition 'default'."),
        queues=_list("The root queue, or its children.", _one("queue")),
        placementrules=_list("Tried in order to choose an application's queue.", _one("rule")),
        limits=_LIMITS,
        flavors=_list("Types of a resource, in the order in which pods are given them.", _one("flavor")),
        preemption=_one("preemption"),
        nodesortpolicy=_one("nodesortpolicy"),
        topology=_list("Node labels that name domains, such as racks. Widest first.", {"type": _TEXT})
        | {"maxItems": MAX_LEVELS, "uniqueItems": True},
        usergroupresolver=_one("usergroupresolver"),
    ),
    "flavor": _record(
        "name",
        "resource",
        "nodeselector",
        name=_text("Works in quotas wherever a resource does.", examples=["example.com/h100"]),
        resource=_text("What is charged under the name too.", examples=["nvidia.com/gpu"]),
        nodeselector=_map("The labels that its nodes have.", {"type": _TEXT}),
    ),
    "preemption": _record(
        enabled=_flag("Evict to restore guarantees. True by default."),
        quotapreemptionenabled=_flag("Evict from a queue that is above its max. False by default."),
    ),
    "nodesortpolicy": _record(
        type={"description": "Least or most used node first.", "enum": ["fair", "binpacking", "", None]},
        resourceweights=_map("Each resource's weight.", {"type": ["number", "string"], "minimum": 0}),
    ),
    "usergroupresolver": _record(type={"description": "Ignored.", "enum": ["os", "ldap", "test", "", None]}),
    "queue": _record(
        "name",
        name=_text("Case does not matter.", pattern=f"^{QUEUE_NAME.pattern}$"),
        parent=_flag("Makes it a parent even with no children listed."),
        resources=_one("resources"),
        maxapplications=_MAX_APPLICATIONS,
        properties=_one("properties"),
        adminacl=_text(_ACL),
        submitacl=_text(_ACL),
        childtemplate=_one("childtemplate"),
        queues=_list("Child queues.", _one("queue")),
        limits=_LIMITS,
    ),
    "childtemplate": _record(
        maxapplications=_MAX_APPLICATIONS, properties=_one("properties"), resources=_one("resources")
    ),
    "resources": _record(
        guaranteed=_amounts("The share that order and preemption work towards."),
        max=_amounts("The most that may be used. A resource that is not named is unlimited."),
    ),
    "quantity": {
        "description": "A Kubernetes quantity such as 2, 500m or 1.5Gi.",
        "type": ["number", "string"],
        "minimum": 0,
        "pattern": r"^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)\s*([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?\s*$",
    },
    "properties": _map("Order, priority and preemption.", {"type": _TEXT}) | {"properties": PROPERTIES},
    "limit": _record(
        limit=_text("A description."),
        users=_NAMES,
        groups=_NAMES,
        maxresources=_amounts("The most that each user or group may use."),
        maxapplications=_MAX_APPLICATIONS,
    ),
    "rule": _record(
        "name",
        name=_text("Case does not matter.", examples=["provided", "user", "fixed", "tag"]),
        create=_flag("Create the queue if it is missing."),
        value=_text("The queue of a fixed rule, or the tag of a tag rule."),
        parent={"anyOf": [_one("rule"), {"type": "null"}]},
        filter=_one("filter"),
    ),
    "filter": _record(
        type=_text("'allow' by default.", examples=["allow", "deny"]), users=_MATCHES, groups=_MATCHES
    ),
}

SCHEMA: Schema = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "Usher queues.yaml",
    **_record(
        "partitions",
        partitions=_list("Only the partition 'default' is used.", _one("partition")),
        checksum=_text("Ignored."),
    ),
    "definitions": DEFINITIONS,
}


def keys_of(kind: str) -> Schema:
    """The keys that a record of this kind may have."""
    keys: Schema = DEFINITIONS.get(kind, SCHEMA)["properties"]
    return keys
