"""Applications on a time axis: what runs until when, and when what waits is expected to start."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.records.application import Application
from app.core.records.asks import Ask
from app.core.records.pod import Pod, Stage
from app.core.views.records import ApplicationView
from app.core.views.waiting.estimates import Forecast, forecast, without_play
from app.core.views.waiting.explain import ask_of
from app.model.estimates import StartEstimate
from app.model.resources import Resources, total

SpanState = Literal["reserved", "running", "waiting"]


class JobSpan(NamedTuple):
    """The pods of one application that are in one state."""

    app: ApplicationView
    state: SpanState
    pod: str  # the name of one of them
    pods: int
    request: Resources
    nodes: int  # that they run on, or have reserved
    start: StartEstimate  # of the first
    end: float | None  # of the last, if all their starts and run times are known


def timeline(state: State) -> Sliced[list[JobSpan]]:
    """By state, and then by what happens next. One play of the line serves all who wait."""
    starts = yield from forecast(state)
    spans: list[JobSpan] = []
    for app in state.books.all_apps():
        if app.queue:
            spans += yield from _spans(state, app, starts)
        yield
    return sorted(spans, key=_order)


def _spans(state: State, app: Application, starts: Forecast) -> Sliced[list[JobSpan]]:
    pods = list(app.pods)
    spans = [_running(state, app, running)] if (running := [pod for pod in pods if pod.node]) else []
    by_state: dict[SpanState, list[tuple[Pod, StartEstimate]]] = {}
    known: dict[Ask | None, StartEstimate] = {}
    for pod in pods:
        if not (pod.node or pod.gone):
            if (ask := ask_of(pod)) is None or ask not in known:
                known[ask] = without_play(state, pod) or starts.of(ask)
            by_state.setdefault("reserved" if ask and ask.reservation else "waiting", []).append(
                (pod, known[ask])
            )
            yield
    return [*spans, *(_waiting(app, name, timed) for name, timed in by_state.items())]


def _running(state: State, app: Application, pods: list[Pod]) -> JobSpan:
    start = min((pod.started for pod in pods if pod.stage is Stage.BOUND), default=state.now)
    end, nodes = max(pod.ends_at for pod in pods), len({pod.node for pod in pods})
    return JobSpan(
        app,
        "running",
        pods[0].facts.name,
        len(pods),
        dict(app.used),
        nodes,
        StartEstimate(start),
        _if_known(end),
    )


def _waiting(app: Application, state: SpanState, timed: Sequence[tuple[Pod, StartEstimate]]) -> JobSpan:
    first, start = min(timed, key=lambda each: _or_never(each[1].at))
    end = max(pod.run_time.end(at) if at is not None else math.inf for pod, (at, _) in timed)
    asks = {ask_of(pod) for pod, _ in timed}
    nodes = {node for ask in asks if ask and ask.reservation for node in ask.reservation.seats.values()}
    request = total(pod.facts.request for pod, _ in timed)
    return JobSpan(app, state, first.facts.name, len(timed), request, len(nodes), start, _if_known(end))


def _if_known(moment: float) -> float | None:
    return moment if moment < math.inf else None


def _order(span: JobSpan) -> tuple[str, float, float]:
    return span.state, _or_never(span.end if span.state == "running" else span.start.at), span.app.submitted


def _or_never(moment: float | None) -> float:
    return math.inf if moment is None else moment
