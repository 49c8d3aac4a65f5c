"""Six chapters. Each does something to the cluster, then reports only what it has seen follow."""

import time

import orjson

from app.model import names
from app.model.wording import list_names
from app.sandbox import build
from app.sandbox.client import Json
from app.sandbox.demo import layout
from app.sandbox.demo.cluster import DemoCluster, DemoPod
from app.sandbox.demo.narrator import Narrator

_MEMORY = "2Gi"
_UNTIL_RESERVED = 2.5  # a job reserves once it has waited two seconds


class Story:
    def __init__(self, cluster: DemoCluster, narrator: Narrator) -> None:
        self._cluster = cluster
        self._tell = narrator
        self._victims: set[str] = set()

    def play(self) -> None:
        for title, chapter in [
            ("A short job slips in, and delays nobody", self._backfill),
            ("A quota fills", self._fill_a_quota),
            ("A pod waits, and says why", self._explain_the_wait),
            ("A gang starts whole", self._start_a_gang),
            ("A DaemonSet pod takes a full node", self._run_a_daemon_set),
            ("A queue reclaims its guarantee", self._reclaim_a_guarantee),
        ]:
            with self._tell.chapter(title):
                chapter()

    def _backfill(self) -> None:
        tell, queue = self._tell, layout.ML
        tell.say("Each node runs a backup of 6 cpu, which declares a run time of 1h.")
        self._submit("backup", 3, 6, queue, annotations={names.RUN_TIME: "1h"})
        tell.expect("the backups to start", lambda: len(self._running("backup")) == 3)
        tell.say("A large job needs all three nodes whole, so it reserves them for an hour from now.")
        self._submit("large", 3, layout.NODE_CPU, queue, annotations=_gang(layout.NODE_CPU))
        self._event("NoRoom", "large")
        time.sleep(_UNTIL_RESERVED)

        tell.say("Two jobs of 2 cpu come after it. The long one declares 3h, and the short one 10m.")
        self._submit("long", 1, 2, queue, annotations={names.RUN_TIME: "3h"})
        self._submit("short", 1, 2, queue, annotations={names.RUN_TIME: "10m"})
        [short] = tell.expect("the short job to start", lambda: self._running("short"))
        tell.confirm(
            f"{short.name} starts on {short.node}, as it will be gone in time. The long one would not:"
        )
        tell.quote(*self._event("NoRoom", "long"))

        tell.say("Skip an hour: the short job finishes, and then the backups.")
        self._finish("short", "backup")
        tell.expect("the large job to start", lambda: len(self._running("large")) == 3)
        tell.insist("the long job to wait", lambda: self._waiting("long"))
        tell.confirm("The large job starts on time, the moment that the backups end.")

    def _fill_a_quota(self) -> None:
        tell = self._tell
        tell.say("Those jobs run and finish, which empties the cluster.")
        self._finish("large")
        tell.expect("the long job to start", lambda: self._running("long"))
        self._finish("long")
        tell.say(f"{layout.ETL.path} has a max of {layout.ETL.max} cpu. It gets five pods of 2 cpu.")
        self._submit("report", 5, 2, layout.ETL)
        tell.expect("four report pods to start", lambda: len(self._running("report")) == 4)
        tell.confirm("Four start. The cluster has room for the fifth, but the queue has not.")

    def _explain_the_wait(self) -> None:
        tell = self._tell
        tell.say("The reason is an event on the pod, as `kubectl describe pod` shows it:")
        tell.quote(*self._event("OverQuota", "report"))
        tell.insist("one report pod to wait", lambda: len(self._waiting("report")) == 1)
        first, last = self._running("report")[0].name, self._waiting("report")[0].name
        tell.say(f"Now {first} finishes.")
        self._cluster.plane.kubelet.finish(first)
        [started] = tell.expect(f"{last} to start", lambda: self._running(last))
        tell.confirm(f"{last} takes the freed quota, and starts on {started.node}.")

    def _start_a_gang(self) -> None:
        tell = self._tell
        tell.say(f"A Job in {layout.ML.path} has three workers of 5 cpu. One annotation makes them a gang:")
        tell.quote(names.GANG, '"true"')
        pods: Json = {"cpu": 5, "memory": _MEMORY, "queue": layout.ML.path, "app": "train"}
        self._cluster.plane.client.create(build.job("train", 3, annotations={names.GANG: "true"}, **pods))
        tell.expect("the Job's pods", lambda: len(self._waiting("train")) == 3)
        tell.quote(*self._event("NoRoom", "train"))
        tell.insist("the whole gang to wait", lambda: len(self._waiting("train")) == 3)
        tell.confirm("No worker starts, so none sits idle on a node.")
        tell.say("Now the reports finish.")
        self._finish("report")
        tell.expect("the gang to start", lambda: len(self._running("train")) == 3)
        tell.confirm("All three workers start.")

    def _run_a_daemon_set(self) -> None:
        tell = self._tell
        tell.say(f"{layout.ML.path} borrows all that is left, for nine pods of 1 cpu.")
        self._submit("sweep", 9, 1, layout.ML)
        tell.expect("the cluster to fill", lambda: len(self._running("sweep")) == 9)
        tell.say("Every node is full. A DaemonSet of the same priority needs 1 cpu on each.")
        self._cluster.plane.client.create(build.daemon_set("agent", cpu=1))
        tell.expect("an agent on every node", lambda: len(self._running("agent")) == len(layout.NODES))
        self._report_victims(len(layout.NODES))
        tell.confirm("The DaemonSet (D) runs on every node, at the price of one small pod each.")

    def _reclaim_a_guarantee(self) -> None:
        tell, owed = self._tell, layout.WEB.guaranteed
        tell.say(f"{layout.WEB.path} is guaranteed {owed} cpu, and has none. It gets six pods of 1 cpu.")
        self._submit("shop", 6, 1, layout.WEB)
        tell.expect(f"{owed} shop pods to start", lambda: len(self._running("shop")) == owed)
        self._report_victims(owed)
        tell.insist("two shop pods to wait", lambda: len(self._waiting("shop")) == 2)
        tell.confirm(f"{layout.WEB.path} has its {owed} cpu and no more: two pods wait. The gang is whole.")

    def _report_victims(self, count: int) -> None:
        def fresh_victims() -> dict[str, str]:
            events = self._cluster.events("Preempted")
            fresh = {pod: message for pod, message in events.items() if pod not in self._victims}
            return fresh if len(fresh) >= count else {}

        victims = self._tell.expect(f"{count} victims to be told why they went", fresh_victims)
        self._victims.update(victims)
        self._tell.insist(f"exactly {count} victims", lambda: len(victims) == count)
        self._tell.insist("the gang to be spared", lambda: len(self._running("train")) == 3)
        self._tell.confirm(f"Usher evicts {list_names(sorted(victims))}, and tells each why:")
        self._tell.quote(*min(victims.items()))

    def _submit(
        self,
        app: str,
        count: int,
        cpu: int,
        queue: layout.DemoQueue,
        annotations: Json | None = None,
    ) -> None:
        for number in range(1, count + 1):
            pod = build.pod(
                f"{app}-{number}", cpu, _MEMORY, queue=queue.path, app=app, annotations=annotations
            )
            self._cluster.plane.client.create(pod)

    def _finish(self, *prefixes: str) -> None:
        for prefix in prefixes:
            for pod in self._running(prefix):
                self._cluster.plane.kubelet.finish(pod.name)

    def _event(self, reason: str, prefix: str) -> tuple[str, str]:
        def told() -> tuple[str, str] | None:
            events = self._cluster.events(reason)
            return next(((p.name, events[p.name]) for p in self._waiting(prefix) if p.name in events), None)

        return self._tell.expect(f"an event {reason} on a {prefix} pod", told)

    def _running(self, prefix: str) -> list[DemoPod]:
        return [pod for pod in self._tell.pods if pod.name.startswith(prefix) and pod.node]

    def _waiting(self, prefix: str) -> list[DemoPod]:
        return [pod for pod in self._tell.pods if pod.name.startswith(prefix) and not pod.node]


def _gang(cpu: int) -> Json:
    """The annotations of a gang of three."""
    groups = [{"name": "workers", "minMember": 3, "minResource": {"cpu": str(cpu), "memory": _MEMORY}}]
    return {names.TASK_GROUPS: orjson.dumps(groups).decode(), names.TASK_GROUP_NAME: "workers"}
