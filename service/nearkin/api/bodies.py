"""Reading the body of a request, within the limits."""

from typing import TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel

from nearkin.errors import (
    CancelledError,
    InvalidInputError,
    TooLargeError,
    UnsupportedMediaError,
    quote,
)
from nearkin.settings import Settings

M = TypeVar("M", bound=BaseModel)


def header(request: Request, name: bytes) -> str:
    """Return a header, or nothing, from the table that the gate has already made."""
    value: bytes = request.scope["nearkin.headers"].get(name, b"")
    return value.decode("latin-1")


def media_type_of(request: Request) -> str:
    return header(request, b"content-type").partition(";")[0].strip().lower()


def is_json(request: Request) -> bool:
    media_type = media_type_of(request)
    return media_type == "application/json" or media_type.endswith("+json")


async def read_body(request: Request, limit: int, remedy: str) -> bytearray:
    """Return the body, refusing it as soon as it is known to be longer than `limit`."""
    declared, body = header(request, b"content-length"), bytearray()
    while len(body) <= limit and not (declared.isdecimal() and int(declared) > limit):
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise CancelledError("The client went away.")
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= limit:
            return body
    raise TooLargeError(f"The body is longer than the limit of {limit:,} bytes; {remedy}.")


async def read_json_body(request: Request, settings: Settings) -> bytearray:
    if not is_json(request):
        raise UnsupportedMediaError(
            f"The body came as {quote(media_type_of(request) or 'no type')}, but this route takes "
            "JSON; send the header `Content-Type: application/json`."
        )
    remedy = "send it in parts or as a file, or raise NEARKIN_MAX_JSON_BYTES"
    return await read_body(request, settings.max_json_bytes, remedy)


def parse_json(body: bytearray, schema: type[M], array_as: str | None = None) -> M:
    """Parse and validate. A bare array is taken as the field `array_as`, if that is given."""
    try:
        fields = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        near = quote(error.doc[max(0, error.pos - 12) : error.pos + 12])
        raise InvalidInputError(
            f"The body is not valid JSON at line {error.lineno}, column {error.colno}, near "
            f"{near} ({error.msg}); JSON is UTF-8 and has no NaN or infinity."
        ) from None
    return schema.model_validate(
        {array_as: fields} if array_as and type(fields) is list else fields
    )
