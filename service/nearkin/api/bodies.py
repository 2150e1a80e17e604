"""Reading the body of a request, within the limits."""

from contextlib import ExitStack
from typing import TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel
from pydantic_core import from_json

from nearkin.api.runner import runner_of
from nearkin.errors import (
    CancelledError,
    InvalidInputError,
    TooLargeError,
    UnsupportedMediaError,
    quote,
)
from nearkin.schemas.datasets import AppendRequest
from nearkin.settings import Settings

M = TypeVar("M", bound=BaseModel)

# Bodies up to this size are not counted in the memory budget.
_UNCOUNTED = 2**18
_OBJECT_BYTES = {b",": 56, b"[": 160, b"{": 400}


def header(request: Request, name: bytes) -> str:
    """Return a header's value, or "". The middleware has already put the headers in a dict."""
    value: bytes = request.scope["nearkin.headers"].get(name, b"")
    return value.decode("latin-1")


def media_type_of(request: Request) -> str:
    return header(request, b"content-type").partition(";")[0].strip().lower()


def is_json(request: Request) -> bool:
    media_type = media_type_of(request)
    return media_type == "application/json" or media_type.endswith("+json")


def resources_of(request: Request) -> ExitStack:
    """Return the request's memory reservations and files. The middleware releases them."""
    resources: ExitStack = request.scope.setdefault("nearkin.resources", ExitStack())
    return resources


def reserve(request: Request, n_bytes: int, purpose: str) -> None:
    resources_of(request).enter_context(runner_of(request).cache.reserve(n_bytes, purpose))


async def read_body(request: Request, limit: int, remedy: str) -> bytearray:
    """Return the body, refusing it as soon as it is known to pass `limit` or the memory budget."""
    declared, body, held = header(request, b"content-length"), bytearray(), _UNCOUNTED
    expected, has_more = int(declared) if declared.isdecimal() else 0, True
    while (size := max(expected, len(body))) <= limit:
        if size > held:
            reserve(request, size + _UNCOUNTED - held, "The body")
            held = size + _UNCOUNTED
        if not has_more:
            return body
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise CancelledError("The client went away.")
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
    raise too_long(limit, remedy)


def too_long(limit: int, remedy: str) -> TooLargeError:
    return TooLargeError(f"The body is longer than the limit of {limit:,} bytes; {remedy}.")


def reserve_for_parsing(request: Request, body: bytearray) -> None:
    """Reserve what JSON takes as Python objects, which can be fifty times its own size."""
    if len(body) > _UNCOUNTED:
        size = len(body) + sum(cost * body.count(sign) for sign, cost in _OBJECT_BYTES.items())
        reserve(request, size, "Parsing the JSON body")


async def read_json_body(request: Request, settings: Settings) -> bytearray:
    if not is_json(request):
        raise UnsupportedMediaError(
            f"The body came as {quote(media_type_of(request) or 'no type')}, but this route takes "
            "JSON; send the header `Content-Type: application/json`."
        )
    remedy = "send it in parts or as a file, or raise NEARKIN_MAX_JSON_BYTES"
    body = await read_body(request, settings.max_json_bytes, remedy)
    reserve_for_parsing(request, body)
    return body


def parse_json(body: bytearray, schema: type[M], array_as: str | None = None) -> M:
    """Parse and validate. A bare array is taken as the field `array_as`, if that is given."""
    try:
        # orjson rounds integers over 64 bits, which would corrupt stored cells such as ids.
        is_stored = issubclass(schema, AppendRequest)
        fields = from_json(body, allow_inf_nan=False) if is_stored else orjson.loads(body)
    except ValueError as error:
        text, at = getattr(error, "doc", ""), getattr(error, "pos", 0)
        near = f" near {quote(text[max(0, at - 12) : at + 12])}" if text else ""
        raise InvalidInputError(
            f"The body is not valid JSON{near} ({error}); use UTF-8, and no NaN or infinity."
        ) from None
    is_bare = array_as and type(fields) is list
    return schema.model_validate({array_as: fields} if is_bare else fields)
