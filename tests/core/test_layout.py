"""The core stays a size that a newcomer can take in."""

import ast
from pathlib import Path

import pytest

import app.core

CORE = Path(app.core.__file__).parent
PACKAGES = sorted(path.parent for path in CORE.rglob("__init__.py"))


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_a_package_says_its_job_and_has_few_modules(package):
    assert ast.get_docstring(ast.parse((package / "__init__.py").read_text()))
    assert len(list(package.glob("[!_]*.py"))) <= (6 if package == CORE else 16)
