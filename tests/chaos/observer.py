"""Records every change to pods, nodes and ConfigMaps, straight from the API server and without a gap."""

import threading
import time

from app.sandbox.errors import RequestFailed, SandboxError
from tests.chaos.world import World

# Served from etcd's own history, a watch can resume across a restart of the API server.
API_SERVER_ARGS = ["--watch-cache-sizes=pods#0,nodes#0,configmaps#0"]


class Observer:
    def __init__(self, client):
        self.events = []
        self.world = World()  # the latest
        self.deleted = set()  # UIDs
        self.gaps = []
        self._client = client
        self._lock = threading.Lock()
        self._stopped = False

    def __enter__(self):
        version = self._client.request("GET", "/api/v1/pods")["metadata"]["resourceVersion"]
        for kind in ("Pod", "Node", "ConfigMap"):
            threading.Thread(target=self._follow, args=(kind, version), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped = True

    def note(self, change, item):
        with self._lock:
            self.events.append((change, item))
            self.world = self.world.after(change, item)
            if change == "DELETED":
                self.deleted.add(item["metadata"]["uid"])

    def _follow(self, kind, version):
        while not self._stopped:
            try:
                for change, item in self._client.watch(kind, resourceVersion=version):
                    item["metadata"].pop("managedFields", None)
                    version = item["metadata"]["resourceVersion"]
                    self.note(change, item)
            except SandboxError as error:
                if isinstance(error, RequestFailed) and error.status == 410:
                    self.gaps.append(f"the observer lost its place in the watch on {kind}")
                    return
                time.sleep(0.2)
