"""Seeded random nodes and pods as the API server takes them, from so few values that they often meet."""

NAMESPACES = ["red", "green", "blue"]
HOST = "kubernetes.io/hostname"
_TOPOLOGY = [HOST, "zone", "zone", "rack"]
_POD_LABELS = {"app": ["web", "db", "cache", "job"], "tier": ["1", "2"]}
_NODE_LABELS = {"zone": ["x", "y", "z"], "rack": ["1", "2", "3", "4", "5", "odd"]}
_NAMESPACE_LABELS = {"team": ["a", "b"]}
_EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]


def _some(rng, chance, make):
    """Usually nothing, else one or two."""
    return [make() for _ in range(rng.choice([1, 1, 2]))] if rng.random() < chance else []


def _labels(rng, choices):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.85}


def _expression(rng, choices):
    key = rng.choice(list(choices))
    operator = rng.choice(["In", "In", "In", "NotIn", "Exists", "DoesNotExist"])
    values = rng.sample(choices[key], rng.choice([1, 2])) if operator in ("In", "NotIn") else []
    return {"key": key, "operator": operator, "values": values}


def _selector(rng, choices):
    if (kind := rng.random()) < 0.5:
        key = rng.choice(list(choices))
        return {"matchLabels": {key: rng.choice(choices[key])}}
    return {"matchExpressions": _some(rng, 0.85, lambda: _expression(rng, choices))} if kind < 0.95 else None


def namespace(rng, name):
    metadata = {"name": name, "labels": _labels(rng, _NAMESPACE_LABELS)}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def node(rng, name):
    room = {"cpu": str(rng.choice([2, 4, 8])), "memory": "8Gi", "pods": str(rng.choice([3, 110, 110]))}
    if rng.random() < 0.4:
        room["example.com/gpu"] = "2"
    taints = [
        {"key": key, "value": rng.choice(["", "v"]), "effect": rng.choice(_EFFECTS)}
        for key in ("k", "l")
        if rng.random() < 0.12
    ]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, **_labels(rng, _NODE_LABELS)}},
        "spec": {"taints": taints, "unschedulable": rng.random() < 0.08},
        "status": {"capacity": room, "allocatable": room},
    }


def _toleration(rng):
    key = rng.choice(["k", "l", "", "node.kubernetes.io/unschedulable"])
    how = {"operator": "Exists"} if not key or rng.random() < 0.5 else {"value": rng.choice(["", "v"])}
    return {"key": key, "effect": rng.choice(["", "", *_EFFECTS]), **how}


def _node_term(rng, nodes):
    if (kind := rng.random()) < 0.15:
        name = {
            "key": "metadata.name",
            "operator": rng.choice(["In", "NotIn"]),
            "values": [rng.choice(nodes)],
        }
        return {"matchFields": [name]}
    if kind < 0.3:
        return {"matchExpressions": [{"key": "rack", "operator": rng.choice(["Gt", "Lt"]), "values": ["3"]}]}
    return {"matchExpressions": _some(rng, 0.95, lambda: _expression(rng, _NODE_LABELS))}


def _pod_term(rng, topology):
    term = {"topologyKey": rng.choice(topology), "labelSelector": _selector(rng, _POD_LABELS)}
    if rng.random() < 0.2:
        term["namespaces"] = rng.sample(NAMESPACES, 2)
    if rng.random() < 0.25:
        term["namespaceSelector"] = _selector(rng, _NAMESPACE_LABELS)
    return term


def _spread(rng, key):
    spread = {
        "topologyKey": key,
        "maxSkew": rng.choice([1, 1, 2]),
        "whenUnsatisfiable": rng.choice(["DoNotSchedule"] * 5 + ["ScheduleAnyway"]),
        "labelSelector": _selector(rng, _POD_LABELS),
        "nodeAffinityPolicy": rng.choice([None, "Honor", "Ignore"]),
        "nodeTaintsPolicy": rng.choice([None, "Honor", "Ignore"]),
    }
    if spread["whenUnsatisfiable"] == "DoNotSchedule" and rng.random() < 0.25:
        spread["minDomains"] = rng.choice([2, 3, 4])
    return spread


def pod(rng, name, nodes, resident=False):
    """A resident is meant to be seated. It is small and seldom repels, so that others still find room."""
    requests = {"cpu": rng.choice(["100m", "500m"] if resident else ["0", "500m", "1", "2"]), "memory": "1Gi"}
    container = {"name": "main", "image": "none", "resources": {"requests": requests}}
    if rng.random() < 0.1:
        container["resources"]["limits"] = {"example.com/gpu": "1"}
        requests["example.com/gpu"] = "1"
    if rng.random() < 0.25:
        port = {
            "protocol": rng.choice(["TCP", "TCP", "UDP"]),
            "hostIP": rng.choice(["", "10.0.0.1", "10.0.0.2"]),
        }
        container["ports"] = [{"containerPort": 80, "hostPort": rng.choice([80, 81]), **port}]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    repelled = [HOST, HOST, HOST, "rack"] if resident else _TOPOLOGY
    affinity = {
        "podAffinity": {required: _some(rng, 0.25, lambda: _pod_term(rng, _TOPOLOGY))},
        "podAntiAffinity": {
            required: _some(rng, 0.12 if resident else 0.25, lambda: _pod_term(rng, repelled))
        },
    }
    if terms := _some(rng, 0.3, lambda: _node_term(rng, nodes)):
        affinity["nodeAffinity"] = {required: {"nodeSelectorTerms": terms}}
    spread_keys = dict.fromkeys(_some(rng, 0.45, lambda: rng.choice(_TOPOLOGY)))
    spec = {
        "containers": [container],
        "affinity": affinity,
        "tolerations": _some(rng, 0.4, lambda: _toleration(rng)),
        "nodeSelector": {"zone": rng.choice("xyz")} if rng.random() < 0.1 else {},
        "topologySpreadConstraints": [_spread(rng, key) for key in spread_keys],
    }
    metadata = {"name": name, "namespace": rng.choice(NAMESPACES), "labels": _labels(rng, _POD_LABELS)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
