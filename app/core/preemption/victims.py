"""A plan's victims: the order in which they are taken, and what protects them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import NamedTuple

from app.core.books.state import State
from app.core.preemption.victim_policy import VictimPolicy
from app.core.records.accounts import Account
from app.core.records.budgets import Budget
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage
from app.core.records.queue import Queue
from app.model.gang import GangOutcome
from app.model.resources import Resources, Tally

Group = tuple[Gang, str]


class VictimClass(IntEnum):
    HOLD = 0
    ORDINARY = 1
    OPTED_OUT = 2
    ORIGINATOR = 3


class VictimRank(NamedTuple):
    """The lower is taken first."""

    victim_class: VictimClass
    priority: int
    youth: float
    youth_on_node: float
    name: str


class PlanCost(NamedTuple):
    broken_gangs: int
    worst_class: VictimClass
    worst_priority: int
    evictions: int
    victims: int  # holds included


class _Charge(NamedTuple):
    """What taking a victim changed. The pod itself may change before it is given back."""

    amounts: Resources
    accounts: tuple[Account, ...]
    budgets: list[Budget]
    group: Group | None


class VictimSet:
    """Victims taken on trial, with what they use up of budgets, guarantees and gangs."""

    def __init__(self, state: State, policy: VictimPolicy) -> None:
        self.victims: dict[Pod, _Charge] = {}
        self.freed: defaultdict[Account, Tally] = defaultdict(Tally)
        self._state, self._policy = state, policy
        self._disruptions: Counter[Budget] = Counter()
        self._taken: defaultdict[Gang, Counter[str]] = defaultdict(Counter)  # gang members, by group
        self._surplus: dict[Gang, dict[str, int]] = {}
        self._newly_broken: dict[Gang, None] = {}

    def is_candidate(self, pod: Pod) -> bool:
        if (
            pod.gone
            or pod.leaving
            or pod.permanent
            or pod in self.victims
            or pod.spared_until > self._state.now
        ):
            return False
        return (pod.stage is Stage.BOUND or (pod.has_hold and pod.ask is not None)) and self._policy.covers(
            pod
        )

    def in_order(self, pods: Iterable[Pod]) -> list[Pod]:
        """Candidates by class, lowest priority and newest, with those that would break a gang last."""
        ordered = sorted((pod for pod in pods if self.is_candidate(pod)), key=self.rank)
        seen: Counter[Group] = Counter()
        harmless: list[Pod] = []
        vital: defaultdict[Gang, list[Pod]] = defaultdict(list)
        for pod in ordered:
            group = self._group(pod)
            if group and self._spare(*group) <= seen[group] and not self.is_broken(group[0]):
                vital[group[0]].append(pod)
            else:
                harmless.append(pod)
            if group:
                seen[group] += 1
        # The gang with most to give comes first, so that few are broken.
        share = self._state.tree.root.share
        gangs = sorted(vital.values(), key=lambda members: -sum(share(pod.charge) for pod in members))
        return harmless + [pod for members in gangs for pod in members]

    def allows(self, pod: Pod, contested: Collection[str]) -> bool:
        budgets = self.budgets_of(pod)
        # The Eviction API refuses a pod that several budgets cover.
        if len(budgets) > 1 or any(self._disruptions[b] >= b.allowance(self._state.now) for b in budgets):
            return False
        guards = self._policy.guards(pod.app.queue) if pod.app and pod.app.queue else ()
        return all(self._keeps_guarantee(queue, pod.charge, contested) for queue in guards)

    def take(self, pod: Pod) -> None:
        accounts = pod.app.accounts if pod.app else ()
        self.victims[pod] = _Charge(pod.charge, accounts, self.budgets_of(pod), self._group(pod))
        self._count(self.victims[pod], 1)

    def give_back(self, pod: Pod) -> None:
        self._count(self.victims.pop(pod), -1)

    def would_break(self, pod: Pod) -> bool:
        group = self._group(pod)
        return group is not None and self._spare(*group) <= 0 and not self.is_broken(group[0])

    def is_broken(self, gang: Gang) -> bool:
        return any(self._spare(gang, group) < 0 for group in self._surplus_of(gang))

    def is_vital(self, victim: Pod) -> bool:
        """Whether this victim is one of those that break a gang."""
        group = self._group(victim)
        return group is not None and self._spare(*group) < 0

    def newly_broken(self) -> list[Gang]:
        return list(self._newly_broken)

    def cost(self, victims: Collection[Pod]) -> PlanCost:
        """How bad the plan is with these, which are taken, as its latest victims."""
        evicted = [pod for pod in victims if not pod.has_hold]
        worst = max((self.rank(pod)[:2] for pod in evicted), default=(VictimClass.HOLD, 0))
        return PlanCost(len(self._newly_broken), *worst, len(evicted), len(victims))

    def budgets_of(self, pod: Pod) -> list[Budget]:
        """The Eviction API applies no budget to a pod that has not started."""
        return self._state.cluster.budgets.covering(pod.facts) if pod.facts.running else []

    def rank(self, pod: Pod) -> VictimRank:
        facts = pod.facts
        return VictimRank(self._class(pod), facts.priority, -facts.created, -pod.since, facts.name)

    def _class(self, pod: Pod) -> VictimClass:
        facts = pod.facts
        if pod.has_hold:
            return VictimClass.HOLD
        if pod.app and pod.app.originator == facts.uid:
            return VictimClass.ORIGINATOR
        allows = facts.allows_preemption
        if allows is None and (
            priority_class := self._state.cluster.priority_classes.get(facts.priority_class)
        ):
            allows = priority_class.allows_preemption
        return VictimClass.OPTED_OUT if allows is False else VictimClass.ORDINARY

    def _keeps_guarantee(self, queue: Queue, charge: Resources, contested: Collection[str]) -> bool:
        """No guaranteed resource may fall below its guarantee.

        One that is below it already is no protection unless it is the one contested: a queue far over in
        cpu cannot shelter behind memory that it does not use.
        """
        names = queue.guaranteed.keys() & charge.keys()
        has_surplus = not names
        for name in names:
            before = queue.settled(name) - queue.promised.get(name, 0) - self.freed[queue].get(name, 0)
            if before - charge[name] >= queue.guaranteed[name]:
                has_surplus = True
            elif before >= queue.guaranteed[name] or name in contested:
                return False
        return has_surplus

    def _count(self, charge: _Charge, sign: int) -> None:
        for budget in charge.budgets:
            self._disruptions[budget] += sign
        for account in charge.accounts:
            self.freed[account].add(charge.amounts, sign)
        if charge.group:
            gang, name = charge.group
            self._taken[gang][name] += sign
            if self.is_broken(gang) and min(self._surplus_of(gang).values()) >= 0:
                self._newly_broken[gang] = None
            else:
                self._newly_broken.pop(gang, None)

    def _group(self, pod: Pod) -> Group | None:
        gang = pod.gang
        if gang is None or gang.outcome is GangOutcome.DISSOLVED or pod.has_hold:
            return None
        return (gang, name) if (name := gang.group_of(pod)) in gang.quorum else None

    def _spare(self, gang: Gang, group: str) -> int:
        return self._surplus_of(gang)[group] - self._taken[gang][group]

    def _surplus_of(self, gang: Gang) -> dict[str, int]:
        """Members beyond each group's minimum. Negative if it has lost one: finishing is no loss."""
        if gang not in self._surplus:
            bound = [pod for pod in (*gang.pods, *gang.placeholders) if pod.stage is Stage.BOUND]
            present = Counter(map(gang.group_of, bound))
            leaving = Counter(gang.group_of(pod) for pod in bound if pod.leaving and not pod.is_placeholder)
            waiting = Counter(gang.group_of(pod) for pod in gang.pods if not (pod.node or gang.assembling))
            self._surplus[gang] = {
                name: max(present[name] - members, -waiting[name]) - leaving[name]
                for name, members in gang.quorum.items()
            }
        return self._surplus[gang]
