"""The ConfigMap keys beside the queue document, under YuniKorn's names.

As there, a bad `service.*` value refuses the whole configuration, and any other gives its default.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from app.config.pattern import Pattern
from app.config.problems import Report, shown
from app.config.values import parse_boolean, parse_duration, parse_integer

MAX_ID_LABELS = 20
_LABEL_KEY = re.compile(r"([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
MAX_EVENTS = 10_000_000
MAX_PATTERNS = 1000

Patterns: TypeAlias = tuple[Pattern, ...]  # unanchored: use `search`


@dataclass(frozen=True, slots=True)
class AdmissionSettings:
    process_namespaces: Patterns = ()  # none means all
    bypass_namespaces: Patterns = (Pattern("^kube-system$"),)
    label_namespaces: Patterns = ()  # none means all
    no_label_namespaces: Patterns = ()
    system_users: Patterns = (Pattern("^system:serviceaccount:kube-system:"),)
    external_users: Patterns = ()
    external_groups: Patterns = ()
    bypass_auth: bool = False
    trust_controllers: bool = True
    service_name: str = "yunikorn-admission-controller-service"


@dataclass(frozen=True, slots=True)
class Settings:
    cluster_id: str = "mycluster"
    policy_group: str = "queues"
    hot_refresh: bool = True
    gangs_enabled: bool = True
    placeholder_image: str = "registry.k8s.io/pause:3.7"
    placeholder_run_as_user: int = 0  # zero is unset, for all three
    placeholder_run_as_group: int = 0
    placeholder_fs_group: int = 0
    event_tracking: bool = True
    event_capacity: int = 100_000
    event_response_size: int = 10_000
    max_streams: int = 100
    max_streams_per_host: int = 15
    health_interval: float = 30.0  # zero stops the periodic checks
    unique_app_ids: bool = False
    app_id_labels: tuple[tuple[str, ...], ...] = ()
    max_ungated: int = 0  # zero is no limit
    ungate_for_autoscalers: bool = False
    admission: AdmissionSettings = AdmissionSettings()


class Written(NamedTuple):
    """A ConfigMap's value."""

    text: str
    line: int | None = None  # where a file holds it
    is_verbatim: bool = False  # it stands there line for line, from the next line on


def _patterns(text: str) -> Patterns:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) > MAX_PATTERNS:
        raise ValueError(f"the list has more than {MAX_PATTERNS} regular expressions")
    return tuple(Pattern(part) for part in parts if part)


def _label_sets(text: str) -> tuple[tuple[str, ...], ...]:
    """`a,b+c` is the label `a`, or else `b` and `c` together."""
    sets = tuple(tuple(key.strip() for key in part.split("+")) for part in text.split(",") if part.strip())
    keys = [key for each in sets for key in each]
    if len(keys) > MAX_ID_LABELS:
        raise ValueError(f"the list has more than {MAX_ID_LABELS} labels")
    for key in keys:
        if not _LABEL_KEY.fullmatch(key):
            raise ValueError(f"{shown(key)} is not the key of a label")
    return sets


def _id(text: str) -> int:
    return parse_integer(text, 0, 2**31 - 1)


def _events(text: str) -> int:
    return parse_integer(text, 1, MAX_EVENTS)


_Fields: TypeAlias = Mapping[str, tuple[str, Callable[[str], object]]]

_GENERAL: _Fields = {
    "service.clusterId": ("cluster_id", str),
    "service.policyGroup": ("policy_group", str),
    "service.enableConfigHotRefresh": ("hot_refresh", parse_boolean),
    "service.disableGangScheduling": ("gangs_enabled", lambda text: not parse_boolean(text)),
    "service.placeholderImage": ("placeholder_image", str),
    "service.placeholderRunAsUser": ("placeholder_run_as_user", _id),
    "service.placeholderRunAsGroup": ("placeholder_run_as_group", _id),
    "service.placeholderFsGroup": ("placeholder_fs_group", _id),
    "service.applicationIdLabels": ("app_id_labels", _label_sets),  # Usher's own
    "event.trackingEnabled": ("event_tracking", parse_boolean),
    "event.ringbufferCapacity": ("event_capacity", _events),  # as YuniKorn's documentation spells it
    "event.ringBufferCapacity": ("event_capacity", _events),
    "event.RESTResponseSize": ("event_response_size", _events),
    "event.maxStreams": ("max_streams", parse_integer),
    "event.maxStreamsPerHost": ("max_streams_per_host", parse_integer),
    "health.checkInterval": ("health_interval", parse_duration),
    "admissionController.filtering.generateUniqueAppId": ("unique_app_ids", parse_boolean),
    "admissionController.gates.maxUngatedPods": ("max_ungated", parse_integer),  # Usher's own
    "admissionController.gates.ungateForAutoscalers": ("ungate_for_autoscalers", parse_boolean),  # so too
}
_ADMISSION: _Fields = {
    "admissionController.filtering.processNamespaces": ("process_namespaces", _patterns),
    "admissionController.filtering.bypassNamespaces": ("bypass_namespaces", _patterns),
    "admissionController.filtering.labelNamespaces": ("label_namespaces", _patterns),
    "admissionController.filtering.noLabelNamespaces": ("no_label_namespaces", _patterns),
    "admissionController.accessControl.systemUsers": ("system_users", _patterns),
    "admissionController.accessControl.externalUsers": ("external_users", _patterns),
    "admissionController.accessControl.externalGroups": ("external_groups", _patterns),
    "admissionController.accessControl.bypassAuth": ("bypass_auth", parse_boolean),
    "admissionController.accessControl.trustControllers": ("trust_controllers", parse_boolean),
    "admissionController.webHook.amServiceName": ("service_name", str),
}
HONOURED_SETTINGS = (*_GENERAL, *_ADMISSION)
IGNORED_SETTINGS = (
    "service.schedulingInterval",
    "service.volumeBindTimeout",
    "service.eventChannelCapacity",
    "service.dispatchTimeout",
    "service.nodeInstanceTypeNodeLabelKey",
    "kubernetes.qps",
    "kubernetes.burst",
    "event.requestCapacity",
    "admissionController.filtering.defaultQueue",
    "admissionController.webHook.schedulerServiceAddress",
)


def read_settings(values: Mapping[str, Written], report: Report) -> Settings:
    admission = AdmissionSettings(**_read_fields(_ADMISSION, values, report))
    settings = Settings(**_read_fields(_GENERAL, values, report), admission=admission)
    known = (*HONOURED_SETTINGS, f"{settings.policy_group}.yaml")
    for key, value in values.items():
        if key in IGNORED_SETTINGS or key.startswith("log."):
            report.warn(value.line, f"the setting {shown(key)} is ignored")
        elif key not in known:
            report.warn_unknown(value.line, f"unknown setting {shown(key)}", key, known)
    return settings


def _read_fields(fields: _Fields, values: Mapping[str, Written], report: Report) -> dict[str, Any]:
    parsed = {}
    for key, (name, parse) in fields.items():
        if key not in values:
            continue
        text, line = values[key].text.strip(), values[key].line
        if not text and parse is not _patterns:  # only a list has a meaning when empty
            continue
        try:
            parsed[name] = parse(text)
        except ValueError as error:
            if key.startswith("service."):
                report.error(line, f"{key}: {error}")
            else:
                report.warn(line, f"{key}: {error}, so the default applies")
    return parsed
