"""Who would go before a waiting ask if quota or room appeared. A remedy must provide for them too.

The line is played in fair order on quota alone. Nodes are left out, so the answer errs towards too many.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.records.application import Application
from app.core.records.asks import Ask, Lane
from app.core.records.queues.accounts import Account
from app.core.records.queues.queue import Queue
from app.core.records.ranks import AskRank, QueueRank
from app.core.seating.flavor_choices import charges_of
from app.core.views.waiting.place_in_line import rank_in_leaf
from app.model.resources import Resources, Tally

MOST_PLAYED = 5_000  # asks; of a longer line, all count as going first
_PIECE = 500

Limits = Mapping[Account, Resources]
_RaceRank = tuple[tuple[int, float, int], bool, QueueRank]


class Claim(NamedTuple):
    """What a waiting pod or gang needs of quota."""

    app: Application
    leaf: Queue
    charge: Resources
    pods: int
    ask: Ask | None  # None for a gang that is not in line yet, and so behind all others
    rank: tuple[bool, AskRank] | None = None  # of another's ask in its leaf
    has_node: bool = True  # else the nodes could never take it, so it holds nobody back
    has_room: bool = True  # else those behind it can start while it waits for a node
    passes: bool = False  # it may go first whatever fair order says


class Rivals(NamedTuple):
    first: list[Claim]  # those that start before it
    contested: bool  # others wait too, and may come to be ahead as shares change


def waiting_claims(state: State, own: Claim, competes: Callable[[Lane], bool]) -> Sliced[list[Claim]]:
    """Of the other asks in the lanes that compete. One with flavors counts in the one most like `own`."""
    claims = []
    for lane in list(state.waitlist.lanes.values()):
        if lane.asks and competes(lane):
            charge = max(charges_of(state, lane.asks.first()), key=lambda each: len(each.keys() & own.charge))
            slips_in = not own.has_room and state.nodes.copies_fitting(lane.asks.first().pods[0].facts) > 0
            for ask in list(lane.asks.in_order()):
                if ask is not own.ask and ask.app and ask.app.queue and ask.pods:
                    claim = Claim(ask.app, ask.app.queue, charge, len(ask.pods), ask, rank_in_leaf(ask))
                    claims.append(claim._replace(passes=slips_in or ask.reservation is not None))
                yield
        yield
    return claims


def rivals_of(own: Claim, others: list[Claim], raised: Limits) -> Sliced[Rivals]:
    """`raised` has the accounts that are taken to have room for all, each with the max that it would have."""
    in_leaf = [each for each in others if each.leaf is own.leaf]
    elsewhere = [each for each in others if each.leaf is not own.leaf]
    ahead = yield from _ahead_in_leaf(own, in_leaf)
    is_fair = own.leaf.allowance.properties.fair_applications
    contested = bool(elsewhere) or (is_fair and any(each.app is not own.app for each in in_leaf))
    first = {each.ask: each for each in others if each.passes}
    line = [*ahead, *elsewhere]
    for claim in line if len(line) > MOST_PLAYED else _Race(own, line, raised).run():
        if claim:
            first[claim.ask] = claim
        yield
    return Rivals(list(first.values()), contested)


def add_up(amounts: Iterable[Resources]) -> Sliced[Tally]:
    """`total`, for a line of any length."""
    result = Tally()
    for index, each in enumerate(amounts, 1):
        result.add(each)
        if index % _PIECE == 0:
            yield
    return result


def _ahead_in_leaf(own: Claim, others: list[Claim]) -> Sliced[list[Claim]]:
    """In a fair leaf, what starts of its own user puts it further back: then any other may overtake it."""
    if own.ask is None or not (own.ask.pods and own.has_node):
        return others
    rank, ahead = rank_in_leaf(own.ask), []
    for other in others:
        if other.rank and other.rank < rank:
            ahead.append(other)
        yield
    user = own.app.submission.user.name
    if own.leaf.allowance.properties.fair_applications and any(
        each.app.submission.user.name == user for each in ahead
    ):
        counted = {each.ask for each in ahead}
        return [each for each in others if each.ask in counted or each.app is not own.app]
    return ahead


class _Race:
    def __init__(self, own: Claim, others: list[Claim], raised: Limits) -> None:
        self._own, self._raised = own, raised
        self._added: defaultdict[Account, Tally] = defaultdict(Tally)
        self._joined: defaultdict[Account, set[Application]] = defaultdict(set)
        self._lines: defaultdict[Queue, deque[Claim]] = defaultdict(deque)
        self._branches: defaultdict[Queue, set[Queue]] = defaultdict(set)  # the children with claims below
        self._ranks: dict[Queue, _RaceRank] = {}
        for claim in [*sorted(others, key=attrgetter("rank")), own]:
            self._lines[claim.leaf].append(claim)
            for queue in claim.leaf.lineage:
                if queue.parent:
                    self._branches[queue.parent].add(queue)

    def run(self) -> Iterator[Claim | None]:
        """Each claim that starts before its own, and None for each that cannot."""
        root = self._own.leaf.lineage[-1]
        while self._lines[root] or self._branches[root]:
            if (claim := self._next(root)) is self._own:
                if claim.has_node:
                    return
                continue
            fits = all(self._has_room(account, claim) for account in claim.app.accounts)
            for account in claim.app.accounts if fits else ():
                self._added[account].add(claim.charge)
                self._joined[account].update(() if claim.app.counted else [claim.app])
            for queue in claim.leaf.lineage if fits else ():
                self._ranks.pop(queue, None)
            yield claim if fits else None

    def _next(self, root: Queue) -> Claim:
        leaf = root
        while not self._lines[leaf]:
            leaf = min(self._branches[leaf], key=self._rank)
        claim = self._lines[leaf].popleft()
        for queue in leaf.lineage:
            if queue.parent and not (self._lines[queue] or self._branches[queue]):
                self._branches[queue.parent].discard(queue)
        return claim

    def _rank(self, queue: Queue) -> _RaceRank:
        """A tie goes against it."""
        if queue not in self._ranks:
            rank = queue.rank_supposing(self._raised, self._added[queue])
            self._ranks[queue] = (rank.without_ties, queue in self._own.leaf.lineage, rank)
        return self._ranks[queue]

    def _has_room(self, account: Account, claim: Claim) -> bool:
        if account in self._raised:
            return all(claim.charge.get(name, 0) <= most for name, most in self._raised[account].items())
        return account.has_place_for(claim.app, self._joined[account]) and not account.exceeded_by(
            claim.charge, self._added[account]
        )
