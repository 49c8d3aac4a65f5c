"""Label indexes in both directions: the pods that a term may select, and the terms that may select a pod."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Generic, Protocol, TypeVar

from app.model.constraints import PodTerm, Selector
from app.model.pod import PodFacts

MAX_PLACES = 16  # of one term in a TermIndex


class Family:
    """The pods of one namespace that have the same label keys.

    A key's values are indexed from when a selector first asks, so labels that nothing selects cost no memory.
    """

    __slots__ = ("by_value", "keys", "namespace", "pods", "unindexed")

    def __init__(self, first: PodFacts) -> None:
        self.namespace = first.namespace
        self.keys: Collection[str] = first.labels
        self.pods: dict[str, PodFacts] = {}  # by UID
        self.by_value: dict[str, dict[str, dict[str, PodFacts]]] = {}
        self.unindexed: dict[str, list[str]] = {}  # those that were here before the key was asked for

    def may_match(self, selector: Selector) -> bool:
        """The keys alone settle every requirement but those on the value of a key that is there."""
        return all(
            operator == "NotIn" or (operator in ("In", "Exists")) == (key in self.keys)
            for key, operator, _ in selector.requirements
        )

    def backlog(self, key: str) -> int:
        """How many pods are yet to be indexed by this key."""
        return len(self.unindexed.get(key, ())) if key in self.by_value else len(self.pods)

    def index(self, key: str, most: int) -> None:
        """Work off some of the backlog."""
        if key not in self.by_value:
            self.by_value[key], self.unindexed[key] = {}, list(self.pods)
        index, uids = self.by_value[key], self.unindexed.pop(key, [])
        for uid in uids[-most:]:
            if pod := self.pods.get(uid):
                index.setdefault(pod.labels[key], {})[uid] = pod
        del uids[-most:]
        if uids:
            self.unindexed[key] = uids

    def candidates(self, selector: Selector) -> list[dict[str, PodFacts]]:
        """Those of the `In` requirement that the fewest pods meet. Its key must have no backlog."""
        choices = (
            [index[value] for value in index.keys() & values]
            for key, operator, values in selector.requirements
            if operator == "In" and (index := self.by_value.get(key)) is not None
        )
        return min(choices, key=lambda parts: sum(map(len, parts)), default=[self.pods])


class PodIndex:
    def __init__(self) -> None:
        self.families: dict[str, dict[tuple[str, ...], Family]] = {}  # by namespace, then label keys
        self._unbound_on: dict[str, str] = {}  # by UID, the node of each pod whose facts do not name it

    def node_of(self, pod: PodFacts) -> str:
        return self._unbound_on.get(pod.uid, pod.node_name)

    def add(self, pod: PodFacts, node: str) -> Family:
        families = self.families.get(pod.namespace) or self.families.setdefault(pod.namespace, {})
        keys, uid = tuple(pod.labels), pod.uid
        family = families.get(keys) or families.setdefault(keys, Family(pod))
        family.pods[uid] = pod
        if node == pod.node_name:
            self._unbound_on.pop(uid, None)
        else:
            self._unbound_on[uid] = node
        for key, index in family.by_value.items():
            index.setdefault(pod.labels[key], {})[uid] = pod
        return family

    def remove(self, pod: PodFacts) -> Family:
        families = self.families.get(pod.namespace, {})
        keys, uid = tuple(pod.labels), pod.uid
        family = families.get(keys)
        if family is None or family.pods.pop(uid, None) is None:  # the audit is undoing a second seat
            return family or Family(pod)
        self._unbound_on.pop(uid, None)
        for key, index in family.by_value.items():
            if alike := index.get(value := pod.labels[key]):
                alike.pop(uid, None)
                if not alike:
                    del index[value]
        if not family.pods:
            del families[keys]
            if not families:
                del self.families[pod.namespace]
        return family

    def holds(self, pod: PodFacts, node: str) -> bool:
        family, uid = self.families.get(pod.namespace, {}).get(tuple(pod.labels)), pod.uid
        return (
            family is not None
            and family.pods.get(uid) is pod
            and self.node_of(pod) == node
            and all(
                key in family.unindexed or uid in index.get(pod.labels[key], ())
                for key, index in family.by_value.items()
            )
        )


class Costly(Hashable, Protocol):
    @property
    def effort(self) -> int:
        """Of testing one pod against it."""


T = TypeVar("T", bound=Costly)

# A label and value that a selected pod must have, a label with any value, or nothing.
_Anchor = tuple[str, str] | str | None
_Place = tuple[str | None, _Anchor]  # with a namespace, or None for any


class TermIndex(Generic[T]):
    """Items filed by a term's namespaces and by the one of its requirements that is least crowded."""

    def __init__(self) -> None:
        self._shelves: dict[str | None, dict[_Anchor, dict[T, None]]] = {}
        self.places: dict[T, list[_Place]] = {}

    def add(self, item: T, term: PodTerm) -> None:
        places = self.places[item] = min(_possible_places(term), key=self._crowding)
        for namespace, anchor in places:
            self._shelves.setdefault(namespace, {}).setdefault(anchor, {})[item] = None

    def remove(self, item: T) -> None:
        for namespace, anchor in self.places.pop(item, ()):
            shelf = self._shelves[namespace]
            del shelf[anchor][item]
            if not shelf[anchor]:
                del shelf[anchor]
                if not shelf:
                    del self._shelves[namespace]

    def candidates(self, namespace: str, labels: Mapping[str, str]) -> Iterator[T]:
        """Those that name the namespace, and then a label's value, come first. Change nothing meanwhile."""
        for name in (namespace, None):
            if shelf := self._shelves.get(name):
                for anchor in (*labels.items(), *labels, None):
                    if anchor in shelf:
                        yield from shelf[anchor]

    def _crowding(self, places: list[_Place]) -> int:
        return sum(len(self._shelves.get(namespace, {}).get(anchor, ())) for namespace, anchor in places)


def affordable(items: Iterable[T], effort: int) -> list[T]:
    """The first few, that one pod can be tested against with this much effort."""
    taken = []
    for item in items:
        if (effort := effort - item.effort) < 0:
            break
        taken.append(item)
    return taken


def _possible_places(term: PodTerm) -> list[list[_Place]]:
    """A term with many namespaces or values is filed as if it took any."""
    if term.selector is None:
        return [[]]
    is_local = term.namespace_selector is None and len(term.namespaces) <= MAX_PLACES
    namespaces: Collection[str | None] = term.namespaces if is_local else [None]
    by_value: list[Collection[_Anchor]] = []
    by_key: list[Collection[_Anchor]] = []
    for key, operator, values in term.selector.requirements:
        if operator == "In" and len(values) * len(namespaces) <= MAX_PLACES:
            by_value.append({(key, value) for value in values})
        elif operator in ("In", "Exists"):
            by_key.append([key])
    return [
        [(namespace, anchor) for namespace in namespaces for anchor in anchors]
        for anchors in by_value + by_key or [[None]]
    ]
