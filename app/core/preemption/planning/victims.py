"""A plan's victims: the order in which they are taken, and what protects them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from app.core.books.state import State
from app.core.preemption.planning.gang_victims import GangVictim, budgets_of, opts_out, whole_gang
from app.core.preemption.planning.victim_policy import VictimPolicy
from app.core.records.budgets import Budget
from app.core.records.gang import Gang
from app.core.records.pod import Pod, Stage
from app.core.records.queues.accounts import Account
from app.core.records.queues.queue import Queue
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
    whole_gangs: int  # their weight
    broken_gangs: int
    worst_class: VictimClass
    worst_priority: int
    evictions: int
    victims: int  # holds included


class _Charge(NamedTuple):
    """What taking a victim changed. The pod itself may change before it is given back."""

    amounts: Resources
    accounts: tuple[Account, ...]
    budgets: Mapping[Budget, int]
    group: Group | None
    gang: Gang | None  # its own, if that is evicted whole


class VictimSet:
    """Victims taken on trial, with what they use up of budgets, guarantees and gangs.

    A member of a gang that is evicted whole stands for all the gang's pods, here and in `victims`.
    """

    def __init__(self, state: State, policy: VictimPolicy) -> None:
        self.victims: dict[Pod, _Charge] = {}
        self.freed: defaultdict[Account, Tally] = defaultdict(Tally)
        self._state, self._policy = state, policy
        self._disruptions: Counter[Budget] = Counter()
        self._taken: defaultdict[Gang, Counter[str]] = defaultdict(Counter)  # gang members, by group
        self._surplus: dict[Gang, dict[str, int]] = {}
        self._newly_broken: dict[Gang, None] = {}
        self.whole: dict[Gang, Pod] = {}  # gangs that are taken, each with the member that stands for it
        self._gang_victims: dict[Gang, GangVictim] = {}
        self._eligible: dict[Gang, bool] = {}
        self._elastic: defaultdict[Gang, dict[Pod, _Charge]] = defaultdict(dict)  # taken one by one
        self._weight = 0

    def __contains__(self, pod: Pod) -> bool:
        return pod in self.victims or (pod.gang in self.whole and pod.stage is Stage.BOUND)

    def is_candidate(self, pod: Pod) -> bool:
        if pod in self or not self._is_eligible(pod):
            return False
        if (whole := self.gang_of(pod)) is None:
            return True
        if whole.gang not in self._eligible:
            self._eligible[whole.gang] = whole.is_bound and all(map(self._is_eligible, whole.pods))
        return self._eligible[whole.gang]

    def gang_of(self, pod: Pod) -> GangVictim | None:
        """What must go with the pod, if it cannot go alone."""
        if pod.gang is None or (gang := whole_gang(pod)) is None:
            return None
        if gang not in self._gang_victims:
            self._gang_victims[gang] = GangVictim(self._state, gang)
        whole = self._gang_victims[gang]
        return None if pod in whole.elastic else whole

    def weight(self, pod: Pod) -> int:
        """Zero for a pod that can go alone."""
        whole = self.gang_of(pod)
        return whole.weight if whole else 0

    def charge_of(self, pod: Pod) -> Resources:
        return (self.gang_of(pod) or pod).charge

    def among(self, victims: Iterable[Pod], pods: Iterable[Pod]) -> Iterable[Pod]:
        """Those of `pods` that go if these of them do."""
        if not self._gang_victims:
            return victims
        going = {whole.gang if (whole := self.gang_of(victim)) else victim for victim in victims}
        return [pod for pod in pods if pod in going or (pod.gang in going and pod.stage is Stage.BOUND)]

    def pods_of(self, victims: Iterable[Pod]) -> list[Pod]:
        """These victims, and all that go with them."""
        wholes = ((victim, self.gang_of(victim)) for victim in victims)
        return list(
            dict.fromkeys(pod for victim, whole in wholes for pod in (whole.pods if whole else [victim]))
        )

    def in_order(self, pods: Iterable[Pod]) -> list[Pod]:
        """Candidates by class, lowest priority and newest, then those that would break a gang, then gangs."""
        ordered = list(filter(self.is_candidate, pods))
        if len(ordered) > 1:
            ordered.sort(key=self.rank)
        if not any(pod.gang for pod in ordered):
            return ordered
        seen: Counter[Group] = Counter()
        harmless: list[Pod] = []
        vital: defaultdict[Gang, list[Pod]] = defaultdict(list)
        wholes: dict[GangVictim, Pod] = {}
        for pod in ordered:
            group = self._group(pod)
            if whole := self.gang_of(pod):
                wholes.setdefault(whole, pod)
            elif group and self._spare(*group) <= seen[group] and not self.is_broken(group[0]):
                vital[group[0]].append(pod)
            else:
                harmless.append(pod)
            if group:
                seen[group] += 1
        # The gang with most to give comes first, so that few are broken.
        share = self._state.tree.root.share
        gangs = sorted(vital.values(), key=lambda members: -sum(share(pod.charge) for pod in members))
        return (
            harmless
            + [pod for members in gangs for pod in members]
            + sorted(wholes.values(), key=self.weight)
        )

    def allows(self, pod: Pod, contested: Collection[str]) -> bool:
        guards = self._policy.guards(pod.app.queue) if pod.app and pod.app.queue else ()
        if whole := self.gang_of(pod):
            self._count_elastic(whole.gang, -1)
            allowed = whole.fits_budgets(self._disruptions) and all(
                self._keeps_guarantee(queue, whole.charge, contested, whole.elastic_charge)
                for queue in guards
            )
            self._count_elastic(whole.gang, 1)
            return allowed
        budgets = budgets_of(self._state, pod)
        # The Eviction API refuses a pod that several budgets cover.
        if len(budgets) > 1 or any(self._disruptions[b] >= b.allowance(self._state.now) for b in budgets):
            return False
        return all(self._keeps_guarantee(queue, pod.charge, contested) for queue in guards)

    def take(self, pod: Pod) -> None:
        accounts = pod.app.accounts if pod.app else ()
        if whole := self.gang_of(pod):
            charge = _Charge(whole.charge, accounts, whole.disruptions or {}, None, whole.gang)
            self._count_elastic(whole.gang, -1)
            self.whole[whole.gang] = pod
            self._weight += whole.weight
        else:
            budgets = dict.fromkeys(budgets_of(self._state, pod), 1)
            gang = None if pod.has_hold else whole_gang(pod)
            charge = _Charge(pod.charge, accounts, budgets, self._group(pod), gang)
            if gang:
                self._elastic[gang][pod] = charge
        self.victims[pod] = charge
        if whole or charge.gang not in self.whole:
            self._count(charge, 1)

    def give_back(self, pod: Pod) -> None:
        charge = self.victims.pop(pod)
        if (gang := charge.gang) and self.whole.get(gang) is pod:
            del self.whole[gang]
            self._weight -= self._gang_victims[gang].weight
            self._count_elastic(gang, 1)
        elif gang:
            del self._elastic[gang][pod]
        if gang not in self.whole:
            self._count(charge, -1)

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
        worst = max(
            [(self._class(pod), pod.facts.priority) for pod in evicted], default=(VictimClass.HOLD, 0)
        )
        return PlanCost(self._weight, len(self._newly_broken), *worst, len(evicted), len(victims))

    def rank(self, pod: Pod) -> VictimRank:
        facts = pod.facts
        return VictimRank(self._class(pod), facts.priority, -facts.created, -pod.since, facts.name)

    def _is_eligible(self, pod: Pod) -> bool:
        if pod.gone or pod.leaving or pod.permanent or pod.spared_until > self._state.now:
            return False
        if pod.gang and pod.gang.is_being_evicted:
            return False
        has_room = pod.stage is Stage.BOUND or (pod.has_hold and pod.ask is not None)
        return has_room and self._policy.covers(pod)

    def _class(self, pod: Pod) -> VictimClass:
        facts = pod.facts
        if pod.has_hold:
            return VictimClass.HOLD
        if pod.app and pod.app.originator == facts.uid:
            return VictimClass.ORIGINATOR
        return VictimClass.OPTED_OUT if opts_out(self._state, pod) else VictimClass.ORDINARY

    def _keeps_guarantee(
        self, queue: Queue, charge: Resources, contested: Collection[str], elastic: Resources | None = None
    ) -> bool:
        """No guaranteed resource may fall below its guarantee.

        One that is below it already is no protection unless it is the one contested: a queue far over in
        cpu cannot shelter behind memory that it does not use.

        A gang, for which `elastic` is given, may go if its members put the queue above. As they then do not
        fit what is left of the guarantee, they cannot evict in return.
        """
        names = queue.guaranteed.keys() & charge.keys()
        has_surplus = not names
        for name in names:
            settled = queue.settled(name) - self.freed[queue].get(name, 0)
            before, guaranteed = settled - queue.promised.get(name, 0), queue.guaranteed[name]
            needed = charge[name] if elastic is None else min(charge[name], elastic.get(name, 0) + 1)
            if before - needed >= guaranteed:
                has_surplus = True
            elif before >= guaranteed or name in contested:
                return False
            elif settled >= guaranteed > settled - needed:
                return False  # it is below only while plans move room between its own pods
        return has_surplus

    def _count_elastic(self, gang: Gang, sign: int) -> None:
        """While a gang is taken, its own charge covers these."""
        for charge in self._elastic[gang].values():
            self._count(charge, sign)

    def _count(self, charge: _Charge, sign: int) -> None:
        for budget, pods in charge.budgets.items():
            self._disruptions[budget] += sign * pods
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
        if gang is None or gang.evicted_whole or gang.outcome is GangOutcome.DISSOLVED or pod.has_hold:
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
