"""Applications on a time axis: what runs until when, and when what waits is expected to start."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from app.core.base.jobs import Sliced
from app.core.books.state import State
from app.core.records.application import Application
from app.core.records.asks import Ask
from app.core.records.pod import Pod
from app.core.views.estimates import Forecast, forecast, without_play
from app.core.views.explain import ask_of
from app.core.views.records import ApplicationView
from app.model.estimates import StartEstimate
from app.model.resources import Resources, total

SpanState = Literal["reserved", "running", "waiting"]


class Span(NamedTuple):
    """The pods of one application that are in one state."""

    app: ApplicationView
    state: SpanState
    pod: str  # the name of the first to start
    pods: int
    request: Resources
    nodes: int  # that they run on, or have reserved
    start: StartEstimate  # of the first
    end: float | None  # of the last, if all their starts and run times are known


def timeline(state: State) -> Sliced[list[Span]]:
    """By state, and then by what happens next. One play of the line serves all who wait."""
    starts = yield from forecast(state)
    spans: list[Span] = []
    for app in state.books.all_apps():
        if app.queue:
            spans += yield from _spans(state, app, starts)
        yield
    return sorted(spans, key=_order)


def _spans(state: State, app: Application, starts: Forecast) -> Sliced[list[Span]]:
    by_state: dict[SpanState, list[tuple[Pod, StartEstimate]]] = {}
    known: dict[Ask | None, StartEstimate] = {}
    for pod in list(app.pods):
        if pod.gone:
            continue
        if pod.node:
            start = state.now if pod in state.books.unbound else pod.started
            by_state.setdefault("running", []).append((pod, StartEstimate(start)))
        else:
            if (ask := ask_of(pod)) is None or ask not in known:
                known[ask] = without_play(state, pod) or starts.of(ask)
            by_state.setdefault("reserved" if ask and ask.reservation else "waiting", []).append(
                (pod, known[ask])
            )
        yield
    return [_span(app, name, pods) for name, pods in by_state.items()]


def _span(app: Application, state: SpanState, timed: Sequence[tuple[Pod, StartEstimate]]) -> Span:
    first, start = min(timed, key=lambda each: _or_never(each[1].at))
    pods = [pod for pod, _ in timed]
    end = max(pod.ends_at if pod.node else pod.run_time.end(_or_never(at)) for pod, (at, _) in timed)
    request, nodes = total(pod.facts.request for pod in pods), len(set(_nodes(pods)))
    is_known = end < math.inf and start.at is not None
    return Span(app, state, first.facts.name, len(pods), request, nodes, start, end if is_known else None)


def _nodes(pods: list[Pod]) -> Iterator[str]:
    yield from (pod.node for pod in pods if pod.node)
    for ask in {ask_of(pod) for pod in pods}:
        yield from ask.reservation.seats.values() if ask and ask.reservation else ()


def _order(span: Span) -> tuple[str, float, float]:
    return span.state, _or_never(span.end if span.state == "running" else span.start.at), span.app.submitted


def _or_never(moment: float | None) -> float:
    return math.inf if moment is None else moment
