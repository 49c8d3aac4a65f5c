"""Running counts, by topology domain, of the seated pods that affinity terms and spread constraints select.

A count is read through the label index when first asked for. From then on each pod that comes or goes
updates just the counts that select it. Only pods on live nodes are here.

Tenants decide how many counts there are and how many pods each covers. So a long reading is done in pieces,
and any count may be dropped, to be read again when it is next wanted.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from operator import attrgetter

from cachetools import FIFOCache

from app.core.base.effort import Effort
from app.core.nodes.neighbours.domain_counts import DomainCounts
from app.core.nodes.neighbours.label_indexes import Family, PodIndex, TermIndex, affordable
from app.core.nodes.pod_queries import PodQuery, cost_of
from app.model.cluster import NodeFacts
from app.model.constraints import PodTerm, Selector
from app.model.pod import PodFacts

MAX_SIZE = 700_000  # of all counts, as `Cost` measures it and one for each domain
# These are efforts.
MAX_UPKEEP = 4000  # for one pod that comes or goes; more than all the counts that one pod can ask for
MAX_STEP_UPKEEP = 10_000  # past this, a step that moves many pods keeps up only the counts that it uses
AT_ONCE = 10_000  # of reading, for one answer
PIECE = 1000

_SLOW_QUERIES = 16_384
_ASKING = 8  # the effort of finding a count and judging one node by it
_VERDICTS = 8192
_ASKED = attrgetter("asked")


class Count(DomainCounts):
    __slots__ = ("asked", "effort", "query", "size", "unread", "unread_families")

    def __init__(self, query: PodQuery) -> None:
        super().__init__()
        self.query = query
        self.effort, self.size = cost_of(query.terms, query.scope.rules if query.scope else None)
        self.asked = (
            math.inf
        )  # the last step in which it was; one that is being read is the last to be dropped
        # While it is being read. A pod that leaves these before its turn was never counted.
        self.unread_families: dict[Family, None] = {}
        self.unread: dict[str, PodFacts] = {}


class PodCounts:
    def __init__(self, nodes: Mapping[str, NodeFacts], effort: Effort) -> None:
        self._nodes, self._effort = nodes, effort
        self._namespace_labels: dict[str, Mapping[str, str]] = {}
        self.pods = PodIndex()
        self._counts: dict[PodQuery, Count] = {}  # those that have been read
        self._index: TermIndex[Count] = TermIndex()  # and those that are being read
        self._by_namespace_labels: set[Count] = set()
        self._slow: FIFOCache[int, None] = FIFOCache(
            _SLOW_QUERIES
        )  # hashes of those too long to read at once
        self._size = 0
        self._upkeep = (0, 0)  # the latest step, and what it has spent
        # A search for victims asks about the same pods again and again. Holding a pod keeps its `id` its own.
        self._verdicts: dict[tuple[Count, int], tuple[bool, PodFacts]] = {}

    def label_namespace(self, name: str, labels: Mapping[str, str]) -> None:
        before = self._namespace_labels.pop(name, {})
        self._verdicts.clear()
        if labels:
            self._namespace_labels[name] = labels
        if before != labels and name in self.pods.families:
            for count in list(self._by_namespace_labels):
                selectors = (term.namespace_selector for term in count.query.terms)
                if any(each and each.matches(before) != each.matches(labels) for each in selectors):
                    self._drop(count)

    def count(self, pod: PodFacts, node: NodeFacts, change: int) -> None:
        family = self.pods.add(pod, node.name) if change > 0 else self.pods.remove(pod)
        for count in self._kept_up(pod) if self._index.places else ():
            unread = count.unread.pop(pod.uid, None)
            if unread is None and family not in count.unread_families:
                self._add(count, pod, node, change)

    def answers(self, queries: Iterable[PodQuery]) -> list[Count] | None:
        """None if reading them would take long. `read_slowly` then does that."""
        found, allowed = [], self._effort.items + AT_ONCE
        for query in queries:
            count = self._counts.get(query)
            if count is None:
                if hash(query) in self._slow:
                    return None
                count = Count(query)
                if any(self._effort.items + ahead > allowed for ahead in self._read(count)):
                    self._drop(count)
                    self._slow[hash(query)] = None
                    return None
                self._keep(count)
            count.asked = self._effort.step
            self._effort.spend(_ASKING)
            found.append(count)
        return found

    def read_slowly(self, queries: Iterable[PodQuery]) -> Iterator[object]:
        """Yields between pieces, where pods and nodes may change."""
        for query in queries:
            if query not in self._counts:
                self._slow[hash(query)] = None  # so that nothing else reads it meanwhile
                yield from self._read(count := Count(query))
                self._slow.pop(hash(query), None)
                self._keep(count)

    def difference(
        self, count: Count, node: NodeFacts, without: Iterable[PodFacts], beside: Iterable[PodFacts]
    ) -> int:
        """By how much the count of the node's domain would change."""
        change, verdicts = 0, self._verdicts
        for sign, pods in ((1, beside), (-1, without)):
            for pod in pods:
                if (verdicts.get((count, id(pod))) or self._judge(count, pod))[0]:
                    change += sign
        return change if change and count.query.includes(node) else 0

    def selects(self, term: PodTerm, pod: PodFacts) -> bool:
        return (
            term.selector is not None
            and self._covers(term, pod.namespace)
            and term.selector.matches(pod.labels)
        )

    def audit(self) -> Iterator[str | None]:
        for query, count in list(self._counts.items()):
            again = Count(query)
            try:
                yield from (None for _ in self._read(again))
                both_kept = count in self._index.places and again in self._index.places
                if both_kept and not count.agrees(again.by_domain):
                    yield f"the count of pods for {query} is wrong"
            finally:
                self._drop(again)

    def _kept_up(self, pod: PodFacts) -> list[Count]:
        """The counts that may select the pod. If there are too many, those longest unused are dropped."""
        counts, step = list(self._index.candidates(pod.namespace, pod.labels)), self._effort.step
        spent = self._upkeep[1] if self._upkeep[0] == step else 0
        kept = [count for count in counts if count.asked >= step] if spent > MAX_STEP_UPKEEP else counts
        if (effort := sum(count.effort for count in kept)) > MAX_UPKEEP:
            kept, effort = affordable(sorted(kept, key=_ASKED, reverse=True), MAX_UPKEEP), MAX_UPKEEP
        for count in set(counts).difference(kept) if len(kept) < len(counts) else ():
            self._drop(count)
        self._upkeep = step, spent + effort
        self._effort.spend(effort)
        return kept

    def _judge(self, count: Count, pod: PodFacts) -> tuple[bool, PodFacts]:
        if len(self._verdicts) >= _VERDICTS:
            self._verdicts.clear()
        self._effort.spend(count.effort)
        verdict = self._verdicts[count, id(pod)] = self._matches(count.query, pod), pod
        return verdict

    def _covers(self, term: PodTerm, namespace: str) -> bool:
        return namespace in term.namespaces or (
            term.namespace_selector is not None
            and term.namespace_selector.matches(self._namespace_labels.get(namespace, {}))
        )

    def _matches(self, query: PodQuery, pod: PodFacts) -> bool:
        if query.scope and pod.deleted_at is not None:
            return False
        return all(self.selects(term, pod) for term in query.terms)

    def _add(self, count: Count, pod: PodFacts, node: NodeFacts, change: int) -> None:
        if self._matches(count.query, pod) and count.query.includes(node):
            before = len(count.by_domain)
            count.add(node.labels[count.query.key], change)
            self._size += len(count.by_domain) - before

    def _read(self, count: Count) -> Iterator[int]:
        """Yields the effort that is known to lie ahead, before each piece. Ends if the count is dropped."""
        term, families = count.query.narrowest(), self.pods.families
        names = term.namespaces if term.namespace_selector is None else families
        self._effort.spend(20 + 3 * count.effort + len(names) // 10)
        yield count.effort * sum(len(families[name]) for name in names if name in families)
        self._size += count.size
        self._index.add(count, term)
        if any(each.namespace_selector for each in count.query.terms):
            self._by_namespace_labels.add(count)
        count.unread_families = dict.fromkeys(
            chain.from_iterable(families[name].values() for name in names if name in families)
        )
        for family in list(count.unread_families):
            if count not in self._index.places:
                return
            self._effort.spend(count.effort)
            covered = all(self._covers(each, family.namespace) for each in count.query.terms)
            if covered and term.selector and family.may_match(term.selector):
                yield from self._read_family(count, family, term.selector)
            count.unread_families.pop(family, None)
            yield 0
        count.unread_families, count.unread = {}, {}  # an emptied dictionary keeps its memory

    def _read_family(self, count: Count, family: Family, selector: Selector) -> Iterator[int]:
        for key, operator, _ in selector.requirements:
            while operator == "In" and (backlog := family.backlog(key)):
                yield backlog
                self._effort.spend(min(backlog, PIECE))
                family.index(key, PIECE)
        yield count.effort * sum(map(len, family.candidates(selector)))
        if count not in self._index.places:
            return
        del count.unread_families[family]
        for part in family.candidates(selector):
            count.unread.update(part)
        while count.unread:
            for _ in range(min(len(count.unread), 1 + PIECE // count.effort)):
                uid, pod = count.unread.popitem()
                self._effort.spend(count.effort)
                self._add(count, pod, self._nodes[self.pods.node_of(family.pods[uid])], 1)
            yield 0

    def _keep(self, count: Count) -> None:
        if count not in self._index.places or count.query in self._counts:
            self._drop(count)
            return
        if self._size > MAX_SIZE:
            for unused in sorted(self._counts.values(), key=_ASKED):
                if self._size > MAX_SIZE * 0.9:
                    self._drop(unused)
        self._counts[count.query], count.asked = count, self._effort.step

    def _drop(self, count: Count) -> None:
        if count in self._index.places:
            self._size -= count.size + len(count.by_domain)
            self._index.remove(count)
            self._by_namespace_labels.discard(count)
            self._verdicts.clear()  # or they would keep it in memory
            count.unread = {}
            if self._counts.get(count.query) is count:
                del self._counts[count.query]
