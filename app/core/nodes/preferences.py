"""A pod's soft preferences, as costs by row, so that the best node is found among them all."""

import numpy as np
from numpy.typing import NDArray

from app.core.nodes import node_rules
from app.core.nodes.neighbours.pod_counts import Count, PodCounts
from app.core.nodes.node_masks import NodeMasks
from app.core.nodes.pod_queries import PodQuery
from app.core.nodes.table import NodeTable
from app.model.constraints import NO_PREFERENCES, NodeRules, PodTerm, Toleration
from app.model.pod import PodFacts

Costs = NDArray[np.int64]

_ANY_TAINT = (Toleration(operator="Exists"),)
_IN_NO_DOMAIN = 2**32  # the scheduler spreads to such a node last


class SoftPreferences:
    def __init__(self, table: NodeTable, fixed: NodeMasks, pod_counts: PodCounts) -> None:
        self._table, self._fixed, self._pod_counts = table, fixed, pod_counts

    def are_known(self, pod: PodFacts) -> bool:
        """False if they are past a limit, or if counting the pods that they select would take long."""
        own = pod.constraints
        return not own.has_preferences or (
            own.preferences != NO_PREFERENCES and self._counts(pod) is not None
        )

    def costs(self, pod: PodFacts, soft_taints: bool) -> list[Costs]:
        """The lower the better, and the first counts most: taints, node affinity, pod affinity, spread."""
        own, costs = pod.constraints.preferences, [self._taints(pod)] if soft_taints else []
        zeros = np.zeros(len(self._table.rows), dtype=np.int64)
        if own.nodes:
            masks = (
                weight * self._fixed.passing(NodeRules(affinity=(term,), tolerations=_ANY_TAINT), ())
                for weight, term in own.nodes
            )
            costs.append(-sum(masks, zeros))
        if counts := self._counts(pod):
            columns = [self._table.label(count.query.key) for count in counts]
            present = [count.by_row(column) for count, column in zip(counts, columns, strict=True)]
            costs.append(-sum((w * pods for (w, _), pods in zip(own.pods, present, strict=False)), zeros))
            spread = zip(columns[len(own.pods) :], present[len(own.pods) :], strict=True)
            costs.append(sum((pods + _IN_NO_DOMAIN * (each.codes == 0) for each, pods in spread), zeros))
        return costs

    def _taints(self, pod: PodFacts) -> Costs:
        column, tolerations = self._table.taints(), pod.constraints.node_rules.tolerations
        self._table.effort.spend(len(column.code_of) * (1 + len(tolerations) // 8))
        minded = [
            sum(
                t.effect == "PreferNoSchedule" and not node_rules.tolerates(tolerations, t)
                for t in taints or ()
            )
            for taints in column.code_of
        ]
        return np.array(minded, dtype=np.int64).take(column.codes)

    def _counts(self, pod: PodFacts) -> list[Count] | None:
        own, namespaces = pod.constraints.preferences, frozenset([pod.namespace])
        terms = [term for _, term in own.pods]
        terms += [PodTerm(spread.topology_key, spread.selector, namespaces) for spread in own.spread]
        return self._pod_counts.answers(PodQuery(term.topology_key, (term,)) for term in terms)
