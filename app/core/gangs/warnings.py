"""Warnings to a new pod about how it declares its gang."""

from app.core.books.state import State
from app.core.gangs import placeholders, reports
from app.core.gangs.queueing import misdeclared_size
from app.core.records.pod import Pod
from app.core.seating.by_domain import topology
from app.model import names
from app.model.gang import GangFault, GangSpec
from app.model.topology import TopologyRequest
from app.model.wording import describe_unknown_level

REASON = "TaskGroupsError"


def warn(state: State, pod: Pod) -> None:
    if not state.options.gangs_enabled or pod.is_placeholder:
        return
    if bad_size := misdeclared_size(state, pod.facts):
        state.announce(pod, reports.REASON, reports.with_remedies(bad_size), warning=True)
    spec, gang = pod.facts.gang.spec, pod.gang
    if isinstance(spec, GangFault):
        result = "the pod is refused" if spec.past_limit else "the pod is scheduled as an ordinary one"
        message = f"the task-groups annotation is faulty, so {result}: {spec.problem}"
        state.announce(pod, REASON, message, warning=True)
    elif spec and gang and isinstance(first := gang.declaration, GangSpec):
        if placeholders.originator(state, gang) is pod:
            _warn_of_parameters(state, pod, spec)
        elif gang.assembling and spec is not first and _sizes(spec) != _sizes(first):
            message = f"its task groups are {_sizes(spec)}, but its gang's first pod has set {_sizes(first)}"
            state.announce(pod, REASON, f"{message}; give all its pods the same", warning=True)


def warn_of_topology(state: State, pod: Pod, request: TopologyRequest) -> None:
    """Of what does not hold the pod back. What does is its refusal."""
    if not topology.in_force(state, request) or pod.is_placeholder:
        return
    levels, gang = state.partition.topology, pod.gang
    if request.preferred and request.preferred not in levels:
        message = f"ignored its preference for {describe_unknown_level(request.preferred, levels)}"
    elif gang is None:
        message = f"it is in no gang, so it is placed alone; to keep pods together, set {names.GANG} too"
    elif len({each[:2] for each in gang.topologies}) > 1 and not gang.assembling:
        message = "its topology differs from that of its gang's running pods, which is the one that counts"
    elif len({each.preferred for each in gang.topologies if each.preferred in levels}) > 1:
        message = "its gang's pods prefer different topology levels, so the narrowest counts"
    else:
        return
    state.announce(pod, "TopologyIgnored", message, warning=True)


def _warn_of_parameters(state: State, pod: Pod, spec: GangSpec) -> None:
    if spec.ignored:
        known = "placeholderTimeoutInSeconds=<seconds> and gangSchedulingStyle=Soft, Hard or Wait"
        message = f"ignored {spec.ignored!r} in schedulingPolicyParameters, which takes {known}"
        state.announce(pod, REASON, message, warning=True)
    if spec.zero_timeout and not spec.waits:
        message = f"placeholderTimeoutInSeconds=0 means {spec.timeout:g} s; to wait for as long as it takes"
        state.announce(pod, REASON, f"{message}, write gangSchedulingStyle=Wait", warning=True)


def _sizes(spec: GangSpec) -> str:
    return ", ".join(sorted(f"{group.name[:63]} ({group.min_member})" for group in spec.groups)[:10])
