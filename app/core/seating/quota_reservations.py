"""Reserving quota, so that small pods cannot keep a large ask out of a queue that is at its max."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from app.core.books.state import State
from app.core.records.application import Application
from app.core.records.asks import Ask, Lane, Reservation
from app.core.records.pod import Pod
from app.core.records.queues.accounts import Account, QuotaRefusal
from app.core.records.queues.quota import check_quota, guarantor
from app.core.records.run_time import GRACE
from app.core.seating import reservations
from app.core.seating.by_domain import domain_seats
from app.core.seating.due_seats import expected_end
from app.model.refusals import OverQuota, QuotaKept
from app.model.resources import Resources, Tally, fits_within

ENDS_READ = 2_000
# Pods that never end by themselves are waited for only while they are seen to go, at least this often.
ENDLESS_PATIENCE = 120.0


def check(state: State, ask: Ask, charge: Resources | None = None) -> QuotaRefusal | QuotaKept | None:
    """Why the ask may not have its quota now: a limit, or another's reservation."""
    refusal = check_quota(ask, charge)
    if refusal or ask.plan or not state.reservations.all:
        return refusal
    return check_kept(state, ask, ask.longest_run.end(state.now), charge=charge)


def check_kept(
    state: State, ask: Ask, end: float, *, is_charged: bool = False, charge: Resources | None = None
) -> QuotaKept | None:
    """The reservation that the ask would delay by using its quota until `end`."""
    charge = charge or ask.charge
    for account in ask.app.accounts if ask.app else ():
        if _has_plenty(account, charge):
            continue
        delayed = [
            other
            for other in account.reservations
            if other.ask is not ask
            and not reservations.ends_in_time(other, end)
            and not reservations.yields(state, other, ask, charge)
            and not _is_owed(ask, charge, account, other.ask)
        ]
        if not delayed:
            continue
        first = min(delayed, key=lambda other: (other.due or -math.inf, other.serial))
        besides = Tally(account.promised)
        for other in delayed:
            besides.add(other.charge)
        wanted = {name: 0 if is_charged else charge[name] for name in besides.keys() & charge.keys()}
        joining = 0
        if account.max_applications and ask.app and not (ask.app.has_run if is_charged else ask.app.counted):
            holders = {app for other in delayed if (app := other.ask.app) and not app.counted} - {ask.app}
            joining = len(holders) + (not is_charged) if holders else 0
        ending = (
            pod for pod in _ending(account, first.due) if pod.ends_at >= state.now and pod.ask is not ask
        )
        if _stays_exceeded(account, wanted, besides, joining, ending):
            return QuotaKept(account.owner, first.ask.pods[0].facts.full_name, first.due)
    return None


def _has_plenty(account: Account, charge: Resources) -> bool:
    """Whether the charge fits beside every reservation, which is quicker to tell than which ones yield."""
    if account.max_applications:
        return False
    kept = {
        name: account.promised.get(name, 0) + sum(each.charge.get(name, 0) for each in account.reservations)
        for name in account.max
    }
    return not account.exceeded_by(charge, kept)


def is_lent(state: State, ask: Ask) -> bool:
    """Whether the quota that the ask lacks will be back when its reservation is due, as after backfill."""
    own, app = ask.reservation, ask.app
    if own is None or app is None or own.due is None or state.now >= own.due + GRACE:
        return False
    for account in app.accounts if own.seats else own.accounts:
        ending = (pod for pod in _ending(account, own.due) if expected_end(state, pod) < math.inf)
        if _stays_exceeded(account, own.charge, Tally(account.promised), int(not app.counted), ending):
            return False
    return True


def _ending(account: Account, due: float | None) -> Iterator[Pod]:
    ends = islice(account.ends.in_order(), ENDS_READ)
    return takewhile(lambda pod: due is not None and pod.ends_at <= due, ends)


def _stays_exceeded(
    account: Account, charge: Resources, besides: Tally, joining: int, ending: Iterable[Pod]
) -> bool:
    """Whether these charges and `joining` more applications pass a limit, even once these pods end."""
    most = account.max_applications
    surplus = account.running + joining - most if joining and most else 0
    ended = Counter[Application | None]()
    for pod in ending:
        if surplus <= 0 and not account.exceeded_by(charge, besides):
            return False
        besides.subtract(pod.charge)
        ended[pod.app] += 1
        if pod.app and ended[pod.app] == len(pod.app.pods):
            surplus -= 1
    return surplus > 0 or bool(account.exceeded_by(charge, besides))


def _is_owed(ask: Ask, charge: Resources, account: Account, holder: Ask) -> bool:
    """Whether the ask wants only its own guaranteed part of a parent's max.

    Guarantees fit within that max together, so a holder that is below its own is still served.
    """
    queue = guarantor(ask, charge)
    if queue is None or holder.queue is None or queue in holder.queue.lineage:
        return False
    limited = account.max.keys() & charge.keys()
    return account.owner.kind == "queue" and bool(limited) and limited <= queue.allowance.guaranteed.keys()


def reserve(state: State, lane: Lane, ask: Ask, refusal: OverQuota) -> None:
    """Keep quota for an ask that is over a limit, up to that limit's account, if it is the first there.

    It reserves no nodes, and no quota further up: other queues can use those meanwhile.
    """
    limited = limited_accounts(ask)
    accounts = limited[: [account.owner for account in limited].index(refusal.owner) + 1]
    account, own = accounts[-1], ask.reservation
    others = [other for other in account.reservations if other.ask is not ask and not other.seats]
    due = _due(state, ask, account)
    stands = own is not None and not own.seats and own.accounts == accounts
    if not (stands or _may_reserve(state, lane, ask, account, others, due)) or _waits_in_vain(
        state, ask, account
    ):
        reservations.cancel(state, ask)
        return
    if not (stands and own and own.due == due):
        for other in [] if stands else others:
            reservations.displace(state, other)
        reservations.reserve(state, ask, {}, accounts=accounts, due=due)
    if due is not None:
        state.waitlist.wake_at(lane, max(due, state.now) + GRACE + 1)
    if not _outlasts_rest(account, ask):
        state.waitlist.wake_at(lane, account.endless_left_at + ENDLESS_PATIENCE)


def limited_accounts(ask: Ask) -> tuple[Account, ...]:
    accounts = ask.app.accounts if ask.app else ()
    return tuple(
        each for each in accounts if each.max_applications or not each.max.keys().isdisjoint(ask.charge)
    )


def _outlasts_rest(account: Account, ask: Ask) -> bool:
    """Whether it would, once every pod has ended that ends by itself."""
    return all(
        account.endless.get(name, 0) + ask.charge[name] <= limit
        for name, limit in account.max.items()
        if name in ask.charge
    )


def _may_reserve(
    state: State, lane: Lane, ask: Ask, account: Account, others: list[Reservation], due: float | None
) -> bool:
    if not all(other.ask.lane is lane or reservations.displaces(state, ask, other) for other in others):
        return False
    if due is None and (funded := account.idle_budget.reaches(0, state.now)) > state.now:
        state.waitlist.wake_at(lane, min(funded, state.now + ENDLESS_PATIENCE) if others else funded)
        return False
    # Quota is of no use to an ask that no node could ever take.
    if not domain_seats.could_ever_fit(state, ask):
        return False
    ends = (ask.pods[0].facts, ask.pods[-1].facts)
    return fits_within(ask.request, state.nodes.capacity) and all(
        next(state.nodes.closest(facts, ask.allowed_nodes), None) for facts in ends[: len(ask.pods)]
    )


def _waits_in_vain(state: State, ask: Ask, account: Account) -> bool:
    return not _outlasts_rest(account, ask) and state.now >= account.endless_left_at + ENDLESS_PATIENCE


def _due(state: State, ask: Ask, account: Account) -> float | None:
    besides = Tally(account.promised)
    for pod in islice(account.ends.in_order(), ENDS_READ):
        if pod.ends_at < state.now - GRACE:
            return None  # once one has overstayed, a later time could be put off for ever
        besides.subtract(pod.charge)
        if not account.exceeded_by(ask.charge, besides):
            return pod.ends_at
    return None
