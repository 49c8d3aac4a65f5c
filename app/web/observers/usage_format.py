"""The usage history as it is stored: gzipped JSON lines, so that it is written and read a line at a time.

The first line is a header. Each other is `["usage", queue, user, resources, rows]`, where a row is its first
day, its number of further days and a figure for each resource, or `["recent", queue, user, at, half-life,
amounts]`. A change to any of that needs a new VERSION.
"""

import math
import zlib
from collections.abc import Iterator
from typing import Annotated, Literal

import orjson
from pydantic import Field, TypeAdapter, ValidationError

from app.model.memory import Closing, Memory, RecentUse
from app.web.http.pacing import Job, in_order
from app.web.observers.usage_table import DAY, KEPT_DAYS, Days, Payer, UsageTable

VERSION = 1
MAX_BYTES = 1_000_000  # a ConfigMap holds 1 MiB
MAX_FIGURES = 400_000  # in memory; about as many fit MAX_BYTES
MAX_RECENT_USES = 12_000
_MAX_UNPACKED = 64 * 2**20
_GZIP = 31  # zlib's `wbits` for it

_Figure = Annotated[float, Field(ge=0, le=1e60)]
_Time = Annotated[float, Field(ge=0, le=2**33)]
_HEADER = TypeAdapter(tuple[Literal["header"], _Time, _Time, _Time, dict[str, _Time]])
_USAGE = TypeAdapter(tuple[Literal["usage"], str, str, list[str], list[list[_Figure]]])
_RECENT = TypeAdapter(
    tuple[Literal["recent"], str, str, _Time, Annotated[float, Field(gt=0)], dict[str, _Figure]]
)


def pack(table: UsageTable, memory: Memory, limit: int = MAX_BYTES) -> Job[bytes]:
    """At most `limit` bytes. The table itself is merged until it fits. Raises ValueError if it cannot."""
    # Queues come before users, and those with the most use first.
    uses = yield from in_order(
        memory.uses, lambda use: (bool(use.user), -sum(map(math.log1p, use.mean.values())))
    )
    uses = uses[:MAX_RECENT_USES]
    while len(recent := (yield from _gzip(map(_recent_line, uses)))) > limit // 3:
        uses = uses[: len(uses) * 4 // 5]
    most = MAX_FIGURES
    while most:
        yield from table.shrink_to(most)
        packed = (yield from _gzip(_table_lines(table, memory))) + recent  # gzip members may be joined
        if len(packed) <= limit:
            return packed
        size = min(most, (yield from table.expire()))
        most = int(size * 0.95 * (limit - len(recent)) / (len(packed) - len(recent)))
    raise ValueError("it names too many resources or closed queues to fit a ConfigMap")


def unpack(packed: bytes) -> Job[tuple[UsageTable, Memory]]:
    """Raises ValueError if any part is damaged."""
    lines = iter(_gunzip(packed).splitlines())
    try:
        _, since, as_of, at, closed = _HEADER.validate_json(next(lines, b""))
        table, uses = UsageTable(since, as_of), []
        for line in lines:
            if line.startswith(b'["recent"'):
                uses.append(RecentUse(*_RECENT.validate_json(line)[1:]))
            else:
                _, queue, user, names, rows = _USAGE.validate_json(line)
                table.payers[Payer(queue, user)] = dict(_span(row, names, as_of) for row in rows)
            yield
    except ValidationError as error:
        raise ValueError(f"a line is not as this version writes it ({error.errors()[0]['msg']})") from None
    return table, Memory(at, tuple(uses), tuple(map(Closing, closed, closed.values())))


def _span(row: list[float], names: list[str], as_of: float) -> tuple[Days, dict[str, float]]:
    if len(row) != 2 + len(names) or row[1] > KEPT_DAYS or row[0] + row[1] > as_of // DAY:
        raise ValueError("a row has the wrong length, or impossible days")
    first, further, *figures = row
    seconds = {name: figure for name, figure in zip(names, figures, strict=True) if figure}
    return Days(int(first), int(first + further)), seconds


def _table_lines(table: UsageTable, memory: Memory) -> Iterator[object]:
    closed = {closing.queue: closing.at for closing in memory.closings}
    yield ["header", table.since, table.as_of, memory.at, closed]
    for payer, spans in list(table.payers.items()):
        names = sorted({name for seconds in spans.values() for name in seconds})
        rows = [
            [first, last - first, *(_rounded(seconds.get(name, 0)) for name in names)]
            for (first, last), seconds in spans.items()
        ]
        yield ["usage", *payer, names, rows]


def _recent_line(use: RecentUse) -> object:
    mean = {name: _rounded(amount) for name, amount in use.mean.items()}
    return ["recent", use.queue, use.user, round(use.at, 1), use.halflife, mean]


def _rounded(figure: float) -> float:
    return float(f"{figure:.4e}")


def _gzip(lines: Iterator[object]) -> Job[bytes]:
    compressor, parts = zlib.compressobj(wbits=_GZIP), []
    for line in lines:
        parts.append(compressor.compress(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)))
        yield
    return b"".join(parts) + compressor.flush()


def _gunzip(packed: bytes) -> bytes:
    text = b""
    while packed:
        member = zlib.decompressobj(_GZIP)
        try:
            text += member.decompress(packed, _MAX_UNPACKED + 1 - len(text))
        except zlib.error as error:
            raise ValueError(f"it is not valid gzip ({error})") from None
        if not member.eof or len(text) > _MAX_UNPACKED:
            raise ValueError("it is cut short, or larger than Usher writes")
        packed = member.unused_data
    return text
