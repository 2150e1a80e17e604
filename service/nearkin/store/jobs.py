"""Jobs in the store, where every server can see and cancel them."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from nearkin.errors import OverloadedError
from nearkin.store.database import Database
from nearkin.store.engines import Lock, add_lock, read_blobs
from nearkin.store.history import last_purge
from nearkin.store.owners import Owners
from nearkin.store.tables import chunks, jobs, join_names, names_include

UNFINISHED = ("queued", "running")
# A job's record holds this much of its reply. The rest is stored in parts of this size, like a
# dataset's chunks, so that no limit on a value's size applies and a download needs little memory.
PART_BYTES = 2**20
_WATCHED = sa.select(jobs.c.id, jobs.c.state, jobs.c.owner, jobs.c.seen)


@dataclass(frozen=True)
class JobRecord:
    """`state` is `lost` if the job's server is gone. `reply` is the first part of its reply.

    A job that is done or failed has no `reply` once that has been erased.
    """

    id: str
    state: str
    progress: float
    reply: bytes | None


def _parts_key(job_id: str) -> str:
    return f"jobs/{job_id}"  # A dataset's name cannot have a slash.


def _delete(connection: sa.Connection, job_ids: Sequence[str]) -> None:
    connection.execute(jobs.delete().where(jobs.c.id.in_(job_ids)))
    _delete_parts(connection, job_ids)


def _delete_parts(connection: sa.Connection, job_ids: Sequence[str]) -> None:
    connection.execute(chunks.delete().where(chunks.c.dataset.in_([*map(_parts_key, job_ids)])))


def _update(connection: sa.Connection, job_id: str, *conditions: Any, **fields: object) -> bool:
    update = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED), *conditions)
    return bool(connection.execute(update.values(seen=time.time(), **fields)).rowcount)


def erase_results(connection: sa.Connection, dataset: str) -> None:
    """Erase the replies that may quote a dataset. `JobStore.finish` sees to the running jobs."""
    add_lock(connection, Lock.JOBS)
    quotes = jobs.c.datasets.is_(None) | names_include(jobs.c.datasets, dataset)
    job_ids = connection.scalars(sa.select(jobs.c.id).where(quotes)).all()
    connection.execute(jobs.update().where(quotes).values(outcome=None))
    _delete_parts(connection, job_ids)


def end_job(
    connection: sa.Connection,
    job_id: str,
    state: str,
    reply: bytes | None = None,
    rest: bytes | memoryview = b"",
    datasets: Iterable[str] = (),
) -> bool:
    """End a job, or return False if it has ended. `rest` follows the reply's first part."""
    add_lock(connection, Lock.JOBS)
    fields = {"state": state, "outcome": reply, "datasets": join_names(datasets)}
    if not _update(connection, job_id, **fields, **({"progress": 1.0} if state == "done" else {})):
        return False
    for number, start in enumerate(range(0, len(rest), PART_BYTES)):
        part = {"chunk": number, "content": bytes(rest[start : start + PART_BYTES])}
        connection.execute(chunks.insert(), {"dataset": _parts_key(job_id), **part})
    return True


class JobStore:
    def __init__(self, database: Database, max_jobs: int, keep_seconds: float) -> None:
        self._database, self._max_jobs, self._keep_seconds = database, max_jobs, keep_seconds
        self._owners = Owners(database)

    def add(self, job_id: str) -> bool:
        """Add a queued job, unless it exists. Delete expired jobs, and those beyond the limit."""
        with self._database.transaction(Lock.JOBS) as connection:
            rows = connection.execute(_WATCHED.order_by(jobs.c.seen)).all()
            ended = [r for r in rows if r.state not in UNFINISHED or self._owners.is_lost(r)]
            excess = len(rows) + 1 - self._max_jobs
            if any(row.id == job_id for row in rows):
                return False
            if len(rows) - len(ended) >= self._max_jobs:
                raise OverloadedError(
                    f"{self._max_jobs} jobs are unfinished, which is the limit; wait, or "
                    "cancel one."
                )
            gone = [r.id for i, r in enumerate(ended) if i < excess or self._has_expired(r)]
            _delete(connection, gone)
            fields = {
                "state": "queued",
                "progress": 0,
                "owner": self._owners.own,
                "seen": time.time(),
            }
            connection.execute(jobs.insert().values(id=job_id, datasets="", **fields))
        return True

    def expire(self) -> None:
        """End the jobs that are lost, and delete the results that are no longer served."""
        with self._database.transaction() as connection:
            rows = connection.execute(_WATCHED).all()
        self._owners.keep_only(row.id for row in rows)
        for row in rows:
            self._end_if_lost(row)
        if gone := [row.id for row in rows if self._has_expired(row)]:
            with self._database.transaction(Lock.JOBS) as connection:
                _delete(connection, gone)

    def _end_if_lost(self, row: Any) -> bool:
        """Store the verdict before anyone hears it, so that the job can no longer commit."""
        if row.state not in UNFINISHED or not self._owners.is_lost(row):
            return False
        with self._database.transaction(Lock.JOBS) as connection:
            _update(connection, row.id, jobs.c.seen == row.seen, state="lost")
        return True

    def _has_expired(self, row: Any) -> bool:
        return row.state not in UNFINISHED and time.time() - row.seen > self._keep_seconds

    def get(self, job_id: str) -> JobRecord | None:
        with self._database.transaction() as connection:
            row = connection.execute(jobs.select().where(jobs.c.id == job_id)).one_or_none()
        if row is None:
            return None
        if self._end_if_lost(row):
            return self.get(job_id)
        if self._has_expired(row):
            return None
        return JobRecord(job_id, row.state, row.progress, row.outcome)

    def report(self, own: Mapping[str, tuple[str, float]]) -> list[str]:
        """Save the state and progress of this server's jobs. Return the ids of cancelled ones."""
        with self._database.transaction(Lock.JOBS) as connection:
            return [
                job_id
                for job_id, (state, progress) in own.items()
                if not _update(connection, job_id, state=state, progress=progress)
            ]

    def cancel(self, job_id: str) -> None:
        with self._database.transaction(Lock.JOBS) as connection:
            end_job(connection, job_id, "cancelled")

    def finish(
        self, job_id: str, state: str, reply: bytes, rest: memoryview, purges: Mapping[str, int]
    ) -> None:
        """End a job. `purges` has the `last_purge`, as of its start, of each dataset that it read.

        If rows were erased since then, the job fails and its reply is not stored.
        """
        with self._database.transaction(Lock.JOBS) as connection:
            if all(last_purge(connection, name) == purge for name, purge in purges.items()):
                end_job(connection, job_id, state, reply, rest, purges)
            else:
                end_job(connection, job_id, "failed")

    def read_part(self, job_id: str, number: int) -> bytes | None:
        """Return a part of the `rest` of a reply, or None if the job has been deleted."""
        place = chunks.c.dataset == _parts_key(job_id), chunks.c.chunk == number
        with self._database.transaction() as connection:
            return (
                b"".join(read_blobs(connection, sa.select(chunks.c.content).where(*place))) or None
            )
