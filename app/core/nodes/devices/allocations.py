"""Which devices are allocated to which claims, and which seated pods use each claim."""

from collections.abc import Collection, Container, Iterator
from typing import NamedTuple

from app.model import devices as d
from app.model.cluster import NodeFacts
from app.model.counts import Groups
from app.model.pod import PodFacts

MAX_CHANGED = 50_000


class SeatedClaim(NamedTuple):
    need: d.ClaimNeed
    node: str


def needs_of(pod: PodFacts) -> tuple[d.ClaimNeed, ...]:
    return pod.devices.claims if pod.devices else ()


class Allocations:
    def __init__(self) -> None:
        self.users: dict[d.DeviceClaimKey, dict[str, SeatedClaim]] = {}  # by the pod's UID
        self.on_node: Groups[str, d.DeviceClaimKey] = Groups()
        self.awaiting: dict[d.DeviceClaimKey, None] = {}  # the claims of seated pods that have no devices yet
        self.owners: Groups[str, d.DeviceClaimKey] = Groups()  # by device
        self._allocated: dict[d.DeviceClaimKey, d.DeviceAllocation] = {}
        self._ended: Groups[d.DeviceClaimKey, str] = Groups()  # consumers that a claim still lists
        self._changed: set[str] | None = None

    def of(self, key: d.DeviceClaimKey) -> d.DeviceAllocation | None:
        """None too if its last consumer has ended, since it is then about to be undone."""
        allocation = self._allocated.get(key)
        return None if key in self._ended and self.ends_with(key, ()) else allocation

    def is_taken(self, device: str) -> bool:
        return any(map(self.of, self.owners.get(device, ())))

    def take_changed(self) -> set[str] | None:
        """The devices that may have been taken or freed since the last call. None if those are many."""
        changed, self._changed = self._changed, set()
        return changed

    def ends_with(self, key: d.DeviceClaimKey, uids: Container[str]) -> bool:
        """Whether the claim gives its devices back once these pods have ended."""
        allocation, ended = self._allocated[key], self._ended.get(key, ())
        return allocation.by_scheduler and all(uid in uids or uid in ended for uid in allocation.consumers)

    def put(self, key: d.DeviceClaimKey, allocation: d.DeviceAllocation | None) -> None:
        self._note(allocation)
        if old := self._allocated.pop(key, None):
            self._note(old)
            for device in old.devices:
                self.owners.discard(device, key)
        if allocation:
            self._allocated[key] = allocation
            for device in allocation.devices:
                self.owners.add(device, key)
        for uid in list(self._ended.get(key, ())):
            if not (allocation and uid in allocation.consumers):
                self._ended.discard(key, uid)
        self._sort(key)

    def set_ended(self, key: d.DeviceClaimKey, uid: str, ended: bool) -> bool:
        """Returns whether the claim lists that pod."""
        allocation = self._allocated.get(key)
        if not (allocation and uid in allocation.consumers):
            return False
        (self._ended.add if ended else self._ended.discard)(key, uid)
        self._note(allocation)
        self._sort(key)
        return True

    def count(self, pod: PodFacts, node: NodeFacts, change: int) -> None:
        for need in needs_of(pod):
            users = self.users.setdefault(need.key, {})
            if change > 0:
                users[pod.uid] = SeatedClaim(need, node.name)
                self.on_node.add(node.name, need.key)
            else:
                users.pop(pod.uid, None)
                if not any(use.node == node.name for use in users.values()):
                    self.on_node.discard(node.name, need.key)
            if not users:
                del self.users[need.key]
            self._sort(need.key)

    def first_use(self, key: d.DeviceClaimKey, apart_from: Container[str]) -> SeatedClaim | None:
        return next((use for uid, use in self.users.get(key, {}).items() if uid not in apart_from), None)

    def audit(self, node: str, seated: Collection[PodFacts]) -> Iterator[str]:
        actual = {(need.key, pod.uid, need) for pod in seated for need in needs_of(pod)}
        keys = self.on_node.get(node, {})
        uses = ((key, uid, use) for key in keys for uid, use in self.users.get(key, {}).items())
        if actual != {(key, uid, use.need) for key, uid, use in uses if use.node == node}:
            yield f"node {node} lists other device claims than its pods have"
        if any((key in self.awaiting) == bool(self.of(key)) for key in keys):
            yield f"node {node} is wrong about which claims await devices"

    def _note(self, allocation: d.DeviceAllocation | None) -> None:
        if allocation and self._changed is not None:
            self._changed.update(allocation.devices)
            if len(self._changed) > MAX_CHANGED:
                self._changed = None

    def _sort(self, key: d.DeviceClaimKey) -> None:
        if key in self.users and self.of(key) is None:
            self.awaiting[key] = None
        else:
            self.awaiting.pop(key, None)
