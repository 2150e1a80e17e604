"""What runs on a Dask worker: loading a shard, and calling a function on it."""

import pickle
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import sqlalchemy as sa
from distributed import get_worker
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

from nearkin.core.cache import Cache
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Arguments, take_subset
from nearkin.errors import ServiceError, ShardUnavailableError
from nearkin.store.chunks import Extent
from nearkin.store.database import Database
from nearkin.store.persistence import read_shard

RELEASE = version("nearkin")

_setup_lock = threading.Lock()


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


@cache
def _set_up() -> Cache:
    # BLAS's own threads would compete with Dask's, and could change the rounding.
    threadpool_limits(1, "blas")
    # Dask counts the shards, and starts to spill them when the process is at 70% of its limit.
    limit = get_worker().memory_manager.memory_limit or MEMORY_LIMIT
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


def subset(bits: bytes, parent: LoadedShard) -> LoadedShard:
    with _reporting_bugs():
        return LoadedShard(take_subset(parent.segment, bits))


def apply(function: Callable[..., Any], arguments: Arguments, shard: LoadedShard) -> bytes:
    """Return the pickled result. A service error is returned too, since Dask logs raised errors."""
    try:
        with _reporting_bugs():
            return pickle.dumps(function(shard.segment, *arguments), 5)
    except ServiceError as error:
        return pickle.dumps(error)
