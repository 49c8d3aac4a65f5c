"""What an ask wants of the topology, and the nodes that its holds must keep to.

A gang's domain is never stored: it is where its members are. So it outlasts a restart, and follows labels.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from app.core.books.state import State
from app.core.records.asks import Ask
from app.core.records.gang import Gang
from app.core.records.pod import Pod
from app.model.constraints import PodTerm
from app.model.refusals import TopologyMisdeclared, TopologyMistake
from app.model.topology import DomainId, Level, TopologyRequest, levels_of

PEERS_READ = 256


class Wish(NamedTuple):
    """Both `levels` and `preferred` lie within `required`."""

    required: Level | None
    preferred: Level | None
    levels: list[Level]  # at which one domain is looked for, narrowest first
    peers: list[str]  # nodes that its gang has already
    home: DomainId | None  # the required domain, once the peers have settled that


def wish_of(state: State, ask: Ask) -> Wish | None:
    """None for an ask that may go anywhere."""
    if not (ask.is_gang or ask.pods[0].topology_key):
        return None
    known, requests = levels_of(state.partition.topology), _requests(state, ask)
    required = _narrowest(known, [each.required for each in requests])
    preferred = _narrowest(known, [each.preferred for each in requests])
    if ask.is_gang and (keys := _tying_keys(state, ask)):
        required = required.within(Level(keys)) if required else Level(keys)
    if not (required or preferred):
        return None
    cut = [*(level.within(required) for level in reversed(known.values())), *filter(None, [required])]
    # Cutting makes wider levels the same as the required one.
    levels = {frozenset(level.labels + level.wider): level for level in cut}
    peers = [pod.node for pod in _peers(state, ask)]
    homes = Counter(filter(None, (_domain_of(state, required, node) for node in peers)) if required else ())
    if preferred:
        preferred = preferred.within(required)
        preferred = levels[frozenset(preferred.labels + preferred.wider)]
    return Wish(
        required, preferred, list(levels.values()), peers, max(homes, key=homes.__getitem__, default=None)
    )


def joint_request(state: State, ask: Ask) -> TopologyRequest | None:
    """One request that means what all those that count for the ask mean together."""
    requests, known = _requests(state, ask), levels_of(state.partition.topology)
    if len(requests) <= 1:
        return next(iter(requests), None)
    required = _narrowest(known, [each.required for each in requests])
    preferred = _narrowest(known, [each.preferred for each in requests])
    labels = (required.label if required else "", preferred.label if preferred else "")
    return TopologyRequest(*labels, needs_levels=True) if any(labels) else None


def fault_of(state: State, ask: Ask) -> TopologyMisdeclared | None:
    """Why what it requires cannot be understood. A faulty preference holds nobody back."""
    if not (ask.gang.topologies if ask.gang else ask.pods[0].topology_key):
        return None
    levels = state.partition.topology
    required = sorted({each.required for each in _requests(state, ask) if each.required})
    if unknown := [label for label in required if label not in levels]:
        return TopologyMisdeclared(TopologyMistake.UNKNOWN_LEVEL, tuple(unknown[:5]), levels)
    if len(required) > 1:
        return TopologyMisdeclared(TopologyMistake.LEVELS_DIFFER, tuple(required), levels)
    return None


def declarers(ask: Ask) -> Collection[Pod]:
    """One pod for each different request that its gang has."""
    gang = ask.gang or ask.pods[0].gang
    return {o.topology: pod for pod, o in gang.pods.items() if o.topology}.values() if gang else ()


def in_force(state: State, request: TopologyRequest | None) -> bool:
    return request is not None and bool(state.partition.topology or not request.needs_levels)


def keeps_to_domain(state: State, ask: Ask, nodes: Iterable[str]) -> bool:
    """Whether these nodes lie in one domain that the ask may take, if it requires one."""
    wish = wish_of(state, ask)
    if wish is None or wish.required is None:
        return True
    domains = {_domain_of(state, wish.required, node) for node in nodes}
    return None not in domains and len(domains | {wish.home} - {None}) <= 1


def has_strayed(state: State, ask: Ask) -> bool:
    """Whether a change to a node has left the ask's holds outside their domain."""
    return not keeps_to_domain(state, ask, (pod.node for pod in ask.pods if pod.node))


def near_hold(state: State, ask: Ask, pod: Pod, nodes: Sequence[str]) -> Sequence[str]:
    """Those of `nodes` to which a hold can move without adding a domain to its gang's, at any level."""
    if not (pod.topology_key and state.partition.topology):
        return nodes
    gang, levels = pod.gang, state.partition.topology
    if gang and not any(in_force(state, each) for each in gang.topologies):
        return nodes
    labels = {name: node.labels for name in (pod.node, *nodes) if (node := state.nodes.by_name.get(name))}
    own = [labels[pod.node].get(key) for key in levels] if pod.node in labels else None

    def is_shared(node: str) -> bool:
        return node in state.books.held_on and any(other.ask is ask for other in state.books.on_node[node])

    return [
        node
        for node in nodes
        if node in labels and ([labels[node].get(key) for key in levels] == own or is_shared(node))
    ]


def _requests(state: State, ask: Ask) -> list[TopologyRequest]:
    """A gang that assembles hears all its pods. Later, those that run outvote a newcomer."""
    pod = ask.pods[0]
    gang = ask.gang or pod.gang
    requests: Iterable[TopologyRequest | None] = gang.topologies if gang else [pod.facts.gang.topology]
    if gang and not ask.is_gang and len(gang.topologies) > 1:
        running = (origin.topology for peer, origin in gang.pods.items() if _is_peer(state, ask, gang, peer))
        requests = islice(filter(None, chain(running, [pod.facts.gang.topology], gang.topologies)), 1)
    return [each for each in requests if each and in_force(state, each)]


def _narrowest(known: dict[str, Level], labels: list[str]) -> Level | None:
    return next((level for label, level in reversed(known.items()) if label in labels), None)


def _domain_of(state: State, level: Level, node: str) -> DomainId | None:
    facts = state.nodes.by_name.get(node)
    return level.domain_of(facts.labels) if facts else None


def _peers(state: State, ask: Ask) -> list[Pod]:
    """Some of the gang's other pods that have room. Those that are leaving count only if none stays."""
    gang = ask.gang or ask.pods[0].gang
    if gang is None or not gang.topologies:
        return []

    def seated(gang: Gang) -> Iterator[Pod]:
        return (pod for pod in chain(gang.pods, gang.placeholders) if _is_peer(state, ask, gang, pod))

    staying = list(islice((pod for pod in seated(gang) if not pod.leaving), PEERS_READ))
    return staying or ([] if gang.assembling else list(islice(seated(gang), PEERS_READ)))


def _is_peer(state: State, ask: Ask, gang: Gang, pod: Pod) -> bool:
    return pod.node in state.nodes.by_name and pod.ask is not ask and gang.keeps_together(pod)


def _tying_keys(state: State, ask: Ask) -> tuple[str, ...]:
    """The keys of required affinity terms that only one domain for the whole gang can meet.

    Once a pod that such a term selects has a node, the predicate itself leads the rest there.
    """
    carriers = [pod for pod in ask.pods if pod.facts.constraints.affinity]
    if not carriers or state.nodes.has_companions(carriers[0].facts):
        return ()
    # A placeholder may lack the affinity of the members that it stands for.
    groups = {pod.facts.gang.group for pod in carriers}
    members = [
        pod
        for pod in ask.pods
        if pod.facts.constraints.affinity
        or not (pod.is_placeholder and (pod.facts.gang.group in groups or (ask.gang and ask.gang.ref)))
    ]

    def ties(term: PodTerm) -> bool:
        others = [pod for pod in members if term not in pod.facts.constraints.affinity]
        return len(others) <= 1 and any(state.nodes.selects(term, pod.facts) for pod in others or members)

    terms = dict.fromkeys(carriers[0].facts.constraints.affinity + carriers[-1].facts.constraints.affinity)
    return tuple(dict.fromkeys(term.topology_key for term in terms if ties(term)))
