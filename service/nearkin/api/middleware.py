"""The middleware for every request: its id, the access check, errors, metrics and the log."""

import itertools
import re
import secrets
import time
from collections.abc import Mapping
from http import HTTPMethod

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearkin.api.access import VISITOR, check_route, identify
from nearkin.api.handling.computing import Handler
from nearkin.api.messages.headers import join_repeated
from nearkin.api.messages.problems import problem_response
from nearkin.api.monitoring.logs import access_fields, request_id, write_line
from nearkin.api.state.runner import Runner
from nearkin.core.budget import Ledger
from nearkin.errors import PartialBodyError
from nearkin.operations.caller import Access, current_access
from nearkin.operations.predict_scope import restricted_error
from nearkin.schemas.base import NAME_PATTERN, Reply

_SENT_ID = re.compile(rb"[\w.-]{1,64}")
_MODEL_PREDICT = re.compile(f"/models/(?P<name>{NAME_PATTERN[1:-1]})/predict")
_METHODS = frozenset(HTTPMethod.__members__)
_SEND_BYTES = 2**18


def _route_path(scope: Scope) -> str:
    """Return the path below the app's mount point, as the router sees it. Access depends on it."""
    path: str = scope["path"]
    root = scope.get("root_path", "")
    return path[len(root) :] if root and f"{path}/".startswith(f"{root}/") else path


def _shortcut_path(scope: Scope, path: str, headers: Mapping[bytes, bytes]) -> str:
    """JSON rows for a stored model, with no options in the URL, need no parsing by FastAPI."""
    if not (found := _MODEL_PREDICT.fullmatch(path)):
        return "" if "{" in path else path
    if scope.get("query_string") or headers.get(b"content-type") != b"application/json":
        return ""
    scope["path_params"] = found.groupdict()
    return "/models/{name}/predict"


class RequestMiddleware:
    """`shortcuts` maps a method and path to a handler that is called directly, to save routing."""

    def __init__(
        self, app: ASGIApp, runner: Runner, shortcuts: Mapping[tuple[str, str], Handler]
    ) -> None:
        self._app, self._runner, self._shortcuts = app, runner, shortcuts
        self._prefix, self._numbers = secrets.token_hex(4).encode(), itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 0
        runner, headers = self._runner, dict(scope["headers"])
        if len(headers) < len(scope["headers"]):
            headers = join_repeated(scope["headers"])
        own_id = headers.get(b"x-request-id")
        if not (own_id and _SENT_ID.fullmatch(own_id)):
            own_id = b"%s-%d" % (self._prefix, next(self._numbers))
        request_id.set(own_id.decode())
        scope["nearkin.runner"], scope["nearkin.headers"] = runner, headers
        method, path = scope["method"], _route_path(scope)
        if method == "HEAD":  # The ASGI server drops the body, going by its own copy of the scope.
            scope = {**scope, "method": "GET", "nearkin.is_head": True}
        template = _shortcut_path(scope, path, headers)
        shortcut = self._shortcuts.get((method, template))
        current_access.set(access := Access(VISITOR))

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                extra = (b"x-request-id", own_id), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message.get("headers", ()), *extra]
            elif len(message.get("body", b"")) > _SEND_BYTES:
                return await self._send_in_slices(message, send)
            return await send(message)

        try:
            access.caller = identify(runner.settings, runner.keys, path, headers)
            check_route(access, runner.catalog.state, method, path)
            if b"content-range" in headers:
                raise PartialBodyError(
                    "The request has `Content-Range`, so its body is only a part, and nothing was "
                    "changed; send the whole file, or append its rows in several requests."
                )
            app = await shortcut(Request(scope, receive)) if shortcut else self._app
            await app(scope, receive, send_with_headers)
        except Exception as error:
            if status:
                raise
            response = problem_response(restricted_error(access, error), path)
            # Its frames hold the body, and form a cycle with the future that holds the error.
            error.__traceback__ = error.__context__ = None
            await response(scope, receive, send_with_headers)
        finally:
            if held := scope.get("nearkin.held"):
                held.resources.close()
            route = template if shortcut else getattr(scope.get("route"), "path", "other")
            self._record(method, route, status, time.perf_counter() - start, access)
        return None

    async def _send_in_slices(self, message: Message, send: Send) -> None:
        """Count a large body until the client has read it. Sent whole, a buffer would hide it."""
        body = memoryview(message["body"])
        with Ledger(self._runner.cache) as ledger:
            ledger.count(len(body))
            for start in range(0, len(body), _SEND_BYTES):
                part = bytes(body[start : start + _SEND_BYTES])
                has_more = start + _SEND_BYTES < len(body) or message.get("more_body", False)
                await send({"type": message["type"], "body": part, "more_body": has_more})

    def _record(self, method: str, route: str, status: int, seconds: float, access: Access) -> None:
        method = method if method in _METHODS else "other"
        self._runner.prometheus.count(method, route, status, seconds)
        if self._runner.settings.access_log:
            fields: Reply = {"request_id": request_id.get(), "method": method, "route": route}
            fields |= {"status": status, "ms": round(seconds * 1e3, 2)}
            write_line("info", "request", fields | access_fields(access))
