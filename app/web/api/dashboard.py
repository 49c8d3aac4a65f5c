"""Serves the dashboard: the files in `ui/`, as they are. It reads everything else from /usher/v1."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # the browser itself refuses innerHTML and its kin
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade could meet yesterday's scripts
}
_FILES = {
    file.name: (file.read_bytes(), media_type)
    for file in (files("app.web.api") / "ui").iterdir()
    if (media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix))
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> Response:
    return await asset("index.html")


@router.get("/ui/{name}")
async def asset(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404, "the dashboard has no such file")
    content, media_type = _FILES[name]
    return Response(content, media_type=media_type, headers=_HEADERS)
