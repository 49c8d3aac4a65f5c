from app.simulator.inputs.manifests import ARRIVAL, DURATION
from app.simulator.inputs.swf import SwfTarget
from app.simulator.inputs.trace import Trace
from tests.core.world import queue

__all__ = ["queue", "queues", "read_trace", "timing", "trace"]


def queues(*children, **fields):
    root = queue("root", *children, submitacl="*")
    return {"partitions": [{"name": "default", "queues": [root], **fields}]}


def trace(*rows, extra=""):
    return "\n".join([f"arrival,duration,queue,pods,cpu{extra and ','}{extra}", *rows, ""])


def read_trace(path):
    return Trace(path, SwfTarget("cpu", 8, {}))


def timing(arrival=0, duration="forever"):
    return {ARRIVAL: str(arrival), DURATION: str(duration)}
