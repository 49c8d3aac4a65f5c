"""When a waiting pod is expected to start."""

from enum import Enum
from typing import NamedTuple


class NoEstimate(Enum):
    """Each value is the reason as users read it."""

    NOT_IN_LINE = "it waits for something other than room or quota"
    NEVER_FITS = "it would not fit even if every other pod ended"
    NO_RUN_TIMES = "it waits for pods whose run time is unknown or has passed"
    NEIGHBOURS = "its place depends on which other pods will run then"
    TOO_FAR_BACK = "too much has to happen first"


class StartEstimate(NamedTuple):
    at: float | None  # Unix seconds
    unknown: NoEstimate | None = None
