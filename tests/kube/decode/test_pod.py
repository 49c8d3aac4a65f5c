import copy

import pytest

from app.kube.decode import DecodeError, decode_pod, sharing
from app.model import names
from app.model.constraints import UNCONSTRAINED, HostPort, Requirement, Selector, Toleration
from app.model.gang import GangOutcome
from app.model.pod import Receipt, User
from app.model.quantity import MAX_AMOUNT
from tests.kube.decode.samples import EVERYTHING, REQUIRED, a_pod, container


def sidecar(name, **requests):
    return {**container(name, **requests), "restartPolicy": "Always"}


def resized(allocated, actual, **status):
    return {
        "containerStatuses": [{**container(cpu=actual), "allocatedResources": {"cpu": allocated}}],
        **status,
    }


def resized_whole(wanted, allocated, actual, **status):
    """A pod-level resize as Kubernetes 1.35 reports it. The status also sums what the pod does not name."""
    reported = {
        "allocatedResources": {"cpu": allocated, "memory": "7"},
        "resources": {"requests": {"cpu": actual, "memory": "7"}, "limits": {"cpu": "16"}},
    }
    return a_pod(
        containers=[container(cpu="1", memory="5")],
        resources={"requests": {"cpu": wanted}},
        status=reported | status,
    )


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
CHARGES = {
    "sidecars-and-overhead": (
        a_pod(
            initContainers=[container("a", cpu="1"), sidecar("s", cpu="300m"), container("b", cpu="900m")],
            containers=[container("x", cpu="200m"), container("y", cpu="400m")],
            overhead={"cpu": "50m"},
        ),
        {"cpu": 1250},
    ),
    "sidecar-keeps-running": (a_pod(initContainers=[sidecar("s", cpu="300m")]), {"cpu": 1300}),
    "peak-is-per-resource": (
        a_pod(initContainers=[container("i", cpu="100m", memory="1Ki")]),
        {"cpu": 1000, "memory": 1024},
    ),
    "nothing-asked": (a_pod(containers=[{"name": "main"}, container("zero", cpu="0")]), {}),
    "shrinking": (a_pod(status=resized("2", "3")), {"cpu": 3000}),
    "allocated-not-applied": (a_pod(status=resized("2", "1")), {"cpu": 2000}),
    "growing": (a_pod(status=resized("500m", "500m")), {"cpu": 1000}),
    "infeasible-field": (a_pod(status=resized("700m", "500m", resize="Infeasible")), {"cpu": 700}),
    "infeasible-condition": (a_pod(status=resized("700m", "500m", conditions=INFEASIBLE)), {"cpu": 700}),
    "infeasible-with-no-status-resources": (
        a_pod(status={"resize": "Infeasible", "containerStatuses": [{"name": "main"}]}),
        {"cpu": 1000},
    ),
    "resized-sidecar": (
        a_pod(
            initContainers=[sidecar("s", cpu="1")],
            status={"initContainerStatuses": [container("s", cpu="2")]},
        ),
        {"cpu": 3000},
    ),
    "pod-level": (
        a_pod(
            containers=[container(cpu="1", memory="5", gpu="1")],
            resources={"requests": {"cpu": "4", "gpu": "9", "hugepages-2Mi": "2Mi"}},
            overhead={"cpu": "1"},
        ),
        {"cpu": 5000, "memory": 5, "gpu": 1, "hugepages-2Mi": 2**21},
    ),
    "pod-level-growing": (resized_whole("4", "2", "2"), {"cpu": 4000, "memory": 5}),
    "pod-level-shrinking": (resized_whole("2", "2", "4"), {"cpu": 4000, "memory": 5}),
    "pod-level-allocated": (resized_whole("2", "4", "3"), {"cpu": 4000, "memory": 5}),
    "pod-level-infeasible": (resized_whole("9", "3", "2", conditions=INFEASIBLE), {"cpu": 3000, "memory": 5}),
    "pod-level-deferred": (
        resized_whole("9", "3", "2", conditions=[INFEASIBLE[0] | {"reason": "Deferred"}]),
        {"cpu": 9000, "memory": 5},
    ),
    "pod-level-not-yet-reported": (
        resized_whole("2", "4", "4", resources=None, conditions=INFEASIBLE),
        {"cpu": 2000, "memory": 5},
    ),
    "beyond-64-bits": (a_pod(containers=[container(cpu="1e30")] * 2), {"cpu": MAX_AMOUNT}),
}


@pytest.mark.parametrize(("pod", "expected"), CHARGES.values(), ids=CHARGES)
def test_charge(pod, expected):
    assert decode_pod(pod).request == {**expected, "pods": 1}


def test_plain_fields():
    pod = decode_pod(EVERYTHING)
    assert (pod.uid, pod.full_name, pod.version, pod.node_name) == ("u1", "ns/web-0", "", "n1")
    assert (pod.created, pod.deleted_at) == (1767225600, 1767225630)
    assert (pod.priority, pod.priority_class, pod.may_preempt) == (5, "high", False)
    assert (pod.daemon_set, pod.pinned_node, pod.nominated_node) == ("ds", "n1", "n2")
    assert (pod.gated, pod.other_gates, pod.woken) == (True, ("example.com/other",), True)
    assert (pod.running, pod.finished, pod.static) == (True, False, False)
    assert pod.claims == ("data", "web-0-b")
    assert pod.receipt == Receipt("root.a", "app", User("ana", ("ana",)), 50, False)
    assert (pod.gang.group, pod.gang.deadline, pod.gang.outcome) == ("workers", 100.5, GangOutcome.STARTED)
    assert pod.constraints.host_ports == (HostPort(80),)
    assert pod.constraints.node_rules.tolerations == (Toleration("gpu", "Exists", "", "NoSchedule"),)


def test_a_pod_under_admission_has_no_identity_yet():
    pod = decode_pod({"metadata": {"creationTimestamp": None}, "spec": {"volumes": [{"ephemeral": {}}]}})
    assert (pod.uid, pod.name, pod.created, pod.claims) == ("", "", 0, ())
    assert pod.constraints is UNCONSTRAINED


def test_a_receipt_on_an_unbound_pod_is_not_believed():
    assert decode_pod(a_pod(annotations=EVERYTHING["metadata"]["annotations"])).receipt is None


@pytest.mark.parametrize(
    ("labels", "annotations", "app_id", "queue", "conflict"),
    [
        ({names.APP_ID: "a", names.QUEUE: "q"}, {names.APP_ID: "b", names.QUEUE: "r"}, "a", "q", True),
        ({"applicationId": "c", "queue": "s"}, {names.APP_ID: "b", names.QUEUE: "r"}, "b", "r", True),
        ({"applicationId": "c", "spark-app-selector": "d", "queue": "s"}, {}, "c", "s", True),
        ({names.APP_ID: "", "spark-app-selector": "d"}, {names.QUEUE: ""}, "d", "", False),
        ({names.APP_ID: "a", "applicationId": "a"}, {}, "a", "", False),
    ],
)
def test_precedence(labels, annotations, app_id, queue, conflict):
    submission = decode_pod(a_pod(labels=labels, annotations=annotations)).submission
    assert (submission.app_id, submission.queue, bool(submission.conflict)) == (app_id, queue, conflict)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('{"user": "ana", "groups": ["a", "b"]}', User("ana", ("a", "b"))),
        ('{"User": "ana", "groups": null}', User("ana", ("ana",))),
        ('{"user": "", "groups": ["admins"]}', User()),
        ('{"user": "ana", "groups": [1]}', User()),
        ('["ana"]', User()),
        pytest.param("[" * 100_000, User(), id="deep"),
    ],
)
def test_user(written, expected):
    assert decode_pod(a_pod(annotations={names.USER_INFO: written})).submission.user == expected


@pytest.mark.parametrize(("written", "expected"), [("true", True), ("false", False), ("False", None)])
def test_allow_preemption_is_exact(written, expected):
    assert decode_pod(a_pod(annotations={names.ALLOW_PREEMPTION: written})).allows_preemption is expected


def named(operator, *values):
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([named("In", "a")], "a"),
        ([named("In", "a"), named("In", "a")], "a"),
        ([named("In", "a"), named("In", "b")], ""),
        ([named("In", "a"), {"matchExpressions": [{"key": "k", "operator": "Exists"}]}], ""),
        ([named("NotIn", "a")], ""),
        ([named("In", "a", "b")], ""),
        ([named("In")], ""),
    ],
)
def test_pinned_node(terms, expected):
    pod = a_pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    assert decode_pod(pod).pinned_node == expected


def test_match_label_keys_are_merged_for_spread_only():
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["hash", "absent"]}
    for value in ("a", "b"):
        pod = a_pod(
            labels={"hash": value},
            topologySpreadConstraints=[term],
            affinity={"podAffinity": {REQUIRED: [term]}},
        )
        constraints = decode_pod(pod).constraints
        assert constraints.spread[0].selector == Selector((Requirement("hash", "In", (value,)),))
        assert constraints.affinity[0].selector == Selector()


@pytest.mark.parametrize(
    ("scope", "expected"), [({}, {"ns"}), ({"namespaces": ["x"]}, {"x"}), ({"namespaceSelector": {}}, set())]
)
def test_a_term_defaults_to_its_pods_namespace(scope, expected):
    (term,) = decode_pod(a_pod(affinity={"podAntiAffinity": {REQUIRED: [scope]}})).constraints.anti_affinity
    assert (term.namespaces, term.selector) == (expected, None)


@pytest.mark.parametrize(
    "spec",
    [
        {"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]},
        {
            "affinity": {
                "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1}]}
            }
        },
    ],
)
def test_soft_rules_are_only_preferences(spec):
    constraints = decode_pod(a_pod(**spec)).constraints
    assert (constraints.has_preferences, constraints.spread, constraints.anti_affinity) == (True, (), ())


def test_only_lasting_containers_keep_host_ports():
    inits = [{"ports": [{"hostPort": 1}]}, {"restartPolicy": "Always", "ports": [{"hostPort": 2}]}]
    assert decode_pod(a_pod(initContainers=inits)).constraints.host_ports == (HostPort(2),)


def test_rebuff():
    def failed_attempt(reason, message, status="False"):
        condition = {"type": "PodScheduled", "status": status, "reason": reason, "message": message}
        return decode_pod(a_pod(status={"conditions": [condition]})).failed_attempt

    ours = failed_attempt("Unschedulable", f"0/1 nodes are available: 1 {names.REFUSAL_PREFIX}over quota")
    stock = failed_attempt("Unschedulable", "0/1 nodes are available: 1 Insufficient cpu")
    assert (ours.by_usher, stock.by_usher) == (True, False)
    assert ours.fingerprint != stock.fingerprint
    assert failed_attempt("SchedulingGated", "gated") is None
    assert failed_attempt("", "", status="True") is None


@pytest.mark.parametrize("garbage", ["NaN", "inf", "-1", "1e999", "{", "[" * 200_000, 7, [[]]], ids=range(8))
def test_garbage_annotations_never_raise(garbage):
    annotations = dict.fromkeys(EVERYTHING["metadata"]["annotations"], garbage)
    pod = decode_pod(a_pod(annotations=annotations, nodeName="n1"))
    assert (pod.receipt, pod.gang.deadline, pod.gang.outcome) == (None, None, None)
    assert pod.submission.user == User()


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        ([], "Expected `object`, got `array`"),
        (a_pod(priority="high"), r"got `str` - at `\$.spec.priority`"),
        (a_pod(labels={"a": 1}), r"Expected `str`, got `int` - at `\$.metadata.labels"),
        (a_pod(containers=[container(cpu="lots")]), "cpu: 'lots' is not a quantity"),
        ({"metadata": {"creationTimestamp": "2026-01-01"}}, "must be an RFC 3339 time"),
    ],
)
def test_a_wrong_shape_is_named(pod, message):
    with pytest.raises(DecodeError, match=message):
        decode_pod(pod)


def test_equal_parts_are_shared():
    decode_pod(EVERYTHING)  # a cache that was full starts afresh here
    one, other = decode_pod(copy.deepcopy(EVERYTHING)), decode_pod(copy.deepcopy(EVERYTHING))
    for part in ("request", "labels", "constraints", "submission", "receipt"):
        assert getattr(one, part) is getattr(other, part)
    assert one.gang.spec is other.gang.spec


def test_a_cache_is_bounded_in_bytes():
    remember = sharing.shared(lambda text: [text])
    first = remember("first")
    assert remember("first") is first
    for letter in "ab":
        remember(letter * sharing.CACHE_BYTES)
    assert remember("first") is not first


@pytest.mark.parametrize(
    ("version", "kind", "controller", "replica"),
    [
        ("apps/v1", "ReplicaSet", True, True),
        ("apps/v1", "StatefulSet", True, True),
        ("v1", "ReplicationController", True, True),
        ("apps/v1", "ReplicaSet", False, False),
        ("apps.example.com/v1", "StatefulSet", True, False),
        ("batch/v1", "Job", True, False),
    ],
)
def test_which_controllers_make_replicas(version, kind, controller, replica):
    owner = {"apiVersion": version, "kind": kind, "controller": controller}
    assert decode_pod({"metadata": {"ownerReferences": [owner]}}).replica == replica
