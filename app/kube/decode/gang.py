"""The task-groups annotation and its parameters. A fault becomes a value that names it."""

import re
import reprlib

import orjson

from app.kube.decode.constraints import CONSTRAINT_FIELDS, template_constraints
from app.kube.decode.fields import DecodeError, Json, child, text, text_map, whole_object, wrong_type
from app.kube.decode.sharing import shared
from app.kube.decode.topology import decode_topology
from app.model import names
from app.model import pod_limits as limits
from app.model.gang import DEFAULT_TIMEOUT, MAX_GROUPS, MAX_MEMBERS, GangFault, GangSpec, TaskGroup
from app.model.quantity import MAX_AMOUNT, parse_quantity
from app.model.refusals import PastLimit
from app.model.resources import CPU, PODS, Tally
from app.model.wording import describe

_FIELDS = {
    field.lower(): field
    for field in ("name", "minMember", "minResource", "labels", "annotations", *CONSTRAINT_FIELDS)
}
_PARAMETER = re.compile(r"placeholderTimeoutInSeconds=\+?[0-9]{1,18}|gangSchedulingStyle=(Soft|Hard|Wait)")


@shared
def decode_gang(
    task_groups: str, parameters: str, namespace: str, pull_secrets: list[str]
) -> GangSpec | GangFault | None:
    try:
        written = orjson.loads(task_groups)
    except orjson.JSONDecodeError as error:
        return GangFault(f"it is not JSON: {error}")
    if written is None or written == []:
        return None
    if not isinstance(written, list):
        return GangFault("it must be a JSON list of groups")
    if len(written) > MAX_GROUPS:
        return GangFault(f"it has {len(written)} groups, and the limit is {MAX_GROUPS}", past_limit=True)

    groups: dict[str, TaskGroup] = {}
    for position, item in enumerate(written, 1):
        try:
            group = _task_group(whole_object(item, "it"), namespace)
        except DecodeError as error:
            return GangFault(f"group {position}: {error}")
        if isinstance(group, PastLimit):
            return GangFault(f"group {position}: {describe(group)}", past_limit=True)
        if group.name in groups:
            return GangFault(f"two groups are named {reprlib.repr(group.name)}")
        groups[group.name] = group
    if fault := _too_large(list(groups.values())):
        return fault
    if not (members := tuple(group for group in groups.values() if group.min_member)):
        return None

    options = dict(item.split("=") for item in parameters.split() if _PARAMETER.fullmatch(item))
    ignored = [item for item in parameters.split() if not _PARAMETER.fullmatch(item)]
    timeout = float(options.get("placeholderTimeoutInSeconds", DEFAULT_TIMEOUT))
    own_words = {names.TASK_GROUPS: task_groups, names.GANG_PARAMETERS: parameters}
    return GangSpec(
        groups=members,
        timeout=timeout or DEFAULT_TIMEOUT,
        hard=options.get("gangSchedulingStyle") == "Hard",
        annotations={key: value for key, value in own_words.items() if value},
        image_pull_secrets=tuple(pull_secrets),
        ignored=" ".join(ignored)[:200],
        waits=options.get("gangSchedulingStyle") == "Wait",
        zero_timeout=not timeout,
    )


def _task_group(written: Json, namespace: str) -> TaskGroup | PastLimit:
    fields = {
        _FIELDS[key.lower()]: value
        for key, value in written.items()
        if key.lower() in _FIELDS and value is not None
    }
    for required in ("name", "minMember", "minResource"):
        if fields.get(required, "") == "":
            raise DecodeError(f"{required} is missing")
    members = fields["minMember"]
    if type(members) is not int or members < 0:
        raise wrong_type("minMember", "a whole number", members)

    quantities, request = _min_resource(child(fields, "minResource"))
    labels, annotations = text_map(fields, "labels"), text_map(fields, "annotations")
    rules = {field: fields[field] for field in CONSTRAINT_FIELDS if field in fields}
    constraints, past = template_constraints(rules, namespace, labels)
    if past := past or limits.LABELS.check(len(labels)) or limits.RESOURCE_NAMES.check(len(request)):
        return past
    return TaskGroup(
        name=text(fields, "name"),
        min_member=members,
        request=request,
        constraints=constraints,
        labels=labels,
        template={**rules, "annotations": annotations, "minResource": quantities},
        topology=decode_topology(annotations),
    )


def _min_resource(written: Json) -> tuple[dict[str, str], dict[str, int]]:
    """The quantities as a container would write them, and the request that they come to."""
    if PODS in written:
        raise DecodeError("minResource must not name pods")
    if CPU in written and "vcore" in written:
        raise DecodeError("minResource names both cpu and vcore")
    quantities, request = {}, {PODS: 1}
    for key, value in written.items():
        name = CPU if key == "vcore" else key
        try:
            amount = parse_quantity(name, value)
        except ValueError as error:
            raise DecodeError(f"minResource {key[:80]}: {error}") from None
        quantities[name] = str(value).strip()
        if amount:
            request[name] = amount
    return quantities, dict(sorted(request.items()))


def _too_large(groups: list[TaskGroup]) -> GangFault | None:
    whole = Tally()
    for group in groups:
        whole.add(group.request, group.min_member)
    if whole[PODS] > MAX_MEMBERS:
        return GangFault(f"it has {whole[PODS]} members, and the limit is {MAX_MEMBERS}", past_limit=True)
    for name, amount in whole.items():
        if amount > MAX_AMOUNT:
            return GangFault(f"the total of {name[:80]} is too large")
    return None
