"""How large the parts of one pod may be. Each limit is far above what workloads bring.

A pod in a queue is refused past one. Any other cannot be, so Usher leaves that part to the stock scheduler.
"""

from typing import NamedTuple

from app.model.refusals import PastLimit


class PodLimit(NamedTuple):
    what: str
    most: int

    def check(self, count: int) -> PastLimit | None:
        return PastLimit(self.what, count, self.most) if count > self.most else None


POD_TERMS = PodLimit("required pod affinity and anti-affinity terms", 20)
SPREADS = PodLimit("DoNotSchedule spread constraints", 10)
POD_REQUIREMENTS = PodLimit("requirements in its selectors of pods and namespaces", 100)
POD_VALUES = PodLimit("values and namespaces in its selectors of pods", 1000)
NODE_REQUIREMENTS = PodLimit("requirements in its node selector and required node affinity", 200)
NODE_VALUES = PodLimit("values in its node selector and required node affinity", 5000)
TOLERATIONS = PodLimit("tolerations", 100)
HOST_PORTS = PodLimit("host ports", 500)
CLAIMS = PodLimit("volume claims", 200)
DEVICE_CLAIMS = PodLimit("device claims", 32)
LABELS = PodLimit("labels", 200)
RESOURCE_NAMES = PodLimit("resource names", 100)
USER_GROUPS = PodLimit("groups of its user", 2000)
