"""The docs' links lead somewhere, and the code that the architecture page names exists."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]
    assert [link for link in links if not leads_somewhere(page, link)] == []


def defines(path, dotted_name):
    files = [base / path for base in (ROOT, ROOT / "app", ROOT / "app/core") if (base / path).exists()]
    if not files:
        return False
    scope = ast.parse(files[0].read_text())
    for name in filter(None, dotted_name.split(".")):
        scope = scope and next((node for node in scope.body if getattr(node, "name", "") == name), None)
    return scope is not None


def test_the_architecture_page_names_code_that_exists():
    named = re.findall(r"`([\w/]+/\w+\.py):?([\w.]*)`", prose(ROOT / "docs/architecture.md"))
    assert len(named) > 30
    assert [each for each in named if not defines(*each)] == []
