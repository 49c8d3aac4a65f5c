"""Readers cannot write: mypy holds them to the views' types, and these tests keep those types read-only."""

import ast
import tomllib
from collections.abc import MutableMapping, MutableSequence, MutableSet
from inspect import isclass
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import pytest

import app
from app.core.views import records

ROOT = Path(app.__file__).parent.parent
VIEWS = [each for each in vars(records).values() if isclass(each) and each.__module__ == records.__name__]


def classes_in(hint):
    if isclass(origin := get_origin(hint) or hint):
        yield origin
    for argument in get_args(hint):
        yield from classes_in(argument)


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_has_no_writable_field_and_gives_out_nothing_writable(view):
    assert get_type_hints(view) == {}
    fields = [each for each in vars(view).values() if isinstance(each, property)]
    assert fields
    for field in fields:
        assert field.fset is None
        for kind in classes_in(get_type_hints(field.fget)["return"]):
            assert not issubclass(kind, MutableMapping | MutableSequence | MutableSet), field.fget


def test_no_adapter_reaches_through_the_engine():
    """The import contract cannot see `engine.state`, which needs no import."""
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (adapters,) = (each["source_modules"] for each in contracts if "views" in each["name"])
    bases = [ROOT / name.replace(".", "/") for name in adapters]
    paths = [
        path
        for base in bases
        for path in (base.rglob("*.py") if base.is_dir() else [base.with_suffix(".py")])
    ]
    reaching = [
        f"{path}:{node.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr in ("state", "_state")
        and ast.unparse(node.value).endswith(("engine", "view"))
    ]
    assert reaching == []
