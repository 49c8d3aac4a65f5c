"""Which domain an ask reserves: the one that will be free soonest or, without run times, the closest."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from app.core.books.state import State
from app.core.nodes.domains import Domains
from app.core.records.asks import Ask
from app.core.seating import due_seats, lasting_pods, reservations
from app.core.seating.by_domain import topology
from app.core.seating.by_domain.domain_room import DomainRoom
from app.core.seating.due_seats import DueSeats
from app.core.seating.trial_seats import Seats
from app.model.resources import Tally

MEMBERS_SEATED = 200  # on trial, which bounds the domains that are compared
MOST_COMPARED, FEWEST_COMPARED = 12, 2
ENDS_READ = 10_000


def soonest(state: State, ask: Ask) -> DueSeats | None:
    """`due_seats.soonest`, within one domain if the ask requires that."""
    wish = topology.wish_of(state, ask)
    if wish is None or wish.required is None or not state.tree.root.ends:
        return due_seats.soonest(state, ask)
    room = DomainRoom(state, ask, wish)
    domains = room.index.at(wish.required)
    taken, most = _reserved_by_others(state, ask, domains), _most_compared(ask)
    closest = room.closest(domains, room.free)
    filling = list(
        islice(room.suiting(domains, _as_they_fill(state, room, domains, set(closest))), most + len(taken))
    )
    # Behind another's reservation a domain comes free later than its pods' ends say.
    order = dict.fromkeys([*sorted(filling, key=taken.__contains__)[:most], *filling[:1]])
    found = (due_seats.soonest(state, ask, room.nodes(domains.rows(number))) for number in order)
    compared = islice(filter(None, found), max(MEMBERS_SEATED // len(ask.pods), 1))
    return min(compared, key=lambda timed: timed.due, default=None)


def closest(state: State, ask: Ask, choose: Callable[[Sequence[str] | None], Seats | None]) -> Seats | None:
    """The seats that `choose` gives, in the domain that lacks least if the ask requires one."""
    wish = topology.wish_of(state, ask)
    if wish is None or wish.required is None:
        return choose(None)
    room = DomainRoom(state, ask, wish)
    domains = room.index.at(wish.required)
    taken, managed, fallback = _reserved_by_others(state, ask, domains), None, None
    order = sorted(room.closest(domains, room.unreserved[1]), key=taken.__contains__)
    for number in islice(room.suiting(domains, order), _most_compared(ask)):
        seats = choose(room.nodes(domains.rows(number)))
        if seats and _will_drain(state, seats):
            if not lasting_pods.block(state, ask, seats):
                return seats
            managed = managed or seats
        fallback = fallback or seats
    return managed or fallback


def _most_compared(ask: Ask) -> int:
    return max(FEWEST_COMPARED, min(MEMBERS_SEATED // len(ask.pods), MOST_COMPARED))


def _reserved_by_others(state: State, ask: Ask, domains: Domains) -> set[int]:
    nodes = [node for node in state.reservations.by_node if reservations.rivals(state, ask, node)]
    return set(domains.of_row[state.nodes.domains.mask_of(nodes)].tolist())


def _will_drain(state: State, seats: Seats) -> bool:
    """False if a pod in no queue is in the way, as that may be a service which never ends."""
    for node, pod in {node: pod for pod, node in seats.items()}.items():
        present = state.books.on_node.get(node, ())
        managed = [other.facts for other in present if other.app and not other.permanent]
        if state.nodes.check_resources(pod.facts, node, managed):
            return False
    return True


def _as_they_fill(state: State, room: DomainRoom, domains: Domains, possible: set[int]) -> Iterator[int]:
    """The possible domains, in the order in which known ends give them places for the largest kind."""
    request, need = room.kinds[0][0].facts.request, room.need[0]
    places, most = room.free[:, 0].tolist(), room.ever[:, 0].tolist()
    totals, of_row = domains.totals(room.free)[:, 0].tolist(), domains.of_row.tolist()
    ready = sorted(number for number in possible if totals[number] >= need)
    possible = possible.difference(ready)
    yield from ready  # reservations or other kinds are in the way there
    free: dict[str, Tally] = {}
    for pod in islice(state.tree.root.ends.in_order(), ENDS_READ):
        row = room.index.row_of(pod.node)
        if row is None or (number := of_row[row]) not in possible:
            continue
        if pod.node not in free:
            free[pod.node] = Tally(state.nodes.free(pod.node))
        (then := free[pod.node]).add(pod.facts.request)
        now = max(min(most[row], *(then.get(name, 0) // amount for name, amount in request.items())), 0)
        totals[number] += now - places[row]
        places[row] = now
        if totals[number] >= need:
            possible.remove(number)
            yield number
