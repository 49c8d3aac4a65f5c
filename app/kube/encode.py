"""What Usher writes to the API server, in the forms that `app.kube.decode` reads back."""

from typing import Any

from app.config.settings import Settings
from app.kube.decode.constraints import CONSTRAINT_FIELDS
from app.kube.decode.pod import MIRROR
from app.model import names
from app.model.devices import QUOTA_SUFFIX
from app.model.instructions import CreatePlaceholder
from app.model.pod import Receipt
from app.model.quantity import parse_quantity
from app.model.refusals import Refusal
from app.model.resources import CPU, MEMORY, PODS, Resources
from app.model.user_info import format_user
from app.model.wording import describe_stably

# Usher is trusted to write these, so it must not copy them from a tenant's task group.
_RESERVED = ("kube-usher/", names.PLACEHOLDER, names.USER_INFO, MIRROR)
# Below these a runtime cannot start a container, or the kubelet evicts it for its empty log and root.
_LEAST_LIMITS = {MEMORY: "32Mi", "ephemeral-storage": "1Mi"}


def receipt_annotations(receipt: Receipt) -> dict[str, str]:
    backfilled = receipt.backfilled_for
    return {
        names.CHARGED_QUEUE: receipt.queue,
        names.CHARGED_APPLICATION: receipt.app_id,
        names.CHARGED_USER: format_user(receipt.user),
        names.SUBMITTED: str(receipt.submitted),
        names.ORIGINATOR: "true" if receipt.originator else "false",
        **({} if backfilled is None else {names.BACKFILLED_FOR: f"{backfilled:.3f}"}),
    }


def scheduled_condition(refusal: Refusal | None) -> dict[str, str]:
    """A gated pod's condition: `Unschedulable` for this reason, or with none as the API server wrote it."""
    reason, message = "SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates"
    if refusal:
        reason, message = "Unschedulable", names.GATED_PREFIX + describe_stably(refusal)
    return {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}


def placeholder_manifest(instruction: CreatePlaceholder, settings: Settings) -> dict[str, Any]:
    """A pod that takes one member's room and passes the `restricted` Pod Security level.

    It names no user: the application's first pod has done that.
    """
    pod, template, owner = instruction.pod, instruction.group.template, instruction.owner
    written = template.get("minResource") or _quantities(instruction.group.request)
    quantities = {name: amount for name, amount in written.items() if not name.endswith(QUOTA_SUFFIX)}
    identity = {
        "runAsUser": settings.placeholder_run_as_user,
        "runAsGroup": settings.placeholder_run_as_group,
        "fsGroup": settings.placeholder_fs_group,
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod.name,
            "namespace": pod.namespace,
            "labels": dict(pod.labels),
            "annotations": _placeholder_annotations(instruction),
            "ownerReferences": [
                {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "name": owner.name,
                    "uid": owner.uid,
                    "controller": False,
                    "blockOwnerDeletion": False,
                }
            ],
        },
        "spec": {
            **{field: template[field] for field in CONSTRAINT_FIELDS if field in template},
            "schedulerName": pod.scheduler_name,
            "priorityClassName": pod.priority_class,
            "imagePullSecrets": [{"name": name} for name in instruction.spec.image_pull_secrets],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,  # the pause image names a numeric user of its own
                "seccompProfile": {"type": "RuntimeDefault"},
                **{field: value for field, value in identity.items() if value},
            },
            "containers": [
                {
                    "name": "pause",
                    "image": settings.placeholder_image,
                    "imagePullPolicy": "IfNotPresent",
                    "resources": {"requests": dict(quantities), "limits": _limits(quantities)},
                    "securityContext": {
                        "allowPrivilegeEscalation": False,
                        "capabilities": {"drop": ["ALL"]},
                        "privileged": False,
                        "readOnlyRootFilesystem": True,
                    },
                }
            ],
        },
    }


def _quantities(request: Resources) -> dict[str, str]:
    return {name: f"{amount}{'m' if name == CPU else ''}" for name, amount in request.items() if name != PODS}


def _limits(requests: dict[str, str]) -> dict[str, str]:
    """The requests, as extended resources need and a ResourceQuota may, but enough to run in."""
    return requests | {
        name: least
        for name, least in _LEAST_LIMITS.items()
        if name in requests and parse_quantity(name, requests[name]) < parse_quantity(name, least)
    }


def _placeholder_annotations(instruction: CreatePlaceholder) -> dict[str, str]:
    written = instruction.group.template.get("annotations", {})
    annotations = {
        **{key: value for key, value in written.items() if not key.startswith(_RESERVED)},
        **instruction.spec.annotations,
        names.PLACEHOLDER: "true",
        names.TASK_GROUP_NAME: instruction.group.name,
    }
    # An id or a queue that is no valid label value can only travel as an annotation.
    submission = instruction.pod.submission
    for key, value in ((names.APP_ID, submission.app_id), (names.QUEUE, submission.queue)):
        if value:
            annotations[key] = value
    if (deadline := instruction.pod.gang.deadline) is not None:
        annotations[names.GANG_DEADLINE] = str(deadline)
    # No container can request these, so only Usher's books keep them.
    if kept := [item for item in instruction.group.request.items() if item[0].endswith(QUOTA_SUFFIX)]:
        annotations[names.KEPT_DEVICES] = ",".join(f"{n.removesuffix(QUOTA_SUFFIX)}={a}" for n, a in kept)
    return annotations
