"""The run's nodes and queues, and the words for what a pod asks of them."""

import json

from app.sandbox import build
from tests.chaos.facts import DEVICES, RUN_TIME, TEMPLATE_PREFIX, USER
from tests.e2e.harness.devices import from_template
from tests.e2e.harness.usher import queue, queues_file

GPU, MODEL = "nvidia.com/gpu", "example.com/model"
T4, H100 = "example.com/t4", "example.com/h100"
FLAVORS = [
    {"name": name, "resource": GPU, "nodeselector": {MODEL: name.partition("/")[2]}} for name in (T4, H100)
]

MODELS = {"node-0": "t4", "node-1": "t4", "node-2": "h100", "node-3": "h100"}
NODES, DEVICE_NODES = list(MODELS), ["node-1", "node-2"]
NODE_CPU, NODE_GPUS, NODE_DEVICES = 6, 2, 2

GUARANTEED, BATCH, PASSING = ["root.org.a", "root.org.b"], "root.batch", "root.passing"
STAGE = "root.stage"  # only scenes use it


def node(name):
    return build.node(name, NODE_CPU, resources={GPU: NODE_GPUS}, labels={MODEL: MODELS[name]})


def queues(random, every_queue):
    """New limits, and one queue that comes and goes. Whatever the tenants ask for fits the lowest."""
    between, eager = random.randint, {"properties": {"preemption.delay": "100ms"}}
    a = queue("a", max={"cpu": between(6, 9), T4: 1}, guaranteed={"cpu": 6, H100: 2}, **eager)
    b = queue(
        "b",
        max={"cpu": between(5, 9), H100: 1},
        guaranteed={"cpu": 4, DEVICES: 2},
        limits=[limit("*", {"cpu": between(4, 5)})],
        **eager,
    )
    org = queue(
        "org",
        a,
        b,
        max={"cpu": between(11, 15), H100: between(2, 3), DEVICES: between(2, 3)},
        limits=[limit("ann", {"cpu": between(5, 6), GPU: 2})],
    )
    batch = queue(
        "batch",
        max={"cpu": between(17, 22), T4: between(2, 3), H100: between(3, 4), DEVICES: between(3, 4)},
        limits=[limit("ann", {"cpu": between(4, 6), H100: 2}), limit("bob", {"cpu": 6, DEVICES: 2})],
    )
    stage = queue("stage", max={T4: 2}, limits=[limit("ann", {"cpu": 3})])
    passing = [queue("passing", max={"cpu": 2})] if every_queue or random.random() < 0.7 else []
    return queues_file(org, batch, stage, *passing, placementrules=[{"name": "provided"}], flavors=FLAVORS)


def limit(user, amounts):
    return {"limit": user, "users": [user], "maxresources": amounts}


def pod(name, cpu=1, gpus=0, model="", devices=0, user="", run_time=0, annotations=None, **options):
    """Also takes the options of `build.pod`. The run time is in seconds."""
    annotations = dict(annotations or {})
    if user:
        annotations[USER] = json.dumps({"user": user})
    if run_time:
        annotations[RUN_TIME] = f"{run_time}s"
    if model:
        options["nodeSelector"] = {MODEL: model}
    if devices:
        options["resourceClaims"] = from_template(f"{TEMPLATE_PREFIX}{devices}")
    resources = {GPU: gpus} if gpus else {}
    return build.pod(name, cpu or None, resources=resources, annotations=annotations, **options)
