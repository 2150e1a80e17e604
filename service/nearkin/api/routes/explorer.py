"""The explorer's page and files."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, Request, Response

from nearkin.charts.render import script_bundle
from nearkin.errors import NotFoundError, quote

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[2] / "explorer"
_MEDIA_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_MEDIA_TYPES |= {"svg": "image/svg+xml"}
_FILES = {
    file.relative_to(_FOLDER).as_posix(): file
    for file in _FOLDER.rglob("*.*")
    if file.suffix != ".html"
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@router.get("/")
def explorer_page(request: Request) -> Response:
    return _serve(request, (_FOLDER / "index.html").read_bytes(), "html")


@router.get("/explorer/{name:path}")
def explorer_file(request: Request, name: str) -> Response:
    if name == "vega.js":
        return _serve(request, script_bundle(), "js")
    extension = name.rpartition(".")[2]
    if name not in _FILES or extension not in _MEDIA_TYPES:
        raise NotFoundError(f"The explorer has no file {quote(name)}; its page is at /.")
    return _serve(request, _FILES[name].read_bytes(), extension)


def _serve(request: Request, content: bytes, extension: str) -> Response:
    headers = _HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()[:16]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _MEDIA_TYPES[extension])
