"""Seeded random events and faults, cut in at any step. The books must hold, and so must the promises."""

import os
import random

import pytest

from app.core.records.pod import Stage
from app.model import instructions as do
from app.model import refusals
from app.model.constraints import Constraints, HostPort, PodTerm
from app.model.gang import GangOutcome
from app.model.pod import Submission, User
from app.model.resources import fits_within, total
from app.model.storage import CsiNodeFacts
from tests.core.gangs.kinds import KINDS, declare
from tests.core.nodes.test_storage import CLOUD, LOCAL, ONCE, ONE_POD, claim, volume
from tests.core.world import World, gang_of, queue, selecting

SEEDS = range(int(os.environ.get("USHER_SEEDS", "40")))
LEAVES = ["org.a", "org.b", "c"]
USERS = [User("u1", ("dev",)), User("u2", ("dev", "ops")), User("u3", ("ops",))]


def limit(cpu, **who):
    return {**who, "maxresources": {"cpu": cpu}}


LIMITS = [
    [],
    [limit(3, users=["*"])],
    [limit(2, users=["u1"]), limit(3, users=["*"])],
    [limit(3, groups=["dev"])],
    [limit(3, users=["u2"]), limit(2, groups=["dev"])],
]
PARENT_LIMITS = [[], [], [limit(4, users=["*"])], [limit(4, groups=["dev"])]]
HOST = "kubernetes.io/hostname"
APART = Constraints(
    anti_affinity=(PodTerm("kubernetes.io/hostname", selecting(kind="apart"), frozenset({"default"})),)
)


def random_queues(dice):
    def leaf(name):
        return queue(
            name,
            max=dice.choice([None, 3, 5, 6]),
            guaranteed=dice.choice([None, 1, 3]),
            maxapplications=dice.choice([0, 0, 2]),
            limits=dice.choice(LIMITS),
            properties={
                "application.sort.policy": dice.choice(["fifo", "fair"]),
                "application.sort.priority": dice.choice(["enabled", "disabled"]),
                "preemption.delay": "1s",
                "quota.preemption.delay": "2s",
                "preemption.within.queue": dice.choice(["disabled", "priority"]),
            },
        )

    leaves = [leaf("a"), leaf("b")][: dice.choice([1, 2, 2, 2])]
    return [
        queue("org", *leaves, max=dice.choice([None, 6, 8]), limits=dice.choice(PARENT_LIMITS)),
        leaf("c"),
    ]


class Storm:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.world = world = World(*random_queues(self.dice))
        world.grace = self.dice.choice([0, 2])
        world.intercept = self.disturb
        self.calm = False
        self.late = []  # Bindings that are still on their way
        self.count = 0
        for facts in (LOCAL, CLOUD, CsiNodeFacts("n0", {"disks": 1})):
            world.put(facts)
        for index in range(3):
            world.node(f"n{index}", self.dice.choice([2, 4, 6]))

    def name(self):
        self.count += 1
        return f"p{self.count}"

    def disturb(self, instruction):
        world, engine = self.world, self.world.engine
        if isinstance(instruction, do.Bind):
            self.check_bind(instruction)
        if isinstance(instruction, do.DeletePlaceholder) and world.grace:
            pod = world.pods.get(instruction.pod.name)
            if pod and pod.node_name and pod.uid == instruction.pod.uid:
                world.terminate(pod.name)
                return True
        if self.calm or self.dice.random() > 0.1:
            return False
        match instruction:
            case do.Bind(pod) if self.dice.random() < 0.5:
                engine.bind_failed(pod.uid, "denied", world.now)
            case do.Bind(pod):
                self.late.append(instruction)
                engine.bind_unknown(pod.uid, "timed out", world.now)
            case do.Evict(pod):
                engine.eviction_refused(pod.uid, "budget", world.now)
            case do.CreatePlaceholder(pod):
                engine.placeholder_failed(pod.uid, "quota", world.now)
            case _:
                return False
        return True

    def check_bind(self, bind):
        """Judged from the API server's pods, with the limits in force when the Binding was issued."""
        if bind.receipt is None or self.reloaded_at == self.world.now:
            return
        for each in self.world.engine.state.tree.queues[bind.receipt.queue].lineage:
            charged = [p for p in self.world.pods.values() if p.receipt and p.uid != bind.pod.uid]
            inside = [p.request for p in charged if f"{p.receipt.queue}.".startswith(f"{each.path}.")]
            assert total([*inside, bind.pod.request])["cpu"] <= each.max.get("cpu", 10**9), each.path
            self.check_limits(
                bind, each, [p for p in charged if f"{p.receipt.queue}.".startswith(f"{each.path}.")]
            )

    def check_limits(self, bind, queue, inside):
        """Only the group dev is ever limited, so that each of its members is charged to it."""
        user, config = bind.receipt.user, queue.config
        own = config.user_limits.get(user.name) or config.user_limits.get("*")
        group = config.group_limits.get("dev") if "dev" in user.groups else None
        for allowed, shares in [(own, user.__eq__), (group, lambda other: "dev" in other.groups)]:
            if allowed:
                used = total([bind.pod.request, *(p.request for p in inside if shares(p.receipt.user))])
                assert used["cpu"] <= allowed.max["cpu"], (queue.path, user)
        if not bind.pod.submission.app_id:
            assert user == bind.pod.submission.user

    reloaded_at = 0.0

    def add_pod(self):
        dice = self.dice
        apart = dice.random() < 0.1
        ported = Constraints(host_ports=(HostPort(80),)) if dice.random() < 0.1 else Constraints()
        name, leaf = self.name(), dice.choice(LEAVES)
        self.world.pod(
            name,
            dice.choice([1, 1, 2, 3]),
            leaf,
            submission=Submission(dice.choice([name, "x", "y", ""]), f"root.{leaf}", dice.choice(USERS)),
            priority=dice.choice([0, 0, 10]),
            gated=dice.random() < 0.2,
            labels={"kind": "apart"} if apart else {},
            constraints=APART if apart else ported,
        )

    def add_gang(self):
        dice, app = self.dice, self.name()
        size, leaf = dice.randint(2, 4), dice.choice(LEAVES)
        spec = gang_of(dice.choice([10, 900]), dice.random() < 0.3, w=(size, 1))
        present = dice.choice([1, size, size, size + 1])

        user = dice.choice(USERS)

        def add_member():
            self.world.pod(self.name(), dice.choice([1, 1, 1, 2]), leaf, app, user=user, gang=spec, group="w")

        for _ in range(present):
            add_member()
        for _ in range(size - present):
            self.world.after(dice.choice([0.5, 1, 3, 8]), add_member)

    def add_job(self):
        dice, name = self.dice, self.name()
        size, leaf, user = dice.randint(2, 3), dice.choice(LEAVES), dice.choice(USERS)
        facts = declare(self.world, dice.choice(KINDS), name, size)
        for _ in range(size + dice.choice([-1, 0, 0, 1])):
            self.world.pod(self.name(), 1, leaf, name, user=user, **facts)

    def add_other(self):
        if self.dice.random() < 0.5:
            self.world.daemon(self.name(), f"n{self.dice.randrange(3)}", priority=self.dice.choice([0, 100]))
        else:
            self.world.pod(self.name(), priority=self.dice.choice([0, 100]))

    def end_pod(self):
        if self.world.pods:
            name = self.dice.choice(list(self.world.pods))
            (self.world.terminate if self.dice.random() < 0.3 else self.world.delete)(name)

    def break_pod(self):
        if self.world.pods:
            self.world.unschedulable.add(self.dice.choice(list(self.world.pods)))

    def add_refused_pods(self):
        names = [self.name() for _ in range(self.dice.randint(1, 4))]
        self.world.refuse(self.dice.choice(["no device", "no licence"]), *names)
        leaf, gated = self.dice.choice(LEAVES), self.dice.random() < 0.5
        for name in names:
            self.world.pod(name, 1, leaf, gated=gated)

    def add_pod_with_claim(self):
        dice, name = self.dice, f"claim{self.dice.randrange(5)}"
        modes = dice.choice([ONCE, ONE_POD])
        self.world.put(claim(name, dice.choice(["local", "cloud", "typo"]), modes=modes, namespace="default"))
        self.world.put(volume(f"v{dice.randrange(3)}", f"n{dice.randrange(3)}", modes=modes, key=HOST))
        self.world.pod(self.name(), 1, dice.choice(LEAVES), claims=(name,), priority=dice.choice([0, 10]))

    def change_node(self):
        name = f"n{self.dice.randrange(3)}"
        if name in self.world.nodes and self.dice.random() < 0.3:
            self.world.remove_node(name)
        else:
            self.world.node(name, self.dice.choice([2, 4, 6]), unschedulable=self.dice.random() < 0.2)

    def reload(self):
        self.reloaded_at = self.world.now
        self.world.reload(
            *random_queues(self.dice), preemption={"quotapreemptionenabled": self.dice.random() < 0.5}
        )

    def restart(self):
        self.late += [call for call in self.world.calls if isinstance(call, do.Bind)]
        self.world.restart()

    def fail_over(self):
        engine = self.world.engine
        engine.set_leading(False, self.world.now)
        self.world.run(self.dice.choice([0, 3]))
        engine.set_leading(True, self.world.now)

    def land_late_binding(self):
        if self.late and self.world.apply_binding(bind := self.late.pop()):
            self.world.engine.pod_seen(self.world.pods[bind.pod.name], self.world.now)

    def propose_victims(self):
        world = self.world
        waiting = [pod for pod in world.pods.values() if not pod.node_name and pod.priority and not pod.gated]
        if waiting:
            pod = self.dice.choice(waiting)
            lower = [p for p in world.pods.values() if p.node_name and p.priority < pod.priority]
            proposals = {node: [p.uid for p in lower if p.node_name == node] for node in world.nodes}
            answer = world.engine.preempt(pod, {n: uids for n, uids in proposals.items() if uids}, world.now)
            assert all(answer.values())
            for uid in next(iter(answer.values()), ()):
                world.terminate(uid.partition("#")[0])

    def wait(self):
        self.world.run(self.dice.choice([0.1, 1, 3, 7]))

    def rage(self, events):
        weights = {
            self.add_pod: 8,
            self.add_gang: 2,
            self.add_job: 2,
            self.add_other: 1,
            self.end_pod: 10,
            self.break_pod: 0.5,
            self.add_refused_pods: 1,
            self.add_pod_with_claim: 2,
            self.change_node: 1,
            self.reload: 1,
            self.restart: 1,
            self.fail_over: 0.5,
            self.land_late_binding: 1,
            self.propose_victims: 1,
            self.wait: 5,
        }
        for event in self.dice.choices(list(weights), list(weights.values()), k=events):
            event()
            for _ in range(self.dice.choice([0, 1, 3, 10])):
                self.world.step()
            self.world.engine.validate_state()


def assert_nobody_is_stranded(world):
    """Whoever still waits has a reason that is true."""
    state = world.engine.state
    for name, pod in world.pods.items():
        record = world.record(name)
        if pod.node_name or record.app is None or record.awaited_gang:
            continue
        refusal = world.why(name)
        assert record.stage is Stage.WAITING, name
        assert not isinstance(
            refusal,
            refusals.StockRefusal | refusals.AwaitingTurn | refusals.BackingOff | refusals.AwaitingVictims,
        ), name
        if isinstance(refusal, refusals.NoRoom):
            assert set(state.nodes.fitting(pod)) <= set(state.reservations.by_node), name


def assert_gangs_are_whole_or_hold_nothing(world):
    for app in world.engine.state.books.all_apps():
        for gang in app.gangs:
            if gang.assembling:
                assert not any(pod.node for pod in (*gang.pods, *gang.placeholders, *gang.stand_ins)), app.id
        for pod in app.placeholders:
            assert pod.gang and pod.gang.outcome is not GangOutcome.DISSOLVED, app.id


@pytest.mark.parametrize("seed", SEEDS)
def test_books_and_promises_hold_under_random_events(seed):
    storm = Storm(seed)
    world = storm.world
    storm.rage(120)

    storm.calm = True
    world.mend(*world.unschedulable)
    for index in range(3):
        world.node(f"n{index}", 6)
    world.run(100)
    evictions = len(world.evicted)
    world.run(20)
    assert len(world.evicted) == evictions
    assert_nobody_is_stranded(world)
    assert_gangs_are_whole_or_hold_nothing(world)
    for node, facts in world.nodes.items():
        assert fits_within(
            total(p.request for p in world.pods.values() if p.node_name == node), facts.capacity
        )

    world.delete(*[name for name, pod in world.pods.items() if not pod.gang.placeholder])
    state = world.run(45).engine.state
    root = state.tree.root
    assert not state.nodes.storage._users.of
    assert not (
        world.pods
        or state.books.pods
        or state.books.apps
        or state.books.stand_ins
        or state.reservations.all
        or state.evictions.in_flight
    )
    assert not (
        state.books.on_node
        or state.books.held_on
        or state.books.leaving
        or state.waitlist.lanes
        or state.books.unbound
    )
    assert not (
        root.used or root.pending or root.promised or root.exposed or root.running or root.pods_in_doubt
    )


def test_a_plan_that_counts_on_a_leaving_pods_volume_is_not_dropped_and_made_again_for_ever():
    test_books_and_promises_hold_under_random_events(896)
