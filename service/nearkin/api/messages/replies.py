"""Replies as JSON."""

from collections.abc import Iterable, Mapping

import numpy as np
import orjson
from fastapi import Response

from nearkin.api.messages.subjects import subjects
from nearkin.core.warnings import ApiWarning
from nearkin.schemas.base import Reply

Answer = Reply | Response

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS


def to_json(reply: object) -> bytes:
    """Return a reply as JSON. It may hold numpy arrays and warnings, and NaN becomes null."""
    return orjson.dumps(reply, default=_plain, option=_OPTIONS)


def _plain(value: object) -> object:
    if isinstance(value, ApiWarning):
        about = subjects(value.message, columns=value.columns, rows=value.rows, models=value.models)
        return {"code": value.code, "message": value.message, **about}
    if isinstance(value, np.ndarray):  # Not contiguous, or of objects.
        return value.tolist()
    return str(value)  # A cell of an ignored column, such as a decimal.


def json_response(
    reply: object,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    media_type: str = "application/json",
) -> Response:
    return Response(to_json(reply), status, headers, media_type)


def as_response(answer: Answer) -> Response:
    return answer if isinstance(answer, Response) else json_response(answer)


def warnings_header(warnings: Iterable[ApiWarning]) -> dict[str, str]:
    """Return the header that gives the warnings' codes, for a reply that is a file."""
    return {"Nearkin-Warnings": ", ".join(dict.fromkeys(warning.code for warning in warnings))}
