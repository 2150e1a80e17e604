"""Balancing shards across workers, since Dask leaves them wherever they were loaded.

To move a shard, we submit a task that needs it on another worker. Dask's memory manager then drops
the extra copy from the worker that holds more data.
"""

import secrets
import time
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from nearkin.cluster.connection import Connection
from nearkin.core.work import Work

# The smallest load gap worth a move, in shard sizes. At 1 the two workers would only swap loads.
_MIN_GAP = 1.5
# Retry a move after this long. It fails if the old copy is in use, as Dask then drops the new one.
_RETRY_SECONDS = 60


class Balancer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # The task of the latest move, and its worker.
        self._moving: tuple[Any, str] | None = None
        self._tried: dict[tuple[str, str], float] = {}

    def step(self, client: Any, sizes: Mapping[Any, int]) -> None:
        """Start a move if it helps and none is running. `sizes` maps shards' futures to bytes."""
        workers, now = self._connection.workers, time.monotonic()
        if self._moving and self._moving[0].status == "pending" and self._moving[1] in workers:
            return
        self._moving = None
        if len(workers) < 2 or {future.status for future in sizes} != {"finished"}:
            return
        futures = {future.key: future for future in sizes}
        ask = partial(client.scheduler.who_has, keys=list(futures))
        holders = self._connection.wait_for(client, ask, Work())
        self._tried = {move: at for move, at in self._tried.items() if now < at + _RETRY_SECONDS}
        by_key = {key: sizes[future] for key, future in futures.items()}
        if move := choose_move(by_key, holders, workers, self._tried):
            (key, target), self._tried[move] = move, now
            name = f"nearkin-move-{secrets.token_hex(16)}"
            self._moving = client.submit(bool, futures[key], workers=[target], key=name), target


def choose_move(
    sizes: Mapping[str, int],
    holders: Mapping[str, Collection[str]],
    workers: Collection[str],
    tried: Collection[tuple[str, str]],
) -> tuple[str, str] | None:
    """Return (a shard of the fullest worker, the emptiest worker), skipping pairs in `tried`."""
    if any(len(holders.get(key, ())) != 1 for key in sizes):
        return None
    held: dict[str, list[str]] = {worker: [] for worker in sorted(workers)}
    for key in sorted(sizes, key=lambda key: (-sizes[key], key)):
        for worker in held.keys() & holders[key]:
            held[worker].append(key)
    loads = {worker: sum(sizes[key] for key in keys) for worker, keys in held.items()}
    source, target = max(loads, key=loads.__getitem__), min(loads, key=loads.__getitem__)
    if not held[source] or loads[source] - loads[target] < _MIN_GAP * sizes[held[source][0]]:
        return None
    return next(((key, target) for key in held[source] if (key, target) not in tried), None)
