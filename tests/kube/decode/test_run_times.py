"""What a pod says of how long it runs, and since when."""

import pytest

from app.kube.decode import decode_pod
from app.kube.encode import receipt_annotations
from app.model import names
from app.model.pod import Receipt, User
from tests.kube.decode.samples import a_pod

BOUND_AT_60 = {"type": "PodScheduled", "status": "True", "lastTransitionTime": "1970-01-01T00:01:00Z"}


def annotated(annotations, **spec):
    pod = a_pod(**spec)
    pod["metadata"]["annotations"] = annotations
    return decode_pod(pod)


@pytest.mark.parametrize(("written", "seconds"), [("90m", 5400), (" 3h ", 10800), ("1d12h", 129600)])
def test_a_run_time(written, seconds):
    pod = annotated({names.RUN_TIME: written})
    assert (pod.run_time, pod.run_time_fault) == (seconds, "")


@pytest.mark.parametrize("written", ["soon", "90", "0s", "-1h", "1h1d", "9" * 500 + "h"], ids=lambda w: w[:5])
def test_a_run_time_of_no_use_is_unknown_and_says_why(written):
    pod = annotated({names.RUN_TIME: written})
    assert pod.run_time is None
    assert "is not a run time such as 90m" in pod.run_time_fault


def test_a_deadline_and_a_pod_that_never_ends():
    job = decode_pod(a_pod(activeDeadlineSeconds=30, restartPolicy="Never"))
    service = decode_pod(a_pod(restartPolicy="Always"))
    assert (job.active_deadline, job.endless) == (30, False)
    assert (service.active_deadline, service.endless) == (None, True)


@pytest.mark.parametrize(
    ("status", "started"),
    [
        pytest.param({"startTime": "1970-01-01T00:02:00Z", "conditions": [BOUND_AT_60]}, 120, id="kubelet"),
        pytest.param({"conditions": [BOUND_AT_60]}, 60, id="else-the-binding"),
        pytest.param({}, None, id="neither"),
    ],
)
def test_a_bound_pods_start(status, started):
    assert decode_pod(a_pod(nodeName="n", status=status)).started == started


@pytest.mark.parametrize("backfilled_for", [None, 90.5])
def test_a_receipt_keeps_the_run_time_on_which_a_pod_passed_a_reservation(backfilled_for):
    receipt = Receipt("root.a", "app", User(), 1.0, True, backfilled_for)
    assert annotated(receipt_annotations(receipt), nodeName="n").receipt == receipt
