"""The functions that the scheduler imports or runs. This module therefore loads nothing heavy."""

import asyncio
import pickle
from time import time
from typing import Any, NamedTuple

# Copies that take longer go on, and the server asks for their moves again.
_MOVE_SECONDS, _POLL_SECONDS = 10, 0.02


class Move(NamedTuple):
    """A shard's Dask key, the worker that holds it, and the worker that should."""

    key: str
    source: str
    target: str


def enter(call: bytes, *inputs: Any) -> Any:
    """Call a pickled function. Pickling keeps Dask from mistaking users' values for task keys."""
    return pickle.loads(call)(*inputs)


def list_workers(dask_scheduler: Any) -> dict[str, tuple[int, str, float]]:
    """Return each worker's threads, its status, and the seconds since its last heartbeat."""
    now = time()
    return {
        address: (own.nthreads, own.status.name, now - own.last_seen)
        for address, own in dask_scheduler.workers.items()
    }


def list_holders(keys: list[str], dask_scheduler: Any) -> dict[str, list[str]]:
    """Return the workers that hold each key. The client's `who_has` blocks with no time limit."""
    tasks = {key: dask_scheduler.tasks.get(key) for key in keys}
    return {
        key: [own.address for own in (task and task.who_has) or ()] for key, task in tasks.items()
    }


async def move_shards(moves: list[Move], dask_scheduler: Any) -> None:
    """Copy each shard to its target, and drop the source's copy as soon as the new one arrives.

    Left to itself, Dask would drop the copy in the larger process, which may well be the new one.
    """

    def holders(move: Move) -> list[str]:
        return list_holders([move.key], dask_scheduler)[move.key]

    def still_possible(moves: list[Move]) -> list[Move]:
        workers = dask_scheduler.workers
        return [move for move in moves if move.source in holders(move) and move.target in workers]

    deadline, cause = time() + _MOVE_SECONDS, f"nearkin-move-{time()}"
    for move in still_possible(moves):
        dask_scheduler.request_acquire_replicas(move.target, [move.key], stimulus_id=cause)
    while (moves := still_possible(moves)) and time() < deadline:
        for move in moves:
            if move.target in holders(move):
                dask_scheduler.request_remove_replicas(move.source, [move.key], stimulus_id=cause)
        await asyncio.sleep(_POLL_SECONDS)
