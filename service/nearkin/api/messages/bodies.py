"""Reading the body of a request. Every route's body is decoded, limited and budgeted here."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any, TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel
from pydantic_core import from_json
from starlette.types import Message

from nearkin.api.messages.headers import header, is_json, media_type_of
from nearkin.api.messages.resources import held_by
from nearkin.errors import (
    CancelledError,
    InvalidInputError,
    TooLargeError,
    UnsupportedMediaError,
    quote,
)
from nearkin.formats.json_pieces import PIECE_BYTES, Loads, load_in_pieces
from nearkin.formats.text import count_bytes
from nearkin.operations.context import Context
from nearkin.schemas.datasets import AppendRequest
from nearkin.schemas.inference import InferRequest
from nearkin.settings import Settings

M = TypeVar("M", bound=BaseModel)

# Bodies up to this size are not counted in the memory budget.
_UNCOUNTED = 2**18
_INFLATE_STEP = 2**20
_WINDOWS = {"gzip": zlib.MAX_WBITS + 16, "x-gzip": zlib.MAX_WBITS + 16, "deflate": zlib.MAX_WBITS}
# What each sign adds to the Python objects. A colon cancels its key's quotes, as keys are shared.
_OBJECT_BYTES = dict(zip(b',[{":', (56, 160, 400, 16, -32), strict=True))


class _Inflater:
    """Decodes a `Content-Encoding`. gzip data may consist of several members."""

    def __init__(self, coding: str) -> None:
        if coding not in _WINDOWS:
            raise UnsupportedMediaError(
                f"`Content-Encoding` is {quote(coding)}; use gzip or deflate."
            )
        self._coding, self._stream = coding, zlib.decompressobj(_WINDOWS[coding])

    def feed(self, data: bytes) -> Iterator[bytes]:
        piece = b""
        while data or (piece and not self._stream.eof):
            if self._stream.eof:
                self._stream = zlib.decompressobj(_WINDOWS[self._coding])
            try:
                piece = self._stream.decompress(data, _INFLATE_STEP)
            except zlib.error as error:
                raise InvalidInputError(f"The body is not {self._coding} data ({error}).") from None
            data = self._stream.unused_data or self._stream.unconsumed_tail
            yield piece

    def finish(self) -> None:
        if not self._stream.eof:
            raise InvalidInputError(
                f"The body is not one whole {self._coding} stream; send it again."
            )


async def body_pieces(
    request: Request, limit: int, remedy: str, first: Message | None = None
) -> AsyncIterator[bytes]:
    """Yield the decoded body. `limit` applies both before and after decoding."""
    coding = header(request, b"content-encoding").strip().lower()
    inflater = None if coding in ("", "identity") else _Inflater(coding)
    n_sent, n_decoded, has_more = 0, 0, True
    if _declared_size(request) > limit:
        raise _too_long(limit, remedy)
    while has_more:
        message, first = first or await request.receive(), None
        if message["type"] == "http.disconnect":
            raise CancelledError("The client went away.")
        data, has_more = message.get("body", b""), message.get("more_body", False)
        if (n_sent := n_sent + len(data)) > limit:
            raise _too_long(limit, remedy)
        for piece in inflater.feed(data) if inflater else (data,):
            if (n_decoded := n_decoded + len(piece)) > limit:
                raise TooLargeError(
                    f"The body unpacks to over the limit of {limit:,} bytes; {remedy}."
                )
            yield piece
            if inflater:
                await asyncio.sleep(0)  # A few bytes can expand for a long time.
    if inflater:
        inflater.finish()


async def read_body(request: Request, limit: int, remedy: str) -> bytearray:
    """Return the body, refusing it as soon as it is known to pass `limit` or the memory budget."""
    declared, first = _declared_size(request), None
    if declared <= _UNCOUNTED and b"content-encoding" not in request.scope["nearkin.headers"]:
        # Most bodies are short and arrive whole, and need not pay for a generator.
        first = await request.receive()
        if not first.get("more_body") and 0 < len(first.get("body", b"")) == declared <= limit:
            return bytearray(first["body"])
    elif _UNCOUNTED < declared <= limit:
        held_by(request).ledger.hold(declared, "The body")
    body = bytearray()
    async for piece in body_pieces(request, limit, remedy, first):
        if (size := len(body) + len(piece)) > _UNCOUNTED:
            held_by(request).ledger.hold(size, "The body")
        body += piece
    return body


def _declared_size(request: Request) -> int:
    declared = header(request, b"content-length")
    return int(declared) if declared.isdecimal() else 0


def _too_long(limit: int, remedy: str) -> TooLargeError:
    return TooLargeError(f"The body is longer than the limit of {limit:,} bytes; {remedy}.")


async def read_json_body(request: Request, settings: Settings) -> bytearray:
    if not is_json(request):
        raise UnsupportedMediaError(
            f"The body came as {quote(media_type_of(request) or 'no type')}, but this route takes "
            "JSON; send the header `Content-Type: application/json`."
        )
    remedy = "send it in parts or as a file, or raise NEARKIN_MAX_JSON_BYTES"
    return await read_body(request, settings.max_json_bytes, remedy)


def _load_tensors(text: bytes) -> Any:
    """Also take NaN, which clients write for a missing number. Infinity is refused later."""
    try:
        return orjson.loads(text)
    except ValueError:
        if b"NaN" not in text and b"Infinity" not in text:
            raise
    return from_json(text, allow_inf_nan=True)


# orjson rounds integers over 64 bits, which would corrupt stored cells such as ids.
_load_cells = partial(from_json, allow_inf_nan=False)


def parse_json(
    context: Context, body: bytearray, schema: type[M], array_as: str | None = None
) -> M:
    """Parse and validate. A bare array is taken as the field `array_as`, if that is given."""
    is_stored = issubclass(schema, AppendRequest)
    loads: Any = (
        _load_cells if is_stored else _load_tensors if schema is InferRequest else orjson.loads
    )
    fields = load_json(context, body, loads)
    if array_as and type(fields) is list:
        fields = {array_as: fields}
    if is_stored and type(fields) is dict:
        return _validate_rows(schema, fields)
    return schema.model_validate(fields)


def load_json(context: Context, body: bytearray, loads: Any = orjson.loads) -> Any:
    try:
        return loads(body) if len(body) <= PIECE_BYTES else _load_large(context, body, loads)
    except ValueError as error:
        raise _not_json(body, error) from None


def _load_large(context: Context, body: bytearray, loads: Loads) -> Any:
    """Reserve what JSON takes as Python objects, which can be fifty times its own size."""
    counts = count_bytes(memoryview(body), bytes(_OBJECT_BYTES))
    commas, lists, objects, quotes, colons = (
        cost * count for cost, count in zip(_OBJECT_BYTES.values(), counts, strict=True)
    )
    size = len(body) + commas + lists + objects + max(quotes + colons, 0)
    remedy = "send it in parts, as a file or as binary tensors"
    context.cache.require(size, "Parsing the JSON body", remedy)

    def load_piece(piece: bytes) -> Any:
        context.work.check()
        return loads(piece)

    return load_in_pieces(memoryview(body), load_piece)


def _validate_rows(schema: type[M], fields: dict[str, Any]) -> M:
    """Validate without having pydantic copy every row, which it does in one hold of the GIL."""
    rows = {
        name: value
        for name, kind in (("rows", dict), ("X", list))
        if type(value := fields.get(name)) is list and all(type(row) is kind for row in value)
    }
    first_rows = {name: value[:1] for name, value in rows.items()}
    return schema.model_validate(fields | first_rows).model_copy(update=rows)


def _not_json(body: bytearray, error: ValueError) -> InvalidInputError:
    if body.startswith(b"\x1f\x8b"):
        return InvalidInputError("The body is gzip data; send the header `Content-Encoding: gzip`.")
    text, at = getattr(error, "doc", ""), getattr(error, "pos", 0)
    near = f" near {quote(text[max(0, at - 12) : at + 12])}" if text else ""
    return InvalidInputError(
        f"The body is not valid JSON{near} ({error}); use UTF-8, and no NaN or infinity."
    )
