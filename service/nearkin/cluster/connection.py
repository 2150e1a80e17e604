"""The connection to a Dask scheduler, which reconnects whenever it is lost."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from distributed import Client
from tornado.ioloop import IOLoop

from nearkin.core.work import Work
from nearkin.errors import ShardUnavailableError

_CONNECT_SECONDS = 5
# A scheduler that is merely busy answers late, and should not fail the requests under way.
_REPLY_SECONDS = 20
_POLL_SECONDS = 0.1


class Connection:
    """Call `check` periodically. `workers` maps each running worker to its number of threads."""

    def __init__(self, address: str, wait_seconds: float) -> None:
        self.workers: dict[str, int] = {}
        self._address, self._wait_seconds = address, wait_seconds
        self._client: Any = None
        self._is_stopped = False
        # A client that fails to connect would leave a loop of its own running.
        self._loop = IOLoop(make_current=False)
        # Why the cluster is unusable, and since when.
        self._fault: tuple[str, float] | None = ("has not answered yet", time.monotonic())

    def start(self) -> None:
        threading.Thread(target=self._run_loop, name="nearkin-dask", daemon=True).start()

    def _run_loop(self) -> None:
        self._loop.start()
        self._loop.close()

    def check(self) -> None:
        """Connect if need be, count the workers, and raise if the cluster cannot be used."""
        try:
            self._connect()
            ask = self._client.scheduler.ncores_running
            self.workers = self._client.sync(ask, callback_timeout=_REPLY_SECONDS)
            reason = None if self.workers else "has no running worker"
        except Exception as error:  # Dask has no base class for a bad address, key or network.
            self.workers, cause = {}, str(error).partition("\n")[0]
            reason = f"cannot be reached ({cause or type(error).__name__})"
        since = self._fault[1] if self._fault else time.monotonic()
        self._fault = (reason, since) if reason else None
        if reason:
            raise self.failure(reason)

    def _connect(self) -> None:
        if self._client is None or self._client.status != "running":
            self._close()
            self._client = Client(
                self._address, self._loop, _CONNECT_SECONDS, set_as_default=False, name="nearkin"
            )
        if self._is_stopped:
            self._close()

    def failure(self, reason: str) -> ShardUnavailableError:
        return ShardUnavailableError(
            f"The cluster {self._address} {reason}, so a shard is missing; check it and retry."
        )

    def _raise_if_aborted(self, work: Work) -> None:
        work.check()
        if self._is_stopped:
            raise self.failure("was left, as this server stops")
        if (fault := self._fault) and time.monotonic() > fault[1] + self._wait_seconds:
            raise self.failure(fault[0])

    def client(self, work: Work) -> Any:
        """Return the client, once it is connected."""
        while (client := self._client) is None or client.status != "running":
            self._raise_if_aborted(work)
            time.sleep(_POLL_SECONDS)
        self._raise_if_aborted(work)
        return client

    def wait_for(self, client: Any, start: Callable[[], Awaitable[Any]], work: Work) -> Any:
        """Wait for a coroutine of `client`. Unlike Dask, give up if the cluster stays unusable."""

        async def run() -> Any:
            return await start()

        future = asyncio.run_coroutine_threadsafe(run(), client.loop.asyncio_loop)
        try:
            while not wait([future], _POLL_SECONDS).done:
                self._raise_if_aborted(work)
                if client.status != "running":
                    raise self.failure("was lost")
            return future.result()
        finally:
            future.cancel()

    def stop(self) -> None:
        """Release every shard, and fail the calls that are waiting."""
        self._is_stopped = True
        self._close()
        self._loop.add_callback(self._loop.stop)

    def _close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(TimeoutError):
                client.close(timeout=_CONNECT_SECONDS)
