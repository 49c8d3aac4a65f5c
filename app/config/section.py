"""Typed access to one mapping of the tree. A value of the wrong shape is reported and counts as absent."""

import re
from collections.abc import Collection, Iterator

from app.config.problems import Report, shown, suggestion
from app.config.schema import keys_of
from app.config.tree import Entries, Items, KeyValue, Node, Scalar, is_null
from app.config.values import parse_integer

# Go's YAML reader takes the YAML 1.1 words too, where it expects a boolean.
_FLAGS = dict.fromkeys(["true", "yes", "y", "on"], True) | dict.fromkeys(["false", "no", "n", "off"], False)
_SYNONYMS = {"children": "queues", "min": "guaranteed", "quota": "max", "rules": "placementrules"}
_SHAPES = {Scalar: "a single value", Items: "a list", Entries: "a mapping"}


class Section:
    def __init__(self, node: Node | None, what: str, report: Report, line: int = 1) -> None:
        self.report = report
        self.line = node.line if node else line
        self.is_misshapen = node is not None and not isinstance(node, Entries) and not is_null(node)
        self._what = what
        self._entries = node.entries if isinstance(node, Entries) else {}
        if node and self.is_misshapen:
            self._refuse_shape(node.line, what, Entries, node)

    def only(self, known: Collection[str]) -> "Section":
        """Report every key but the known ones."""
        for key, entry in self._entries.items():
            if key not in known:
                hint = suggestion(_SYNONYMS[key] if _SYNONYMS.get(key, "") in known else key, known)
                hint = hint or f"; the keys here are {', '.join(known)}"
                self.report.error(entry.line, f"unknown key {shown(key)} in {self._what}{hint}")
        return self

    def has(self, key: str) -> bool:
        return key in self._entries and not is_null(self._entries[key].value)

    def line_of(self, *keys: str) -> int:
        """The line of the last of these nested keys that is there."""
        line, entries = self.line, self._entries
        for key in keys:
            if key not in entries:
                break
            line, value = entries[key]
            entries = value.entries if isinstance(value, Entries) else {}
        return line

    def error(self, key: str, message: str) -> None:
        self.report.error(self.line_of(key), message)

    def warn(self, key: str, message: str) -> None:
        self.report.warn(self.line_of(key), message)

    def require(self, key: str) -> bool:
        if not self.has(key) and not self.is_misshapen:
            self.error(key, f"{self._what} needs {key!r}")
        return self.has(key)

    def text(self, key: str) -> str:
        scalar = self._scalar(key, self._entries[key]) if key in self._entries else None
        return scalar.text if scalar else ""

    def choice(self, key: str, choices: Collection[str], *, any_case: bool = False) -> str:
        """One of the choices, or else empty."""
        written = self.text(key)
        word = written.lower() if any_case else written
        if word and word not in choices:
            self.error(key, f"{key} {shown(written)} in {self._what} is not one of {', '.join(choices)}")
            return ""
        return word

    def flag(self, key: str, default: bool = False) -> bool:
        word = self.text(key)
        if word and word.lower() not in _FLAGS:
            self.error(key, f"{key} must be true or false, not {shown(word)}")
        return _FLAGS.get(word.lower(), default)

    def count(self, key: str) -> int | None:
        """Zero if absent, and None if unusable."""
        digits = self.text(key).strip()
        if re.fullmatch(r"\+?0+[1-9][0-9]+", digits):
            self.error(key, f"{key} {shown(digits)} could be octal or decimal: leave out the leading zero")
            return None
        try:
            return parse_integer(digits or "0")
        except ValueError as error:
            self.error(key, f"{key}: {error}")
            return None

    def mapping(self, key: str) -> "Section":
        """A mapping with any keys."""
        entry = self._entries.get(key)
        return Section(entry.value if entry else None, key, self.report, self.line)

    def record(self, key: str, kind: str = "") -> "Section":
        """A mapping with the schema's keys for `kind`, which is by default named like `key`."""
        return self.mapping(key).only(keys_of(kind or key))

    def records(self, key: str, kind: str) -> Iterator["Section"]:
        for item in self.items(key):
            section = Section(item, f"a {kind}", self.report).only(keys_of(kind))
            if not section.is_misshapen and not is_null(item):
                yield section

    def items(self, key: str) -> list[Node]:
        if not self.has(key):
            return []
        line, value = self._entries[key]
        if isinstance(value, Items):
            return value.items
        self._refuse_shape(line, key, Items, value)
        return []

    def texts(self, key: str) -> list[Scalar]:
        scalars = (self._scalar(f"each item of {key}", KeyValue(item.line, item)) for item in self.items(key))
        return [scalar for scalar in scalars if scalar]

    def pairs(self) -> Iterator[tuple[str, Scalar]]:
        """Every key with its text. A null is empty text."""
        for key, entry in self._entries.items():
            if is_null(entry.value):
                yield key, Scalar(entry.line, "")
            elif scalar := self._scalar(shown(key), entry):
                yield key, scalar

    def _scalar(self, what: str, entry: KeyValue) -> Scalar | None:
        if not isinstance(entry.value, Scalar):
            self._refuse_shape(entry.line, what, Scalar, entry.value)
            return None
        return None if is_null(entry.value) else entry.value

    def _refuse_shape(self, line: int, what: str, expected: type[Node], found: Node) -> None:
        instead = shown(found.text) if isinstance(found, Scalar) else _SHAPES[type(found)]
        self.report.error(line, f"{what} must be {_SHAPES[expected]}, not {instead}")
