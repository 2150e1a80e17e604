"""What runs on a Dask worker: loading a shard, and calling a function on the shards held."""

import io
import pickle
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple

import sqlalchemy as sa
from distributed import get_worker
from threadpoolctl import threadpool_limits

from nearkin.core.cache import Cache
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Arguments
from nearkin.core.work import Work
from nearkin.errors import ServiceError, ShardUnavailableError
from nearkin.settings import usable_memory
from nearkin.store.chunks import Extent
from nearkin.store.database import Database
from nearkin.store.persistence import read_shard

RELEASE = version("nearkin")

# A call's number, the Dask key of its shard, and its arguments.
Sent = tuple[int, str, Arguments]

_setup_lock = threading.Lock()


class Call(NamedTuple):
    """A `HeldShard`. `key` is its key in `data`, the results that this worker keeps for Dask."""

    number: int
    key: str
    arguments: Arguments
    data: Mapping[Any, Any]

    def segment(self) -> Segment:
        shard: LoadedShard | None = self.data.get(self.key)
        if shard is None:
            raise _ShardMovedError
        return shard.segment


class Reply(NamedTuple):
    """The numbers of the calls whose shards a worker held, and the function's result for them."""

    done: list[int]
    result: Any


class _ShardMovedError(ServiceError):
    """Dask dropped this worker's copy of a shard while a task was running."""


class WorkerError(Exception):
    """A bug that a worker met. It has the error's type and frames, but not its message."""


@contextmanager
def _reporting_bugs() -> Iterator[None]:
    """Set nearkin's own failures apart from those of Dask and the network, which may pass."""
    try:
        yield
    except (ServiceError, MemoryError, ImportError):
        raise
    except Exception as error:
        frames = "".join(traceback.format_tb(error.__traceback__))
        raise WorkerError(f"{type(error).__name__} on a worker:\n{frames}") from None


@dataclass(frozen=True, eq=False)
class LoadedShard:
    """A shard's rows, as the result of a task, which Dask may spill or send to another worker."""

    segment: Segment

    def __sizeof__(self) -> int:
        return self.segment.nbytes

    def __reduce__(self) -> tuple[Callable[[bytes], "LoadedShard"], tuple[bytes]]:
        # Pickle it whole: Dask's own buffers can come back unaligned, and kernels need alignment.
        own = self.segment
        return _restore, (pickle.dumps((own.schema, own.rows, own.block), 5),)


def _restore(content: bytes) -> LoadedShard:
    return LoadedShard(Segment(*pickle.loads(content)))


def worker_cache() -> Cache:
    with _setup_lock:
        return _set_up()


class _Pickler(pickle.Pickler):
    dispatch_table = {Cache: lambda _: (worker_cache, ())}  # noqa: RUF012


def pickle_call(function: Callable[..., Any], *arguments: Any) -> bytes:
    """Pickle a call for `enter`. The worker replaces any `Cache` in it with its own."""
    _Pickler(content := io.BytesIO(), 5).dump(partial(function, *arguments))
    return content.getvalue()


@cache
def _set_up() -> Cache:
    # BLAS's own threads would compete with Dask's, and could change the rounding.
    threadpool_limits(1, "blas")
    # Dask counts the shards, and starts to spill them when the process is at 70% of its limit.
    limit = get_worker().memory_manager.memory_limit or usable_memory()
    return Cache(limit // 3, "that is on a worker, so raise its limit or lower NEARKIN_SHARD_ROWS")


@cache
def _database(url: sa.URL) -> Database:
    return Database(url)


def load(release: str, url: sa.URL, name: str, created: int, extent: Extent) -> LoadedShard:
    if release != RELEASE:
        raise ShardUnavailableError(
            f"A worker runs nearkin {RELEASE} and this server {release}; install the same on both."
        )
    with _reporting_bugs(), _database(url).transaction() as connection:
        return LoadedShard(read_shard(connection, name, created, extent))


def derive(make: Callable[[Segment], Segment], parent: LoadedShard) -> LoadedShard:
    with _reporting_bugs():
        return LoadedShard(make(parent.segment))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "nearkin-shard")


def call_each(function: Callable[..., Any], calls: Sequence[Call], work: Work) -> dict[int, Any]:
    return dict(work.map(lambda c: (c.number, function(c.segment(), *c.arguments)), calls))


def apply(function: Callable[[Sequence[Call], Work], Any], sent: list[Sent]) -> bytes:
    """Call `function` with the calls whose shards are here, and with all of the worker's threads.

    Return a pickled `Reply`, or nothing if the shards have moved. A service error is returned too,
    since Dask logs raised errors.
    """
    data, threads = get_worker().data, get_worker().state.nthreads
    while calls := [Call(number, key, own, data) for number, key, own in sent if key in data]:
        try:
            with _reporting_bugs():
                result = function(calls, Work(_pool(threads), threads))
                return pickle.dumps(Reply([call.number for call in calls], result), 5)
        except _ShardMovedError:
            continue  # Start again here, so that moves do not use up the server's few retries.
        except ServiceError as error:
            return pickle.dumps(error)
    return b""
