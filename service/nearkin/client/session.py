"""HTTP for the client: the key, errors, retries and jobs."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote as escape

import httpx
import orjson

from nearkin.client.errors import (
    NearkinError,
    RequestError,
    ServerError,
    UnreachableError,
    from_problem,
)
from nearkin.errors import quote

Reply = dict[str, Any]
Progress = Callable[[float], object]

_LONGEST_RETRY_WAIT = 60
_FIRST_POLL, _SLOWEST_POLL = 0.01, 0.5
# The server returns these codes before it starts any work, so even a write can be retried.
_NOT_STARTED = ("overloaded", "not_ready")


def segment(name: str) -> str:
    """Return a name as one segment of a path."""
    # Servers decode %2F before they route, and resolve dots.
    if not isinstance(name, str) or "/" in name or not name.strip("."):
        raise RequestError(f"{quote(name)} is not a name; use letters, digits, '.', '_' and '-'.")
    return escape(name, safe="", errors="replace")


def parsed(response: httpx.Response) -> Reply:
    with suppress(orjson.JSONDecodeError):
        if isinstance(reply := orjson.loads(response.content), dict):
            return reply
    raise _unexpected(response)


def _unexpected(response: httpx.Response) -> NearkinError:
    status = response.status_code
    kind = RequestError if response.is_client_error else ServerError
    message = (
        f"The reply, of status {status}, is not one of nearkin's: {quote(response.text[:200])}; "
        "check the URL and any proxy."
    )
    return kind(message, "unexpected_reply", status)


def _error_of(response: httpx.Response) -> NearkinError:
    with suppress(ValueError, KeyError, TypeError):
        return from_problem(orjson.loads(response.content))
    return _unexpected(response)


class Session:
    def __init__(self, http: httpx.Client, url: str, key: str | None, retries: int) -> None:
        if key and not re.fullmatch("[!-~]+", key):
            raise RequestError("A key is printable ASCII without spaces; check for a line break.")
        self._http, self._url, self._retries = http, url.rstrip("/"), retries
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def send(
        self,
        method: str,
        path: str,
        *,
        is_repeatable: bool = True,
        headers: Mapping[str, str] | None = None,
        **request: Any,
    ) -> httpx.Response:
        """Return a successful reply, waiting as `Retry-After` asks where that is safe."""
        request["headers"], retries = {**self._headers, **(headers or {})}, self._retries
        while not (response := self._send_once(method, path, request)).is_success:
            error, wait = _error_of(response), response.headers.get("retry-after", "")
            is_safe = is_repeatable or error.code in _NOT_STARTED
            is_asked = response.status_code in (429, 503) and wait.isdecimal()
            if not (retries > 0 and is_safe and is_asked and int(wait) <= _LONGEST_RETRY_WAIT):
                raise error
            retries -= 1
            time.sleep(int(wait))
        return response

    def _send_once(self, method: str, path: str, request: Mapping[str, Any]) -> httpx.Response:
        try:
            return self._http.request(method, self._url + path, **request)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError) as error:
            raise RequestError(f"The URL cannot be used: {error}") from error
        except httpx.RequestError as error:
            code = "timeout" if isinstance(error, httpx.TimeoutException) else "unreachable"
            place = error.request.url.netloc.decode()
            raise UnreachableError(
                f"No reply came from {place} ({error}); check the URL and that the server runs.",
                code,
            ) from error

    def compute(
        self, path: str, progress: Progress | None, method: str = "POST", **request: Any
    ) -> httpx.Response:
        """Send a computation: as a job if its progress is wanted or the server finds it long."""
        if progress is None:
            try:
                return self.send(method, path, **request)
            except RequestError as error:
                if error.code != "too_long":
                    raise
        request["headers"] = {**request.get("headers", {}), "Prefer": "respond-async"}
        response = self.send(method, path, **request)
        if response.status_code != httpx.codes.ACCEPTED:
            return response
        job = f"/jobs/{segment(parsed(response)['id'])}"
        try:
            return self._follow(job, progress)
        except BaseException:  # Such as KeyboardInterrupt: nobody is left to fetch the result.
            with suppress(NearkinError):
                self._send_once("DELETE", job, {"headers": self._headers})
            raise

    def _follow(self, path: str, progress: Progress | None) -> httpx.Response:
        pause = _FIRST_POLL
        while (job := parsed(self.send("GET", path)))["state"] in ("queued", "running"):
            if progress:
                progress(job["progress"])
            time.sleep(pause)
            pause = min(1.5 * pause, _SLOWEST_POLL)
        if job["state"] == "failed":
            raise from_problem(job["error"])
        if job["state"] == "cancelled":
            raise ServerError("The job was cancelled on the server; send it again.", "cancelled")
        if progress:
            progress(1.0)
        return self.send("GET", f"{path}/result")
