"""Free room within one topology domain: the narrowest that takes the ask, and among those the fullest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from app.core.books.state import State
from app.core.nodes.domains import NO_DOMAIN, Domains, Figures
from app.core.nodes.table import Mask
from app.core.records.asks import Ask
from app.core.seating.by_domain.domain_room import DomainRoom
from app.core.seating.by_domain.topology import Wish, fault_of, keeps_to_domain, wish_of
from app.core.seating.trial_seats import Seats
from app.model.refusals import DomainShortfall, NoRoom

SeatAmong = Callable[[Sequence[str] | None], Seats | NoRoom]

# Counts can promise more than seating finds. A slice tries this many members in vain, and the next goes on.
EFFORT_PER_SLICE = 400
EFFORT_PER_TRY = 20
SLICE_GAP, LOOK_AGAIN = 0.05, 15.0
SPARES = (0.0, 0.01, 0.25)  # asked for beyond the ask's size, when fewer domains have not taken it


def find_seats(state: State, ask: Ask, wish: Wish, seat: SeatAmong) -> Seats | NoRoom:
    own = list(dict.fromkeys(ask.reservation.seats.values())) if ask.plan and ask.reservation else []
    if own and keeps_to_domain(state, ask, own):  # pods make way for it there
        result = seat(own)
        if ask.swapped or not isinstance(result, NoRoom):  # a placeholder's node is worth the moment's wait
            return result
    room, effort = DomainRoom(state, ask, wish), 0
    flavors = tuple(members[0].flavoring for members in room.kinds)
    tried = ask.domains_tried.pop(flavors, set()) if ask.domains_tried else set()
    was_begun = bool(tried)
    for nodes in _choices(ask, wish, room):
        if (key := hash(tuple(nodes))) in tried:
            continue
        if effort >= EFFORT_PER_SLICE and ask.lane:
            ask.domains_tried = {**(ask.domains_tried or {}), flavors: tried}
            state.waitlist.wake_at(ask.lane, state.now + SLICE_GAP)
            return _refusal(wish, room, seat)
        if not isinstance(result := seat(nodes), NoRoom):
            return result
        tried.add(key)
        effort += EFFORT_PER_TRY + result.members_with_room
    if was_begun and ask.lane:
        state.waitlist.wake_at(
            ask.lane, state.now + LOOK_AGAIN
        )  # room may have come where an earlier slice looked
    return _refusal(wish, room, seat)


def look_again(state: State, ask: Ask, wish: Wish, seat: SeatAmong) -> Seats | NoRoom:
    """A look at the closest domain alone, which leaves a search that is under way as it is."""
    return _refusal(wish, DomainRoom(state, ask, wish), seat)


def could_ever_fit(state: State, ask: Ask) -> bool:
    """False if it requires a domain, and none that it may take is large enough."""
    if fault_of(state, ask):
        return False
    wish = wish_of(state, ask)
    if wish is None or wish.required is None:
        return True
    room = DomainRoom(state, ask, wish)
    return bool(room.covering(room.index.at(wish.required).totals(room.ever)).any())


def _choices(ask: Ask, wish: Wish, room: DomainRoom) -> Iterator[list[str]]:
    """Sets of nodes that may take the ask, best first."""
    open_, usable = room.unreserved
    if not (usable.sum(axis=0) >= room.need).all():
        return
    levels = [room.index.at(level) for level in wish.levels]
    packed = wish.levels.index(wish.preferred) + 1 if wish.preferred else len(levels)
    for is_near in (True, False) if wish.peers else (False,):
        for depth, domains in enumerate(levels):
            narrower = levels[: min(depth, packed)]
            for number, figures in _takers(ask, wish, room, domains, narrower, is_near=is_near):
                yield from _packings(room, levels, narrower, domains.rows(number), figures)
    if wish.required is None:
        figures = open_ if (open_.sum(axis=0) >= room.need).all() else usable
        yield from _packings(room, levels, levels[:packed], room.scope, figures)


def _takers(
    ask: Ask, wish: Wish, room: DomainRoom, domains: Domains, narrower: list[Domains], *, is_near: bool
) -> Iterator[tuple[int, Figures]]:
    """The domains of one level whose counts suffice. Those that need another's reserved room come last."""
    open_, usable = room.unreserved
    totals = domains.totals(usable)
    takes = room.covering(totals)
    if is_near:
        takes &= np.bincount(domains.of_row, room.index.mask_of(wish.peers), len(takes)) > 0
    if not takes.any():
        return
    yields = ~room.covering(domains.totals(open_))
    keys = [domains.totals(room.loose)[:, 0], totals[:, 0]]
    gang = ask.pods[0].gang
    if not (ask.is_gang or wish.peers) and gang and gang.size > 1:  # the first of pods that come one by one
        keys = [-totals[:, 0]]
    if narrower and wish.preferred == narrower[-1].level:
        keys.append(room.fewest_within(domains, narrower[-1], usable))
    order = np.lexsort((*keys, yields))
    for number in order[takes[order]].tolist():
        yield number, usable if yields[number] else open_


def _packings(
    room: DomainRoom, levels: list[Domains], narrower: list[Domains], whole: Mask, figures: Figures
) -> Iterator[list[str]]:
    """Parts of `whole` with the fewest domains of each narrower level, from the widest. Last, all of it."""
    for spare in SPARES if narrower else ():
        rows = whole
        for depth in reversed(range(len(narrower))):
            wider = levels[depth + 1] if depth + 1 < len(levels) else None
            if (fewer := room.fewest(levels[depth], wider, figures * rows[:, None], spare)) is not None:
                rows = rows & fewer
        yield room.nodes(rows)
    yield room.nodes(whole)


def _refusal(wish: Wish, room: DomainRoom, seat: SeatAmong) -> Seats | NoRoom:
    """What seating finds in the closest domain, or in the whole cluster if none is required."""
    if wish.required is None:
        return seat(None)
    domains = room.index.at(wish.required)
    usable, ever = room.unreserved[1], domains.totals(room.ever)
    if closest := list(islice(room.suiting(domains, room.closest(domains, usable)), 1)):
        number = closest[0]
    elif wish.home:
        number = domains.number_of[wish.home]
    else:
        held = np.minimum(ever, room.need)[:, : len(room.kinds)].sum(axis=1)
        number = int(held[1:].argmax()) + 1 if len(held) > 1 else NO_DOMAIN
    result = seat(room.nodes(domains.rows(number)) if number else [])
    if not isinstance(result, NoRoom):
        return result
    reserved = room.covering(domains.totals(room.free)) & ~room.covering(domains.totals(usable))
    shortfall = DomainShortfall(
        wish.required.label,
        domains.name(number) if number else "",
        is_home=wish.home is not None,
        too_small=not closest,
        reserved=int(reserved.sum()),
        unlabelled=domains.unlabelled,
    )
    return replace(result, domain=shortfall)
