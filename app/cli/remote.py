"""Asking a running Usher, for the commands that only look."""

import json
import os
from enum import StrEnum
from typing import Annotated, Any, NoReturn

import typer

DEFAULT_URL = "http://127.0.0.1:9080"
_TIMEOUT_SECONDS = 30
_PAGE = 1000


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Url = Annotated[
    str,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="USHER_URL",
        help="Usher's API listener. If it needs a token, put that in USHER_TOKEN.",
    ),
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")]
Search = Annotated[str, typer.Option(metavar="TEXT", help="Only those that contain this, in any case.")]
Limit = Annotated[int, typer.Option(min=0, metavar="N", help="At most so many; 0 is all.")]


def fail(problem: str) -> NoReturn:
    typer.echo(f"usher: {printable(problem)}", err=True)
    raise typer.Exit(1)


def printable(text: str) -> str:
    """Names come from tenants, and a control character would drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_json(document: object) -> None:
    typer.echo(json.dumps(document, indent=2))


def fetch(url: str, route: str, missing: str = "", **query: str | int) -> Any:
    """The document at a route of /usher/v1. `missing` is the message if Usher knows no such thing."""
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError
    from urllib.parse import quote, urlencode
    from urllib.request import Request, urlopen

    base = (url if "://" in url else f"http://{url}").rstrip("/")
    if not base.startswith(("http://", "https://")):
        fail(f"{url} is not an http or https address")
    try:
        request = Request(f"{base}/usher/v1/{quote(route)}?{urlencode(query)}")
        if token := os.environ.get("USHER_TOKEN", "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {quote(token, safe='+/=')}")
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()
    except HTTPError as error:
        _refused(base, error.code, error.read(), missing)
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        fail(
            f"cannot reach Usher at {base}: {getattr(cause, 'strerror', None) or cause}. "
            "Give its address with --url, or forward port 9080 of the leader with `kubectl port-forward`. "
            "`kubectl -n usher get lease yunikorn` names that pod, up to the underscore."
        )
    return _as_object(content) or fail(f"{base} does not answer like Usher's API listener")


def fetch_overview(url: str) -> Any:
    """Also says, on standard error, what is wrong with Usher and whether its figures are old."""
    overview = fetch(url, "overview")
    lines = []
    if since := overview.get("staleSince"):  # an older Usher gives neither this nor notices
        lines.append(f"warning: these figures are {overview['now'] - since:.0f} s old")
    for notice in overview.get("notices", ()):
        lines.append(f"{notice['severity']}: {notice['name']}: {notice['message']}")
        lines += [f"  {detail}" for detail in notice["details"]]
        lines += [f"  and {notice['more']} more"] if notice["more"] else []
    for line in lines:
        typer.echo(printable(line), err=True)
    return overview


def fetch_list(url: str, route: str, limit: int, missing: str = "", **query: str) -> Any:
    """The `total` and the first `limit` `items` of a paged route, or all for 0."""
    items: list[Any] = []
    while True:
        size = min(limit - len(items), _PAGE) if limit else _PAGE
        page = fetch(url, route, missing, offset=len(items), limit=size, **query)
        items += page["items"]
        if not page["items"] or len(items) >= min(page["total"], limit or page["total"]):
            return {"total": page["total"], "items": items}


def _refused(base: str, code: int, content: bytes, missing: str) -> NoReturn:
    message = str(_as_object(content).get("message", ""))
    if code == 404 and missing and message.endswith(" not found"):
        fail(missing)
    if code in (404, 405) or not message:
        fail(f"{base} does not answer like Usher's API listener (HTTP {code})")
    fail(f"{base} answered {code}: {message}{'. Put it in USHER_TOKEN.' if code == 401 else ''}")


def _as_object(content: bytes) -> dict[str, Any]:
    try:
        document = json.loads(content)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}
