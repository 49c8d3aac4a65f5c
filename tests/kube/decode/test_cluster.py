import pytest

from app.kube import decode
from app.model import names
from app.model.constraints import NodeTerm, Requirement, Selector, Taint
from tests.kube.decode.samples import EVERYTHING


def a_namespace(**annotations):
    written = {f"yunikorn.apache.org/namespace.{key.replace('_', '.')}": v for key, v in annotations.items()}
    return decode.decode_namespace({"metadata": {"name": "ns", "annotations": written}})


def test_node():
    node = decode.decode_node(EVERYTHING)
    assert node.capacity == {"cpu": 3900, "pods": 110}
    assert (node.taints, node.unschedulable) == ((Taint("gpu", "", "NoExecute"),), True)


@pytest.mark.parametrize(
    ("annotations", "quota", "faults"),
    [
        ({"quota": '{"cpu": "4", "memory": "1Ki", "gpu": "0"}'}, {"cpu": 4000, "memory": 1024, "gpu": 0}, 0),
        ({"quota": '{"vcore": "500m"}', "max_memory": "1"}, {"cpu": 500}, 0),
        ({"quota": '{"cpu": "0"}'}, {}, 0),
        ({"quota": '{"cpu": 4}'}, {}, 1),
        ({"quota": '{"cpu": "4", "memory": "lots"}', "max_cpu": "1"}, {}, 1),
        ({"quota": "cpu: 4"}, {}, 1),
        ({"max_cpu": "2", "max_memory": "x"}, {"cpu": 2000}, 1),
    ],
)
def test_namespace_quota(annotations, quota, faults):
    namespace = a_namespace(**annotations)
    assert (namespace.quota, len(namespace.faults)) == (quota, faults)


def test_other_namespace_annotations():
    full = a_namespace(guaranteed='{"cpu": "1"}', maxApps="3", enableYuniKorn="true", generateAppId="True")
    assert (full.guaranteed, full.max_applications) == ({"cpu": 1000}, 3)
    assert (full.enable_yunikorn, full.generate_app_id) == (True, False)
    poor = a_namespace(maxApps="-1")
    assert (poor.max_applications, poor.enable_yunikorn) == (0, None)
    assert poor.faults == ("yunikorn.apache.org/namespace.maxApps is ignored: '-1' is not a count",)


@pytest.mark.parametrize(("written", "expected"), [("false", False), ("False", True), ("", True)])
def test_priority_class(written, expected):
    priority_class = {"metadata": {"annotations": {names.ALLOW_PREEMPTION: written}}}
    assert decode.decode_priority_class(priority_class).allows_preemption is expected


def test_budget():
    assert decode.decode_budget(EVERYTHING).disruptions_allowed == 1
    behind = decode.decode_budget({**EVERYTHING, "metadata": {"generation": 3}, "spec": {}})
    assert (behind.disruptions_allowed, behind.selector) == (0, None)
    assert decode.decode_budget({"spec": {"selector": {}}}).selector == Selector()


def test_daemon_set_claim_and_volume():
    selector = decode.decode_daemon_set(EVERYTHING).selector
    assert selector.matches({"app": "web"})
    assert not selector.matches({"app": "web", "tier": "db"})
    claim = decode.decode_claim(EVERYTHING)
    assert (claim.namespace, claim.name, claim.volume, claim.deleting) == ("ns", "web-0", "pv", True)
    pinned = NodeTerm(fields=(Requirement("metadata.name", "In", ("n1",)),))
    assert decode.decode_volume(EVERYTHING).node_affinity == (pinned,)
    assert decode.decode_volume({}).node_affinity is None


def test_a_claim_is_bound_only_once_that_is_complete():
    completed = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": ""}}}
    phases = [decode.decode_claim(EVERYTHING | more).phase for more in ({}, completed)]
    assert phases == ["Pending", "Bound"]


def test_built_in_disks_count_as_their_csi_drivers():
    volume = decode.decode_volume({"spec": {"awsElasticBlockStore": {"volumeID": "vol-1"}}})
    assert volume.driver == decode.decode_storage_class(EVERYTHING).provisioner == "ebs.csi.aws.com"


def test_the_objects_of_csi_drivers():
    assert decode.decode_csi_node(EVERYTHING).limits == {"disks": 3}
    assert decode.decode_capacity(EVERYTHING).largest == 2**30
