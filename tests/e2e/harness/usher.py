"""The real `usher` command, run as a user would run it."""

import functools
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx

from app.sandbox import build
from app.sandbox.process import LOOPBACK, free_port
from tests.e2e.harness.waiting import eventually

USHER = Path(sys.executable).with_name("usher")
FREQUENT_CHECKS = {"health.checkInterval": "200ms"}  # so that a short test can meet drift


@functools.cache
def scheduler_config(extender_port, *args):
    command = [USHER, "scheduler-config", "--extender-url", f"http://{LOOPBACK}:{extender_port}", *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def queues_file(*children, **partition):
    """A whole configuration whose root, open to everyone, has these child queues."""
    root = {"name": "root", "submitacl": "*", "queues": list(children)}
    return {"partitions": [{"name": "default", "queues": [root], **partition}]}


def queue(name, *children, max=None, guaranteed=None, **fields):
    """`max` and `guaranteed` are mappings of resources, or bare numbers of cores."""
    resources = {
        key: amounts if isinstance(amounts, dict) else {"vcore": f"{round(amounts * 1000)}m"}
        for key, amounts in [("max", max), ("guaranteed", guaranteed)]
        if amounts is not None
    }
    parts = {"resources": resources, "queues": list(children)}
    return {"name": name, **{key: part for key, part in parts.items() if part}, **fields}


def as_config_map(queues, settings):
    data = {"queues.yaml": json.dumps(queues), **settings}
    return json.dumps(build.manifest("ConfigMap", "yunikorn-configs", data=data))


class Usher:
    """One `usher serve`. Its addresses and its queues file stay the same across restarts."""

    settings = FREQUENT_CHECKS

    def __init__(self, plane, queues=None, args=(), kubeconfig=None, extender_port=None, env=None):
        self.extender_port = extender_port or free_port()
        self.api_port = free_port()
        self.extender_url = f"http://{LOOPBACK}:{self.extender_port}"
        self.api_url = f"http://{LOOPBACK}:{self.api_port}"
        self.queues_path = plane.new_file("queues.yaml")
        self.http = httpx.Client(base_url=self.api_url, timeout=40, trust_env=False)
        self.runs = []
        self.check_health = True
        self._plane = plane
        self._env = env
        self._command = [
            *(USHER, "serve", "--kubeconfig", kubeconfig or plane.kubeconfig),
            *("--extender-listen", f"{LOOPBACK}:{self.extender_port}"),
            *("--api-listen", f"{LOOPBACK}:{self.api_port}"),
            *map(str, args),
        ]
        if queues is not None:
            self.write_queues(queues)
            self._command += ["--queues", self.queues_path]

    @property
    def process(self):
        return self.runs[-1]

    def start(self, wait=True):
        self.runs.append(self._plane.run(self._command, self._env))
        if wait:
            self.process.wait_until(self.is_ready)
        return self

    def kill(self):
        self.process.kill()

    def stop(self):
        """SIGTERM. Returns the exit status."""
        return self.process.stop()

    def restart(self):
        self.kill()
        return self.start()

    def is_ready(self):
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def write_queues(self, queues):
        """Replace the file at a stroke: with text, or with a ConfigMap that holds a dict as JSON."""
        draft = self.queues_path.with_suffix(".new")
        draft.write_text(queues if isinstance(queues, str) else as_config_map(queues, self.settings))
        draft.replace(self.queues_path)

    def get(self, path, **params):
        """The JSON of a successful GET. A relative path starts from the default partition."""
        path = path if path.startswith("/") else f"/ws/v1/partition/default/{path}"
        response = self.http.get(path, params=params or None)
        assert response.status_code == 200, f"GET {path}: {response.status_code} {response.text}"
        return response.json()

    def webhook(self, verb, body):
        """Post a dict, or raw bytes, as the scheduler would. Returns the response."""
        content = body if isinstance(body, bytes) else json.dumps(body)
        headers = {"Content-Type": "application/json"}
        return self.http.post(f"{self.extender_url}/{verb}", content=content, headers=headers)

    def log(self):
        return "\n".join(run.log() for run in self.runs)

    def assert_sound(self):
        assert "Traceback (most recent call last)" not in self.log(), "Usher logged a traceback"
        if self.check_health and self.process.running:
            asked_at = time.time()
            if "health.checkInterval: 200ms" in self.http.get("/ws/v1/config").text:
                eventually(lambda: self._checked_at() > asked_at, what="a fresh self-check")
            eventually(self._assert_healthy, timeout=10)

    def _checked_at(self):
        return float(re.search(r"^usher_self_check_\S+ (.*)", self.http.get("/metrics").text, re.M)[1])

    def _assert_healthy(self):
        response = self.http.get("/ws/v1/scheduler/healthcheck")
        assert response.json().get("Healthy") is True, f"Usher is not healthy: {response.text}"
        return True
