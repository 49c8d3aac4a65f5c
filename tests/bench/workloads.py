"""The nodes, queues and pods that are measured, as manifests, for the real plane and the core alike."""

import json

from app.model import names
from app.sandbox import build
from tests.e2e.harness.usher import queue, queues_file

GPU = "nvidia.com/gpu"
ZONE = "topology.kubernetes.io/zone"
NODE_CORES = 32
LEAVES_PER_PARENT = 10
APPLICATION_SIZE = 8
GROUP_SIZE = 40  # of pods that avoid each other


def node(index):
    gpus = {GPU: 8} if index % 10 == 0 else {}
    return build.node(
        f"node-{index}", NODE_CORES, "128Gi", resources=gpus, labels={ZONE: f"zone-{index % 3}"}
    )


def leaf(index, queues):
    return f"root.org-{index % queues // LEAVES_PER_PARENT}.team-{index % queues}"


def tree(queues, *others, leaf_max=100_000, policy="fair"):
    """Two levels, with a guarantee and a max to check on each leaf."""
    leaves = [queue(f"team-{i}", guaranteed=1 + i % 5, max=leaf_max) for i in range(queues)]
    parents = [
        queue(f"org-{start // LEAVES_PER_PARENT}", *leaves[start : start + LEAVES_PER_PARENT], max=100_000)
        for start in range(0, queues, LEAVES_PER_PARENT)
    ]
    return queues_file(*parents, *others, nodesortpolicy={"type": policy})


def plain(index, queues, cpu="100m", memory="128Mi", size=APPLICATION_SIZE, **options):
    app = index // size
    return build.pod(f"pod-{index}", cpu, memory, queue=leaf(app, queues), app=f"app-{app}", **options)


def gang(index, queues, size=APPLICATION_SIZE):
    groups = [{"name": "workers", "minMember": size, "minResource": {"cpu": "100m", "memory": "128Mi"}}]
    annotations = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: "workers"}
    return plain(index, queues, size=size, annotations=annotations)


def anti_affinity(index, queues):
    labels = {"group": f"group-{index // GROUP_SIZE}"}
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": build.HOSTNAME}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return plain(index, queues, labels=labels, affinity=affinity)


def spread(index, queues):
    labels = {"group": f"group-{index // GROUP_SIZE}"}
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    constraints = [{**rule, "labelSelector": {"matchLabels": labels}}]
    return plain(index, queues, labels=labels, topologySpreadConstraints=constraints)


def gpus(index, queues):
    """One application in eight needs GPUs, which one node in ten has."""
    return plain(index, queues, resources={GPU: 1} if index // APPLICATION_SIZE % 8 == 0 else {})


def distinct(index, queues):
    """No two pods ask for the same."""
    return plain(index, queues, cpu=f"{100 + index % 400}m", memory=f"{128 + index // 400}Mi")


HARD_SHAPES = {"anti-affinity": anti_affinity, "spread": spread, "gpus": gpus, "distinct": distinct}
