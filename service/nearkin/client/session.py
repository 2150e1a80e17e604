"""HTTP for the client: the key, errors, retries and jobs."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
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
# The first retry is immediate, because the usual cause is an idle connection that was just closed.
_RECONNECT_STEP = 0.2
_OUTAGE_SECONDS = 120
_TEMPORARY = (429, 502, 503, 504)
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
        """Return a successful reply. Retry where that is safe, if asked to or if no reply came."""
        request["headers"] = {**self._headers, **(headers or {})}
        for attempt in count():
            try:
                response = self._send_once(method, path, request)
            except UnreachableError as error:
                is_safe = is_repeatable or isinstance(error.__cause__, httpx.ConnectError)
                # After a timeout the server may still be working, and the caller's time is up.
                if attempt >= self._retries or not is_safe or error.code == "timeout":
                    raise
                time.sleep(_RECONNECT_STEP * attempt)
                continue
            if response.is_success:
                break
            refusal, wait = _error_of(response), response.headers.get("retry-after", "")
            is_safe = is_repeatable or refusal.code in _NOT_STARTED
            is_asked = response.status_code in (429, 503) and wait.isdecimal()
            is_soon = is_asked and int(wait) <= _LONGEST_RETRY_WAIT
            if attempt >= self._retries or not is_safe or not is_soon:
                raise refusal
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
        except NearkinError:  # The job has ended, or its server cannot be reached.
            raise
        except BaseException:  # Such as KeyboardInterrupt: nobody is left to fetch the result.
            with suppress(NearkinError):
                self._send_once("DELETE", job, {"headers": self._headers})
            raise

    def _follow(self, path: str, progress: Progress | None) -> httpx.Response:
        pause = _FIRST_POLL
        while (job := parsed(self._poll(path)))["state"] in ("queued", "running"):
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
        return self._poll(f"{path}/result")

    def _poll(self, path: str) -> httpx.Response:
        """Read from a job, which goes on while a network, a proxy or the store is down."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return self.send("GET", path)
            except NearkinError as error:
                if not isinstance(error, UnreachableError) and error.status not in _TEMPORARY:
                    raise
                if time.monotonic() >= deadline:
                    message = f"{error} The job was not cancelled; look for it at {path}."
                    raise type(error)(message, error.code, error.status) from error
            time.sleep(_SLOWEST_POLL)
