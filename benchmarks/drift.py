"""What counting for the drift series adds to a one-row prediction.

It is too little to time, so this counts the bytecode instructions that Python runs for a whole
request through the ASGI app. That leaves out the HTTP parser, JSON and the search, none of which
the counting touches.
"""

import asyncio
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any
from unittest import mock

import orjson
from starlette.types import ASGIApp, Message

from benchmarks.data import draw
from benchmarks.harness import Row
from benchmarks.service import as_file
from nearkin import create_app
from nearkin.core.blas import one_blas_thread
from nearkin.operations.drift import Tally
from tests.checked_client import CheckedClient

# Enough to include the counting of the queued replies, twice.
_REQUESTS = 520
_HEADERS = [(b"host", b"localhost"), (b"content-type", b"application/json")]


async def _instructions(app: ASGIApp, body: bytes) -> int:
    headers = [*_HEADERS, (b"content-length", b"%d" % len(body))]
    scope = {"type": "http", "method": "POST", "path": "/predict", "headers": headers}
    count = 0

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def send(message: Message) -> None:
        assert message.get("status", 200) == 200

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal count
        frame.f_trace_opcodes = True
        count += event == "opcode"
        return trace

    sys._getframe().f_trace_opcodes = True  # Or Python 3.12 sends no such events.
    sys.settrace(trace)
    try:
        for _ in range(_REQUESTS):
            await app(dict(scope), receive, send)
    finally:
        sys.settrace(None)
    return round(count / _REQUESTS)


def drift() -> Iterator[Row]:
    rows, query = draw("one normal", 10_000, 16, 1)
    fields = {"model": "m", "rows": query.tolist()}
    with CheckedClient(create_app(store="memory", access_log=False)) as client, one_blas_thread:
        client.upload("train", as_file(rows, "parquet"), target="y", format="parquet")
        client.put("/models/m", json={"dataset": "train", "k": 10}).raise_for_status()
        for _ in range(3):  # Until the index is built, and the request stays on the event loop.
            client.ask("/predict", **fields)
        counted = asyncio.run(_instructions(client.app, orjson.dumps(fields)))
        with mock.patch.object(Tally, "add", slice):  # A built-in, which runs no bytecode.
            plain = asyncio.run(_instructions(client.app, orjson.dumps(fields)))
    work = "One-row `/predict` of a stored model, in bytecode instructions"
    yield Row(work, f"{counted:,}", "without drift counts", f"{plain:,}", plain / counted, 0.95)
