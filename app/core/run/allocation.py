"""One step of the allocation loop: try the first ask of the lane whose turn it is."""

from itertools import groupby

from app.core.base.timers import HORIZON
from app.core.books import totals
from app.core.books.state import State
from app.core.gangs import assembly
from app.core.holds import grants, setting_aside, wakes
from app.core.preemption import evictions, following_up, overstayers, preemptors
from app.core.records.asks import Ask, Lane
from app.core.records.queues.accounts import QuotaRefusal
from app.core.records.queues.controls import check_paused
from app.core.records.run_time import GRACE
from app.core.records.triggers import (
    Change,
    GangLeftLine,
    NodeChanged,
    PodChanged,
    QuotaFreed,
    RoomFor,
    Trigger,
)
from app.core.run import flavor_turns, gates, neighbours
from app.core.seating import quota_reservations, reservations, reserving
from app.core.seating.by_domain import topology
from app.core.seating.flavor_seats import try_flavors
from app.core.seating.free_room import find_seats
from app.model.refusals import AwaitingVictims, NoRoom, OverQuota, QuotaKept, Refusal
from app.model.resources import tightest

LOOKS_PER_HALFLIFE, SHORTEST_LOOK = 8, 10.0
LARGE_GANG = 50
REST_PER_MEMBER = 0.001  # a large gang is costly to try, so it is not tried at every freed pod


def try_lane(state: State, lane: Lane) -> int:
    """Grant the ask, start a remedy, or park the lane. Returns the work it took, in pods."""
    ask, waitlist = lane.asks.first(), state.waitlist
    if paused := check_paused(ask):
        reservations.cancel(state, ask)
        if lane.queue is None:  # it had a plan, and with that a lane of its own
            totals.relane(state, ask)
        else:
            _park(state, lane, ask, paused, [], fits_quota=False)
        return 1
    if state.now < lane.rests_until and lane.refusal:
        waitlist.park(lane, lane.refusal, ())
        waitlist.wake_at(lane, lane.rests_until)
        return 1
    for pod in ask.pods:
        if (pod.facts.claims or pod.facts.devices) and (obstacle := state.nodes.obstacle(pod.facts)):
            reservations.cancel(state, ask)
            _park(state, lane, ask, obstacle, [Change.VOLUMES], fits_quota=True)
            return 1
    if fault := topology.fault_of(state, ask):
        reservations.cancel(state, ask)
        _park(state, lane, ask, fault, [*map(PodChanged, topology.declarers(ask))], fits_quota=False)
        return 1
    if ask.is_gang and _catches_up(state, lane, ask):
        return len(ask.pods)
    if neighbours.must_wait(state, lane, ask):
        return 1
    if state.known_causes and setting_aside.set_aside(state, ask):
        return 1
    flavors = try_flavors(state, ask)
    over_quota = flavors.over_quota[flavors.chosen] if flavors else quota_reservations.check(state, ask)
    outcome = flavors.outcome if flavors else over_quota or find_seats(state, ask, to_grant=True)
    elsewhere = flavors.triggers if flavors else ()
    lane.flavor_charges = flavors.choices.named_charges() if flavors else ()
    if isinstance(outcome, dict):
        evictions.name_victims(state, ask)
        grants.grant(state, ask, outcome)
        return len(ask.pods)
    if ask.plan:
        _await_victims(state, lane, ask, QuotaFreed(over_quota.owner) if over_quota else _room_for(ask))
        return len(ask.pods)
    if overstayers.evict_overstayers(state, lane, ask):
        return len(ask.pods) * 50
    if isinstance(over_quota, QuotaKept):
        reservations.cancel(state, ask)
        # As its own queues' shares fall, the reservation may come to yield.
        freed = [QuotaFreed(account.owner) for account in (ask.app.accounts if ask.app else ())]
        _park(state, lane, ask, over_quota, [*freed, *elsewhere], fits_quota=False)
        return 1
    if over_quota and ask.reservation and ask.reservation.seats:
        if not quota_reservations.is_lent(state, ask):
            reservations.cancel(state, ask)
    elif ask.required_node and not over_quota:
        reserving.reserve_required_node(state, ask)
    searches = lane.next_search
    if not (
        flavor_turns.attempt(state, lane, ask, flavors)
        if flavors
        else preemptors.attempt(state, lane, ask, over_quota)
    ):
        if isinstance(outcome, NoRoom) and gates.release_preemptor(state, lane, ask, outcome):
            return len(ask.pods)
        reserved = ask.reservation
        triggers = (
            _seek_quota(state, lane, ask, over_quota) if over_quota else _seek_room(state, lane, ask, outcome)
        )
        if ask.reservation is not reserved:
            overstayers.look_soon(state, lane, ask)
        _park(state, lane, ask, outcome, [*triggers, *elsewhere], fits_quota=not over_quota)
        if flavors:
            flavor_turns.resume(lane, flavors)
        if len(ask.pods) > LARGE_GANG and not over_quota:
            lane.rests_until = state.now + len(ask.pods) * REST_PER_MEMBER
        if lane.next_search == searches:
            return 1 if over_quota else len(ask.pods)
    return len(ask.pods) * 50


def _catches_up(state: State, lane: Lane, ask: Ask) -> bool:
    """Give the node cache's backlog a step of its own. The lane stays ready, and its next try goes ahead."""
    is_due = len(ask.pods) > LARGE_GANG and not lane.just_caught_up
    lane.just_caught_up = is_due and state.nodes.catch_up(ask.pods[0].facts)
    return lane.just_caught_up


def _await_victims(state: State, lane: Lane, ask: Ask, obstacle: Trigger) -> None:
    if (awaited := following_up.follow_up(state, ask)) and ask.reservation:
        nodes = tuple(dict.fromkeys(ask.reservation.seats.values()))
        refusal = AwaitingVictims(nodes, tuple(dict.fromkeys(pod.facts.full_name for pod in awaited)))
        # Swaps and DaemonSet pods come in thousands, and have no use for room on any other node.
        others = [] if ask.swapped or (ask.required_node and type(obstacle) is RoomFor) else [obstacle]
        state.waitlist.park(lane, refusal, [*map(PodChanged, awaited), *map(NodeChanged, nodes), *others])


def _seek_quota(state: State, lane: Lane, ask: Ask, refusal: QuotaRefusal) -> list[Trigger]:
    """Reserve if the ask may. Returns what could give it quota."""
    own = ask.reservation
    is_renewed = own and not own.seats and isinstance(refusal, OverQuota)  # its due time may have changed
    if own and own.due and not is_renewed and quota_reservations.is_lent(state, ask):
        state.waitlist.wake_at(lane, own.due + GRACE)
    elif not isinstance(refusal, OverQuota) or ask.required_node:
        reservations.cancel(state, ask)
    elif state.now < ask.since + reserving.RESERVE_AFTER:
        state.waitlist.wake_at(lane, ask.since + reserving.RESERVE_AFTER)
    else:
        quota_reservations.reserve(state, lane, ask, refusal)
    return [QuotaFreed(refusal.owner)]


def _seek_room(state: State, lane: Lane, ask: Ask, refusal: Refusal) -> list[Trigger]:
    """Reserve if the ask may. Returns what could give it room."""
    if not state.status.stale:
        wakes.end_veto(state, ask.pods)
    triggers: list[Trigger] = []
    if any(pod.facts.claims for pod in ask.pods):
        triggers.append(Change.VOLUMES)
    if any(pod.facts.devices for pod in ask.pods):
        triggers.append(Change.DEVICES)
    if any(state.nodes.minds_neighbours(pod.facts) for pod in ask.pods):
        triggers.append(Change.NEIGHBOURS)
    if not isinstance(refusal, NoRoom):
        return [*triggers, NodeChanged(ask.required_node)]
    triggers += reserving.reserve_ordinary(state, lane, ask)
    is_kept_out = refusal.kept or (refusal.domain and refusal.domain.reserved)
    if is_kept_out and ask.queue:  # as its own queues' shares fall, a reservation may come to yield
        triggers.extend(QuotaFreed(queue.owner) for queue in ask.queue.lineage[:-1])
    return [*triggers, _room_for(ask), Change.NODES]


def _room_for(ask: Ask) -> RoomFor:
    least = ask.request
    if ask.is_gang:
        requests = [request for request, _ in groupby(pod.facts.request for pod in ask.pods)]
        least = {
            name: amount for name, amount in tightest(requests).items() if all(name in r for r in requests)
        }
    return RoomFor(frozenset(least.items()))


def _park(
    state: State, lane: Lane, ask: Ask, refusal: Refusal, triggers: list[Trigger], *, fits_quota: bool
) -> None:
    if ask.gang:
        assembly.refused(state, ask.gang, ask, refusal, fits_quota=fits_quota)
        if fits_quota and ask.queue and ask.gang.awaits_head:
            triggers.append(GangLeftLine(ask.queue))
    state.waitlist.park(lane, refusal, triggers)
    if triggers and ask.app and ask.app.meters:  # as usage fades, fair order changes with no event
        halflife = min(meter.halflife for meter in ask.app.meters)
        state.waitlist.wake_at(
            lane, state.now + min(max(halflife / LOOKS_PER_HALFLIFE, SHORTEST_LOOK), HORIZON)
        )
