"""Volcano's PodGroups, for which some operators make no pods until a scheduler has admitted them."""

from collections.abc import Iterator

from app.core.books.state import State
from app.model import names, owners
from app.model.instructions import AdmitPodGroup
from app.model.owners import ObjectName


def awaits_admission(state: State, name: ObjectName) -> bool:
    """Only where Usher stands in for Volcano's scheduler: a group with no pods does not say whose it is."""
    if name.kind != owners.VOLCANO or names.VOLCANO_SCHEDULER not in state.options.scheduler_names:
        return False
    group = state.cluster.pod_groups.get(name)
    return group is not None and group.phase in ("", "Pending")


def admit(state: State, name: ObjectName) -> None:
    """At once, since it is the pods that queue."""
    if awaits_admission(state, name):
        state.emit(AdmitPodGroup(name))


def admit_all(state: State) -> Iterator[None]:
    for name in list(state.cluster.pod_groups):
        admit(state, name)
        yield
