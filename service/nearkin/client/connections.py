"""The connections that a client makes for itself.

httpx looks through all connections of a pool at the start and at the end of each request, so many
calls at once slow each other down. Here each call borrows an httpx client with one connection.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.cookiejar import CookieJar
from typing import Any, Generic, TypeVar

import anyio
import httpx

C = TypeVar("C")

_MOST = 100


class _Lender(Generic[C]):
    base_url = ""

    def __init__(self, kind: Callable[..., C], timeout: float | None) -> None:
        shared = {"verify": httpx.create_ssl_context(), "cookies": CookieJar()}
        self._make = partial(kind, timeout=httpx.Timeout(timeout, connect=10), **shared)
        self._all = [self._make()]
        self._idle = self._all.copy()

    @contextmanager
    def _borrowed(self) -> Iterator[C]:
        try:
            http = self._idle.pop()
        except IndexError:
            self._all.append(http := self._make())
        try:
            yield http
        finally:
            self._idle.append(http)


class Connections(_Lender[httpx.Client]):
    def __init__(self, timeout: float | None) -> None:
        super().__init__(httpx.Client, timeout)
        self._free = threading.Semaphore(_MOST)

    def request(self, method: str, url: str, **options: Any) -> httpx.Response:
        with self._free, self._borrowed() as http:
            return http.request(method, url, **options)

    def close(self) -> None:
        for http in self._all:
            http.close()


class AsyncConnections(_Lender[httpx.AsyncClient]):
    def __init__(self, timeout: float | None) -> None:
        super().__init__(httpx.AsyncClient, timeout)
        self._free = anyio.Semaphore(_MOST)

    async def request(self, method: str, url: str, **options: Any) -> httpx.Response:
        async with self._free:
            with self._borrowed() as http:
                return await http.request(method, url, **options)

    async def close(self) -> None:
        for http in self._all:
            await http.aclose()
