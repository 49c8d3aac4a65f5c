"""The order in which people expect names."""

import re

_DIGITS = re.compile(r"[0-9]+")


def natural(name: str) -> tuple[str, str]:
    """A sort key that puts `node-2` before `node-10`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name
