"""EASY backfilling on equal nodes: the reference for the replay. It shares no code with Usher.

Jobs start in order of arrival. The first that cannot has the earliest start that declared run times promise,
and a later job starts ahead of it only if that start still holds. Placement is by best fit.
"""

import heapq
import math
from collections import deque
from typing import NamedTuple


class LoggedJob(NamedTuple):
    arrival: float
    duration: float
    processors: int
    declared: float | None  # never less than the duration; EASY needs one


def shape(processors, per_node):
    """How many nodes a job takes, and how much of each."""
    return math.ceil(processors / per_node), min(processors, per_node)


def easy_starts(jobs, nodes, per_node):
    """When each job starts. They come in order of arrival, and none is larger than the cluster."""
    shapes = [shape(job.processors, per_node) for job in jobs]
    free, starts = [per_node] * nodes, [None] * len(jobs)
    coming, waiting = deque(range(len(jobs))), deque()
    running = []  # a heap of (end, declared end, job, its nodes)

    def start(index, chosen):
        starts[index] = now
        _add(free, chosen, -shapes[index][1])
        heapq.heappush(running, (now + jobs[index].duration, now + jobs[index].declared, index, chosen))

    def earliest(index):
        """The job's start by declared run times, and the room that is free then."""
        room, due = list(free), math.inf
        for _, end, other, chosen in sorted(running, key=lambda entry: entry[1]):
            if end > due:
                break
            _add(room, chosen, shapes[other][1])
            if _best_fit(room, *shapes[index]):
                due = end
        return due, room

    while coming or waiting:
        now = min(jobs[coming[0]].arrival if coming else math.inf, running[0][0] if running else math.inf)
        while running and running[0][0] <= now:
            _, _, index, chosen = heapq.heappop(running)
            _add(free, chosen, shapes[index][1])
        while coming and jobs[coming[0]].arrival <= now:
            waiting.append(coming.popleft())
        while waiting and (chosen := _best_fit(free, *shapes[waiting[0]])):
            start(waiting.popleft(), chosen)
        if not waiting:
            continue
        first, *later = waiting
        due, room = earliest(first)
        for index in later:
            if not (chosen := _best_fit(free, *shapes[index])):
                continue
            if now + jobs[index].declared > due:
                left = _add(list(room), chosen, -shapes[index][1])
                if not _best_fit(left, *shapes[first]):
                    continue
                room = left
            waiting.remove(index)
            start(index, chosen)
    return starts


def _best_fit(free, count, each):
    fitting = sorted((room, node) for node, room in enumerate(free) if room >= each)
    return [node for _, node in fitting[:count]] if len(fitting) >= count else []


def _add(free, nodes, amount):
    for node in nodes:
        free[node] += amount
    return free
