"""From the route to a simulation."""

import json
from dataclasses import replace

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from app.config.loading import load_document
from app.kube import decode
from app.kube.decode import decode_pod
from app.model import names
from app.model.cluster import ServiceFacts, UnreadableKind
from app.model.constraints import NodeTerm, Requirement
from app.model.snapshot import End, Header, encode
from app.model.storage import CSI_NODES, ClaimFacts, VolumeFacts
from app.sandbox import build
from app.simulator.inputs.snapshots import read_snapshot
from app.web.api import snapshot
from app.web.api.status import Status
from tests.core.world import START, World
from tests.kube.decode import samples
from tests.simulator.builders import queue, queues

QUEUES = [queue("a"), queue("b")]
FAVOURING_B = queues(queue("a"), queue("b", guaranteed=4))

# Saved snapshots outlive releases. If this no longer reads, the format has changed and needs a new version.
VERSION_1 = """\
{"snapshot":{"version":1,"taken":1770000000,"queues":"partitions: [{name: default, queues: [{name: root, \
submitacl: '*', queues: [{name: a}]}]}]","scheduler_names":["yunikorn"],\
"gangs_enabled":true,"unique_app_ids":false}}
{"node":{"name":"n","capacity":{"cpu":2000,"pods":9},"labels":{"zone":"x"},"taints":[{"key":"k"}]}}
{"budget":{"namespace":"ns","name":"b","selector":{},"disruptions_allowed":1}}
{"pod":{"uid":"1","namespace":"ns","name":"p","created":1769999000,"request":{"cpu":1000,"pods":1},"node_name":"n",\
"receipt":{"queue":"root.a","app_id":"x","user":{"name":"ana"},"submitted":1769999000,"originator":true}}}
{"pod":{"uid":"2","namespace":"ns","name":"q","created":1769999990,"request":{"cpu":1000,"pods":1},\
"scheduler_name":"yunikorn","submission":{"app_id":"y","queue":"root.a"},"priority":3,\
"constraints":{"node_rules":{"tolerations":[{"key":"k"}]}},\
"gang":{"spec":{"groups":[{"name":"g","min_member":1,"request":{"cpu":1000,"pods":1}}]},"group":"g"}}}
{"end":{"pods":2}}
"""


def take(world):
    api = FastAPI()
    api.include_router(
        snapshot.create_router(Status(world.engine, load_document(json.dumps(queues(*QUEUES)))))
    )
    return TestClient(api).get("/usher/v1/snapshot")


@pytest.fixture
def world():
    world = World(*QUEUES).node("n", cpu=4)
    world.pods_of("old", 4, queue="a", labels={"tier": "web"})
    world.settle().pods_of("new", 4, queue="b")
    return world.settle()


def test_a_snapshot_goes_on_where_the_cluster_is(world, simulate, monkeypatch):
    monkeypatch.setattr(snapshot, "SLICE_SECONDS", 0)
    result = simulate(None, snapshot=take(world).content)
    assert (result["queues"]["root.a"]["running"], result["queues"]["root.b"]["waiting"]) == (4, 4)
    assert simulate(None, snapshot=take(world).content, duration="10m")["seconds"] == 1200
    assert simulate("1:cpu=3", snapshot=take(world).content)["queues"]["root.b"]["running"] == 3


@pytest.mark.parametrize("allowed", [0, 1, 4])
def test_a_change_evicts_as_many_as_the_budget_allows(world, simulate, allowed):
    world.budget("web", allowed, tier="web")
    outcome = simulate(None, snapshot=take(world).content, change_to=FAVOURING_B)
    assert {victim["pod"] for victim in outcome["would_evict"]} == {
        f"default/old{3 - i}" for i in range(allowed)
    }


def test_of_pods_created_in_one_second_the_last_to_be_bound_is_the_victim(simulate):
    world = World(*QUEUES).node("n", cpu=3)
    for name in ("a", "b", "m"):
        world.pod(name, queue="a", app="one", created=START - 1)
        world.run(1)
    world.pod("new", queue="b")
    outcome = simulate(None, snapshot=take(world.settle()).content, change_to=FAVOURING_B)
    assert [victim["pod"] for victim in outcome["would_evict"]] == ["default/m"]


def test_volumes_keep_their_node_affinity(world, simulate):
    world.put(ClaimFacts("default", "data", "disk"))
    world.put(VolumeFacts("disk", (NodeTerm((Requirement("zone", "In", ("far",)),)),)))
    world.pod("db", queue="a", claims=("data",))
    [stuck] = simulate("1:cpu=64", snapshot=take(world.settle()).content)["unstarted"]
    assert "VolumeBinding" in stuck["reason"]


def test_every_kind_of_storage_survives_the_format(world, save):
    decoders = ("claim", "volume", "storage_class", "csi_node", "csi_driver", "capacity")
    objects = [getattr(decode, f"decode_{kind}")(samples.EVERYTHING) for kind in decoders]
    for facts in (*objects, off := UnreadableKind(CSI_NODES, "forbidden", START)):
        world.put(facts)
    read = read_snapshot(save(take(world).content), None).objects
    assert [facts for facts in (*objects, off) if facts not in read] == []


def test_services_and_replicas_survive_the_format(world, save):
    service = world.put(ServiceFacts("default", "web", {"tier": "web"}))
    world.pod("web", queue="a", replica=True)
    scenario = read_snapshot(save(take(world).content), None)
    assert service in scenario.objects
    assert b'"replica":true' in take(world).content


def test_claims_of_the_first_release_are_usable_without_their_classes_and_volumes(simulate):
    """It left out each volume that has no node affinity, and kept only a claim's name and volume."""
    claims = (
        '{"claim":{"namespace":"ns","name":"bound","volume":"left-out"}}\n'
        '{"claim":{"namespace":"ns","name":"unbound"}}\n'
        '{"claim":{"namespace":"ns","name":"zonal","volume":"v"}}\n'
        '{"volume":{"name":"v","node_affinity":[{"labels":[{"key":"zone","operator":"In","values":["x"]}]}]}}\n'
    )
    old = VERSION_1.replace('{"budget"', claims + '{"budget"')
    old = old.replace('"priority":3', '"claims":["bound","unbound","zonal"],"priority":3')
    assert simulate(None, snapshot=old)["queues"]["root.a"]["running"] == 2
    elsewhere = old.replace('"values":["x"]', '"values":["y"]')
    assert simulate(None, snapshot=elsewhere)["queues"]["root.a"]["running"] == 1


def test_it_holds_no_environment_annotation_or_secret(world):
    groups = [{"name": "g", "minMember": 1, "minResource": {"cpu": "1"}, "annotations": {"token": "hunter2"}}]
    annotations = {names.TASK_GROUPS: json.dumps(groups), names.TASK_GROUP_NAME: "g", "password": "hunter2"}
    pod = build.pod(
        "discreet", queue="root.a", annotations=annotations, imagePullSecrets=[{"name": "hunter2"}]
    )
    pod["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    world.engine.pod_seen(decode_pod(pod)._replace(uid="discreet"), world.now)
    text = take(world).text
    assert "min_member" in text
    assert "hunter2" not in text


def test_it_is_refused_until_the_cluster_is_read(world):
    world.engine.state.status.ready = False
    assert take(world).status_code == 503


def test_a_pod_with_every_constraint_survives_the_format(save):
    pod = decode_pod(samples.EVERYTHING)
    header = Header(1, 1.8e9, json.dumps(queues()), (), gangs_enabled=True, unique_app_ids=False)
    [job] = read_snapshot(save(b"".join(map(encode, (header, pod, End(1))))), None).present
    for field in ("request", "labels", "constraints", "claims", "submission", "receipt", "priority"):
        assert getattr(job.template, field) == getattr(pod, field)
    assert job.template.gang.spec.groups == tuple(
        replace(group, template={}) for group in pod.gang.spec.groups
    )


def test_version_one_still_reads(simulate):
    a = simulate(None, snapshot=VERSION_1)["queues"]["root.a"]
    assert (a["running"], a["wait"]["max"]) == (2, 10)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VERSION_1.rsplit('{"end"')[0], ": the snapshot is incomplete"),
        (VERSION_1[:-40], ":5: this is not a snapshot from /usher/v1/snapshot, or it was cut short"),
        (VERSION_1.replace('"version":1', '"version":2'), ":1: the snapshot has version '2'"),
        (VERSION_1.replace("2000", '"many"'), ":2: node 'capacity.cpu': Input should be a valid integer"),
        (VERSION_1.replace("2000", "-1"), ":2: the node has an amount"),
        (VERSION_1.replace('{"pod":{', '{"pod":{"nodeName":"n",'), ":4: pod 'nodeName': Extra inputs"),
        ('{"detail": "still reading the cluster"}', ":1: this is not a snapshot"),
    ],
    ids=lambda value: value[:25],
)
def test_a_faulty_snapshot_is_refused(usher, save, content, message):
    ran = usher("--snapshot", path := save(content))
    assert ran.exit_code == 1
    assert ran.stderr.startswith(path + message)
