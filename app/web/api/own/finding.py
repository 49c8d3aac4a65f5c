"""How lists are searched. A search finds the words that a row shows."""

from collections.abc import Callable

from app.core.views import ApplicationView, Blockers, ClusterView, JobSpan, PodView
from app.model.cluster import NodeFacts
from app.model.refusals import Refusal
from app.model.resources import format_resources
from app.model.wording import describe
from app.web.api.own import rows, shapes


def matcher(search: str) -> Callable[[str], bool]:
    """Whether a text has each word of the search, in any case and order."""
    wanted = {word.strip(",\N{MIDDLE DOT}") for word in search.casefold().split()}
    return lambda text: all(map(text.casefold().__contains__, wanted))


def pod_words(pod: PodView) -> str:
    app, facts = pod.app, pod.facts
    return (
        f"{facts.full_name} {app.id if app else ''} {rows.queue_of(app)} {pod.node} "
        f"{format_resources(facts.request)} {'placeholder' if pod.is_placeholder else ''}"
    )


def node_words(view: ClusterView, node: NodeFacts) -> str:
    """With its labels and all its pods, which are one click away."""
    labels = (f"{key}={value}" for key, value in node.labels.items())
    held = (f"{pod.facts.full_name} {rows.stage_word(pod)}" for pod in view.pods_on(node.name))
    reserved = (f"{seat.pod.facts.full_name} reserved" for seat in view.reserved_on(node.name))
    cordoned = "cordoned" if node.unschedulable else ""
    return " ".join(
        [
            node.name,
            node.state,
            cordoned,
            *rows.taints_of(node),
            *labels,
            *view.flavors_of(node.name),
            *held,
            *reserved,
        ]
    )


def span_words(span: JobSpan) -> str:
    app, unknown = span.app, f"start unknown: {span.start.unknown.value}" if span.start.unknown else ""
    names = f"{app.namespace}/{app.id} {rows.queue_of(app)}"
    return f"{names} {span.state} {format_resources(span.request)} {unknown}"


def preemption_words(row: shapes.PreemptionRow) -> str:
    names = "{namespace}/{name} {application} {queue} on {node} {cause} {preemptor} {message}".format_map(row)
    return f"{names} {format_resources(row['request'])}"


class Reasons:
    """The words of rows that show why a pod waits. A backlog shares a few refusals, each worded once."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._blockers: Blockers = view.blockers()
        self._worded: dict[int, tuple[Refusal, str]] = {}

    def pod_words(self, pod: PodView) -> str:
        return f"{pod_words(pod)} {self._why(pod)}"

    def application_words(self, app: ApplicationView) -> str:
        first = next((pod for pod in app.pods if not pod.node), None) if app.pending else None
        waiting = f"{first.facts.name} {self._why(first)}" if first else rows.cause_of_end(app)
        owner = f"{app.namespace}/{app.id} {rows.queue_of(app)} {app.submission.user.name}"
        return f"{owner} {app.state} {format_resources(app.used)} {'gang' if app.gangs else ''} {waiting}"

    def _why(self, pod: PodView) -> str:
        refusal = self._blockers.of(pod)
        if refusal is None:
            return f"{rows.UNMANAGED} {rows.unblocked(self._view, pod)}"
        if id(refusal) not in self._worded:
            self._worded[id(refusal)] = (refusal, f"{type(refusal).__name__} {describe(refusal)}")
        return self._worded[id(refusal)][1]
