"""The facts from which the simulator can rebuild the cluster."""

from collections.abc import Iterator

from app.core.books.state import State
from app.core.records.pod import Stage
from app.model.cluster import BudgetFacts
from app.model.memory import Closing
from app.model.snapshot import VERSION, Bound, End, Header, Record


def snapshot(state: State, configuration: str, now: float) -> Iterator[Record]:
    """The cluster as it is when the first record is taken. Facts are frozen, so a list of them is a copy."""
    pods = list(state.books.pods.values())
    # Flat lists, as a tuple for each pod would set off the cycle collector.
    facts = [pod.facts for pod in pods]
    nodes = [pod.node if pod.stage is Stage.BOUND else "" for pod in pods]
    surroundings: list[Record] = [
        *state.cluster.unreadable.values(),
        *(node.as_written() for node in state.nodes.by_name.values()),
        *state.cluster.namespaces.values(),
        *state.cluster.priority_classes.values(),
        *state.cluster.daemon_sets.values(),
        *state.cluster.owners.values(),
        *state.cluster.pod_groups.values(),
        *state.nodes.services.all.values(),
        *state.nodes.storage.facts(),
        *state.nodes.devices.catalog.facts(),
    ]
    yield Header(
        VERSION,
        now,
        configuration,
        tuple(sorted(state.options.scheduler_names)),
        state.options.gangs_enabled,
        state.options.unique_app_ids,
    )
    yield from surroundings
    budgets: dict[BudgetFacts, None] = {}
    for pod, seen, node in zip(pods, facts, nodes, strict=True):
        # The watch may not show the Binding yet, and a pod bound by someone else has no receipt.
        receipt = (pod.app and pod.app.receipt(seen)) or seen.receipt
        yield seen._replace(node_name=node, receipt=receipt) if node else seen
        if node:
            yield Bound(seen.uid, pod.since)
        budgets.update((budget.facts, None) for budget in state.cluster.budgets.covering(seen))
    yield from {(budget.namespace, budget.name): budget for budget in budgets}.values()
    yield from (Closing(*closing) for closing in state.books.closed_at.items())
    yield from (meter.record() for meter in list(state.tree.meters.all.values()))
    yield End(len(pods))
