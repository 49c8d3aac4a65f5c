import re

import pytest

from app.config.settings import AdmissionSettings, Settings
from app.core.run.admission import Admission
from app.kube.decode import decode_pod
from app.model import names
from app.model.cluster import NamespaceFacts, PriorityClassFacts
from app.model.pod import User
from app.model.user_info import format_user
from app.model.webhooks import Changes, Denial, PodDraft, Request

ANA, BOB = User("ana", ("dev",)), User("bob", ("ops",))
CONTROLLER = User("system:serviceaccount:kube-system:replicaset-controller", ("system:serviceaccounts",))
USHER = User("system:serviceaccount:usher:usher", ())
AS_ANA, AS_BOB = format_user(ANA), format_user(BOB)
PLACEHOLDER = {names.PLACEHOLDER: "true", names.TASK_GROUP_NAME: "workers"}


def draft(user_info="", labels=None, annotations=None, controlled=False, **facts):
    metadata = {"labels": labels, "annotations": {names.USER_INFO: user_info, **(annotations or {})}}
    return PodDraft(decode_pod({"metadata": metadata})._replace(**facts), user_info, controlled)


def review(
    new,
    old=None,
    *,
    by=ANA,
    kind="Pod",
    namespace="team",
    served=names.DEFAULT_SCHEDULER_NAMES,
    would_wait=lambda pod: False,
    unique=False,
    own_pods_only=False,
    **rules,
):
    rules = {key: (re.compile(value),) if isinstance(value, str) else value for key, value in rules.items()}
    admission = Admission(
        settings=Settings(unique_app_ids=unique, admission=AdmissionSettings(**rules)),
        namespace=NamespaceFacts(namespace) if isinstance(namespace, str) else namespace,
        priority_classes={"safe": PriorityClassFacts("safe", allows_preemption=False)},
        scheduler_names=served,
        own_namespace="usher",
        own_user=USHER.name,
        would_wait=would_wait,
        own_pods_only=own_pods_only,
    )
    return admission.review(Request(by, kind, new, old))


def test_a_plain_pod_is_stamped_routed_and_labelled():
    assert review(draft(labels={"app": "yunikorn"})) == Changes(
        labels={names.APP_ID: "yunikorn-team-autogen", "applicationId": "yunikorn-team-autogen"},
        annotations={names.USER_INFO: AS_ANA, names.ALLOW_PREEMPTION: "true"},
        scheduler_name="yunikorn",
    )


def test_a_second_call_changes_nothing_more():
    first = review(draft(), would_wait=lambda pod: True)
    again = draft(AS_ANA, first.labels, first.annotations, scheduler_name="yunikorn", gated=first.gate)
    assert review(again, would_wait=lambda pod: True) == Changes()


@pytest.mark.parametrize(
    ("options", "routed", "labelled"),
    [
        ({"namespace": "kube-system"}, False, False),
        ({"namespace": NamespaceFacts("kube-system", enable_yunikorn=True)}, True, True),
        ({"namespace": NamespaceFacts("team", enable_yunikorn=False)}, False, False),
        ({"namespace": NamespaceFacts("usher", enable_yunikorn=True)}, False, False),
        ({"process_namespaces": "ea"}, True, True),
        ({"process_namespaces": "^spark"}, False, False),
        ({"process_namespaces": "team", "bypass_namespaces": "team"}, False, False),
        ({"label_namespaces": "^spark"}, True, False),
        ({"no_label_namespaces": "team"}, True, False),
        (
            {"no_label_namespaces": "team", "namespace": NamespaceFacts("team", generate_app_id=True)},
            True,
            True,
        ),
    ],
)
def test_namespace_filters(options, routed, labelled):
    changes = review(draft(), **options)
    assert (bool(changes.scheduler_name), names.USER_INFO in changes.annotations) == (routed, routed)
    assert (bool(changes.labels), names.ALLOW_PREEMPTION in changes.annotations) == (labelled, labelled)


def test_pods_go_to_a_name_that_usher_serves():
    assert review(draft(), served=("batch",)).scheduler_name == "batch"


@pytest.mark.parametrize(
    ("namespace", "unique", "expected"),
    [
        ("n" * 53, False, "yunikorn-" + "n" * 53),
        ("n" * 63, False, "yunikorn-" + "n" * 54),
        ("n" * 63, True, "n" * 26 + "-uniqueautogen"),
    ],
)
def test_a_generated_id_is_a_valid_label(namespace, unique, expected):
    assert review(draft(), namespace=namespace, unique=unique).labels[names.APP_ID] == expected


def test_older_labels_follow_unless_a_controller_may_select_on_them():
    labels = {names.APP_ID: "a", names.QUEUE: "root.new", "queue": "old"}
    assert review(draft(labels=labels)).labels == {"applicationId": "a", "queue": "root.new"}
    assert review(draft(labels=labels, controlled=True)).labels == {"applicationId": "a"}
    assert review(draft(labels={"spark-app-selector": "s"})).labels == {}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"priority_class": "safe"}, "false"),
        ({"priority_class": "safe", "allows_preemption": True}, None),
        ({"priority_class": "not-seen-yet"}, None),
    ],
)
def test_allow_preemption_comes_from_the_class(facts, expected):
    assert review(draft(**facts)).annotations.get(names.ALLOW_PREEMPTION) == expected


@pytest.mark.parametrize("kind", ["Pod", "Deployment", "CronJob"])
@pytest.mark.parametrize(
    ("user_info", "options", "allowed"),
    [
        (AS_BOB, {}, False),
        (AS_ANA, {}, True),
        (format_user(User("ana", ("dev", "admins"))), {}, False),
        ('{"user": "ana", "groups": ["dev"], "User": "bob"}', {}, False),
        (AS_BOB, {"by": CONTROLLER}, True),
        (AS_BOB, {"by": User("system:kube-controller-manager")}, True),
        (AS_BOB, {"by": CONTROLLER, "trust_controllers": False}, False),
        (AS_BOB, {"external_users": "^ana$"}, True),
        (AS_BOB, {"external_groups": "^dev$"}, True),
        ("{", {"external_groups": "^dev$"}, False),
        ("{", {"bypass_auth": True}, True),
        (AS_BOB, {"namespace": "usher"}, True),
    ],
)
def test_who_may_name_a_user(kind, user_info, options, allowed):
    verdict = review(draft(user_info), kind=kind, **options)
    assert isinstance(verdict, Changes if allowed else Denial)
    assert not allowed or names.USER_INFO not in verdict.annotations


def test_bypass_auth_records_nobody():
    assert names.USER_INFO not in review(draft(), bypass_auth=True).annotations


@pytest.mark.parametrize("kind", ["Pod", "Job"])
def test_a_bypassed_namespace_is_no_way_to_forge(kind):
    options = {"kind": kind, "bypass_namespaces": "team"}
    unmanaged, labelled = draft(AS_BOB), draft(AS_BOB, labels={"queue": "root.a"})
    assert review(unmanaged, **options) == Changes()
    assert isinstance(review(draft(AS_BOB, scheduler_name="yunikorn"), **options), Denial)
    assert isinstance(review(labelled, unmanaged, **options), Denial)
    assert review(labelled, labelled, **options) == Changes()


@pytest.mark.parametrize(("old", "new"), [(AS_ANA, AS_BOB), (AS_ANA, ""), ("", AS_ANA)])
def test_nobody_changes_a_pods_user(old, new):
    assert isinstance(review(draft(new), draft(old), external_users="ana"), Denial)
    assert review(draft(old), draft(old), by=BOB) == Changes()


def test_a_workload_keeps_its_creator():
    def update(old, new, **options):
        return review(draft(new), draft(old), kind="Deployment", by=BOB, **options)

    assert review(draft(), kind="Deployment") == Changes(annotations={names.USER_INFO: AS_ANA})
    assert update(AS_ANA, AS_ANA) == Changes()
    assert update(AS_ANA, "") == Changes(annotations={names.USER_INFO: AS_ANA})
    assert update("", "") == Changes()
    assert isinstance(update(AS_ANA, AS_BOB), Denial)
    assert isinstance(update("", AS_ANA), Denial)
    assert update(AS_ANA, AS_BOB, external_users="bob") == Changes()


def test_only_a_controllers_replica_set_is_left_alone():
    assert review(draft(), kind="ReplicaSet", by=CONTROLLER) == Changes()
    assert review(draft(), kind="ReplicaSet") == Changes(annotations={names.USER_INFO: AS_ANA})


def test_the_gate_is_decided_on_the_pod_as_it_will_be():
    asked = []
    assert review(draft(), would_wait=lambda pod: asked.append(pod) or True).gate
    (pod,) = asked
    assert (pod.scheduler_name, pod.submission.user) == ("yunikorn", ANA)
    assert pod.submission.app_id == pod.labels[names.APP_ID] == "yunikorn-team-autogen"


@pytest.mark.parametrize("facts", [{"node_name": "a"}, {"daemon_set": "uid"}, {"gated": True}])
def test_pods_that_are_never_gated(facts):
    assert not review(draft(**facts), would_wait=lambda pod: True).gate


def test_only_ushers_placeholders_and_kubelets_mirror_pods_pass_untouched():
    placeholder, mirror = draft(annotations=PLACEHOLDER), draft(static=True, node_name="a")
    assert review(placeholder, by=USHER, would_wait=lambda pod: True) == Changes()
    assert review(placeholder, would_wait=lambda pod: True).gate
    assert review(mirror, by=User("system:node:a", ("system:nodes",))) == Changes()
    assert review(mirror).scheduler_name == "yunikorn"


def test_with_own_pods_only_a_workload_is_checked_when_it_comes_to_usher():
    def switched(user_info):
        old, new = (draft(user_info, scheduler_name=name) for name in ("other", "yunikorn"))
        assert review(old, kind="Job", own_pods_only=True) == Changes()
        return review(new, old, kind="Deployment", own_pods_only=True)

    assert isinstance(switched(AS_BOB), Denial)
    assert switched("") == Changes(annotations={names.USER_INFO: AS_ANA})
