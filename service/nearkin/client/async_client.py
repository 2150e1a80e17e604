"""`AsyncClient`, and the session under which the routes leave the event loop free."""

from collections.abc import AsyncIterator, Awaitable, Callable
from inspect import isawaitable
from typing import Any, Self, TypeVar

import httpx
from anyio import move_on_after, sleep, to_thread

from .connections import AsyncConnections
from .routes import Routes
from .session import Progress, Session

T = TypeVar("T")

_CANCEL_SECONDS = 5
_FEW_VALUES, _FEW_BYTES = 1000, 2**15


class _Pieces:
    """A request body that is read on a thread, and again after a redirect."""

    def __init__(self, form: Any, report: Callable[[float], Awaitable[None]]) -> None:
        self._form, self._report = form, report

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces = iter(self._form)
        while read := await to_thread.run_sync(next, pieces, None):
            yield read[0]
            await self._report(read[1])


def _are_small(arguments: tuple[Any, ...]) -> bool:
    """Return whether each is a short reply or a little plain JSON. A bare string may be a path."""
    values = [own.content if isinstance(own, httpx.Response) else own for own in arguments]
    if any(isinstance(own, str) for own in values):
        return False
    for value in values:  # The list grows meanwhile.
        if type(value) in (list, dict):
            if len(values) + len(value) > _FEW_VALUES:
                return False
            values += value.values() if type(value) is dict else value
        elif type(value) in (str, bytes):
            if len(value) > _FEW_BYTES:
                return False
        elif value is not None and type(value) not in (int, float, bool):
            return False
    return True


class AsyncSession(Session):
    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if _are_small(arguments):  # Passing them to a thread would take longer.
            return function(*arguments)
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

    Files are read, and many rows converted, on threads. `progress` is called on the event loop,
    and may be a coroutine function. Cancelling a call cancels its job.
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
        self._own = None if http else AsyncConnections(timeout)
        super().__init__(AsyncSession(http or self._own, url, key, retries))

    async def close(self) -> None:
        if self._own:
            await self._own.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
