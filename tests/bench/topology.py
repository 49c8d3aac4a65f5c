"""Topology, in the core alone: domains used against brute force, and the longest step for a large gang."""

import gc
import json
import random
import sys
import time
from functools import cache
from itertools import combinations

from app.config.loading import load_document
from app.core.engine import Engine
from app.core.seating.reserving import RESERVE_AFTER
from app.model import names, owners
from app.model.cluster import NamespaceFacts, NodeFacts
from app.model.gang import GangRef
from app.model.pod import GangMarks, PodFacts, Submission
from app.model.topology import TopologyRequest

ZONE, BLOCK, RACK = LEVELS = ["topology.kubernetes.io/zone", "example.com/block", "example.com/rack"]
GPU = "nvidia.com/gpu"
CASES = 400
NODES, RACK_SIZE, BLOCK_SIZE, ZONE_SIZE, MEMBERS = 5000, 10, 1000, 2000, 512


class Racks:
    """Nodes of 8 GPUs. Nothing plays the scheduler, so a gang is measured until it has its holds."""

    def __init__(self, places):
        """`places` has each node's zone, block and rack."""
        self.now, self.longest = 2e9, 0.0  # the longest step, in seconds of CPU time
        leaves = [
            {"name": "other"},
            {"name": "ml"},
            {"name": "owed", "resources": {"guaranteed": {GPU: 10**5}}},
        ]
        root = {"name": "root", "submitacl": "*", "queues": leaves}
        document = {"partitions": [{"queues": [root], "topology": LEVELS}]}
        self.engine = Engine(
            load_document(json.dumps(document)).partition, names.DEFAULT_SCHEDULER_NAMES, self.now
        )
        self.engine.set_leading(True, self.now)
        self.engine.seen(NamespaceFacts("default"), self.now)
        for index, place in enumerate(places):
            labels = {label: str(name) for label, name in zip(LEVELS, place, strict=True)}
            self.engine.seen(NodeFacts(f"n{index}", {GPU: 8, "pods": 110}, labels), self.now)
        self.engine.synced(self.now)

    def add(self, name, gpus, queue, app, **facts):
        submission = Submission(app, f"root.{queue}")
        pod = PodFacts(
            name, "default", name, self.now, {GPU: gpus, "pods": 1}, submission=submission, **facts
        )
        self.engine.pod_seen(pod._replace(scheduler_name=names.YUNIKORN_SCHEDULER), self.now)

    def use(self, index, gpus, **facts):
        self.add(f"on-{index}", gpus, "other", "other", node_name=f"n{index}", started=self.now, **facts)

    def submit(self, sizes, request, queue="ml"):
        """Returns its members' records."""
        marks = GangMarks(ref=GangRef(owners.APPLICATION, "", asked=True, size=len(sizes)), topology=request)
        self.wait(0)
        self.longest = 0.0
        for index, gpus in enumerate(sizes):
            self.add(f"member-{index}", gpus, queue, "gang", gang=marks)
        self.wait(0)
        return [self.engine.state.books.pods[f"member-{index}"] for index in range(len(sizes))]

    def wait(self, seconds):
        self.now += seconds
        more = True
        while more:
            started = time.process_time()
            more = self.engine.work(self.now)
            self.longest = max(self.longest, time.process_time() - started)
            self.engine.take_instructions()


def small_case(seed):
    """The racks that a gang uses and the fewest that would do, or None if it does not fit."""
    dice = random.Random(seed)
    racks = [
        (block // 2, block, rack) for block in range(dice.randint(1, 4)) for rack in range(dice.randint(1, 3))
    ]
    places = [rack for rack in racks for _ in range(dice.randint(1, 4))]
    free = [dice.choice([0, 2, 4, 6, 8, 8]) for _ in places]
    shapes = dice.sample([1, 2, 3, 4, 8], dice.choice([1, 2]))
    members = round(dice.uniform(0.2, 0.8) * sum(free) / max(shapes))
    sizes = sorted((dice.choice(shapes) for _ in range(min(max(members, 2), 20))), reverse=True)
    cluster = Racks(places)
    for index, room in enumerate(free):
        if room < 8:
            cluster.use(index, 8 - room)
    members = cluster.submit(sizes, TopologyRequest(preferred=RACK))
    fewest = fewest_racks(places, free, sizes)
    assert all(pod.node for pod in members) == bool(fewest)
    return fewest and (len({places[int(pod.node[1:])] for pod in members}), fewest)


def fewest_racks(places, free, sizes):
    """It tries every set of racks, first those within one rack, then one block, one zone and the cluster."""
    racks = sorted(set(places))
    for depth in (3, 2, 1, 0):
        for number in range(1, len(racks) + 1):
            for chosen in combinations(racks, number):
                rooms = (room for place, room in zip(places, free, strict=True) if place in chosen)
                if len({rack[:depth] for rack in chosen}) == 1 and packs(tuple(sizes), tuple(sorted(rooms))):
                    return number
    return None


@cache
def packs(sizes, rooms):
    if not sizes or sum(sizes) > sum(rooms):
        return not sizes
    return any(
        packs(sizes[1:], tuple(sorted((*rooms[:index], room - sizes[0], *rooms[index + 1 :]))))
        for index, room in enumerate(rooms)
        if room >= sizes[0]
    )


def large_gang(situation, scale=1):
    """No rack takes the gang, and a block does, now or later. Returns the cluster."""
    dice, block = random.Random(0), round(BLOCK_SIZE * scale)
    nodes = round(NODES * scale)
    cluster = Racks([(index // (2 * block), index // block, index // RACK_SIZE) for index in range(nodes)])
    for index in dice.sample(range(nodes), round(nodes * (0.3 if situation == "starts" else 0.7))):
        cluster.use(
            index, dice.choice([1, 4, 8]), run_time=dice.uniform(600, 9000) if situation == "is due" else None
        )
    queue = "owed" if situation == "preempts" else "ml"
    members = cluster.submit([8] * round(MEMBERS * scale), TopologyRequest(BLOCK), queue)
    for _ in range({"starts": 0, "preempts": 200}.get(situation, 2)):
        if not (members[0].ask.plan or members[0].node):
            cluster.wait(RESERVE_AFTER if situation != "preempts" else 0.2)
    own = members[0].ask.reservation
    seats = [pod.node for pod in members] if situation == "starts" else own.seats.values()
    assert len({int(node[1:]) // block for node in seats}) == 1
    assert situation == "starts" or (bool(own.due), bool(own.plan)) == (
        situation == "is due",
        situation == "preempts",
    )
    return cluster


SITUATIONS = ("starts", "reserves", "is due", "preempts")


def topology(rig):
    cases = list(filter(None, map(small_case, range(max(round(CASES * rig.scale), 10)))))
    yield "topology.racks", sum(used for used, _ in cases) / len(cases)
    yield "topology.fewest", sum(fewest for _, fewest in cases) / len(cases)
    for _ in rig.each_run():
        gc.collect()
        gc.disable()  # the service keeps what has lasted out of the collector's sight
        try:
            steps = {name: 1000 * large_gang(name, max(rig.scale, 0.05)).longest for name in SITUATIONS}
        finally:
            gc.enable()
        print("  " + ", ".join(f"{name}: {ms:.0f} ms" for name, ms in steps.items()), file=sys.stderr)
        yield "topology.step_ms", steps["starts"]
        yield "topology.waiting_step_ms", max(steps[name] for name in SITUATIONS[1:])
