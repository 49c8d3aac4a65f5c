"""How far a search for victims has come. A large cluster is searched in slices, between other work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from app.core.records.gang import Gang
from app.core.records.pod import Pod
from app.core.records.shapes import PodShape
from app.model.topology import DomainId


@dataclass(slots=True)
class VictimSearch:
    """Only hints: each slice plans afresh, and checks whatever it takes from here."""

    may_break_gangs: bool = False  # set once a whole search without that has failed
    met_gang: bool = False
    heaviest_gang: int = 0  # that may go whole; raised after each whole search that fails
    next_gang: int | None = None  # the weight of the lightest that this kept out
    gangs_met: dict[Gang, Pod] = field(default_factory=dict)  # that could go whole, each with a member
    unfinished: bool = False
    slices: int = 0
    is_running: bool = False  # as a job, which wakes the lane when it ends
    ruled_out: defaultdict[PodShape, set[str]] = field(default_factory=lambda: defaultdict(set))  # nodes
    unseen: Iterator[Pod] | None = None  # pods that could free quota
    useful: list[Pod] = field(default_factory=list)  # those of them that helped
    domains: DomainSearch | None = None  # for an ask that requires one


@dataclass(slots=True)
class DomainSearch:
    unplanned: list[DomainId]  # the next comes last
    current: VictimSearch | None = None  # in the next, if that takes more than a slice
    plans: list[tuple[tuple[int, ...], DomainId, VictimSearch]] = field(
        default_factory=list
    )  # with their costs
