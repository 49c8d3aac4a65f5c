"""What reservations must do, and what they can explain. They leave no event, so the checker infers them."""

import math
from collections import Counter, defaultdict

from tests.chaos.world import copies


class FirstInLine:
    """An ask that has reserved, from then on."""

    def __init__(self, world):
        self.app = world.first_in_line
        self._earlier = {pod.uid for pod in world.bound}
        ends = [pod.started + pod.run_time for pod in world.bound]
        self._latest_due = max((end for end in ends if end < math.inf), default=-math.inf)

    def is_passed_over(self, world):
        """Whether later pods keep it out by themselves. Those that end in time are backfill."""
        later = world.only(lambda pod: pod.uid not in self._earlier and not self._ends_in_time(pod))
        return any(ask.pod.app == self.app and not later.fits(ask) for ask in world.asks)

    def _ends_in_time(self, pod):
        start = pod.started if pod.started < math.inf else pod.created
        return start + pod.run_time <= self._latest_due


def blocked(world):
    """The asks that lack room or quota."""
    return [ask for ask in _placed(world) if not world.fits(ask)]


def idle(world):
    """Who waits beside room and quota that no reservation could be keeping. Only a lasting answer counts."""
    empty = world.only(lambda pod: False)
    keepers = _who_may_reserve(world, [ask for ask in blocked(world) if empty.fits(ask)])
    fitting = [ask for ask in _placed(world) if world.fits(ask)]
    while kept_out := [ask for ask in fitting if _may_be_kept_out(world, ask, keepers)]:
        keepers += kept_out  # these may reserve in turn
        fitting = [ask for ask in fitting if ask not in kept_out]
    return sorted(ask.pod.name for ask in fitting)


def _placed(world):
    return [ask for ask in world.asks if world.has_queue(ask.pod)]


def _who_may_reserve(world, asks):
    """All that lack only room. Of like asks that lack quota just one does, so take the largest."""
    lines = {}
    for ask in sorted(asks, key=lambda ask: ask.count * ask.pod.request.total()):
        pod = ask.pod
        line = (pod.queue, pod.user, frozenset(pod.request), frozenset(pod.selector.items()))
        lines[pod.uid if _has_quota(world, ask) else line] = ask
    return list(lines.values())


def _has_quota(world, ask):
    return any(not world.lacking(ask.pod, charge) for charge, _ in world.options(ask))


def _may_be_kept_out(world, ask, keepers):
    # One that lacks quota keeps no nodes, and nothing above that limit, unless it only lent the quota.
    lasting = world.only(lambda pod: pod.run_time == math.inf)
    kept, seats = defaultdict(Counter), []
    for keeper in keepers:
        pod, most, reach = keeper.pod, Counter(), math.inf
        for charge, _ in world.options(keeper):
            most |= charge
            reach = min(reach, *(len(each.queue) for each in world.lacking(pod, charge)), math.inf)
        if _has_quota(lasting, keeper):
            seats += [pod] * keeper.count
            reach = 0
        for account in pod.accounts:
            if len(account.queue) >= reach:
                kept[account] += most
    return not all(world.fits(ask, free, kept) for free in _what_may_be_left(world, ask, seats))


def _what_may_be_left(world, ask, seats):
    """The free room, for every way of reserving these seats on the nodes that could take the ask now."""
    request = ask.pod.request
    ways = [{node: free if copies(request, free) else Counter() for node, free in world.free.items()}]
    for pod in (pod for pod in seats if pod.request & request):
        further = (way | {node: way[node] - pod.request} for way in ways for node in world.nodes_for(pod))
        distinct = {tuple(room[name] for room in way.values() for name in request): way for way in further}
        ways = list(distinct.values())
    return ways
