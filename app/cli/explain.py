"""`usher explain`: why a pod waits, and what would let it start."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from app.cli.remote import DEFAULT_URL, Format, Output, Url, fail, fetch, fetch_overview, print_json
from app.model.wording import list_names


def explain(
    pod: Annotated[str, typer.Argument(metavar="NAMESPACE/POD", help="A bare name is in `default`.")],
    url: Url = DEFAULT_URL,
    output: Output = Format.TEXT,
) -> None:
    """Say what blocks a pod now, its place in line, what would unblock it, and its story so far."""
    from app.cli import display

    namespace, name = pod.split("/", 1) if "/" in pod else ("default", pod)
    if not namespace or not name or "/" in name:
        fail(f"{pod!r} is not a pod's name: write NAMESPACE/POD")
    missing = f"Usher knows no pod {namespace}/{name}: it has finished, or is in another namespace"
    report = fetch(
        url, f"explain/{namespace}/{name}", missing, ended="false" if output is Format.JSON else "true"
    )
    if output is Format.JSON:
        print_json(report)
        return
    fetch_overview(url)
    lead, colour = "is not waiting", "green"
    if report["stage"] == "waiting":
        lead, colour = f"has waited {display.age(report['now'] - report['since'])}", "yellow"
    elif eviction := report.get("eviction"):
        lead, colour = f"was evicted {display.age(report['now'] - eviction['at'])} ago", "red"
    elif report["stage"] == "ended":
        lead, colour = "has ended", ""
    headline = display.text(f"{namespace}/{name} {lead}: ", "bold")
    display.console().print(headline + display.text(report["message"], colour), end="\n\n")
    sections = (
        (display.text(title, "bold"), display.lines(lines)) for title, lines in _sections(report) if lines
    )
    display.print_table(("", ""), sections)


def _sections(report: Any) -> Iterator[tuple[str, list[str]]]:
    from app.cli.display import age, gang_progress, summary

    if report["application"]:
        queue = f"in queue {report['queue']}" if report["queue"] else "in no queue"
        user = f" of user {report['user']}" if report["user"] else ""
        yield "Application", [f"{report['application']}{user}, {queue}"]
    yield "Requests", [f"{summary(report['request'])}, at priority {report['priority']}"]
    if gang := report["gang"]:
        timeout = [f"times out in {age(gang['deadline'] - report['now'])}"] if gang["deadline"] else []
        source = [f"declared by {gang['kind']} {gang['name']}"] if gang.get("evictedWhole") else []
        yield "Gang", [gang_progress(gang), *source, *timeout]
    if nodes := report["nodes"]:
        counts = [
            (each["nodes"], f"fail {each['predicate']}: {each['detail']}") for each in nodes["failures"]
        ]
        counts.append((nodes["reserved"], "are reserved for other pods"))
        yield "Nodes", [f"{count} of {nodes['total']} {why}" for count, why in counts if count]
    if line := report["line"]:
        yield "In line", list(_place(line, report["queue"]))
    if report["stage"] == "waiting" and "expectedStart" in report:  # an older Usher gives none
        yield "Expected start", [_start(report)]
    yield "To unblock", report["remedies"]
    yield (
        "Story",
        [f"{age(report['now'] - each['at']):>4} ago  {each['message']}" for each in report["story"]],
    )


def _start(report: Any) -> str:
    from app.cli.display import age

    if (start := report["expectedStart"]) is None:
        return f"unknown: {report['expectedStartUnknown']}"
    moment = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(start))
    return f"in {age(max(start - report['now'], 0))}, at {moment}"


def _place(line: Any, queue: str) -> Iterator[str]:
    behind = f", behind {list_names(line['ahead'])}" if line["ahead"] else ""
    more = " and others" if line["position"] - 1 > len(line["ahead"]) else ""
    yield f"{line['position']} of {line['length']} in {queue}{behind}{more}"
    if line["queuesAhead"]:
        yield f"Fair order puts these queues first: {list_names(line['queuesAhead'])}"
    yield from line.get("reasons", ())
