"""The flavors that an ask could be given: one for each group of its pods.

An ask has one choice at a time. That fixes its charge and confines its pods to the flavor's nodes, so quota,
seating, reserving and preemption need know nothing of flavors: they are simply run for each choice in turn.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product
from typing import NamedTuple

from app.core.books import totals
from app.core.books.state import State
from app.core.records.asks import Ask, joint_charge
from app.core.records.pod import Pod
from app.core.records.queues.accounts import QuotaRefusal, check_usage
from app.core.records.shapes import PodShape
from app.core.seating import quota_reservations
from app.model.flavors import Flavoring
from app.model.gang import GangOutcome
from app.model.refusals import QuotaKept
from app.model.resources import Resources, Tally

Choice = tuple[Flavoring, ...]  # one for each group

MAX_COMBINATIONS = 16  # past these, only the likeliest are tried


class _Group(NamedTuple):
    pods: list[Pod]
    options: list[Flavoring]
    charge: Resources


class FlavorChoices:
    def __init__(self, state: State, ask: Ask) -> None:
        self._state, self._ask = state, ask
        self._groups = list(_groups(state, ask))
        names = {flavor.name for flavor in state.nodes.flavors.all}
        self._plain = {name: amount for name, amount in ask.charge.items() if name not in names}
        choices = list(islice(product(*(group.options for group in self._groups)), MAX_COMBINATIONS + 1))
        if len(choices) > MAX_COMBINATIONS:
            choices = list(dict.fromkeys([*choices, *self._uniform(), self._greedy()]))
        # The scheduler may refuse a flavor's nodes for a reason that Usher cannot see.
        start = ask.lapses % len(choices)
        self.all: list[Choice] = choices[start:] + choices[:start]
        self.reserved = self._reserved()
        if self.reserved and (ask.plan or self.reserved not in self.all):
            self.all = list(dict.fromkeys([self.reserved, *self.all]))

    def take(self, choice: Choice) -> None:
        totals.set_flavors(self._state, self._ask, self.members(choice))

    def charge(self, choice: Choice) -> Resources:
        charge = Tally(self._plain)
        for group, flavoring in zip(self._groups, choice, strict=False):
            for flavor in flavoring.flavors:
                charge.change(flavor.name, group.charge[flavor.resource])
        return charge

    def members(self, choice: Choice) -> dict[Pod, Flavoring]:
        return {pod: each for group, each in zip(self._groups, choice, strict=True) for pod in group.pods}

    def named_charges(self) -> list[tuple[str, Resources]]:
        return [(name_of(choice), self.charge(choice)) for choice in self.all]

    def check_quota(self, choice: Choice) -> QuotaRefusal | QuotaKept | None:
        return check_charge(self._state, self._ask, self.charge(choice))

    def _reserved(self) -> Choice | None:
        """The one that its reservation was made for, if that is still possible."""
        own = self._ask.reservation
        if own is None:
            return None
        if not own.seats:
            return next((choice for choice in self.all if self.charge(choice) == own.charge), None)
        choice = []
        for group in self._groups:
            found = {self._state.nodes.flavors.on(own.seats[pod], pod.charge) for pod in group.pods}
            choice += [option for option in group.options if found == {option}]
        is_whole = len(choice) == len(self._groups) and self.charge(tuple(choice)) == own.charge
        return tuple(choice) if is_whole else None

    def _uniform(self) -> Iterator[Choice]:
        """Each flavoring for all the groups that can have it."""
        for option in dict.fromkeys(chain.from_iterable(group.options for group in self._groups)):
            yield tuple(option if option in group.options else group.options[0] for group in self._groups)

    def _greedy(self) -> Choice:
        """For each group in turn, the first flavoring in which those before it leave quota and room."""
        nodes, accounts = self._state.nodes, self._ask.app.accounts if self._ask.app else ()
        choice: Choice = ()
        taken: defaultdict[Flavoring, Tally] = defaultdict(Tally)
        for group in self._groups:
            facts, chosen = group.pods[0].facts, group.options[0]
            for option in group.options:
                with nodes.flavors.trying(facts, option):
                    copies = nodes.copies_fitting(facts)
                each = group.pods[0].charge
                needed = max((taken[option].get(n, 0) + group.charge[n]) / each[n] for n in option.resources)
                if needed <= copies and not check_usage(
                    accounts, self.charge((*choice, option)), promised=False
                ):
                    chosen = option
                    break
            choice += (chosen,)
            taken[chosen].add(group.charge)
        return choice


def choices_of(state: State, ask: Ask) -> FlavorChoices | None:
    """None for an ask that uses no resource with flavors."""
    flavors = state.nodes.flavors
    return FlavorChoices(state, ask) if flavors.all and flavors.asked_in(ask.charge) else None


def name_of(choice: Choice) -> str:
    return " and ".join(dict.fromkeys(flavoring.name for flavoring in choice))


def charges_of(state: State, ask: Ask) -> list[Resources]:
    """What the ask would be charged, for each of its choices."""
    return [charge for _, charge in named_charges_of(state, ask)]


def named_charges_of(state: State, ask: Ask) -> Sequence[tuple[str, Resources]]:
    """A parked lane remembers them, as each of its pods may ask why it waits."""
    if ask.lane and ask.lane.triggers and ask.lane.flavor_charges:
        return ask.lane.flavor_charges
    choices = choices_of(state, ask)
    return choices.named_charges() if choices else [("", ask.charge)]


def check_charge(state: State, ask: Ask, charge: Resources) -> QuotaRefusal | QuotaKept | None:
    refusal = quota_reservations.check(state, ask, charge)
    if refusal is None and ask.plan and ask.reservation and ask.app:  # its promise covers no other flavor
        more = {n: amount for n, amount in charge.items() if amount > ask.reservation.charge.get(n, 0)}
        return check_usage(ask.app.accounts, more, promised=False)
    return refusal


def each_allowed(state: State, ask: Ask) -> Iterator[None]:
    """Give the ask each choice that its quota allows, in turn. An ask without flavors has one turn.

    If the caller stops early, the ask keeps that choice. Otherwise it gets back the one that it had.
    """
    choices = choices_of(state, ask)
    if choices is None:
        yield
        return
    before = {pod: pod.flavoring for pod in ask.pods}
    for choice in choices.all:
        if choices.check_quota(choice) is None:
            choices.take(choice)
            yield
    totals.set_flavors(state, ask, before)


def follow_seats(state: State, ask: Ask, seats: Mapping[Pod, str]) -> None:
    """Give the ask the flavors of these nodes."""
    if (flavors := state.nodes.flavors).all:
        totals.set_flavors(state, ask, {pod: flavors.on(node, pod.charge) for pod, node in seats.items()})


def _groups(state: State, ask: Ask) -> Iterator[_Group]:
    """Members of one group whose own rules leave them no flavor in common are parted by those rules."""
    members: defaultdict[tuple[str, frozenset[str]], list[Pod]] = defaultdict(list)
    for pod in ask.pods:
        if resources := state.nodes.flavors.asked_in(pod.charge):
            members[pod.gang.group_of(pod) if pod.gang else "", resources].append(pod)
    for pods in members.values():
        by_options = _by_options(state, pods)
        votes = Counter(chain.from_iterable(by_options))
        common = tuple(option for option, number in votes.items() if number == len(by_options))
        settled = _settled(state, pods[0])
        for options, part in ({common: pods} if common else by_options).items():
            kept = [settled] if settled and settled in options else list(options)
            yield _Group(part, kept, joint_charge(part))


def _by_options(state: State, pods: list[Pod]) -> dict[tuple[Flavoring, ...], list[Pod]]:
    alike: defaultdict[PodShape | None, list[Pod]] = defaultdict(list)
    for pod in pods:
        alike[state.waitlist.own_shape(pod.facts) if len(pods) > 1 else None].append(pod)
    parts: defaultdict[tuple[Flavoring, ...], list[Pod]] = defaultdict(list)
    for kind in alike.values():
        pod = kind[0]
        only = state.nodes.flavors.on(pod.required_node, pod.charge)
        parts[(only,) if only else tuple(state.nodes.flavor_options(pod.facts, pod.charge))] += kind
    return parts


def _settled(state: State, pod: Pod) -> Flavoring | None:
    """The flavoring that members of its group have room on already."""
    gang, flavors = pod.gang, state.nodes.flavors
    if gang is None or gang.outcome is GangOutcome.DISSOLVED or gang.group_of(pod) not in gang.quorum:
        return None
    group, resources = gang.group_of(pod), flavors.asked_in(pod.charge)
    for other in chain(gang.placeholders, gang.pods):
        if other.node and gang.group_of(other) == group and flavors.asked_in(other.charge) == resources:
            return flavors.on(other.node, other.charge)
    return None
