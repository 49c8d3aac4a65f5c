"""Queue properties and their inheritance. A bad value is a warning and gives the default, as in YuniKorn."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, get_args

from app.config.partition import Properties, QueueState
from app.config.problems import shown
from app.config.section import Section
from app.config.values import parse_duration, parse_integer, parse_run_time

MAX_PROPERTIES = 100
IGNORED_PROPERTIES = ("application.unschedasks.backoff", "application.unschedasks.backoff.delay")

_DEFAULTS = Properties()
_ALWAYS_FOLLOWED = ("fairshare.halflife", "queue.state")
# YuniKorn's own properties do not reach a dynamic queue. Usher's do, or a tenant could make one to escape.
_PAST_TEMPLATES = (
    *_ALWAYS_FOLLOWED,
    "application.runtime.default",
    "application.runtime.max",
    "gang.scheduling",
    "preemption.within.queue",
    "priority.annotation",
)


def _one_of(meanings: Mapping[str, object], *, any_case: bool = True) -> Callable[[str], object]:
    def parse(text: str) -> object:
        word = text.lower() if any_case else text
        if word not in meanings:
            raise ValueError(f"{shown(text)} is not one of {', '.join(meanings)}")
        return meanings[word]

    return parse


def _positive_duration(text: str) -> float:
    if seconds := parse_duration(text):
        return seconds
    raise ValueError("the delay must be above zero")


def _run_time(text: str) -> float:
    return 0.0 if text in ("0", "0s") else parse_run_time(text)  # zero undoes an inherited one


def _halflife(text: str) -> float:
    try:
        return _run_time(text)
    except ValueError:
        raise ValueError(f"{shown(text)} is not a duration such as 12h or 7d") from None


def _weight(text: str) -> float:
    if not (re.fullmatch(r"\+?[0-9]{0,9}\.?[0-9]{1,20}", text) and 0.001 <= float(text) <= 1e6):
        raise ValueError(f"{shown(text)} is not a number from 0.001 to 1000000, such as 3 or 0.5")
    return float(text)


_FIELDS: dict[str, tuple[str, Callable[[str], object]]] = {
    "application.sort.policy": (
        "fair_applications",
        _one_of({"fifo": False, "fair": True, "stateaware": False}, any_case=False),
    ),
    "application.sort.priority": ("sorts_by_priority", _one_of({"enabled": True, "disabled": False})),
    "priority.policy": ("priority_fence", _one_of({"default": False, "fence": True})),
    "priority.offset": ("priority_offset", lambda text: parse_integer(text, -(2**31), 2**31 - 1)),
    "preemption.policy": ("preemption_policy", _one_of({w: w for w in ("default", "fence", "disabled")})),
    "preemption.delay": ("preemption_delay", _positive_duration),
    "preemption.within.queue": ("preempts_within", _one_of({"disabled": False, "priority": True})),
    "gang.scheduling": ("auto_gangs", _one_of({"default": False, "auto": True})),
    "quota.preemption.delay": ("quota_preemption_delay", parse_duration),
    "application.runtime.default": ("default_run_time", _run_time),
    "application.runtime.max": ("max_run_time", _run_time),
    "fairshare.halflife": ("halflife", _halflife),
    "fairshare.weight": ("weight", _weight),
    "queue.state": ("state", _one_of({word: word for word in get_args(QueueState)})),
    "priority.annotation": ("annotated_priorities", _one_of({"enabled": True, "disabled": False})),
}


def read_properties(section: Section, inherited: Properties = _DEFAULTS) -> Properties:
    written = {}
    fields: dict[str, Any] = {}
    for key, value in section.pairs():
        written[key] = value.text
        if key in _FIELDS:
            name, parse = _FIELDS[key]
            try:
                fields[name] = parse(value.text.strip())
            except ValueError as error:
                fields[name] = getattr(_DEFAULTS, name)
                section.warn(key, f"{key}: {error}, so the default applies")
        elif key in IGNORED_PROPERTIES:
            section.warn(key, f"{key} is ignored: Usher tries a pod again only when something has changed")
        else:
            section.report.warn_unknown(section.line_of(key), f"unknown property {shown(key)}", key, _FIELDS)
    if not written:
        return inherited
    written = {**inherited.written, **written}
    if len(written) > MAX_PROPERTIES:
        section.report.stop(section.line, f"more than {MAX_PROPERTIES} properties, counting inherited ones")
    properties = replace(inherited, written=written, **fields)
    if 0 < properties.max_run_time < properties.default_run_time:
        key = "application.runtime." + ("default" if "default_run_time" in fields else "max")
        section.warn(key, "application.runtime.default is above application.runtime.max, so the max applies")
    return _within_max_run_time(properties)


def handed_down(properties: Properties) -> Properties:
    """What a configured child queue starts from."""
    not_inherited = ["priority.policy", "priority.offset", "fairshare.weight"]
    if properties.preemption_policy != "disabled":
        not_inherited.append("preemption.policy")
    defaults = {_FIELDS[key][0]: getattr(_DEFAULTS, _FIELDS[key][0]) for key in not_inherited}
    written = {key: text for key, text in properties.written.items() if key not in not_inherited}
    return replace(properties, written=written, **defaults)


def under(parent: Properties, own: Properties, *, is_template: bool) -> Properties:
    """For a queue that the configuration does not list: a dynamic one, or one that was removed."""
    keys = [key for key in _PAST_TEMPLATES if key not in own.written] if is_template else _ALWAYS_FOLLOWED
    if not any(key in parent.written or key in own.written for key in keys):
        return own
    written = {key: text for key, text in own.written.items() if key not in keys}
    written |= {key: parent.written[key] for key in keys if key in parent.written}
    fields = {_FIELDS[key][0]: getattr(parent, _FIELDS[key][0]) for key in keys}
    return _within_max_run_time(replace(own, written=written, **fields))


def _within_max_run_time(properties: Properties) -> Properties:
    if 0 < properties.max_run_time < properties.default_run_time:
        return replace(properties, default_run_time=properties.max_run_time)
    return properties
