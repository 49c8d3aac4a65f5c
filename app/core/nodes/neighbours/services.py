"""Which pods a Service selects. The stock scheduler spreads those by default."""

from app.model.cluster import ServiceFacts
from app.model.counts import Groups
from app.model.pod import PodFacts


class Services:
    def __init__(self) -> None:
        self.all: dict[tuple[str, str], ServiceFacts] = {}  # those that have a selector
        self._names: Groups[tuple[str, tuple[str, str]], str] = Groups()  # by namespace and one label

    def put(self, service: ServiceFacts) -> None:
        self.remove(service)
        if service.selector:
            self.all[service.namespace, service.name] = service
            self._names.add((service.namespace, min(service.selector.items())), service.name)

    def remove(self, service: ServiceFacts) -> None:
        if old := self.all.pop((service.namespace, service.name), None):
            self._names.discard((old.namespace, min(old.selector.items())), old.name)

    def select(self, pod: PodFacts) -> bool:
        """Whether any does."""
        labels = pod.labels.items()
        for label in labels:
            for name in self._names.get((pod.namespace, label), ()):
                if self.all[pod.namespace, name].selector.items() <= labels:
                    return True
        return False
