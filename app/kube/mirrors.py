"""Turns watched objects into the core's events, leaving out changes that the core would not notice."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Raw

from app.kube import decode
from app.kube.client import Json, Pool, parse
from app.kube.envelopes import Identity, identity_of
from app.kube.inbox import Inbox
from app.kube.watch import Watch
from app.model.cluster import ClusterFacts
from app.model.pod import PodFacts


class WatchedKind(NamedTuple):
    group: str
    resource: str
    decode: Callable[[Json], ClusterFacts]

    @property
    def path(self) -> str:
        return f"/apis/{self.group}/v1/{self.resource}" if self.group else f"/api/v1/{self.resource}"


KINDS = (
    WatchedKind("", "nodes", decode.decode_node),
    WatchedKind("", "namespaces", decode.decode_namespace),
    WatchedKind("scheduling.k8s.io", "priorityclasses", decode.decode_priority_class),
    WatchedKind("apps", "daemonsets", decode.decode_daemon_set),
    WatchedKind("policy", "poddisruptionbudgets", decode.decode_budget),
    WatchedKind("", "persistentvolumeclaims", decode.decode_claim),
    WatchedKind("", "persistentvolumes", decode.decode_volume),
)


class PodMirror:
    def __init__(self, inbox: Inbox) -> None:
        self.pods: dict[str, PodFacts] = {}  # the very values that the core holds, so no second copy
        self._inbox = inbox

    def key(self, identity: Identity) -> str:
        return identity.uid

    def held(self) -> set[str]:
        return {*self._inbox.engine.pod_uids(), *self.pods}

    def put(self, item: Raw) -> None:
        facts = decode.read_pod(item)
        if facts.node_name and self.pods.get(facts.uid) == facts:
            return
        self.pods.pop(facts.uid, None)  # else the dictionary would keep the old copy of the UID alive
        self.pods[facts.uid] = facts
        self._inbox.tell(self._inbox.engine.pod_seen, facts)

    def remove(self, key: str) -> None:
        self.pods.pop(key, None)
        self._inbox.tell(self._inbox.engine.pod_gone, key)

    def decode(self, item: Json) -> PodFacts:
        """A pod's facts. Webhooks are mostly sent the version that the watch has decoded already."""
        metadata = item["metadata"]
        known = self.pods.get(metadata["uid"])
        if known is not None and known.version == metadata.get("resourceVersion"):
            return known
        return decode.decode_pod(item)


class FactsMirror:
    def __init__(self, inbox: Inbox, decode_one: Callable[[Json], ClusterFacts]) -> None:
        self._inbox = inbox
        self._decode = decode_one
        self._known: dict[str, tuple[str, ClusterFacts]] = {}  # by name: the UID and the facts

    def key(self, identity: Identity) -> str:
        return identity.full_name

    def held(self) -> set[str]:
        return set(self._known)

    def facts(self) -> list[ClusterFacts]:
        return [facts for _, facts in self._known.values()]

    def put(self, item: Raw) -> None:
        identity = identity_of(item)
        key, uid = self.key(identity), identity.uid
        if key in self._known and self._known[key][0] != uid:  # deleted and made again during a gap
            self.remove(key)
        facts = self._decode(parse(item))
        if self._known.get(key) != (uid, facts):
            self._known[key] = (uid, facts)
            self._inbox.tell(self._inbox.engine.seen, facts)

    def remove(self, key: str) -> None:
        if known := self._known.pop(key, None):
            self._inbox.tell(self._inbox.engine.gone, known[1])


def cluster_watches(pool: Pool, inbox: Inbox, pods: PodMirror, nodes: FactsMirror) -> list[Watch]:
    """The watch on pods comes first, and then the one on nodes."""
    mirrors = [nodes, *(FactsMirror(inbox, kind.decode) for kind in KINDS[1:])]
    others = [Watch(pool, kind.resource, kind.path, each) for kind, each in zip(KINDS, mirrors, strict=True)]
    return [Watch(pool, "pods", "/api/v1/pods", pods), *others]
