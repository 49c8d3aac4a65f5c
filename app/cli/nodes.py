"""`usher nodes`: each node's usage, holds and reservations."""

from collections.abc import Iterator
from typing import Any

from app.cli.remote import (
    DEFAULT_URL,
    Format,
    Limit,
    Output,
    Search,
    Url,
    fetch_list,
    fetch_overview,
    print_json,
)
from app.model.resources import CPU, MEMORY
from app.model.wording import list_names


def nodes(
    url: Url = DEFAULT_URL, search: Search = "", limit: Limit = 200, output: Output = Format.TEXT
) -> None:
    """List nodes, those with holds or reservations first."""
    from app.cli import display

    listing = fetch_list(url, "nodes", limit, search=search)
    if output is Format.JSON:
        print_json(listing)
        return
    overview, items = fetch_overview(url), listing["items"]
    devices = (name for node in items for name, size in node["capacity"].items() if size and "/" in name)
    names = display.resource_names([CPU, MEMORY], devices)

    def usage(node: Any, name: str) -> object:
        used, capacity = node["used"], node["capacity"]
        if not capacity.get(name):
            return "-"
        figures = f" {display.amount(name, used, '0', capacity)}/{display.amount(name, capacity, '-', used)}"
        return display.bar(used.get(name, 0), capacity[name]) + figures

    if items:
        display.print_table(
            ["NODE", *(name.upper() for name in names), "PODS", "NOTES"],
            (
                [
                    node["name"],
                    *(usage(node, name) for name in names),
                    node["pods"],
                    display.lines(_notes(node)),
                ]
                for node in items
            ),
        )
    states = overview.get("nodesByState", {}) if items else {}
    if unusable := [
        f"{n} {state.replace('_', ' ')}" for state, n in states.items() if n and state != "ready"
    ]:
        usable = display.summary(
            {name: overview["usable"].get(name, 0) for name in names if name in overview["capacity"]}
        )
        display.console().print(display.text(f"{', '.join(unusable)}. Usable: {usable}.", "yellow"))
    display.print_rest(listing, "nodes")


def _notes(node: Any) -> Iterator[str]:
    if node.get("state") == "not_ready":
        yield "not ready"
    if not node["schedulable"]:
        yield "cordoned"
    if node["taints"]:
        yield f"tainted {list_names(node['taints'], 3)}"
    for verb, field in (("held", "holds"), ("reserved", "reservations")):
        if pods := [
            f"{pod['namespace']}/{pod['name'] or pod['application'] + ' (gang)'}" for pod in node[field]
        ]:
            yield f"{verb} for {list_names(pods, 3)}"
