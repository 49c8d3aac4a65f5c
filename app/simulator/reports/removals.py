"""What to say of a change that removes queues."""

from collections.abc import Iterator

from app.config.partition import ROOT, Partition, QueueConfig
from app.model.wording import list_names


def removal_warnings(before: Partition, after: Partition) -> list[str]:
    kept = dict(_queues(after.root, ROOT))
    removed = [
        path
        for path, queue in _queues(before.root, ROOT)
        if path not in kept and not queue.children and queue.allowance.properties.state != "closed"
    ]
    if not removed:
        return []
    return [
        f"the change removes {list_names(removed)}: pods that wait there, and later ones, fall to the next "
        "placement rule. To have them finish or be refused instead, set queue.state: closed first"
    ]


def _queues(queue: QueueConfig, path: str) -> Iterator[tuple[str, QueueConfig]]:
    yield path, queue
    for child in queue.children:
        yield from _queues(child, f"{path}.{child.name}")
