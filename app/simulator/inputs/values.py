"""Times and amounts as people write them in traces and on the command line. Each raises ValueError."""

import re
from datetime import UTC, datetime

from app.config.problems import shown
from app.config.values import parse_duration
from app.kube.decode.fields import Json, integer
from app.model.quantity import parse_quantity
from app.model.resources import CPU, MEMORY

FOREVER = "forever"
MAX_SECONDS = 366 * 24 * 3600.0
MAX_ARRIVAL = 10 * MAX_SECONDS  # public logs run for several years
_FIRST_UNIX_TIME, _LAST_UNIX_TIME = 1e9, 1e10

_NUMBER = re.compile(r"\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_CLOCK = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,7}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_DAYS = re.compile(r"([0-9]{1,5})d(.*)")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_SHORT_NAMES = {"gpu": "nvidia.com/gpu", "gpus": "nvidia.com/gpu", "vcore": CPU, "cpus": CPU}


def parse_seconds(text: str) -> float:
    """`90`, `1h30m`, `2d` or, as Slurm and spreadsheets write it, `1-02:00:00`."""
    if (seconds := _any_seconds(text)) > MAX_SECONDS:
        raise ValueError(f"{shown(text)} is more than a year")
    return seconds


def _any_seconds(text: str) -> float:
    try:
        if _NUMBER.fullmatch(text):
            seconds = float(text)
        elif clock := _CLOCK.fullmatch(text):
            days, hours, minutes, rest = (float(part or 0) for part in clock.groups())
            seconds = ((days * 24 + hours) * 60 + minutes) * 60 + rest
        elif parts := _DAYS.fullmatch(text):
            seconds = int(parts[1]) * 86400 + parse_duration(parts[2] or "0")
        else:
            seconds = parse_duration(text)
    except ValueError:
        raise ValueError(f"{shown(text)} is not a time such as 90, 1.5, 1h30m or 01:30:00") from None
    return seconds


def parse_run_time(text: str) -> float | None:
    return None if text.lower() == FOREVER else parse_seconds(text)


def parse_arrival(text: str) -> float:
    """Seconds after the start or, where `is_date` says so, Unix seconds."""
    if _DATE.match(text):
        try:
            moment = datetime.fromisoformat(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            seconds = 0
        if not is_date(seconds):
            raise ValueError(f"{shown(text)} is not a date such as 2026-03-01T09:30:00Z")
        return seconds
    seconds = _any_seconds(text)
    if seconds > MAX_ARRIVAL and not (_NUMBER.fullmatch(text) and is_date(seconds)):
        raise ValueError(f"{shown(text)} is more than ten years")
    return seconds


def is_date(seconds: float) -> bool:
    return _FIRST_UNIX_TIME <= seconds < _LAST_UNIX_TIME


def resource_name(word: str) -> str | None:
    name = _SHORT_NAMES.get(word.lower(), word)
    if "/" in name or name.startswith("hugepages-"):
        return name
    return name.lower() if name.lower() in (CPU, MEMORY, "ephemeral-storage") else None


def parse_amount(name: str, text: str) -> int:
    amount = parse_quantity(name, text)
    if name == MEMORY and 0 < amount < 10**6:
        raise ValueError(f"{shown(text)} is only {amount:,} bytes: give a unit, as in 512Mi or 4Gi")
    return amount


def count_in(spec: Json, key: str, default: int, most: int) -> int:
    number = default if spec.get(key) is None else integer(spec, key)
    if not 0 <= number <= most:
        raise ValueError(f"{key} must be between 0 and {most:,}")
    return number
