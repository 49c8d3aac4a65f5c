import pytest

from app.kube.decode import decode_pod
from app.kube.decode.attempts import decode_attempt
from app.model import names

PREEMPTION = " preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."
UNBOUND = "pod has unbound immediate PersistentVolumeClaims"


@pytest.mark.parametrize(
    ("reasons", "cause", "storage_cause"),
    [
        ("1 Insufficient nvidia.com/gpu, 2 node(s) had untolerated taint {example.com/a: b}", "", ""),
        ("1 Too many pods, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]", "", ""),
        ('persistentvolumeclaim "data" not found', "", ""),
        (UNBOUND, "", UNBOUND),
        ("1 Insufficient cpu, 2 node(s) exceed max volume count", "", "node(s) exceed max volume count"),
        ("1 Insufficient cpu, 2 cannot allocate all claims", "", ""),
        ('could not find ResourceClaim "default/gpu-1"', "", ""),
        ("PVC ns/p-0 was not created for pod ns/p", "PVC was not created for pod", ""),
        (f"1 {names.REFUSAL_PREFIX}over quota, 2 cannot allocate all claims", "", ""),
    ],
)
def test_a_cause_is_what_usher_could_not_have_found(reasons, cause, storage_cause):
    for ending in ("", PREEMPTION):
        message = f"0/3 nodes are available: {reasons}.{ending}"
        attempt = decode_attempt("Unschedulable", message)
        assert (attempt.cause, attempt.storage_cause) == (cause, storage_cause)


def test_an_error_or_an_empty_cluster_is_no_cause():
    assert not decode_attempt("SchedulerError", "0/1 nodes are available: no").cause
    assert not decode_attempt("Unschedulable", "no nodes available").cause


@pytest.mark.parametrize(
    ("reasons", "cause"),
    [
        ("1 Insufficient cpu, 2 cannot allocate all claims", "cannot allocate all claims"),
        ('could not find ResourceClaim "default/gpu-1"', "could not find ResourceClaim"),
    ],
)
def test_reasons_about_devices_are_kept_apart(reasons, cause):
    message = f"0/3 nodes are available: {reasons}. still not schedulable,{PREEMPTION}"
    assert decode_attempt("Unschedulable", message).device_cause == cause


def test_a_selector_that_fails_is_a_cause():
    message = (
        'running "DynamicResources" filter plugin: claim a/b: selector #0: CEL runtime error: no such key'
    )
    assert decode_attempt("SchedulerError", message).cause == "a device selector fails"


def test_inline_disks_are_unchecked():
    spec = {"volumes": [{"name": "a", "iscsi": {}}]}
    assert decode_pod({"spec": spec}).unchecked == ("inline disks",)
    assert decode_pod({"spec": {"volumes": [{"name": "a", "emptyDir": {}}]}}).unchecked == ()
