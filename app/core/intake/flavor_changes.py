"""Charging pods anew when `flavors` or a node's labels change. Nothing here evicts."""

from collections.abc import Iterator

from app.core.books import totals
from app.core.books.state import State
from app.core.holds import grants
from app.core.records.pod import Pod
from app.core.seating import reservations
from app.model.flavors import Flavor
from app.model.refusals import RoomKept


def configure(state: State, flavors: tuple[Flavor, ...]) -> None:
    if flavors != state.nodes.flavors.all:
        state.nodes.flavors.configure(flavors)
        state.jobs.before_grants(_recharge_all(state))


def node_changed(state: State, node: str) -> None:
    for pod in list(state.books.on_node.get(node, ())) if state.nodes.flavors.all else ():
        _recharge(state, pod)


def _recharge_all(state: State) -> Iterator[None]:
    flavors = state.nodes.flavors
    for pod in list(state.books.pods.values()):
        if not pod.gone and (pod.flavoring or flavors.asked_in(pod.charge)):
            _start_over(state, pod)
        if not pod.gone:
            _recharge(state, pod)
        yield


def _start_over(state: State, pod: Pod) -> None:
    """What was held or reserved under the old flavors is sought again under the new."""
    ask = pod.ask
    if ask is None:
        totals.set_flavors(state, None, {pod: None})
        return
    if pod.has_hold:
        grants.revoke(state, ask, RoomKept())
    reservations.cancel(state, ask)
    if pod is ask.pods[0] or pod.flavoring:
        totals.set_flavors(state, ask, dict.fromkeys(ask.pods))
        totals.relane(state, ask)


def _recharge(state: State, pod: Pod) -> None:
    if totals.recharge(state, pod) and pod.node and pod.queue:
        state.deferred.check_max(pod.queue.lineage)
