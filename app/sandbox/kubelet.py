"""One stand-in for every node's kubelet. It runs no container: it only reports what a kubelet would.

A bound pod becomes Running and Ready, with its start time, and a deleted one goes away. One with a run time
succeeds after it, and one that reaches its `activeDeadlineSeconds` fails.
One thread watches, one keeps time, and a few make the calls, each from the pod's latest known state.
"""

import heapq
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from app.sandbox.client import STRATEGIC, Json, SyncClient, ignoring, path_of
from app.sandbox.errors import SandboxError

RUN_SECONDS = "sandbox.kube-usher/run-seconds"  # the pod succeeds after running this long
LINGER_SECONDS = "sandbox.kube-usher/linger-seconds"  # it takes this long to end once deleted
_RETRY_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class _Transition:
    """What a pod needs next: to reach `phase` or, with none, to be removed."""

    name: str
    namespace: str
    version: str
    phase: str | None
    due: float


class Kubelet:
    def __init__(self, client: SyncClient) -> None:
        self._client = client
        self._changed = threading.Condition()  # guards everything below
        self._transitions: dict[str, _Transition] = {}  # by pod UID
        self._timers: list[tuple[float, str]] = []
        self._lingering: set[tuple[str, str]] = set()
        self._paused = False
        self._stopped = False
        threading.Thread(target=self._watch, name="kubelet-watch", daemon=True).start()
        threading.Thread(target=self._dispatch, name="kubelet-clock", daemon=True).start()

    def finish(self, name: str, namespace: str = "default", phase: str = "Succeeded") -> None:
        self._client.patch("Pod", f"{name}/status", {"status": _status(phase)}, namespace, STRATEGIC)

    def linger(self, name: str, namespace: str = "default") -> None:
        """Once deleted, this pod stays Terminating until it is released."""
        with self._changed:
            self._lingering.add((name, namespace))

    def release(self, name: str, namespace: str = "default") -> None:
        with self._changed:
            self._lingering.discard((name, namespace))
            self._review()

    def pause(self) -> None:
        with self._changed:
            self._paused = True

    def resume(self) -> None:
        """Go on after a pause, and release every lingering pod."""
        with self._changed:
            self._paused = False
            self._lingering.clear()
            self._review()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def _watch(self) -> None:
        while not self._stopped:
            with suppress(SandboxError):  # the API server may be restarting
                for change, pod in self._client.watch("Pod", fieldSelector="spec.nodeName!="):
                    self._note(pod, gone=change == "DELETED")
            time.sleep(_RETRY_SECONDS)

    def _note(self, pod: Json, gone: bool) -> None:
        metadata = pod["metadata"]
        uid = metadata["uid"]
        with self._changed:
            before = self._transitions.pop(uid, None)
            if gone or not (step := _next_step(pod)):
                return
            phase, delay = step
            due = before.due if before and before.phase == phase else time.monotonic() + delay
            transition = _Transition(
                metadata["name"], metadata["namespace"], metadata["resourceVersion"], phase, due
            )
            self._transitions[uid] = transition
            self._plan(due, uid)

    def _plan(self, due: float, uid: str) -> None:
        heapq.heappush(self._timers, (due, uid))
        self._changed.notify()

    def _review(self) -> None:
        for uid, transition in self._transitions.items():
            self._plan(transition.due, uid)

    def _dispatch(self) -> None:
        with ThreadPoolExecutor(4, "kubelet") as workers, self._changed:
            while not self._stopped:
                wait = self._timers[0][0] - time.monotonic() if self._timers else None
                if wait is None or wait > 0:
                    self._changed.wait(wait)
                else:
                    workers.submit(self._perform, heapq.heappop(self._timers)[1])

    def _perform(self, uid: str) -> None:
        with self._changed:
            transition = self._transitions.get(uid)
            if not transition or self._paused or self._stopped or transition.due > time.monotonic():
                return
            if not transition.phase and (transition.name, transition.namespace) in self._lingering:
                return
        try:
            with ignoring(404, 409):  # the pod has changed, and the watch will bring the news
                if transition.phase:
                    patch = {
                        "metadata": {"resourceVersion": transition.version},
                        "status": _status(transition.phase),
                    }
                    self._client.patch(
                        "Pod", f"{transition.name}/status", patch, transition.namespace, STRATEGIC
                    )
                else:
                    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
                    self._client.request(
                        "DELETE", path_of("Pod", transition.name, transition.namespace), options
                    )
        except SandboxError:
            with self._changed:
                self._plan(time.monotonic() + _RETRY_SECONDS, uid)


def _next_step(pod: Json) -> tuple[str | None, float] | None:
    """The pod's next phase, or None for removal, and how long that takes."""
    metadata = pod["metadata"]
    if "deletionTimestamp" in metadata:
        only_finalizers_remain = metadata.get("deletionGracePeriodSeconds") == 0
        return None if only_finalizers_remain else (None, _seconds(pod, LINGER_SECONDS) or 0)
    if pod["status"]["phase"] == "Pending":
        return "Running", 0
    if pod["status"]["phase"] != "Running":
        return None
    ends = [("Succeeded", _seconds(pod, RUN_SECONDS)), ("Failed", pod["spec"].get("activeDeadlineSeconds"))]
    known = [(phase, seconds) for phase, seconds in ends if seconds is not None]
    return min(known, key=lambda end: end[1], default=None)


def _seconds(pod: Json, annotation: str) -> float | None:
    try:
        seconds = float(pod["metadata"]["annotations"][annotation])
    except (KeyError, ValueError):
        return None
    return seconds if 0 <= seconds < threading.TIMEOUT_MAX else None


def _status(phase: str) -> Json:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    running = phase == "Running"
    ready = {"type": "Ready", "status": str(running), "lastTransitionTime": now}
    return {"phase": phase, "conditions": [ready]} | ({"startTime": now} if running else {})
