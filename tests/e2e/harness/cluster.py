"""What a scenario does to a cluster, and what it then expects of it.

Wherever a pod is meant, give its manifest, its name or `namespace/name`. Where several are, lists do too.
"""

from app.sandbox import build
from app.sandbox.client import ignoring
from app.sandbox.errors import RequestFailed
from app.sandbox.process import free_port
from tests.e2e.harness.usher import Usher, scheduler_config
from tests.e2e.harness.waiting import TIMEOUT, consistently, eventually


class SharedScheduler:
    """A kube-scheduler that lasts from test to test, since only the Usher behind its port must be new."""

    def __init__(self, plane):
        self.extender_port = free_port()
        self.process = None
        self._plane = plane

    def start(self):
        if self.process:
            self.process.thaw()
        if not (self.process and self.process.running):
            config = scheduler_config(self.extender_port, "--no-leader-elect")
            self.process = self._plane.start_scheduler(config)

    def stop(self):
        if self.process:
            self.process.kill()

    def restart(self):
        self.stop()
        self.start()


class Cluster:
    def __init__(self, plane, scheduler):
        self.plane = plane
        self.client = plane.client
        self.kubelet = plane.kubelet
        self.scheduler = scheduler
        self.ushers = []
        self.processes = []  # end with the test
        self._namespaces = {"default", "kube-system"}
        self._priorities = set()

    # Programs

    def start_usher(self, queues=None, args=(), *, scheduler=True, wait=True, **options):
        """Run Usher, and the shared scheduler beside it. With `scheduler=False`, that one is stopped."""
        options.setdefault("extender_port", self.scheduler.extender_port if scheduler else None)
        usher = Usher(self.plane, queues, args, **options)
        self.ushers.append(usher)
        if not scheduler:
            self.scheduler.stop()
        usher.start(wait)
        if scheduler:
            self.scheduler.start()
        return usher

    def start_scheduler(self, config, kubeconfig=None):
        """A scheduler of this test's own, in place of the shared one."""
        self.scheduler.stop()
        self.processes.append(self.plane.start_scheduler(config, kubeconfig))
        return self.processes[-1]

    def start_controllers(self, *names, **options):
        self.processes.append(self.plane.start_controllers(*names, **options))
        return self.processes[-1]

    # Objects

    def create(self, manifest):
        """Create anything, and its namespace if need be."""
        self._ensure_namespace(manifest["metadata"].get("namespace", "default"))

        def attempt():
            try:
                return self.client.create(manifest)
            except RequestFailed as error:
                # Admission learns of a new class a moment late.
                assert "no PriorityClass with name" not in error.message
                raise

        return eventually(attempt, timeout=10)

    def add_namespace(self, name, **options):
        self._namespaces.add(name)
        return self.client.apply(build.namespace(name, **options))

    def add_node(self, name, cpu=4, **options):
        return self.create(build.node(name, cpu, **options))

    def add_nodes(self, count, cpu=4, prefix="node", **options):
        """Returns their names: `node-0` and so on."""
        nodes = self.client.create_all(build.node(f"{prefix}-{i}", cpu, **options) for i in range(count))
        return [node["metadata"]["name"] for node in nodes]

    def add_pod(self, name, cpu=1, **options):
        """Takes the options of `build.pod`, and `priority` as a number."""
        return self.create(build.pod(name, cpu, **self._with_priority_class(**options)))

    def add_pods(self, prefix, count, cpu=1, **options):
        """`prefix-0` and so on, in a parallel burst."""
        options = self._with_priority_class(**options)
        pods = [build.pod(f"{prefix}-{i}", cpu, **options) for i in range(count)]
        return [*map(self.create, pods[:1]), *self.client.create_all(pods[1:])]

    def add_daemon_pod(self, name, node, cpu=1, **options):
        """A pod that requires `node`, owned by a real DaemonSet of the same name."""
        owner = self.create(build.daemon_set(name, cpu=cpu, **self._with_priority_class(**options)))
        return self.create(build.daemon_pod(owner, node, name))

    def delete(self, *pods, **options):
        for name, namespace in _keys(pods):
            self.client.delete("Pod", name, namespace, **options)

    def finish(self, *pods, phase="Succeeded"):
        for name, namespace in _keys(pods):
            self.kubelet.finish(name, namespace, phase)

    # Looking

    def pod(self, pod):
        """As it is now, or None if it is gone."""
        return self.client.find("Pod", *_key(pod))

    def pods(self, namespace=None, **query):
        return self.client.items("Pod", namespace, **query)

    def node_of(self, pod):
        return (self.pod(pod) or {"spec": {}})["spec"].get("nodeName")

    def bound(self, prefix=""):
        """Name to node, for the pods that take room: bound and not finished."""
        taking_room = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        nodes = {p["metadata"]["name"]: p["spec"]["nodeName"] for p in self.pods(fieldSelector=taking_room)}
        return {name: node for name, node in nodes.items() if name.startswith(prefix)}

    def is_untouched(self, pod):
        """It exists, and nobody has asked for it to go."""
        current = self.pod(pod)
        return current is not None and "deletionTimestamp" not in current["metadata"]

    def events(self, pod, reason=None):
        name, namespace = _key(pod)
        events = self.client.items("Event", namespace, fieldSelector=f"involvedObject.name={name}")
        return [event for event in events if reason in (None, event.get("reason"))]

    def explanation(self, pod):
        """What `kubectl describe pod` would say of it: the messages of its conditions and events."""
        conditions = (self.pod(pod) or {"status": {}})["status"].get("conditions", [])
        return "\n".join(item["message"] for item in conditions + self.events(pod) if item.get("message"))

    # Expecting

    def wait_bound(self, *pods, timeout=TIMEOUT):
        """Returns the node of a single pod, and a list of nodes for several or for a list."""
        nodes = [
            eventually(lambda pod=pod: self.node_of(pod), timeout, f"{_key(pod)[0]} to be bound")
            for pod in _flat(pods)
        ]
        return nodes[0] if len(pods) == 1 and isinstance(pods[0], str | dict) else nodes

    def wait_bound_count(self, count, prefix="", timeout=TIMEOUT, settle=1.0):
        """Exactly `count` pods get bound, and no more follow. Returns them as `bound` does."""
        eventually(lambda: len(self.bound(prefix)) >= count, timeout, f"{count} pods {prefix}* to be bound")
        consistently(lambda: len(self.bound(prefix)) == count, settle, f"just {count} pods {prefix}* bound")
        return self.bound(prefix)

    def wait_running(self, *pods, timeout=TIMEOUT):
        for pod in _flat(pods):
            self.wait_phase(pod, "Running", timeout)

    def wait_phase(self, pod, phase, timeout=TIMEOUT):
        def reached():
            return (current := self.pod(pod)) and current["status"]["phase"] == phase

        eventually(reached, timeout, f"{_key(pod)[0]} to be {phase}")

    def wait_gone(self, *pods, timeout=TIMEOUT):
        for pod in _flat(pods):
            eventually(lambda pod=pod: self.pod(pod) is None, timeout, f"{_key(pod)[0]} to go")

    def wait_explained(self, pod, *phrases, timeout=TIMEOUT):
        def explained():
            text = self.explanation(pod)
            assert all(phrase in text for phrase in phrases), f"Expected {phrases} in:\n{text}"
            return text

        return eventually(explained, timeout, f"{_key(pod)[0]} to be explained")

    def stays_pending(self, *pods, seconds=1.5):
        def pending():
            for pod in _flat(pods):
                assert (current := self.pod(pod)), f"{_key(pod)[0]} is gone"
                assert "nodeName" not in current["spec"], f"{_key(pod)[0]} was bound"
            return True

        consistently(pending, seconds)

    def stays_untouched(self, *pods, seconds=1.5):
        def untouched():
            for pod in _flat(pods):
                assert self.is_untouched(pod), f"{_key(pod)[0]} was evicted or deleted"
            return True

        consistently(untouched, seconds)

    # The fixture's own

    def report(self):
        """Titled sections to show beside a failure."""
        for usher in self.ushers:
            yield "Usher's log", "\n".join(usher.log().splitlines()[-80:])
        for process in filter(None, [self.scheduler.process, *self.processes]):
            yield f"{process.name}'s log", process.tail(10)
        if self.plane.api_server.running:
            yield "Pods", "\n".join(map(self._describe, self.pods()[:40]))

    def stop_programs(self):
        for process in [*self.processes, *(run for usher in self.ushers for run in usher.runs)]:
            process.kill()
        for usher in self.ushers:
            usher.http.close()
        self.plane.api_server.thaw()
        if not self.plane.api_server.running:
            self.plane.start_api_server()
            self.scheduler.stop()  # its watches would take long to come back

    def _describe(self, pod):
        last_word = self.explanation(pod).rpartition("\n")[2]
        return f"{pod['metadata']['name']} {pod['status']['phase']} {pod['spec'].get('nodeName')} {last_word}"

    def _ensure_namespace(self, name):
        if name not in self._namespaces:
            with ignoring(409):
                self.client.create(build.namespace(name))
            self._namespaces.add(name)

    def _with_priority_class(self, priority=None, **options):
        if priority is None:
            return options
        if priority not in self._priorities:
            self.client.create(build.priority_class(f"priority-{priority}", priority))
            self._priorities.add(priority)
        return {"priorityClassName": f"priority-{priority}", **options}


def _key(pod):
    if isinstance(pod, dict):
        return pod["metadata"]["name"], pod["metadata"].get("namespace", "default")
    namespace, _, name = pod.rpartition("/")
    return name, namespace or "default"


def _flat(pods):
    return [pod for item in pods for pod in ([item] if isinstance(item, str | dict) else item)]


def _keys(pods):
    return map(_key, _flat(pods))
