"""A class's name finds that class and no other."""

import ast
from collections import defaultdict
from pathlib import Path

import app


def test_no_class_name_is_used_twice():
    source, places = Path(app.__file__).parent, defaultdict(list)
    for path in source.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(str(path.relative_to(source)))
    assert "Engine" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
