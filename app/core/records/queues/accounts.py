"""Quota. A queue has an account, and so has each user or group that it limits."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from app.core.base.ranking import Ranking
from app.core.records.queues.idle_budget import IdleBudget
from app.model.counts import Counts
from app.model.refusals import LimitOwner, OverQuota, TooLargeForQuota, TooManyApplications
from app.model.resources import Resources, Tally

if TYPE_CHECKING:
    from app.core.records.application import Application
    from app.core.records.asks import Reservation
    from app.core.records.pod import Pod

QuotaRefusal = OverQuota | TooLargeForQuota | TooManyApplications


class Account:
    def __init__(self, owner: LimitOwner) -> None:
        self.owner = owner
        self.max: Resources = {}
        self.max_applications = 0

        # Written by `books`.
        self.used = Tally()  # bound and held pods
        self.leaving = Tally()  # the part of `used` that is terminating or chosen as a victim
        self.promised = Tally()  # to pods that wait for their victims
        self.running = 0  # applications that count against `max_applications`
        self.exposed = Tally()  # waiting pods that have no gate
        self.exposed_apps: Counts[Application] = Counts()  # how many of those asks each application has
        self.pods_in_doubt = 0  # waiting pods that an earlier process may still be binding
        self.ends: Ranking[Pod, tuple[float]] = Ranking()  # the pods in `used` whose end is known
        self.endless = Tally()  # the part of `used` that never ends by itself
        self.endless_left_at = -math.inf  # when such a pod last went

        # Written by `seating`.
        self.reservations: dict[Reservation, None] = {}  # that keep quota here
        self.idle_budget = IdleBudget()

    @property
    def is_limited(self) -> bool:
        return bool(self.max or self.max_applications)

    def settled(self, name: str) -> int:
        """Usage once every plan is carried out."""
        return self.used.get(name, 0) - self.leaving.get(name, 0) + self.promised.get(name, 0)

    def has_place_for(self, app: Application | None, ahead: Collection[Application]) -> bool:
        """Whether `max_applications` would let the application run, after those ahead of it."""
        if not self.max_applications or (app and (app.counted or app in ahead)):
            return True
        return self.running + sum(not other.counted for other in ahead) < self.max_applications

    def exceeded_by(self, charge: Resources, besides: Resources) -> list[str]:
        exceeded = []
        for name, limit in self.max.items():
            if name in charge and self.used.get(name, 0) + charge[name] + besides.get(name, 0) > limit:
                exceeded.append(name)
        return exceeded


def check_size(accounts: Sequence[Account], charge: Resources, members: int) -> TooLargeForQuota | None:
    for account in accounts:
        if names := [name for name, limit in account.max.items() if charge.get(name, 0) > limit]:
            return TooLargeForQuota(account.owner, _only(names, charge), _only(names, account.max), members)
    return None


def check_applications(accounts: Sequence[Account], joining: int) -> TooManyApplications | None:
    for account in accounts:
        if 0 < account.max_applications < account.running + joining:
            return TooManyApplications(account.owner, account.running, account.max_applications)
    return None


def check_usage(accounts: Sequence[Account], charge: Resources, *, promised: bool) -> OverQuota | None:
    """A charge that is itself `promised` need not leave room for other promises."""
    for account in accounts:
        kept: Resources = {} if promised else account.promised
        if account.max and (names := account.exceeded_by(charge, kept)):
            used = {name: account.used.get(name, 0) + kept.get(name, 0) for name in names}
            return OverQuota(account.owner, _only(names, charge), used, _only(names, account.max))
    return None


def _only(names: list[str], amounts: Resources) -> Resources:
    return {name: amounts[name] for name in names}
