"""How long a pod is expected to run."""

import math
from collections.abc import Iterable
from typing import NamedTuple

# A pod may end this long after its run time and still be on time: kubelets and watches take a moment.
GRACE = 10.0


class RunTime(NamedTuple):
    """Infinity stands for unknown."""

    seconds: float = math.inf  # from its start
    until: float = math.inf  # its Job's deadline, whenever it starts

    def end(self, start: float) -> float:
        return min(start + self.seconds, self.until)


UNKNOWN = RunTime()


def longest(run_times: Iterable[RunTime]) -> RunTime:
    """One that ends no sooner than any of these."""
    distinct = set(run_times)
    return RunTime(max(each.seconds for each in distinct), max(each.until for each in distinct))
