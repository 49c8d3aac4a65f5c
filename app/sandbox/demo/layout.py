"""The demo's cluster and queues. The story's arithmetic depends on these figures."""

from typing import Any, NamedTuple

NODES = ("node-1", "node-2", "node-3")
NODE_CPU = 8


class DemoQueue(NamedTuple):
    name: str
    colour: str
    guaranteed: int = 0  # cores; zero is not set
    max: int = 0

    @property
    def path(self) -> str:
        return f"root.{self.name}"


ETL = DemoQueue("etl", "cyan", max=8)
ML = DemoQueue("ml", "magenta")
WEB = DemoQueue("web", "green", guaranteed=4)
QUEUES = (ETL, ML, WEB)

PREEMPTION_DELAY = "2s"


def queues_file() -> dict[str, Any]:
    root = {"name": "root", "submitacl": "*", "queues": [_section(queue) for queue in QUEUES]}
    return {"partitions": [{"name": "default", "queues": [root]}]}


def _section(queue: DemoQueue) -> dict[str, Any]:
    amounts = {"guaranteed": queue.guaranteed, "max": queue.max}
    return {
        "name": queue.name,
        "resources": {kind: {"cpu": cores} for kind, cores in amounts.items() if cores},
        "properties": {"preemption.delay": PREEMPTION_DELAY},
    }
