"""For seeded random nodes and pods, the real scheduler offers exactly the nodes that Usher passes."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from app.config.scheduler import scheduler_configuration
from app.core.nodes.cache import NodeCache
from app.kube import decode
from app.model.refusals import ClaimProblem, Predicate
from app.sandbox import build
from tests.core.nodes import random_objects
from tests.e2e.harness import storage
from tests.e2e.harness.waiting import eventually

NODES = [f"n{i}" for i in range(30)]  # under 100, or the scheduler would offer only a sample
RESIDENTS = 50
PROBES = 160
STORAGE_PREDICATES = {predicate for predicate in Predicate if "Volume" in predicate}


class Recorder(BaseHTTPRequestHandler):
    """A filter that notes what it is offered and refuses it all, so the cluster never changes."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.offers[request["Pod"]["metadata"]["name"]] = set(request["NodeNames"])
        refused = dict.fromkeys(request["NodeNames"], "only looking")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"NodeNames": [], "FailedAndUnresolvableNodes": refused}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def recorder():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.offers = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def recording_config(port):
    config = scheduler_configuration(f"http://127.0.0.1:{port}", ["default-scheduler"], lease=None)
    config["profiles"][0]["plugins"] = {"postFilter": {"disabled": [{"name": "*"}]}}
    for verb in ("prioritizeVerb", "bindVerb", "preemptVerb"):
        del config["extenders"][0][verb]
    return config | {"podInitialBackoffSeconds": 300, "podMaxBackoffSeconds": 300}


def add_bound_claim(client, namespace, term):
    common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "claimRef": {"namespace": namespace, "name": "data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    client.create(build.manifest("PersistentVolume", namespace, None, spec=common | volume))
    spec = common | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": namespace}
    claim = build.manifest("PersistentVolumeClaim", "data", namespace, spec=spec)
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    client.create(claim)


def populate(cluster, rng):
    client = cluster.client
    in_zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["x"]}]}
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [NODES[0]]}]}
    for name, term in zip(random_objects.NAMESPACES, [in_zone, by_name, in_zone | by_name], strict=True):
        client.create(random_objects.namespace(rng, name))
        add_bound_claim(client, name, term)
    nodes = [random_objects.node(rng, name) for name in NODES]
    nodes[-1]["spec"]["unschedulable"] = True
    client.create_all(nodes)

    residents = [random_objects.pod(rng, f"resident-{i}", NODES, resident=True) for i in range(RESIDENTS)]
    for pod in residents:
        pod["spec"]["nodeName"] = rng.choice(NODES)
    client.create_all(residents)
    for pod in residents[::5]:
        cluster.kubelet.linger(pod["metadata"]["name"], pod["metadata"]["namespace"])
        cluster.delete(pod)

    probes = [random_objects.pod(rng, f"probe-{i}", NODES) for i in range(PROBES)]
    for pod in probes[::10]:
        pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    client.create_all(probes)


def try_probes(cluster, recorder):
    scheduler = cluster.start_scheduler(recording_config(recorder.server_port))

    def all_tried():
        probes = cluster.pods(fieldSelector="spec.nodeName=")
        return all(pod["status"].get("conditions") for pod in probes) and probes

    probes = eventually(all_tried, 120, "every probe to be tried")
    scheduler.kill()
    return probes


def read_cache(client):
    cache = NodeCache()
    for kind, read, keep in [
        ("Node", decode.decode_node, cache.set_node),
        ("Namespace", decode.decode_namespace, cache.set_namespace),
        ("PersistentVolume", decode.decode_volume, cache.storage.put),
        ("PersistentVolumeClaim", decode.decode_claim, cache.storage.put),
        ("StorageClass", decode.decode_storage_class, cache.storage.put),
        ("CSINode", decode.decode_csi_node, cache.storage.put),
        ("CSIDriver", decode.decode_csi_driver, cache.storage.put),
        ("CSIStorageCapacity", decode.decode_capacity, cache.storage.put),
    ]:
        for item in client.items(kind):
            keep(read(item))
    for pod in map(decode.decode_pod, client.items("Pod", fieldSelector="spec.nodeName!=")):
        cache.seat(pod, pod.node_name)
    return cache


def selects_unlabelled_namespaces(pod):
    """Kubernetes 1.34 takes such a selector to match every namespace. Usher keeps the documented meaning.

    https://github.com/kubernetes/kubernetes/issues/141526
    """
    selectors = [term.namespace_selector for term in pod.constraints.affinity + pod.constraints.anti_affinity]
    return any(selector and selector.requirements and selector.matches({}) for selector in selectors)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_scheduler_offers_exactly_the_nodes_that_pass(cluster, recorder, seed):
    cluster.scheduler.stop()
    populate(cluster, random.Random(seed))
    probes = try_probes(cluster, recorder)
    cache = read_cache(cluster.client)
    minor = int(cluster.client.request("GET", "/version")["minor"])
    failed, disputes = set(), []
    for manifest in probes:
        probe = decode.decode_pod(manifest)
        if minor >= 34 and selects_unlabelled_namespaces(probe):
            continue
        offered = recorder.offers.get(probe.name, set())  # filter is not called when no node passes
        results = {name: cache.check(probe, name) for name in NODES}
        if disputed := {
            name: result for name, result in results.items() if bool(result) == (name in offered)
        }:
            disputes.append(
                f"{probe.full_name} {dict(probe.labels)} {probe.constraints}: Usher says {disputed}"
            )
        assert set(cache.fitting(probe)) == {name for name in NODES if results[name] is None}
        failed |= {failure.predicate for failure in results.values() if failure}

    assert not disputes, "\n".join(disputes)
    assert len(probes) == PROBES
    assert len(recorder.offers) > PROBES / 2
    # A pod that names its node is never scheduled. Devices and flavors have tests of their own.
    elsewhere = {Predicate.NODE_NAME, Predicate.DYNAMIC_RESOURCES, Predicate.FLAVOR}
    assert failed == set(Predicate) - elsewhere - (STORAGE_PREDICATES - {Predicate.VOLUME_BINDING})


@pytest.mark.parametrize("seed", [1, 2])
def test_the_scheduler_offers_exactly_the_nodes_that_storage_allows(cluster, recorder, seed):
    cluster.scheduler.stop()
    storage.populate(cluster.client, random.Random(seed), NODES, PROBES)
    probes = try_probes(cluster, recorder)
    cache = read_cache(cluster.client)
    failed, problems, disputes = set(), set(), []
    for probe in map(decode.decode_pod, probes):
        obstacle = cache.storage.obstacle(probe)
        results = {name: obstacle or cache.check(probe, name) for name in NODES}
        passing = {name for name in NODES if results[name] is None}
        if disputed := passing ^ recorder.offers.get(probe.name, set()):
            disputes.append(f"{cache.storage.needs(probe)}: Usher says {[(n, results[n]) for n in disputed]}")
        if obstacle:
            problems.add(obstacle.problem)
        else:
            assert set(cache.fitting(probe)) == passing
            failed |= {failure.predicate for failure in results.values() if failure}

    assert not disputes, "\n".join(disputes)
    assert len(recorder.offers) > PROBES / 3
    assert (failed, problems) == (STORAGE_PREDICATES, set(ClaimProblem))
