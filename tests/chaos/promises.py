"""Judges a run from its watch events alone, replayed in the order of etcd's revisions."""

from collections import Counter
from dataclasses import dataclass, field

from tests.chaos import evictions
from tests.chaos.facts import DEVICES, Account, read_time
from tests.chaos.reservations import FirstInLine
from tests.chaos.world import World, total

REMEMBERED_FAULTS = 2  # an eviction may rest on a view from this fault or the one before


@dataclass
class Verdict:
    violations: list = field(default_factory=list)
    bindings: Counter = field(default_factory=Counter)  # "all", and those of each kind
    evictions: Counter = field(default_factory=Counter)  # likewise
    started_gangs: set = field(default_factory=set)
    evicted_gangs: set = field(default_factory=set)  # of those that go whole


def judge(events):
    replay = _Replay()
    for change, item in _in_order(events):
        replay.step(change, item)
    return replay.verdict


def broken(events):
    """Who runs in a gang that started or was evicted in part. Only a lasting answer is a violation."""
    world, evicted = World(), set()
    for change, item in _in_order(events):
        uid, before, world = item["metadata"]["uid"], world, world.after(change, item)
        if (old := before.pods.get(uid)) and _was_evicted(old, world.pods.get(uid), change):
            evicted.add(old.app)
    members = [pod for pod in world.pods.values() if pod.whole and not pod.leaving]
    in_part = evicted | {pod.app for pod in members if pod.waiting}
    return sorted(pod.name for pod in members if pod.node and pod.app in in_part)


class _Replay:
    def __init__(self):
        self.verdict = Verdict()
        self._world = World()
        self._recent = []  # the views that Usher may still be going by
        self._evicted = set()
        self._first = None

    def step(self, change, item):
        metadata, before = item["metadata"], self._world
        world = self._world = before.after(change, item)
        old, new = before.pods.get(metadata["uid"]), world.pods.get(metadata["uid"])
        problem = None
        if new and new.node and not (old and old.node):
            self.verdict.bindings.update(_kinds_of_binding(world, new))
            problems = [_overshoot(world, new), self._partial_start(new), self._passing_over(new)]
            problem = next(filter(None, problems), None)
        elif old and _was_evicted(old, new, change):
            problem = self._needless_eviction(old, metadata)
        if problem:
            where = f"at version {metadata['resourceVersion']}, after {world.faults[-2:]}"
            self.verdict.violations.append(f"{problem}, {where}")
        if world.first_in_line != before.first_in_line:
            self._first = FirstInLine(world)
        if world.faults != before.faults:
            oldest = len(world.faults) - REMEMBERED_FAULTS
            self._recent = [view for view in self._recent if len(view.faults) > oldest]
        if world.configurations:
            self._recent.append(world)

    def _partial_start(self, first):
        """When a gang's first pod is bound, there must be room and quota for all the others."""
        if not first.gang_size or first.placeholder or first.app in self.verdict.started_gangs:
            return None
        self.verdict.started_gangs.add(first.app)
        world = self._world
        others = first.gang_size - sum(pod.app == first.app for pod in world.bound)
        capacity = Counter()
        for view in (*self._recent, world):
            capacity |= total(view.charge(amounts, node) for node, amounts in view.capacity.items())
        free = capacity - world.used[Account("root")]
        for name, amount in world.charge(first.request, first.node).items():
            left = min(free[name], *(world.headroom(account, name, max) for account in first.accounts))
            if not first.gave_up and others * amount > max(left, 0):
                return f"partial start: {first.name} was bound with no {name} for {others} more of its gang"
        return None

    def _passing_over(self, pod):
        if self._first and pod.app == self._first.app:
            self.verdict.bindings["after reserving"] += 1
        elif self._first and self._first.is_passed_over(self._world):
            first, self._first = self._first, None
            return f"passed over: {pod.name} and others that came later keep {first.app} out"
        return None

    def _needless_eviction(self, victim, metadata):
        # A gang's first victim is judged for all.
        cause = (
            "with their gang" if victim.app in self.verdict.evicted_gangs else self._cause(victim, metadata)
        )
        self.verdict.evictions.update(["all", cause or "needless"])
        self._evicted.add(victim.uid)
        if victim.whole:
            self.verdict.evicted_gangs.add(victim.app)
        return None if cause else f"needless eviction: {victim.name} of {victim.queue}"

    def _cause(self, victim, metadata):
        at = read_time(metadata.get("deletionTimestamp")) - metadata.get("deletionGracePeriodSeconds", 0)
        for view in (view for view in reversed(self._recent) if victim.uid in view.pods):
            if pod := evictions.owed_to(view, victim, self._evicted):
                flavored = any(flavor["resource"] in pod.request for flavor in view.flavors)
                return "for devices" if DEVICES in pod.request else "for a flavor" if flavored else "for CPUs"
            if evictions.overstayed(view, victim, at):
                return "for overstaying"
        return None


def _in_order(events):
    return sorted(events, key=lambda event: int(event[1]["metadata"]["resourceVersion"]))


def _quotas(world, pod):
    return [(account, name) for account in pod.accounts for name in world.charge(pod.request, pod.node)]


def _overshoot(world, pod):
    for account, name in _quotas(world, pod):
        if (used := world.used[account][name]) > (limit := world.limit(account, name, max)):
            return f"overshoot: binding {pod.name} took {account} to {name} {used} of {limit}"
    return None


def _kinds_of_binding(world, pod):
    filled = [
        (account, name) for account, name in _quotas(world, pod) if not world.headroom(account, name, max)
    ]
    kinds = {
        "all": True,
        "at a CPU max": any(name == "cpu" and not account.user for account, name in filled),
        "at a user limit": any(account.user for account, _ in filled),
        "at a flavor limit": any(name not in pod.request for _, name in filled),
        "at a device limit": any(name == DEVICES for _, name in filled),
        "with devices": DEVICES in pod.request,
        "backfilled": pod.backfilled,
        "placeholders": pod.placeholder,
    }
    return [kind for kind, applies in kinds.items() if applies]


def _was_evicted(old, new, change):
    going = change == "DELETED" or (new and new.leaving)
    return going and not (old.leaving or old.ended_by_owner or old.placeholder)
