"""Preempting within one topology domain: plan in each, those that lack least first, and keep the cheapest."""

from collections.abc import Callable, Sequence

from app.core.base.journal import Cause
from app.core.books.state import State
from app.core.preemption.planning.trial import Draft, cost_of
from app.core.preemption.planning.victim_policy import VictimPolicy
from app.core.records.asks import Ask
from app.core.records.victim_search import DomainSearch, VictimSearch
from app.core.seating.by_domain.domain_room import DomainRoom
from app.core.seating.by_domain.topology import Wish
from app.model.topology import DomainId, Level

PlanAmong = Callable[[Sequence[str], VictimSearch], Draft | None]

PLANS_COMPARED = 100
EFFORT_PER_SLICE = 3_000  # in pods looked at
EFFORT_PER_MEMBER = 8
ITEMS_PER_MEMBER = 60  # of the step's effort, so that a large plan ends its step


def plan(
    state: State,
    ask: Ask,
    policy: VictimPolicy,
    nodes: Sequence[str] | None,
    search: VictimSearch,
    *,
    wish: Wish,
    level: Level,
    plan_among: PlanAmong,
) -> Draft | None:
    """As `planner.plan`. The scheduler's preemption cannot wait, so it gets the best that one slice finds."""
    room = DomainRoom(state, ask, wish)
    domains = room.index.at(level)
    scope = room.index.mask_of(nodes)
    if nodes is not None and ask.is_gang and policy.cause is Cause.PRIORITY:
        scope = domains.rows(domains.of_row[scope].tolist())  # the scheduler proposes nodes for one member
    if search.domains is None:
        fits = room.covering(domains.totals(room.ever * scope[:, None]))
        order = [domains.ids[number] for number in room.closest(domains, room.free) if fits[number]]
        search.domains = DomainSearch(order[::-1])
    progress, effort = search.domains, 0
    drafts: dict[DomainId, Draft] = {}
    search.unfinished = False

    def plan_in(domain: DomainId, inner: VictimSearch) -> Draft | None:
        nonlocal effort
        if domain not in domains.number_of:
            return None
        among = room.nodes(domains.rows(domains.number_of[domain]) & scope)
        effort += EFFORT_PER_MEMBER * len(ask.pods) + sum(
            1 + len(state.books.on_node.get(n, ())) for n in among
        )
        state.effort.spend(ITEMS_PER_MEMBER * len(ask.pods))
        closest = state.nodes.closest(room.kinds[0][0].facts, among)
        return plan_among(list(dict.fromkeys([*closest, *among])), inner)

    while progress.unplanned and len(progress.plans) < PLANS_COMPARED and effort < EFFORT_PER_SLICE:
        domain, inner = progress.unplanned[-1], progress.current or VictimSearch(search.may_break_gangs)
        inner.useful = inner.useful or list(search.useful)
        draft = plan_in(domain, inner)
        progress.current = inner if inner.unfinished else None
        if inner.unfinished:
            break
        progress.unplanned.pop()
        if draft:
            drafts[domain] = draft
            progress.plans.append((cost_of(state, policy, draft), domain, inner))
            if not draft.victims:
                progress.unplanned.clear()
    is_done = not progress.unplanned or len(progress.plans) >= PLANS_COMPARED
    cannot_wait = nodes is not None or policy.cause is Cause.PRIORITY
    if cannot_wait or (is_done and effort < EFFORT_PER_SLICE):
        progress.plans.sort(key=lambda each: each[0])
        while progress.plans:
            _, domain, inner = progress.plans[0]
            if draft := drafts.get(domain) or plan_in(domain, inner):
                return draft
            del progress.plans[0]  # the cluster has changed since
            if effort >= EFFORT_PER_SLICE:
                break
    search.unfinished = bool(progress.unplanned or progress.plans)
    return None
