"""Every field of the core's records is written by one package at most, besides the record's own methods."""

import ast
from collections import defaultdict
from pathlib import Path

import app

SOURCE = Path(app.__file__).parent
MUTATORS = {
    *("add", "append", "change", "clear", "discard", "extend", "pop", "popitem", "popleft", "put"),
    *("remove", "setdefault", "subtract", "update"),
}


def written_fields(tree):
    """The names of other objects' attributes that this code assigns, deletes or changes in place."""
    for node in ast.walk(tree):
        target = None
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            target = node
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in MUTATORS:
            target = node.func.value
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Attribute) and getattr(target.value, "id", "") not in ("self", "summary"):
            yield target.attr


def writes():
    """`nodes` is below the records, and has only objects of its own."""
    for path in (SOURCE / "core").rglob("*.py"):
        if (package := path.relative_to(SOURCE / "core").parts[0]) != "nodes":
            for name in written_fields(ast.parse(path.read_text())):
                yield name, package, path.name


def test_the_check_sees_each_way_of_writing():
    code = "pod.a = 1; pod.b += 1; del state.c[0]; state.d[0][1] = 2; state.e.add(1); self.f = pod.g"
    assert sorted(written_fields(ast.parse(code))) == ["a", "b", "c", "d", "e"]


def test_no_field_has_two_writers():
    writers = defaultdict(set)
    for name, package, _ in writes():
        writers[name].add(package)
    assert {name: packages for name, packages in writers.items() if len(packages) > 1} == {}


def test_views_write_nothing():
    assert [name for name, package, _ in writes() if package == "views"] == []


def test_totals_are_written_in_one_module():
    totals = {"used", "leaving", "promised", "pending", "running", "exposed", "exposed_apps", "priorities"}
    totals |= {"pods_in_doubt", "counted", "held_on", "on_node", "app_namespaces"}
    assert {module for name, _, module in writes() if name in totals} == {"totals.py"}
