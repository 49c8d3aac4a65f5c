"""Metric families written a few samples at a time, since there may be too many for one turn of the loop."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import NamedTuple, TypeAlias

from prometheus_client import Metric, generate_latest
from prometheus_client.samples import Sample

from app.web.observers.counters import Histogram

Labels: TypeAlias = dict[str, str]

_PIECE = 100


class MetricFamily(NamedTuple):
    name: str  # as it is queried, but without a counter's `_total`
    kind: str
    help: str
    samples: Iterable[Sample]


def gauge(name: str, help: str, values: float | Iterable[tuple[Labels, float]]) -> MetricFamily:
    return MetricFamily(name, "gauge", help, _samples(name, values))


def counter(name: str, help: str, values: float | Iterable[tuple[Labels, float]]) -> MetricFamily:
    return MetricFamily(name, "counter", help, _samples(f"{name}_total", values))


def histogram(
    name: str, help: str, values: Iterable[tuple[Labels, Histogram]], bounds: Sequence[float] = ()
) -> MetricFamily:
    """`bounds` picks some of the buckets."""

    def samples() -> Iterator[Sample]:
        for labels, each in values:
            counts, total = list(accumulate(each.counts)), each.sum
            for bound, count in zip((*each.bounds, float("inf")), counts, strict=True):
                if not bounds or bound in (*bounds, float("inf")):
                    yield Sample(
                        f"{name}_bucket", labels | {"le": f"{bound:g}".replace("inf", "+Inf")}, count
                    )
            yield Sample(f"{name}_sum", labels, total)
            yield Sample(f"{name}_count", labels, counts[-1])

    return MetricFamily(name, "histogram", help, samples())


def by(label: str, values: Mapping[str, float]) -> list[tuple[Labels, float]]:
    return [({label: key}, value) for key, value in values.items()]


def expose(families: Iterable[MetricFamily]) -> Iterator[bytes]:
    for family in families:
        remaining, first = iter(family.samples), True
        while samples := list(islice(remaining, _PIECE)):
            text = generate_latest(_Piece(family._replace(samples=samples)))
            yield text if first else text.split(b"\n", 2)[2]  # HELP and TYPE stand once
            first = False


class _Piece:
    def __init__(self, family: MetricFamily) -> None:
        self._metric = Metric(family.name, family.help, family.kind)
        self._metric.samples.extend(family.samples)

    def collect(self) -> list[Metric]:
        return [self._metric]


def _samples(name: str, values: float | Iterable[tuple[Labels, float]]) -> Iterable[Sample]:
    pairs = [({}, values)] if isinstance(values, int | float) else values
    return (Sample(name, labels, value) for labels, value in pairs)
