"""Label indexes in both directions: the pods that a term selects, and the terms that may select a pod."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from app.model.constraints import PodTerm, Requirement, Selector
from app.model.pod import PodFacts

T = TypeVar("T", bound=Hashable)
Seat = tuple[str, str]  # a pod's UID and its node


class _Family:
    """The pods of one namespace that have the same label keys.

    A key's values are indexed from when a selector first asks, so labels that nothing selects cost no memory.
    """

    __slots__ = ("by_value", "pods")

    def __init__(self) -> None:
        self.pods: dict[Seat, PodFacts] = {}
        self.by_value: dict[str, dict[str, dict[Seat, PodFacts]]] = {}

    def selected(self, requirements: list[Requirement]) -> list[dict[Seat, PodFacts]]:
        """Starts from the `In` requirement that the fewest pods meet, and tests only the others."""
        choices = [(each, self._having(each)) for each in requirements if each.operator == "In"]
        first, parts = min(choices, key=lambda choice: sum(map(len, choice[1])), default=(None, [self.pods]))
        for key, operator, values in (each for each in requirements if each is not first):
            wanted = operator == "In"
            parts = [
                {seat: pod for seat, pod in part.items() if (pod.labels[key] in values) is wanted}
                for part in parts
            ]
        return parts

    def index(self, key: str) -> dict[str, dict[Seat, PodFacts]]:
        if key not in self.by_value:
            index = self.by_value[key] = {}
            for seat, pod in self.pods.items():
                index.setdefault(pod.labels[key], {})[seat] = pod
        return self.by_value[key]

    def _having(self, requirement: Requirement) -> list[dict[Seat, PodFacts]]:
        index = self.index(requirement.key)
        return [index[value] for value in set(requirement.values) if value in index]


class PodIndex:
    def __init__(self) -> None:
        self._families: dict[str, dict[tuple[str, ...], _Family]] = {}

    def namespaces(self) -> Collection[str]:
        return self._families.keys()

    def add(self, pod: PodFacts, node: str) -> None:
        families = self._families.get(pod.namespace) or self._families.setdefault(pod.namespace, {})
        keys, seat = tuple(pod.labels), (pod.uid, node)
        family = families.get(keys) or families.setdefault(keys, _Family())
        family.pods[seat] = pod
        for key, index in family.by_value.items():
            index.setdefault(pod.labels[key], {})[seat] = pod
        # Its siblings will ask the same. Indexing now, while the family is small, saves a long pause then.
        own = pod.constraints
        for term in own.spread or own.anti_affinity or own.affinity:
            for each in term.selector.requirements if term.selector else ():
                if each.operator == "In" and each.key in keys:
                    family.index(each.key)

    def remove(self, pod: PodFacts, node: str) -> None:
        families = self._families[pod.namespace]
        keys, seat = tuple(pod.labels), (pod.uid, node)
        family = families[keys]
        del family.pods[seat]
        for key, index in family.by_value.items():
            value = pod.labels[key]
            del index[value][seat]
            if not index[value]:
                del index[value]
        if not family.pods:
            del families[keys]
            if not families:
                del self._families[pod.namespace]

    def holds(self, pod: PodFacts, node: str) -> bool:
        family, seat = self._families.get(pod.namespace, {}).get(tuple(pod.labels)), (pod.uid, node)
        return (
            family is not None
            and family.pods.get(seat) is pod
            and all(seat in index.get(pod.labels[key], ()) for key, index in family.by_value.items())
        )

    def selected(self, namespaces: Iterable[str], selector: Selector) -> Iterator[dict[Seat, PodFacts]]:
        for namespace in namespaces:
            for keys, family in self._families.get(namespace, {}).items():
                # The keys alone settle every requirement but those on the value of a key that is there.
                valued = []
                for each in selector.requirements:
                    if each.key in keys and each.operator in ("In", "NotIn"):
                        valued.append(each)
                    elif (each.operator in ("In", "Exists")) != (each.key in keys):
                        break
                else:
                    yield from family.selected(valued)


# A label and value that a selected pod must have, a label with any value, or nothing.
_Anchor = tuple[str, str] | str | None


class TermIndex(Generic[T]):
    """Items filed by a term's namespaces and by the one of its requirements that is least crowded."""

    def __init__(self) -> None:
        self._shelves: dict[str | None, dict[_Anchor, dict[T, None]]] = {}  # `None` is any namespace
        self._places: dict[T, list[tuple[str | None, _Anchor]]] = {}

    def add(self, item: T, term: PodTerm) -> None:
        places = self._places[item] = min(_possible_places(term), key=self._crowding)
        for namespace, anchor in places:
            self._shelves.setdefault(namespace, {}).setdefault(anchor, {})[item] = None

    def remove(self, item: T) -> None:
        for namespace, anchor in self._places.pop(item):
            shelf = self._shelves[namespace]
            del shelf[anchor][item]
            if not shelf[anchor]:
                del shelf[anchor]
                if not shelf:
                    del self._shelves[namespace]

    def candidates(self, pod: PodFacts) -> list[T]:
        found: list[T] = []
        for namespace in (pod.namespace, None):
            if shelf := self._shelves.get(namespace):
                for anchor in (None, *pod.labels, *pod.labels.items()):
                    if anchor in shelf:
                        found += shelf[anchor]
        return found

    def _crowding(self, places: list[tuple[str | None, _Anchor]]) -> int:
        return sum(len(self._shelves.get(namespace, {}).get(anchor, ())) for namespace, anchor in places)


def _possible_places(term: PodTerm) -> list[list[tuple[str | None, _Anchor]]]:
    if term.selector is None:
        return [[]]
    namespaces: Collection[str | None] = term.namespaces if term.namespace_selector is None else [None]
    requirements = term.selector.requirements
    choices: list[Collection[_Anchor]] = [
        *({(each.key, value) for value in each.values} for each in requirements if each.operator == "In"),
        *([each.key] for each in requirements if each.operator == "Exists"),
    ]
    return [
        [(namespace, anchor) for namespace in namespaces for anchor in anchors]
        for anchors in choices or [[None]]
    ]
