"""No tenant's pod can stall the rest."""

import orjson

from app.sandbox import build
from tests.bench import odd_pods
from tests.e2e.harness.figures import cores
from tests.e2e.harness.usher import queue, queues_file
from tests.e2e.harness.waiting import eventually


def test_a_plain_pod_binds_beside_pods_with_thousands_of_terms_also_after_a_restart(cluster):
    cluster.add_nodes(100)
    usher = cluster.start_usher(queues_file(queue("odd"), queue("plain")))
    odd = {"queue": "root.odd", "app": "odd"}
    terms = odd_pods.shunning(*(odd_pods.term(odd_pods.among("app", [f"a{i}"])) for i in range(5000)))
    cluster.add_pod("spread", **odd, **odd_pods.spread_constraints(1000, "key"))
    cluster.add_pod("terms", **odd, **terms)
    cluster.add_pod("born-bound", node="node-0", **odd, **terms)

    cluster.wait_bound(cluster.add_pod("before", queue="root.plain", app="before"))
    events = eventually(lambda: cluster.events("spread", "PastLimit"))
    assert "it has 1000 DoNotSchedule spread constraints, and the limit is 10" in events[0]["message"]

    usher.restart()
    cluster.wait_bound(cluster.add_pod("after", queue="root.plain", app="after"))
    cluster.wait_explained("terms", "it has 5000 required pod affinity and anti-affinity terms")
    assert sorted(cluster.bound()) == ["after", "before", "born-bound"]
    assert cores(usher.get("queue/root.odd")["allocatedResource"]) == 1


def test_pods_with_deep_or_broken_json_are_scheduled_and_charged_also_after_a_restart(cluster):
    cluster.add_node("n")
    usher = cluster.start_usher(queues_file(queue("odd", max=2), queue("plain")))
    fields = orjson.Fragment(b'{"f:\xff":' + b'{"f:a":' * 5000 + b"{}" + b"}" * 5001)
    entry = {"manager": "odd", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    odd = {"queue": "root.odd", "app": "odd"}
    for pod in (build.pod("born-bound", node="n", **odd), build.pod("deep", **odd)):
        pod["metadata"]["managedFields"] = [entry | {"fieldsV1": fields}]
        assert b'{"f:a":' * 50 in orjson.dumps(cluster.create(pod))
    cluster.wait_running("born-bound", "deep")

    usher.restart()
    third = cluster.add_pod("third", **odd)
    cluster.wait_bound(cluster.add_pod("after", queue="root.plain", app="after"))
    cluster.wait_explained(third, "root.odd")
    assert cores(usher.get("queue/root.odd")["allocatedResource"]) == 2
    cluster.delete("deep")
    cluster.wait_bound(third)
