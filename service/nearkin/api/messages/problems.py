"""Errors as problem+json: the one place that turns an exception into a reply."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from nearkin import errors
from nearkin.api.messages.replies import json_response
from nearkin.api.messages.subjects import subjects
from nearkin.schemas.base import Reply
from nearkin.schemas.codes import STATUSES

MEDIA_TYPE = "application/problem+json"
MAX_FIELD_ERRORS = 20

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}

_log = logging.getLogger("nearkin")


def describe(error: Exception) -> Reply:
    """Convert an exception to the body of an error reply."""
    if isinstance(error, errors.ServiceError):
        return _problem(error.code, str(error), **error.about)
    if isinstance(error, ValidationError):
        return _invalid_fields(error.errors(include_url=False, include_context=False), ["body"])
    if isinstance(error, RequestValidationError):
        return _invalid_fields(error.errors(), [])
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return _problem(code, f"{error.detail}; /docs lists the routes.")
    if isinstance(error, MemoryError):
        return _problem(errors.TooLargeError.code, "The server ran out of memory; send less.")
    _log.error("unexpected error", exc_info=error)
    return _problem("internal_error", "The server failed; its log has the cause.")


def _problem(code: str, detail: str, **about: Sequence[object]) -> Reply:
    # A user's text may hold lone surrogates, which JSON cannot.
    status, detail = STATUSES[code], detail.encode(errors="replace").decode()
    problem = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    return problem | subjects(detail, **about)


def _invalid_fields(faults: Sequence[Mapping[str, Any]], prefix: list[str]) -> Reply:
    entries = [
        {
            "loc": [*prefix, *(p[:80] if isinstance(p, str) else p for p in fault["loc"])],
            "msg": _explain(fault),
        }
        for fault in faults[:MAX_FIELD_ERRORS]
    ]
    first = entries[0]
    field = ".".join(map(str, first["loc"][1:])) or "body"
    more = f" ({len(faults) - 1} more in `errors`)" if len(faults) > 1 else ""
    detail = f"`{field}`: {first['msg']}{more}."
    return _problem(errors.InvalidInputError.code, detail) | {"errors": entries}


def _explain(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return "This field is unknown; remove it, or see /docs for its spelling"
    message = str(fault["msg"]).removeprefix("Value error, ").rstrip(".")
    if fault["type"] in ("model_type", "model_attributes_type"):
        message = "Input should be a JSON object"
    if len(message) > 400:
        message = f"{message[:150]}…{message[-250:]}"
    value = fault.get("input")
    if fault["type"] in ("value_error", "missing") or isinstance(value, list | dict):
        return message
    return f"{message}, but {errors.quote(value)} came"


def problem_response(error: Exception, path: str) -> Response:
    problem = describe(error)
    status = problem["status"]
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(status)
    if path == "/v2" or path.startswith("/v2/"):  # The Open Inference Protocol has its own shape.
        return json_response(
            {"error": problem["detail"]}, 400 if status == 422 else status, headers
        )
    return json_response(problem, status, headers, MEDIA_TYPE)


def _allowed_methods(app: FastAPI, request: Request) -> list[str]:
    """Return the methods of every route of the path. Starlette lists only the first's."""
    routes = [route for route in app.routes if route.matches(request.scope)[0] != Match.NONE]
    methods = {method for route in routes for method in getattr(route, "methods", ("GET",))}
    return sorted(methods | {"HEAD"} if "GET" in methods else methods)


def leave_errors_to_the_middleware(app: FastAPI) -> None:
    """Make FastAPI raise its errors to the middleware. Its own replies would echo the input."""

    async def pass_on(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException) and error.status_code == 405:
            error.headers = {"Allow": ", ".join(_allowed_methods(app, request))}
        raise error

    for kind in (RequestValidationError, HTTPException):
        app.add_exception_handler(kind, pass_on)
