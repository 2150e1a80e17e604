"""HTTP for the clients: the key, errors, retries and jobs.

Both clients run the same coroutines. Under `Session` they block wherever they have to wait, and
never suspend, so `Client` needs no event loop. `AsyncSession` overrides the methods that wait.
"""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar
from urllib.parse import quote as escape

import httpx
import orjson

from .errors import (
    NearkinError,
    RequestError,
    ServerError,
    UnreachableError,
    from_problem,
    quote,
)

T = TypeVar("T")
Reply = dict[str, Any]
Progress = Callable[[float], object]

_DEFAULT_URL = "http://127.0.0.1:8000"
_LONGEST_RETRY_WAIT = 60
_FIRST_POLL, SLOWEST_POLL = 0.01, 0.5
# The first retry is immediate, because the usual cause is an idle connection that was just closed.
_RECONNECT_STEP = 0.2
OUTAGE_SECONDS = 120
_TEMPORARY = (429, 502, 503, 504)
_ONCE = "Idempotency-Key"


def segment(name: str) -> str:
    """Return a name as one segment of a path."""
    # Servers decode %2F before they route, and resolve dots.
    if not isinstance(name, str) or "/" in name or not name.strip("."):
        raise RequestError(f"{quote(name)} is not a name; use letters, digits, '.', '_' and '-'.")
    return escape(name, safe="", errors="replace")


def once(key: str | None = None) -> dict[str, str]:
    """Return the header that makes the server apply a write once, with a new key by default."""
    if key is not None and not (isinstance(key, str) and re.fullmatch("[!-~]{1,255}", key)):
        raise RequestError(
            f"`idempotency_key` is {quote(key)}; use up to 255 characters of ASCII without spaces."
        )
    return {_ONCE: key or secrets.token_hex(16)}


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


class _Pieces:
    """A request body that reports its progress, and that httpx can read again after a redirect."""

    def __init__(self, form: Iterable[tuple[bytes, float]], progress: Progress | None) -> None:
        self._form, self._progress = form, progress

    def __iter__(self) -> Iterator[bytes]:
        for piece, share in self._form:
            yield piece
            if self._progress:
                self._progress(share)


class Session:
    """A request is given as httpx's keywords, or with a `form` and its progress, `sending`."""

    def __init__(self, http: Any, url: str | None, key: str | None, retries: int) -> None:
        """`http` is an httpx client, or has its `request` and `base_url`."""
        url = url or str(http.base_url) or os.environ.get("NEARKIN_URL") or _DEFAULT_URL
        key = os.environ.get("NEARKIN_API_KEY") if key is None else key
        if key and not re.fullmatch("[!-~]+", key):
            raise RequestError("A key is printable ASCII without spaces; check for a line break.")
        self._http = http
        self._url, self._retries = url.rstrip("/"), retries
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function that may take a while, such as one that converts rows."""
        return function(*arguments)

    async def _request(
        self, method: str, url: str, form: Any = None, sending: Progress | None = None, **rest: Any
    ) -> httpx.Response:
        body = {} if form is None else {"content": _Pieces(form, sending)}
        response: httpx.Response = self._http.request(method, url, **body, **rest)
        return response

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def _report(self, progress: Progress | None, share: float) -> None:
        if progress:
            progress(share)

    async def _cancel(self, path: str) -> None:
        with suppress(NearkinError):
            await self._send_once("DELETE", path, {"headers": self._headers})

    async def send(
        self,
        method: str,
        path: str,
        *,
        headers: Mapping[str, str] | None = None,
        **request: Any,
    ) -> httpx.Response:
        """Return a successful reply. Retry if asked to, or if no reply came."""
        request["headers"] = {**self._headers, **(headers or {})}
        for attempt in count():
            try:
                response = await self._send_once(method, path, request)
            except UnreachableError as error:
                # After a timeout the server may still be working, and the caller's time is up.
                if attempt >= self._retries or error.code == "timeout":
                    raise
                await self._sleep(_RECONNECT_STEP * attempt)
                continue
            if response.is_success:
                break
            refusal, wait = _error_of(response), response.headers.get("retry-after", "")
            is_asked = response.status_code in (429, 503) and wait.isdecimal()
            is_soon = is_asked and int(wait) <= _LONGEST_RETRY_WAIT
            # A proxy lost the reply, and only a retry can tell whether the write was applied.
            is_lost = response.status_code in (502, 504) and _ONCE in request["headers"]
            if attempt >= self._retries or not (is_soon or is_lost):
                raise refusal
            await self._sleep(int(wait) if is_soon else _RECONNECT_STEP * attempt)
        return response

    async def _send_once(
        self, method: str, path: str, request: Mapping[str, Any]
    ) -> httpx.Response:
        try:
            return await self._request(method, self._url + path, **request)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError) as error:
            raise RequestError(f"The URL cannot be used: {error}") from error
        except httpx.RequestError as error:
            code = "timeout" if isinstance(error, httpx.TimeoutException) else "unreachable"
            place, cause = error.request.url.netloc.decode(), str(error) or type(error).__name__
            raise UnreachableError(
                f"No reply came from {place} ({cause}); check the URL and that the server runs.",
                code,
            ) from error

    async def read(self, response: httpx.Response) -> Reply:
        return await self.call(parsed, response)

    async def start(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Ask for a request to run as a job."""
        request["headers"] = {**request.get("headers", {}), "Prefer": "respond-async"}
        return await self.send(method, path, **request)

    async def compute(
        self, path: str, progress: Progress | None, method: str = "POST", **request: Any
    ) -> httpx.Response:
        """Send a computation: as a job if its progress is wanted or the server finds it long."""
        if progress is None:
            try:
                return await self.send(method, path, **request)
            except RequestError as error:
                if error.code != "too_long":
                    raise
        response = await self.start(method, path, **request)
        if response.status_code != httpx.codes.ACCEPTED:
            return response
        job = f"/jobs/{segment(parsed(response)['id'])}"
        try:
            return await self.follow(job, progress)
        # The job has ended, its server cannot be reached, or a closed coroutine may not wait.
        except (NearkinError, GeneratorExit):
            raise
        except BaseException:  # An interrupt or a cancelled task: nobody will fetch the result.
            await self._cancel(job)
            raise

    async def follow(self, path: str, progress: Progress | None) -> httpx.Response:
        """Wait for a job, and return its result."""
        pause = _FIRST_POLL
        while (job := await self.read(await self._poll(path)))["state"] in ("queued", "running"):
            await self._report(progress, job["progress"])
            await self._sleep(pause)
            pause = min(1.5 * pause, SLOWEST_POLL)
        if job["state"] == "failed":
            raise from_problem(job["error"])
        if job["state"] == "cancelled":
            raise ServerError("The job was cancelled on the server; send it again.", "cancelled")
        await self._report(progress, 1.0)
        return await self._poll(f"{path}/result")

    async def _poll(self, path: str) -> httpx.Response:
        """Read from a job, which goes on while a network, a proxy or the store is down."""
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return await self.send("GET", path)
            except NearkinError as error:
                if not isinstance(error, UnreachableError) and error.status not in _TEMPORARY:
                    raise
                if time.monotonic() >= deadline:
                    message = f"{error} The job was not cancelled; look for it at {path}."
                    raise type(error)(message, error.code, error.status) from error
            await self._sleep(SLOWEST_POLL)
