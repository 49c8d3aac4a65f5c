"""What a pod's labels and annotations say: its submission, its receipt and its part in a gang."""

import reprlib
from collections.abc import Mapping
from functools import lru_cache

from app.config.values import parse_integer, parse_run_time
from app.kube.decode.fields import text
from app.kube.decode.gang import decode_gang
from app.kube.decode.pod_fields import Spec
from app.kube.decode.sharing import shared
from app.kube.decode.topology import decode_topology
from app.model import names
from app.model.gang import GangOutcome, GangRef, parse_evicted
from app.model.pod import GangMarks, Receipt, Submission, User
from app.model.topology import TopologyRequest
from app.model.user_info import parse_user

OWN_LABELS = (names.APP_ID, "applicationId", "spark-app-selector", names.QUEUE, "queue")

_NO_GANG = GangMarks()
_OUTCOMES = {outcome.value: outcome for outcome in GangOutcome}
_TRUE = frozenset({"1", "t", "T", "true", "True", "TRUE"})

_ID_SOURCES = (
    f"label {names.APP_ID}",
    f"annotation {names.APP_ID}",
    "label applicationId",
    "label spark-app-selector",
)
_QUEUE_SOURCES = (f"label {names.QUEUE}", f"annotation {names.QUEUE}", "label queue")


def decode_submission(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Submission:
    return _submission(
        (
            labels.get(names.APP_ID),
            annotations.get(names.APP_ID),
            labels.get("applicationId"),
            labels.get("spark-app-selector"),
        ),
        (labels.get(names.QUEUE), annotations.get(names.QUEUE), labels.get("queue")),
        annotations.get(names.USER_INFO, ""),
    )


def decode_receipt(annotations: Mapping[str, str]) -> Receipt | None:
    if names.CHARGED_QUEUE not in annotations:
        return None
    return _receipt(
        annotations[names.CHARGED_QUEUE],
        annotations.get(names.CHARGED_APPLICATION, ""),
        annotations.get(names.CHARGED_USER, ""),
        annotations.get(names.SUBMITTED, ""),
        annotations.get(names.ORIGINATOR) == "true",
        annotations.get(names.BACKFILLED_FOR, ""),
    )


@shared
def decode_run_time(written: str) -> tuple[float | None, str]:
    """The seconds, or else what is wrong."""
    try:
        return parse_run_time(written.strip()), ""
    except ValueError as error:
        return None, str(error)


def decode_leaf_priority(written: str) -> tuple[int, str]:
    """The number, or else what is wrong."""
    try:
        return parse_integer(written.strip(), -(2**31), 2**31 - 1), ""
    except ValueError as error:
        return 0, str(error)


def decode_gang_marks(
    annotations: Mapping[str, str], namespace: str, spec: Spec, ref: GangRef | None
) -> GangMarks:
    task_groups = annotations.get(names.TASK_GROUPS)
    group = annotations.get(names.TASK_GROUP_NAME, "")
    deadline = annotations.get(names.GANG_DEADLINE)
    outcome = annotations.get(names.GANG_OUTCOME, "")
    evicted = annotations.get(names.GANG_EVICTED)
    topology = decode_topology(annotations)
    if not (task_groups or group or deadline or outcome or evicted):
        return _only(ref, topology) if ref or topology else _NO_GANG
    declared = None
    if task_groups:
        secrets = [name for secret in spec.image_pull_secrets or () if (name := text(secret, "name"))]
        declared = decode_gang(task_groups, annotations.get(names.GANG_PARAMETERS, ""), namespace, secrets)
    return GangMarks(
        spec=declared,
        group=group,
        placeholder=bool(group) and annotations.get(names.PLACEHOLDER) in _TRUE,
        deadline=_seconds(deadline) if deadline else None,
        outcome=_OUTCOMES.get(outcome),
        ref=ref,
        topology=topology,
        evicted=parse_evicted(evicted),
    )


@lru_cache(maxsize=4096)
def _only(ref: GangRef | None, topology: TopologyRequest | None) -> GangMarks:
    return GangMarks(ref=ref, topology=topology)


@shared
def _submission(ids: tuple[str | None, ...], queues: tuple[str | None, ...], user_info: str) -> Submission:
    conflicts = (_conflict(_ID_SOURCES, ids), _conflict(_QUEUE_SOURCES, queues))
    return Submission(
        app_id=next(filter(None, ids), ""),
        queue=next(filter(None, queues), ""),
        user=_user(user_info) or User(),
        conflict="; ".join(filter(None, conflicts)),
    )


def _conflict(sources: tuple[str, ...], values: tuple[str | None, ...]) -> str:
    given = [(source, value) for source, value in zip(sources, values, strict=True) if value]
    losers = [f"{source} {reprlib.repr(value)}" for source, value in given if value != given[0][1]]
    return f"{given[0][0]} {reprlib.repr(given[0][1])} overrides {' and '.join(losers)}" if losers else ""


@shared
def _receipt(
    queue: str, app_id: str, user_info: str, submitted: str, originator: bool, backfilled_for: str
) -> Receipt | None:
    user, seconds = _user(user_info), _seconds(submitted)
    if not app_id or user is None or seconds is None:
        return None
    return Receipt(
        queue, app_id, user, seconds, originator, _seconds(backfilled_for) if backfilled_for else None
    )


_user = shared(parse_user)


def _seconds(written: str) -> float | None:
    try:
        seconds = float(written)
    except ValueError:
        return None
    return seconds if 0 <= seconds < 2**63 else None  # false for NaN too
