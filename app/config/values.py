"""Values written as text, in the Go notations that YuniKorn's users know. Each raises ValueError."""

import re

from app.config.problems import shown

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_SPAN = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"\+?(?:0|(?:{_SPAN.pattern})+)")
_DAYS = re.compile(r"([0-9]{1,5})d(.*)")
_MAX_SECONDS = 2**63 / 1e9
_MAX_DURATION_LENGTH = 100

_BOOLEANS = dict.fromkeys(["1", "t", "true"], True) | dict.fromkeys(["0", "f", "false"], False)


def parse_duration(text: str) -> float:
    """Seconds, never negative."""
    if len(text) <= _MAX_DURATION_LENGTH and _DURATION.fullmatch(text):
        seconds = sum((float(number) * _UNITS[unit] for number, unit in _SPAN.findall(text)), 0.0)
        if seconds < _MAX_SECONDS:
            return seconds
    raise ValueError(f"{shown(text)} is not a duration such as 30s or 1h30m")


def parse_run_time(text: str) -> float:
    """Seconds, above zero. Days may lead a Go duration: `2d`, `1d12h`."""
    days, rest = found.groups() if (found := _DAYS.fullmatch(text)) else ("0", text)
    try:
        seconds = int(days) * 86400 + parse_duration(rest or ("0" if found else ""))
    except ValueError:
        seconds = 0
    if not seconds:
        raise ValueError(f"{shown(text)} is not a run time such as 90m, 3h or 2d")
    return seconds


def parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{shown(text)} is not true or false")
    return _BOOLEANS[text.lower()]


def parse_integer(text: str, lowest: int = 0, highest: int = 2**63 - 1) -> int:
    digits = text.removesuffix(".0")  # as generators that only know floats write it
    if not re.fullmatch(r"[+-]?[0-9]{1,30}", digits):
        raise ValueError(f"{shown(text)} is not a whole number")
    if not lowest <= int(digits) <= highest:
        raise ValueError(f"{text} is not between {lowest} and {highest}")
    return int(digits)
