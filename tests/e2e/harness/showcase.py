"""A made-up week on an in-memory GPU cluster, with something for every view of the dashboard."""

import random
import time

from app.model.constraints import Taint
from app.model.pod import User
from tests.core.flavored import FLAVORS, GPU, H100
from tests.core.world import World, queue
from tests.e2e.harness.site import Site

ZONE, RACK = "topology.kubernetes.io/zone", "example.com/rack"
HOUR, DAY = 3600, 86400
TEAMS = {"research.vision": "ann", "research.speech": "bo", "product.search": "cy", "product.ads": "dee"}


def showcase(days=6, step=60):
    """The last hour is sampled every `step` seconds."""
    world = World(
        queue(
            "research",
            queue("vision", guaranteed={GPU: 16}),
            queue("speech", max={GPU: 8, H100: 4}),
            properties={"fairshare.halflife": "24h"},
        ),
        queue("product", queue("search", guaranteed={GPU: 8}), queue("ads", max=64)),
        queue("archive", properties={"queue.state": "paused"}),
        explains=False,
        flavors=FLAVORS,
        topology=[ZONE, RACK],
    )
    end, rng = time.time(), random.Random(3)
    world.now = end - days * DAY - HOUR
    site = Site(world, clock=lambda: world.now)
    site.change(_add_nodes)
    for day in range(days):
        site.change(
            lambda world, day=day: [
                _submit(world, rng, f"night-{day}-{n}", rng.randint(3, 20) * HOUR) for n in range(6)
            ]
        )
        site.change(lambda world: world.run(DAY))
    site.change(_add_trouble)
    for minute in range(0, HOUR, step):
        jobs = range(minute // 150, (minute + step) // 150)
        site.change(
            lambda world, jobs=jobs: [
                _submit(world, rng, f"train-{n}", rng.randint(15, 90) * 60) for n in jobs
            ]
        )
        site.change(lambda world: world.run(step))
        site.sample(world.now)
    return site


def _add_nodes(world):
    for index in range(12):
        labels = {ZONE: "east", RACK: f"rack-{index // 4 + 1}", "model": "h100" if index < 8 else "t4"}
        world.node(f"node-{index + 1}", 32, {GPU: 4, "memory": 256 * 2**30}, labels)
        world.daemon(f"agent-{index + 1}", f"node-{index + 1}", 0.5)


def _add_trouble(world):
    node, down = world.nodes["node-12"], Taint("node.kubernetes.io/unreachable", "", "NoSchedule")
    world.node(node.name, 32, {GPU: 4, "memory": 256 * 2**30}, node.labels, taints=(down,))
    world.pod("backup", 2, "archive")
    world.pod("typo", 1, "reserch.vision")


def _submit(world, rng, name, seconds):
    team, size, gpus = rng.choice(list(TEAMS)), rng.choice([1, 1, 2, 4]), rng.choice([1, 2, 4])
    resources = {GPU: gpus, "memory": gpus * 48 * 2**30}
    world.pods_of(
        f"{name}-",
        size,
        6 * gpus,
        team,
        name,
        user=User(TEAMS[team]),
        resources=resources,
        run_time=float(seconds),
    )
    world.on_bind = lambda pod: (
        pod.run_time and world.after(pod.run_time, lambda: pod.name in world.pods and world.delete(pod.name))
    )
