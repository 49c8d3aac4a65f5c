"""`usher apps`: applications, those that wait first."""

import time
from typing import Annotated

import typer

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


def apps(
    url: Url = DEFAULT_URL,
    queue: Annotated[str, typer.Option(metavar="PATH", help="Only this queue and those below it.")] = "",
    search: Search = "",
    every: Annotated[bool, typer.Option("--all", "-A", help="Finished applications too.")] = False,
    limit: Limit = 200,
    output: Output = Format.TEXT,
) -> None:
    """List applications, those with waiting pods first."""
    from app.cli import display

    missing = f"there is no queue {queue}: give a full path, as in root.default"
    listing = fetch_list(
        url, "applications", limit, missing, queue=queue, search=search, show="all" if every else "active"
    )
    if output is Format.JSON:
        print_json(listing)
        return
    fetch_overview(url)
    items = listing["items"]
    columns = {
        "APPLICATION": [f"{app['namespace']}/{app['id']}" for app in items],
        "QUEUE": [app["queue"] or "-" for app in items],
        "STATE": [app["state"] for app in items],
        "BOUND": [f"{app['running']}/{app['pods']}" for app in items],
        "USED": [display.summary(app["used"]) for app in items],
        "AGE": [display.age(time.time() - app["submitted"]) for app in items],
        "GANG": [display.gangs_of(app) for app in items],
        "WAITING POD": [app["waitingPod"] for app in items],
        "CAUSE": ["" if app["waitingPod"] else app["message"] for app in items],
    }
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    if items:
        display.print_table(list(shown), zip(*shown.values(), strict=True))
    display.print_rest(listing, "applications")
