"""The real programs behind the demo, and what the API server says of their work.

The demo learns nothing from Usher itself: it sees only the pods and events that kubectl would.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import urllib3
import yaml

from app.config.scheduler import scheduler_configuration
from app.model import names
from app.model.quantity import parse_quantity
from app.model.resources import CPU
from app.sandbox import build
from app.sandbox.client import Json
from app.sandbox.demo import layout
from app.sandbox.errors import SandboxError
from app.sandbox.plane import ControlPlane
from app.sandbox.process import LOOPBACK, free_port

# With -P, a folder named `app` in the working directory cannot stand in for the package.
_USHER = (sys.executable, "-P", "-c", "from app.cli.main import main; main()")
_CONTROLLERS = ("daemonset", "deployment", "replicaset", "job", "garbagecollector")


class DemoPod(NamedTuple):
    name: str
    queue: str
    cpu: int  # whole cores
    node: str


class DemoCluster:
    def __init__(self, plane: ControlPlane, report: Callable[[str], None]) -> None:
        self.plane = plane
        self.queues_path = plane.directory / "queues.yaml"
        self.queues_path.write_text(yaml.safe_dump(layout.queues_file(), sort_keys=False))
        plane.client.create_all(build.node(name, layout.NODE_CPU, "32Gi") for name in layout.NODES)

        report("Starting Usher and kube-scheduler")
        extender, api = (f"{LOOPBACK}:{free_port()}" for _ in range(2))
        self.url = f"http://{api}"
        files = (f"--kubeconfig={plane.kubeconfig}", f"--queues={self.queues_path}")
        listeners = (f"--extender-listen={extender}", f"--api-listen={api}")
        # The Kubernetes client copies the CA to a temporary file, which a killed process leaves behind.
        usher = plane.run([*_USHER, "serve", *files, *listeners], {"TMPDIR": str(plane.directory)})
        usher.name = "usher serve"
        self.log_path = usher.log_path
        scheduler = plane.start_scheduler(scheduler_configuration(f"http://{extender}", lease=None))
        controllers = plane.start_controllers(*_CONTROLLERS)
        usher.wait_until(self._is_ready)
        self._programs = (plane.etcd, plane.api_server, usher, scheduler, controllers)

    def check_programs(self) -> None:
        for program in self._programs:
            if not program.running:
                raise SandboxError(f"{program.name} ended with status {program.exit_code}:\n{program.tail()}")

    def pods(self) -> list[DemoPod]:
        """Those that wait or take room, by name."""
        alive = "status.phase!=Succeeded,status.phase!=Failed"
        return [_read(pod) for pod in self.plane.client.items("Pod", "default", fieldSelector=alive)]

    def events(self, reason: str) -> dict[str, str]:
        """The latest message with this reason, by pod name."""
        events = self.plane.client.items("Event", "default", fieldSelector=f"reason={reason}")
        events.sort(key=lambda event: event["metadata"]["creationTimestamp"])
        return {event["involvedObject"]["name"]: event["message"] for event in events}

    def _is_ready(self) -> bool:
        try:
            return urllib3.request("GET", f"{self.url}/readyz", retries=False, timeout=5).status == 200
        except urllib3.exceptions.HTTPError:
            return False


def _read(pod: Json) -> DemoPod:
    metadata, spec = pod["metadata"], pod["spec"]
    cpu = spec["containers"][0]["resources"].get("requests", {}).get(CPU, 0)
    queue = metadata.get("labels", {}).get(names.QUEUE, "")
    return DemoPod(metadata["name"], queue, parse_quantity(CPU, cpu) // 1000, spec.get("nodeName", ""))
