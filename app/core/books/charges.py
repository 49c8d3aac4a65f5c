"""What a pod is charged: to its application and its accounts, and so to fair shares and guarantees.

That is another thing than `facts.request`, which is what it needs of a node.
"""

from app.core.books import device_charges
from app.core.books.state import State
from app.core.records.pod import Pod
from app.model.resources import Resources


def charge_on(state: State, pod: Pod, node: str) -> Resources:
    """The pod's charge if it took room on `node`, or with no node while it waits.

    For a plain pod it is the very same object as its request. Call `totals.recharge` when the answer changes.
    """
    needs = pod.facts.devices
    charge = device_charges.with_devices(state, pod, needs, node) if needs else pod.facts.request
    return _with_flavors(state, pod, node, charge) if state.nodes.flavors.all else charge


def _with_flavors(state: State, pod: Pod, node: str, charge: Resources) -> Resources:
    """With no node, only the flavors that the pod's own rules settle. On a deleted one, those it had."""
    flavors = state.nodes.flavors
    flavoring = flavors.on(node, charge)
    if node and not flavoring:  # a deleted node may register again, with the pod still running
        flavoring = flavors.charged_in(pod.charge)
    return (flavoring or flavors.implied(pod.facts.constraints.node_rules, charge)).added_to(charge)
