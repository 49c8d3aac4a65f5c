"""NodePorts. Host ports clash if number and protocol agree, and the addresses do or one is the wildcard."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from app.core.nodes.neighbours.domain_counts import DomainCounts
from app.core.nodes.table import MASK_EFFORT, FilterMask, NodeTable
from app.model.constraints import HostPort
from app.model.counts import Groups
from app.model.pod import PodFacts
from app.model.refusals import Predicate, PredicateFailure

_PORT_EFFORT = 8
_WILDCARD = "0.0.0.0"
_SOME_ADDRESS = "*"  # every port in use is filed under this address as well as its own


class Ports:
    """The host ports in use on live nodes."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._in_use: dict[HostPort, DomainCounts] = {}

    def count(self, pod: PodFacts, node: str, change: int) -> None:
        self._table.effort.spend(_PORT_EFFORT * len(pod.constraints.host_ports))
        for entry in _entries([pod]):
            counts = self._in_use.get(entry) or self._in_use.setdefault(entry, DomainCounts())
            counts.add(node, change)
            if not counts.by_domain:
                del self._in_use[entry]

    def failure(
        self, pod: PodFacts, node: str, without: Sequence[PodFacts], beside: Sequence[PodFacts]
    ) -> PredicateFailure | None:
        freed, taken = Counter(_entries(without)), set(_entries(beside))
        self._table.effort.spend(2 * len(pod.constraints.host_ports) + len(freed) + len(taken))
        for port in pod.constraints.host_ports:
            for rival in _rivals(port):
                users = self._in_use[rival].by_domain.get(node, 0) if rival in self._in_use else 0
                if users > freed.get(rival, 0) or rival in taken:
                    return _in_use(port)
        return None

    def masks(self, pod: PodFacts) -> Iterator[FilterMask]:
        for port in pod.constraints.host_ports:
            for rival in _rivals(port):
                if counts := self._in_use.get(rival):
                    self._table.effort.spend(MASK_EFFORT)
                    yield _in_use(port), counts.at_most(0, self._table.names())

    def audit_node(self, node: str, pods: Iterable[PodFacts]) -> Iterator[str]:
        for entry, users in Counter(_entries(pods)).items():
            if entry not in self._in_use or self._in_use[entry].by_domain.get(node) != users:
                yield f"host port {entry.port} on node {node} is miscounted"

    def audit(self, seated: Callable[[str], Mapping[str, PodFacts]]) -> Iterator[str | None]:
        """`audit_node` has checked the ports that pods use. This finds those that are counted for no pod."""
        nodes: Groups[str, HostPort] = Groups()
        for entry, counts in list(self._in_use.items()):
            if not counts.agrees(counts.by_domain):
                yield f"the count for host port {entry.port} is wrong"
            for node in counts.by_domain:
                nodes.add(node, entry)
            yield None
        for node, entries in nodes.items():
            unused = entries.keys() - _entries(seated(node).values())
            yield from [
                f"host port {entry.port} on node {node} is counted, and no pod uses it"
                for entry in unused
                if entry in self._in_use and node in self._in_use[entry].by_domain
            ]
            yield None


def _entries(pods: Iterable[PodFacts]) -> list[HostPort]:
    return [
        HostPort(port.port, port.protocol, ip)
        for pod in pods
        for port in pod.constraints.host_ports
        for ip in (port.ip, _SOME_ADDRESS)
    ]


def _rivals(port: HostPort) -> list[HostPort]:
    addresses = [_SOME_ADDRESS] if port.ip == _WILDCARD else [port.ip, _WILDCARD]
    return [HostPort(port.port, port.protocol, ip) for ip in addresses]


def _in_use(port: HostPort) -> PredicateFailure:
    return PredicateFailure(Predicate.NODE_PORTS, f"host port {port.port}/{port.protocol} is in use", True)
