import json
from dataclasses import replace

import pytest

from app.config.settings import Settings
from app.kube.decode import decode_pod
from app.kube.encode import placeholder_manifest, receipt_annotations
from app.model import names
from app.model.instructions import CreatePlaceholder
from app.model.pod import GangMarks, Receipt, Submission, User
from tests.kube.decode.samples import FULL_GROUP, a_group, a_pod


def creation(group):
    annotations = {names.TASK_GROUPS: json.dumps([group]), names.GANG_PARAMETERS: "gangSchedulingStyle=Hard"}
    owner = decode_pod(a_pod(annotations=annotations, imagePullSecrets=[{"name": "pull"}]))._replace(uid="u1")
    spec = owner.gang.spec
    pod = owner._replace(
        name="tg-1",
        labels=spec.groups[0].labels,
        scheduler_name="yunikorn",
        priority_class="high",
        submission=Submission("not a label!", "root.a"),
        gang=GangMarks(spec, "workers", placeholder=True, deadline=1767225600.25),
    )
    return CreatePlaceholder(pod, spec.groups[0], spec, owner)


def test_a_receipt_reads_back():
    receipt = Receipt("root.a", "app", User('o"neil', ("dev", "ops")), 1767225600.125, originator=True)
    assert decode_pod(a_pod(annotations=receipt_annotations(receipt), nodeName="n1")).receipt == receipt


def test_a_placeholder_reads_back_as_it_was_planned():
    instruction = creation({**FULL_GROUP, "minResource": {"vcore": 1.5, "example.com/gpu": 1}})
    manifest = json.loads(json.dumps(placeholder_manifest(instruction, Settings())))
    group = instruction.group
    assert decode_pod(manifest) == instruction.pod._replace(
        owner="u1",
        owner_kind="Pod",
        uid="",
        request={"cpu": 1500, "example.com/gpu": 1, "pods": 1},
        constraints=group.constraints,
        pinned_node="n1",
    )
    assert manifest["metadata"]["annotations"]["note"] == "x"
    (owner,) = manifest["metadata"]["ownerReferences"]
    assert (owner["uid"], owner["blockOwnerDeletion"]) == ("u1", False)


@pytest.mark.parametrize(
    ("requests", "raised"),
    [
        ({"cpu": "1m", "memory": "1M"}, {"memory": "32Mi"}),
        ({"ephemeral-storage": "1Ki", "example.com/gpu": "1"}, {"ephemeral-storage": "1Mi"}),
        ({"memory": "1Gi", "ephemeral-storage": "2M"}, {}),
    ],
)
def test_a_placeholders_limits_are_its_requests_but_enough_to_run_in(requests, raised):
    [container] = placeholder_manifest(creation(a_group(minResource=requests)), Settings())["spec"][
        "containers"
    ]
    assert container["resources"] == {"requests": requests, "limits": requests | raised}


def test_a_group_cannot_have_usher_write_trusted_annotations():
    forged = {
        names.USER_INFO: '{"user": "admin"}',
        names.CHARGED_QUEUE: "root.b",
        names.GANG_OUTCOME: "started",
    }
    manifest = placeholder_manifest(creation(a_group(annotations=forged)), Settings())
    assert not forged.keys() & manifest["metadata"]["annotations"].keys()


def test_only_the_ids_that_are_set_reach_the_security_context():
    settings = replace(Settings(), placeholder_run_as_user=1000)
    assert placeholder_manifest(creation(a_group()), settings)["spec"]["securityContext"] == {
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
        "runAsUser": 1000,
    }
