"""YAML as a tree of text with line numbers.

Scalars stay text until the schema says what they are, so a queue may be named `no` or `010`. The tree is
built from libyaml's events rather than by its composer, which recurses in C and knows no limits.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import yaml

from app.config.problems import Report, shown

MAX_NESTING = 100
# These two count an alias as all that it stands for.
MAX_VALUES = 500_000
MAX_CHARACTERS = 8 * 2**20

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_MERGE = "<<"


class Scalar(NamedTuple):
    line: int
    text: str
    style: str = ""  # empty if plain, else the quote or block indicator


class Items(NamedTuple):
    line: int
    items: list["Node"]


class KeyValue(NamedTuple):
    line: int  # of the key
    value: "Node"


class Entries(NamedTuple):
    line: int
    entries: dict[str, KeyValue]


Node: TypeAlias = Scalar | Items | Entries


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and not node.style and node.text in _NULLS


def parse_documents(text: str, report: Report) -> list[Node]:
    """The documents in `text` that are not empty."""
    builder = _Builder(report)
    encoded = text.encode(errors="surrogatepass")  # libyaml then names the fault
    try:
        for event in yaml.parse(encoded, yaml.CBaseLoader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        report.stop(line, f"not valid YAML: {_explain(error, text)}")
    except yaml.reader.ReaderError as error:
        report.stop(encoded.count(b"\n", 0, error.position) + 1, f"not valid YAML: {error.reason}")
    except UnicodeDecodeError:
        report.stop(None, "not valid YAML: a tag holds an escape that is not UTF-8")
    return [document for document in builder.documents if not is_null(document)]


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark
    lines = text.split("\n")
    rest = lines[mark.line][mark.column :] if mark and mark.line < len(lines) else ""
    if rest.startswith("\t"):
        return "indent with spaces, not tabs"
    if error.context == "while scanning an alias":
        return "put a value that starts with * in quotes, as in '*'"
    if mark and "\N{NO-BREAK SPACE}" in "".join(lines[max(mark.line - 1, 0) : mark.line + 1]):
        return "replace the no-break spaces on this line or the one before with plain ones"
    explanation = " ".join(filter(None, [error.problem, error.context]))
    return f"{explanation}, at {shown(rest)}" if rest else explanation


class _Size(NamedTuple):
    values: int
    characters: int
    height: int


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end is still to come, and the running totals at its start."""

    line: int
    anchor: str | None
    values: int
    characters: int
    height: int = 1
    children: list[Node] = field(default_factory=list)


class _Builder:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._anchors: dict[str, tuple[Node, _Size]] = {}
        self._open = [_Open(1, None, 0, 0)]
        self._values = 0
        self._characters = 0
        self.documents = self._open[0].children

    def take(self, event: yaml.Event) -> None:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.ScalarEvent):
            size = _Size(1, len(event.value), 0)
            self._count(line, size)
            self._add(Scalar(line, event.value, event.style or ""), event.anchor, size)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened = _Open(line, event.anchor, self._values, self._characters)
            self._count(line, _Size(1, 0, 1))
            self._open.append(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._open.pop()
            is_list = isinstance(event, yaml.SequenceEndEvent)
            node = Items(done.line, done.children) if is_list else self._pair_up(done)
            size = _Size(self._values - done.values, self._characters - done.characters, done.height)
            self._add(node, done.anchor, size)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._report.stop(line, f"the alias {shown(f'*{event.anchor}')} follows no finished anchor")
            target, size = self._anchors[event.anchor]
            self._count(line, size)
            self._add(target, None, size)

    def _count(self, line: int, size: _Size) -> None:
        self._values += size.values
        self._characters += size.characters
        if len(self._open) - 1 + size.height > MAX_NESTING:
            self._report.stop(line, f"nested more than {MAX_NESTING} levels deep")
        if self._values > MAX_VALUES:
            self._report.stop(line, f"more than {MAX_VALUES:,} keys and values, with aliases expanded")
        if self._characters > MAX_CHARACTERS:
            self._report.stop(line, f"more than {MAX_CHARACTERS:,} characters, with aliases expanded")

    def _add(self, node: Node, anchor: str | None, size: _Size) -> None:
        if anchor:
            self._anchors[anchor] = node, size
        holder = self._open[-1]
        holder.children.append(node)
        if size.height >= holder.height:
            holder.height = size.height + 1

    def _pair_up(self, done: _Open) -> Entries:
        entries: dict[str, KeyValue] = {}
        merged: dict[str, KeyValue] = {}
        for key, value in zip(done.children[::2], done.children[1::2], strict=True):
            if not isinstance(key, Scalar):
                self._report.error(key.line, "a key must be text, not a list or a mapping")
            elif key.text == _MERGE and not key.style:
                self._merge(key.line, value, merged)
            elif key.text in entries:
                self._report.error(key.line, f"the key {shown(key.text)} appears twice in one mapping")
            else:
                entries[key.text] = KeyValue(key.line, value)
        return Entries(done.line, merged | entries if merged else entries)

    def _merge(self, line: int, value: Node, merged: dict[str, KeyValue]) -> None:
        for source in value.items if isinstance(value, Items) else [value]:
            if isinstance(source, Entries):
                for key, entry in source.entries.items():
                    merged.setdefault(key, entry)
            else:
                self._report.error(line, f"{_MERGE} takes a mapping or a list of mappings")
