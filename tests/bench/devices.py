"""The core's CPU time with claimed devices: `python -m tests.bench.devices [nodes]`.

Each node has 8 devices with UUIDs of their own, and one in ten is of the larger model.
"""

import gc
import sys
import time
from contextlib import contextmanager

from app.core.engine import Engine
from app.model import devices as d
from app.model.cluster import NamespaceFacts, NodeFacts
from app.model.pod import GangMarks, PodFacts, Submission
from tests.core.devices.device_world import DECODERS, manifests
from tests.core.world import START, gang_of, partition, queue
from tests.e2e.harness.devices import GPU, model_is, option

CASES = {
    "by class": ([option()], {}),
    "a selector": ([option(1, model_is("h100"))], {}),
    "a selector that nothing suits": ([option(1, model_is("b200"))], {}),
    "a selector on UUIDs": ([option(1, f'device.attributes["{GPU}"].uuid == "x"')], {}),
    "a constraint that no node meets": ([option(2)], {"constraints": [{"matchAttribute": f"{GPU}/uuid"}]}),
}


def device(node, index, model):
    attributes = {f"{GPU}/model": model, f"{GPU}/uuid": f"{node}-{index}", f"{GPU}/index": index}
    return d.DeviceFacts(f"{GPU}/{node}/{index}", attributes, node=node)


def cluster(nodes):
    engine = Engine(partition(queue("a")), ["yunikorn"], START, explains=False)
    engine.set_leading(True, START)
    engine.seen(NamespaceFacts("default"), START)
    engine.seen(DECODERS["DeviceClass"](manifests.device_class()), START)
    for number in range(nodes):
        name, model = f"n{number}", "t4" if number % 10 else "h100"
        engine.seen(NodeFacts(name, {"cpu": 64_000, "pods": 110}), START)
        devices = tuple(device(name, index, model) for index in range(8))
        engine.seen(d.SliceFacts(name, GPU, name, devices=devices), START)
    engine.synced(START)
    work(engine)
    return engine


def work(engine):
    """Returns the longest step, in ms."""
    longest, more = 0.0, True
    while more:
        began = time.process_time()
        more = engine.work(START)
        longest = max(longest, time.process_time() - began)
        engine.take_instructions()
    return 1000 * longest


def submit(engine, name, pods, requests, fields, gang=False):
    engine.seen(DECODERS["ResourceClaimTemplate"](manifests.template(name, *requests, **fields)), START)
    marks = GangMarks(gang_of(w=(pods, 1)), "w") if gang else GangMarks()
    for index in range(pods):
        facts = PodFacts(f"{name}{index}", "default", f"{name}{index}", START, {"cpu": 1000, "pods": 1})
        claims, submission = (d.PodClaim("gpu", template=name),), Submission(name, "root.a")
        engine.pod_seen(
            facts._replace(
                scheduler_name="yunikorn", device_claims=claims, submission=submission, gang=marks
            ),
            START,
        )


@contextmanager
def timed(what):
    began, notes = time.process_time(), []
    yield notes
    print(f"{what}: {1000 * (time.process_time() - began):.0f} ms", *notes, sep=", ")


def main(nodes=5000):
    with timed(f"taking in {nodes} nodes and their slices"):
        engine = cluster(nodes)
    runs = [(f"500 pods, {name}", 500, *case, False) for name, case in CASES.items()]
    runs.append(("a gang of 512, a selector", 512, *CASES["a selector"], True))
    for number, (name, pods, *claim) in enumerate(runs):
        gc.freeze()  # as the service does with what lasts
        before = sum(engine.state.books.held_on.values())
        with timed(name) as notes:
            submit(engine, f"run{number}-", pods, *claim)
            notes.append(f"longest step {work(engine):.0f} ms")
            notes.append(f"{sum(engine.state.books.held_on.values()) - before} holds")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
