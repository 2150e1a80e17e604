"""The memory and files that a request holds until its reply has been sent."""

from collections.abc import Generator, Mapping
from contextlib import ExitStack

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from nearkin.core.budget import Ledger


def resources_of(request: Request) -> ExitStack:
    """Return what the middleware closes when the request ends. A job takes that over."""
    resources: ExitStack = request.scope.setdefault("nearkin.resources", ExitStack())
    return resources


def ledger_of(request: Request) -> Ledger:
    if "nearkin.ledger" not in request.scope:
        opened = Ledger(request.scope["nearkin.runner"].cache)
        request.scope["nearkin.ledger"] = resources_of(request).enter_context(opened)
    ledger: Ledger = request.scope["nearkin.ledger"]
    return ledger


def streamed(
    request: Request,
    pieces: Generator[bytes, None, None],
    headers: Mapping[str, str],
    media_type: str | None = None,
) -> Response:
    """Return a reply whose pieces are made as the client reads them, and freed if it leaves."""
    resources_of(request).callback(pieces.close)
    return StreamingResponse(
        () if "nearkin.is_head" in request.scope else pieces, 200, headers, media_type
    )
