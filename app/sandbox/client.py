"""A small synchronous API client: dicts in, dicts out, connections kept alive. Threads may share one."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3

from app.model.odd_json import leniently
from app.sandbox.errors import RequestFailed, SandboxError

Json = dict[str, Any]

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
PARALLEL_CALLS = 16

# By API group version: the namespaced kinds, then the cluster-wide ones.
_GROUPS = {
    "v1": (
        "Pod Event ConfigMap Secret Service ServiceAccount PersistentVolumeClaim ResourceQuota LimitRange "
        "ReplicationController",
        "Node Namespace PersistentVolume",
    ),
    "apps/v1": ("DaemonSet Deployment ReplicaSet StatefulSet ControllerRevision", ""),
    "batch/v1": ("Job CronJob", ""),
    "policy/v1": ("PodDisruptionBudget", ""),
    "coordination.k8s.io/v1": ("Lease", ""),
    "networking.k8s.io/v1": ("NetworkPolicy", ""),
    "scheduling.k8s.io/v1": ("", "PriorityClass"),
    "storage.k8s.io/v1": ("CSIStorageCapacity", "StorageClass CSINode CSIDriver"),
    "node.k8s.io/v1": ("", "RuntimeClass"),
    "rbac.authorization.k8s.io/v1": ("Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    "admissionregistration.k8s.io/v1": (
        "",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy "
        "ValidatingAdmissionPolicyBinding",
    ),
}
API_VERSIONS = {kind: version for version, kinds in _GROUPS.items() for kind in " ".join(kinds).split()}
_NAMESPACED = {kind for namespaced, _ in _GROUPS.values() for kind in namespaced.split()}


def path_of(kind: str, name: str = "", namespace: str | None = "default") -> str:
    """The URL path of an object or, without a name, of its collection. `None` is every namespace."""
    version = API_VERSIONS[kind]
    word = kind.lower()
    plural = f"{word[:-1]}ies" if word.endswith("y") else f"{word}es" if word.endswith("s") else f"{word}s"
    scope = f"namespaces/{namespace}" if namespace and kind in _NAMESPACED else ""
    return "/" + "/".join(filter(None, ["api" if version == "v1" else "apis", version, scope, plural, name]))


class SyncClient:
    """A `name` may end in a subresource, as in `web/status`."""

    def __init__(self, url: str, ca_file: Path, token: str, user: str = "", groups: Iterable[str] = ()):
        self._credentials = (url, ca_file, token)
        self._headers = urllib3.HTTPHeaderDict({"Authorization": f"Bearer {token}"})
        if user:
            self._headers.extend([("Impersonate-User", user), *(("Impersonate-Group", g) for g in groups)])
        self._pool = urllib3.connection_from_url(
            url, ca_certs=str(ca_file), maxsize=2 * PARALLEL_CALLS, retries=False, timeout=70
        )

    def as_user(self, user: str, groups: Iterable[str] = ()) -> "SyncClient":
        return SyncClient(*self._credentials, user, groups)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        **query: Any,
    ) -> Json:
        result: Json = leniently(orjson.loads, self._send(method, path, query, body, content_type).data)
        return result

    def text(self, path: str) -> str:
        return str(self._send("GET", path, {}).data, "utf-8")

    def create(self, manifest: Json, **query: Any) -> Json:
        path = path_of(manifest["kind"], "", manifest["metadata"].get("namespace", "default"))
        return self.request("POST", path, manifest, **query)

    def create_all(self, manifests: Iterable[Json]) -> list[Json]:
        """Create in parallel, so in no set order. The results are in the order given."""
        with ThreadPoolExecutor(PARALLEL_CALLS) as workers:
            return list(workers.map(self.create, manifests))

    def apply(self, manifest: Json) -> Json:
        """Create or update, by server-side apply."""
        metadata = manifest["metadata"]
        path = path_of(manifest["kind"], metadata["name"], metadata.get("namespace", "default"))
        patch_type = "application/apply-patch+yaml"
        return self.request("PATCH", path, manifest, patch_type, fieldManager="sandbox", force="true")

    def get(self, kind: str, name: str, namespace: str = "default") -> Json:
        return self.request("GET", path_of(kind, name, namespace))

    def find(self, kind: str, name: str, namespace: str = "default") -> Json | None:
        with ignoring(404):
            return self.get(kind, name, namespace)
        return None

    def items(self, kind: str, namespace: str | None = None, **query: Any) -> list[Json]:
        found: list[Json] = self.request("GET", path_of(kind, "", namespace), **query).get("items") or []
        return found

    def patch(
        self, kind: str, name: str, changes: object, namespace: str = "default", patch_type: str = MERGE
    ) -> Json:
        return self.request("PATCH", path_of(kind, name, namespace), changes, patch_type)

    def delete(self, kind: str, name: str, namespace: str = "default", **options: Any) -> None:
        """`options` are DeleteOptions, such as `gracePeriodSeconds`. An absent object is no error."""
        with ignoring(404):
            self.request("DELETE", path_of(kind, name, namespace), options)

    def watch(self, kind: str, namespace: str | None = None, **query: Any) -> Iterator[tuple[str, Json]]:
        """Each change's type and object, until the server ends the watch.

        Without a `resourceVersion`, it starts with an ADDED for every object that exists.
        """
        # With no version at all, 1.32 can time out for ever on a collection that changes less than others.
        query = {"watch": "true", "resourceVersion": "0", **query}
        response = self._send("GET", path_of(kind, "", namespace), query, preload_content=False, timeout=None)
        try:
            for line in response:
                change = leniently(orjson.loads, line)
                if change["type"] == "ERROR":
                    raise RequestFailed(
                        f"watch {kind}", change["object"]["code"], change["object"]["message"]
                    )
                yield change["type"], change["object"]
        except urllib3.exceptions.HTTPError as error:
            raise SandboxError(f"The watch on {kind} broke: {error}") from error
        finally:
            response.close()

    def close(self) -> None:
        self._pool.close()

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: object = None,
        content_type: str = "application/json",
        **options: Any,
    ) -> Any:
        try:
            response = self._pool.urlopen(
                method,
                f"{path}?{urlencode(query)}" if query else path,
                body=None if body is None else orjson.dumps(body),
                headers=self._headers | {"Content-Type": content_type},
                **options,
            )
        except urllib3.exceptions.HTTPError as error:
            raise SandboxError(f"{method} {path}: cannot reach the API server: {error}") from error
        if response.status >= 300:
            message = response.data.decode(errors="replace")
            with suppress(ValueError, KeyError):
                message = orjson.loads(message)["message"]
            raise RequestFailed(f"{method} {path}", response.status, message)
        return response


class ignoring:
    """Like `contextlib.suppress`, for API errors with these HTTP statuses."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        return isinstance(error, RequestFailed) and error.status in self._statuses
