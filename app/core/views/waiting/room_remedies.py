"""What would give a pod a node: only what leaves a node that takes it, and enough for those that go first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.nodes import node_rules
from app.core.records.asks import Ask, Lane
from app.core.records.pod import Pod
from app.core.records.shapes import PodShape
from app.core.views.waiting.rivals import Claim, Limits, add_up, rivals_of, waiting_claims
from app.model import advice
from app.model import refusals as r
from app.model.advice import Ahead
from app.model.cluster import DOWN_TAINTS, NodeFacts, NodeState
from app.model.constraints import NodeRules, Taint
from app.model.pod import PodFacts
from app.model.resources import PODS, Resources, fits_within, total

_OF_THE_NODE = (r.Predicate.NODE_UNSCHEDULABLE, r.Predicate.TAINT_TOLERATION, r.Predicate.NODE_AFFINITY)
_ROUNDS = 3
_FOR_ROOM = (r.NoRoom, r.OverQuota, r.TooManyApplications, r.QuotaKept)


def room_remedies(state: State, own: Claim, ask: Ask, refusal: r.NoRoom) -> Sliced[list[str]]:
    facts = next((pod.facts for pod in ask.pods if pod.facts.request == refusal.request), ask.pods[0].facts)
    ahead = yield from _ahead_for_room(state, own, ask, facts)
    openings: dict[r.PredicateFailure, advice.Opening] = {}
    cuts: list[Resources] = []
    domain = refusal.domain
    for node in list(state.nodes.by_name.values()):
        if domain and node.labels.get(domain.label) != domain.name:
            continue
        if failure := node_rules.rules_failure(facts.constraints.node_rules, node):
            if failure not in openings and _would_take(state, facts, node, failure):
                openings[failure] = advice.Opening(node.name, is_down=node.state is NodeState.NOT_READY)
        elif not ask.is_gang and (cut := _cut_to_fit(state, facts, node.name)):
            cuts.append(cut)
        yield
    smaller = max(cuts, key=lambda cut: min(cut[name] / facts.request[name] for name in cut), default=None)
    useful = {
        failure: nodes
        for failure, nodes in refusal.failures.items()
        if failure.predicate not in _OF_THE_NODE or failure in openings
    }
    return advice.for_no_room(
        replace(refusal, failures=useful), ahead, openings, smaller, has_node=own.has_node
    )


def could_ever_start(state: State, pods: list[Pod]) -> Sliced[bool]:
    """Whether the nodes would take each kind of these pods, once all have ended that can."""
    alike: defaultdict[PodShape, list[PodFacts]] = defaultdict(list)
    for pod in pods:
        alike[state.waitlist.pod_shape(pod.facts)].append(pod.facts)
    for first, *rest in alike.values():
        missing = 1 + len(rest)
        for node in list(islice(state.nodes.closest(first), missing)):
            gone = [each.facts for each in state.books.on_node.get(node, ()) if not each.permanent]
            missing -= (
                state.nodes.copies_on(first, node, gone) if state.nodes.is_countable(first) else missing
            )
            yield
        if missing > 0:
            return False
    return True


def _ahead_for_room(state: State, own: Claim, ask: Ask, facts: PodFacts) -> Sliced[Ahead]:
    """Those that go first, of the asks that could use a node like the one that this pod needs."""
    rules = facts.constraints.node_rules

    def competes(lane: Lane) -> bool:
        theirs = lane.asks.first().pods[0].facts
        return (
            (lane.refusal is None or isinstance(lane.refusal, _FOR_ROOM))
            and all(name in own.charge for name in theirs.request if "/" in name)
            and _may_share_nodes(rules, theirs.constraints.node_rules)
            and (
                fits_within(theirs.request, state.nodes.capacity)
                or fits_within({n: theirs.request.get(n, 0) for n in wanted}, wanted)
            )
        )

    wanted, first, contested = (yield from _in_all(ask, [])), list[Claim](), False
    for _ in range(_ROUNDS):  # what is too large for today's cluster may fit what is to be added
        others = yield from waiting_claims(state, own, competes)
        grown: Limits = {state.tree.root: total([state.nodes.capacity, wanted])}  # shares are measured by it
        first, contested = yield from rivals_of(own._replace(has_node=True), others, grown)
        before, wanted = wanted, (yield from _in_all(ask, first))
        if wanted == before:
            break
    return Ahead(sum(each.pods for each in first), wanted, contested)


def _may_share_nodes(one: NodeRules, other: NodeRules) -> bool:
    if (one.selector, one.affinity) == (other.selector, other.affinity):
        return True
    return not all(each.selector.requirements or each.affinity for each in (one, other))


def _in_all(ask: Ask, first: list[Claim]) -> Sliced[Resources]:
    requests = yield from add_up(chain([ask.request], (each.ask.request for each in first if each.ask)))
    return {name: requests[name] for name in ask.request if name != PODS}


def _would_take(state: State, pod: PodFacts, node: NodeFacts, failure: r.PredicateFailure) -> bool:
    """Whether the node would pass, once the one thing is mended that the remedy names."""
    if state.nodes.check_resources(pod, node.name) or node.name in state.reservations.by_node:
        return False
    if node.state is NodeState.NOT_READY:
        mended = replace(node, taints=tuple(each for each in node.taints if each.key not in DOWN_TAINTS))
    elif failure is node_rules.CORDONED:
        taints = tuple(each for each in node.taints if each.key != node_rules.CORDON.key)
        mended = replace(node, unschedulable=False, taints=taints)
    elif failure.predicate is r.Predicate.TAINT_TOLERATION:
        mended = replace(node, taints=tuple(_other_taints(node, failure)))
    else:
        return True  # the selector is checked last
    return node_rules.rules_failure(pod.constraints.node_rules, mended) is None


def _other_taints(node: NodeFacts, failure: r.PredicateFailure) -> Iterator[Taint]:
    return (each for each in node.taints if node_rules.taint_failure((), [each]) != failure)


def _cut_to_fit(state: State, pod: PodFacts, node: str) -> Resources:
    """The parts of its request that would have to shrink for it to fit the node now, if that is possible."""
    free = state.nodes.free(node)
    cut = {name: free.get(name, 0) for name, amount in pod.request.items() if amount > free.get(name, 0)}
    if not cut or min(cut.values()) <= 0 or node in state.reservations.by_node:
        return {}
    return {} if state.nodes.check(pod._replace(request={**pod.request, **cut}), node) else cut
