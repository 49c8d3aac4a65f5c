"""Trying an ask in each of its flavors, and saying why none will do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from app.core.books.state import State
from app.core.records.asks import Ask
from app.core.records.queues.accounts import QuotaRefusal
from app.core.records.triggers import Change, QuotaFreed, Trigger
from app.core.seating import reservations
from app.core.seating.flavor_choices import (
    Choice,
    FlavorChoices,
    check_charge,
    choices_of,
    name_of,
    named_charges_of,
)
from app.core.seating.free_room import find_seats
from app.core.seating.trial_seats import Seats
from app.model.refusals import NoRoom, OverQuota, QuotaKept, Refusal, TooLargeForQuota

MAX_ALTERNATIVES = 8  # that a refusal names


class FlavorTry:
    """Seats the ask in the first choice that has quota and room. Failing that, it takes the closest."""

    def __init__(self, state: State, ask: Ask, choices: FlavorChoices) -> None:
        self.choices = choices
        self.over_quota: dict[Choice, QuotaRefusal | QuotaKept | None] = {}
        self.outcome: Seats | Refusal
        self.searched: Choice | None = None  # for victims; written by `run`
        refusals: dict[Choice, Refusal] = {}
        for choice in choices.all:
            self.chosen, self.over_quota[choice] = choice, choices.check_quota(choice)
            outcome = self.over_quota[choice] or self._seat(state, ask)
            if isinstance(outcome, dict):
                self.outcome = outcome
                return
            refusals[choice] = outcome
        self.chosen = (
            choices.reserved if ask.plan and choices.reserved else _closest(refusals, choices.reserved)
        )
        self.outcome = _with_alternatives(
            refusals[self.chosen], [(name_of(choice), each) for choice, each in refusals.items()]
        )
        choices.take(self.chosen)
        if self.chosen != choices.reserved and not (ask.plan or ask.required_node):
            reservations.cancel(state, ask)

    @property
    def triggers(self) -> list[Trigger]:
        """What could open another flavor than the chosen one."""
        return [Change.NODES, *(QuotaFreed(refusal.owner) for refusal in self.over_quota.values() if refusal)]

    def _seat(self, state: State, ask: Ask) -> Seats | Refusal:
        self.choices.take(self.chosen)
        return find_seats(state, ask)


def try_flavors(state: State, ask: Ask) -> FlavorTry | None:
    """None for an ask that uses no resource with flavors."""
    choices = choices_of(state, ask)
    return FlavorTry(state, ask, choices) if choices else None


def check_quota(state: State, ask: Ask) -> Refusal | None:
    """Why the ask may have its quota in no flavor now. It changes nothing."""
    refusals: list[tuple[str, Refusal]] = []
    for name, charge in named_charges_of(state, ask):
        if (refusal := check_charge(state, ask, charge)) is None:
            return None
        refusals.append((name, refusal))
    return _with_alternatives(min((refusal for _, refusal in refusals), key=_distance), refusals)


def _closest(refusals: Mapping[Choice, Refusal], reserved: Choice | None) -> Choice:
    if reserved and isinstance(refusals[reserved], NoRoom):
        return reserved
    return min(refusals, key=lambda choice: (_distance(refusals[choice]), choice != reserved))


def _distance(refusal: Refusal) -> int:
    """How far from a start the refusal leaves an ask, roughly."""
    if isinstance(refusal, NoRoom):
        is_full = refusal.kept or refusal.members_with_room or any(f.eviction_helps for f in refusal.failures)
        return 0 if is_full and not (refusal.domain and refusal.domain.too_small) else 1
    return 2 if isinstance(refusal, OverQuota) else 4 if isinstance(refusal, TooLargeForQuota) else 3


def _with_alternatives(refusal: Refusal, every: Sequence[tuple[str, Refusal]]) -> Refusal:
    others = tuple((name, other) for name, other in every if other != refusal)
    if others and isinstance(refusal, NoRoom):
        refusal = replace(refusal, flavor=" or ".join(name for name, each in every if each == refusal))
    if others and isinstance(refusal, NoRoom | OverQuota | TooLargeForQuota):
        return replace(refusal, alternatives=others[:MAX_ALTERNATIVES])
    return refusal
