"""The memory and files that a request holds until its reply has been sent."""

from collections.abc import Generator, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from nearkin.core.budget import Ledger


class Held(NamedTuple):
    """The middleware closes `resources`, which include `ledger`, unless a job has taken them."""

    resources: ExitStack
    ledger: Ledger


def held_by(request: Request) -> Held:
    if (held := request.scope.get("nearkin.held")) is None:
        resources = ExitStack()
        ledger = resources.enter_context(Ledger(request.scope["nearkin.runner"].cache))
        held = request.scope["nearkin.held"] = Held(resources, ledger)
    return held


def streamed(
    request: Request,
    pieces: Generator[bytes, None, None],
    headers: Mapping[str, str],
    media_type: str | None = None,
) -> Response:
    """Return a reply whose pieces are made as the client reads them, and freed if it leaves."""
    held_by(request).resources.callback(pieces.close)
    return StreamingResponse(
        () if "nearkin.is_head" in request.scope else pieces, 200, headers, media_type
    )
