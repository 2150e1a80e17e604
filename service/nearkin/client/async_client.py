"""`AsyncClient`, and the session under which the routes leave the event loop free."""

from collections.abc import AsyncIterator, Awaitable, Callable
from inspect import isawaitable
from typing import Any, Self, TypeVar

import httpx
from anyio import move_on_after, sleep, to_thread

from .routes import Routes
from .session import Progress, Session, http_options

T = TypeVar("T")

_CANCEL_SECONDS = 5


class _Pieces:
    """A request body that is read on a thread, and again after a redirect."""

    def __init__(self, form: Any, report: Callable[[float], Awaitable[None]]) -> None:
        self._form, self._report = form, report

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces = iter(self._form)
        while read := await to_thread.run_sync(next, pieces, None):
            yield read[0]
            await self._report(read[1])


class AsyncSession(Session):
    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await to_thread.run_sync(function, *arguments)

    async def _request(
        self, method: str, url: str, form: Any = None, sending: Progress | None = None, **rest: Any
    ) -> httpx.Response:
        if form is not None:
            rest["content"] = _Pieces(form, lambda share: self._report(sending, share))
        response: httpx.Response = await self._http.request(method, url, **rest)
        return response

    async def _sleep(self, seconds: float) -> None:
        await sleep(seconds)

    async def _report(self, progress: Progress | None, share: float) -> None:
        if progress and isawaitable(result := progress(share)):
            await result

    async def _cancel(self, path: str) -> None:
        with move_on_after(_CANCEL_SECONDS, shield=True):
            await super()._cancel(path)


class AsyncClient(Routes):
    """Like `Client`, with the same arguments and methods, but each method is awaited.

    Files are read, and rows converted, on threads. `progress` is called on the event loop, and may
    be a coroutine function. Cancelling a call cancels its job.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float | None = 600,
        retries: int = 3,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        self._owns_http = http is None
        self._http = http or httpx.AsyncClient(**http_options(timeout))
        super().__init__(AsyncSession(self._http, url, key, retries))

    async def close(self) -> None:
        if self._owns_http:
            await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
