"""`usher queues`: the queue tree with its usage."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer

from app.cli.remote import DEFAULT_URL, Format, Output, Url, fetch, fetch_overview, print_json
from app.model.resources import CPU, PODS, tightest

_TROUBLES = {
    "max": "at its max",
    "limit": "a user or group at its limit",
    "guarantee": "under its guarantee",
}
_OUTSIDE = {"rejected": "(rejected)", "no_queue": "(in no queue)"}


def queues(
    url: Url = DEFAULT_URL,
    trouble: Annotated[
        bool,
        typer.Option(
            "--trouble",
            help="Only queues whose pods a limit or a pause holds back, or that wait under their guarantee.",
        ),
    ] = False,
    output: Output = Format.TEXT,
) -> None:
    """Show the queue tree. A bar is usage against the tightest max from the queue up to the cluster."""
    from app.cli.display import print_table

    root = fetch(url, "queues")
    if trouble:
        root = _in_trouble(root)
    if output is Format.JSON:
        print_json(root)
    else:
        headings = ("QUEUE", "WAITING", "RESOURCE", "USAGE", "USED", "GUARANTEED", "MAX", "PENDING", "NOTES")
        overview = fetch_overview(url)
        print_table(headings, [*_rows(root, {}, "", ""), *(() if trouble else _outside(overview))])


def _in_trouble(queue: Any) -> Any:
    children = map(_in_trouble, queue["children"])
    return {**queue, "children": [each for each in children if each["children"] or each.get("troubles")]}


def _outside(overview: Any) -> Iterator[Sequence[object]]:
    """The pods that no queue counts, each part as if it were a queue."""
    blank = {"max": {}, "guaranteed": {}, "children": [], "draining": False, "maxApplications": 0}
    for part in overview.get("parts", ()):
        if part["name"] in _OUTSIDE and (part["used"] or part["pending"]):
            yield from _rows({**blank, **part, "name": _OUTSIDE[part["name"]]}, overview["capacity"], "", "")


def _marks(queue: Any) -> Iterator[str]:
    if queue["draining"]:
        yield "draining"
    if queue.get("state", "open") != "open":
        yield queue["state"]
    if queue.get("weight", 1) != 1:
        yield f"weight {queue['weight']:g}"
    if queue.get("decayedShare") is not None:
        yield f"recent share {queue['decayedShare']:.0%}"


def _rows(queue: Any, above: Mapping[str, int], branch: str, indent: str) -> Iterator[Sequence[object]]:
    from app.cli.display import amount, bar, resource_names

    used, limit, children = queue["used"], tightest([above, queue["max"]]), queue["children"]
    chosen = [*queue["guaranteed"], *(queue["max"] if branch else ())]  # root's max is all that nodes have
    troubles = queue.get("troubles", ())
    chosen += [each["resource"] for each in troubles if each["resource"] not in ("", "applications")]

    def notes(name: str) -> str:
        return ", ".join(_TROUBLES[each["kind"]] for each in troubles if each["resource"] == name)

    names = resource_names(chosen, (used.keys() | queue["pending"].keys()) - {PODS}) or [CPU]
    title = f"{branch}{queue['name']}" + (f" ({marks})" if (marks := ", ".join(_marks(queue))) else "")
    lead = (title, queue["waiting"] or "-")
    for name in names:
        figures = (amount(name, queue[field], "-", used) for field in ("guaranteed", "max", "pending"))
        usage = amount(name, used, "0", queue["guaranteed"], queue["max"])
        yield (*lead, name, bar(used.get(name, 0), limit.get(name, 0)), usage, *figures, notes(name))
        lead = (indent + ("│" if children else ""), "")
    if (most := queue["maxApplications"]) or notes("applications"):
        running = queue["runningApplications"]
        yield (
            *lead,
            "applications",
            bar(running, most),
            running,
            "-",
            most or "-",
            "-",
            notes("applications"),
        )
    for child in children:
        fork, stem = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
        yield from _rows(child, limit, indent + fork, indent + stem)
