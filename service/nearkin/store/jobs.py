"""Jobs in the store, where every server can see and cancel them."""

import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from nearkin.errors import OverloadedError
from nearkin.store.database import Database
from nearkin.store.engines import Lock, read_blobs
from nearkin.store.tables import chunks, jobs

UNFINISHED = ("queued", "running")
# A job's record holds this much of its reply. The rest is stored in parts of this size, like a
# dataset's chunks, so that no limit on a value's size applies and a download needs little memory.
PART_BYTES = 2**20
# A job on another machine is lost once its server has been silent for this long.
_HEARTBEAT_TIMEOUT_SECONDS = 30
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class JobRecord:
    """`state` is `lost` if the job's server is gone. `reply` is the first part of its reply."""

    id: str
    state: str
    progress: float
    reply: bytes | None


def _parts_key(job_id: str) -> str:
    return f"jobs/{job_id}"  # A dataset's name cannot have a slash.


@cache
def _machine() -> str:
    """Identify this process-id namespace. A host name may be shared by containers or machines."""
    if not _BOOT_ID.exists():
        return socket.gethostname()
    return f"{_BOOT_ID.read_text().strip()} {Path('/proc/self/ns/pid').stat().st_ino}"


def _identity(process: psutil.Process) -> str:
    return f"{_machine()} {process.pid} {process.create_time():.0f}"


def _is_gone(owner: str, seen: float) -> bool:
    machine, pid, started = owner.rsplit(" ", 2)
    if machine != _machine():
        return time.time() - seen > _HEARTBEAT_TIMEOUT_SECONDS
    try:
        process = psutil.Process(int(pid))
        is_another = abs(process.create_time() - float(started)) > 2
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def _delete(connection: sa.Connection, job_ids: Sequence[str]) -> None:
    connection.execute(jobs.delete().where(jobs.c.id.in_(job_ids)))
    connection.execute(chunks.delete().where(chunks.c.dataset.in_([*map(_parts_key, job_ids)])))


class JobStore:
    def __init__(self, database: Database, max_jobs: int, keep_seconds: float) -> None:
        self._database, self._max_jobs, self._keep_seconds = database, max_jobs, keep_seconds
        self._owner = _identity(psutil.Process())

    def add(self, job_id: str) -> None:
        """Add a queued job. Delete expired jobs, and the oldest finished ones beyond the limit."""
        with self._database.transaction(Lock.JOBS) as connection:
            query = sa.select(jobs.c.id, jobs.c.state, jobs.c.owner, jobs.c.seen)
            rows = connection.execute(query.order_by(jobs.c.seen)).all()
            ended = [r for r in rows if r.state not in UNFINISHED or self._is_lost(r)]
            if len(rows) - len(ended) >= self._max_jobs:
                raise OverloadedError(
                    f"{self._max_jobs} jobs are unfinished, which is the limit; wait, or "
                    "cancel one."
                )
            excess = len(rows) + 1 - self._max_jobs
            gone = [r.id for i, r in enumerate(ended) if i < excess or self._has_expired(r.seen)]
            _delete(connection, gone)
            fields = {"state": "queued", "progress": 0, "owner": self._owner, "seen": time.time()}
            connection.execute(jobs.insert().values(id=job_id, **fields))

    def expire(self) -> None:
        """Delete the results that are no longer served, since they may quote erased rows."""
        is_old = jobs.c.seen < time.time() - self._keep_seconds
        query = sa.select(jobs.c.id).where(is_old, jobs.c.state.not_in(UNFINISHED))
        with self._database.transaction() as connection:
            gone = connection.scalars(query).all()
        if gone:
            with self._database.transaction(Lock.JOBS) as connection:
                _delete(connection, gone)

    def _is_lost(self, row: Any) -> bool:
        # No server can report while the database is down.
        return _is_gone(row.owner, max(row.seen, self._database.failed_at))

    def _has_expired(self, seen: float) -> bool:
        return time.time() - seen > self._keep_seconds

    def get(self, job_id: str) -> JobRecord | None:
        with self._database.transaction() as connection:
            row = connection.execute(jobs.select().where(jobs.c.id == job_id)).one_or_none()
        if row is None:
            return None
        state = "lost" if row.state in UNFINISHED and self._is_lost(row) else row.state
        if state not in UNFINISHED and self._has_expired(row.seen):
            return None
        return JobRecord(job_id, state, row.progress, row.outcome)

    def report(self, own: Mapping[str, tuple[str, float]]) -> list[str]:
        """Save the state and progress of this server's jobs. Return the ids of cancelled ones."""
        with self._database.transaction(Lock.JOBS) as connection:
            return [
                job_id
                for job_id, (state, progress) in own.items()
                if not self._update(connection, job_id, state=state, progress=progress)
            ]

    def finish(
        self, job_id: str, state: str, reply: bytes | None = None, rest: bytes | memoryview = b""
    ) -> None:
        """End a job, unless it has ended already. `rest` is what follows the reply's first part."""
        progress = {"progress": 1.0} if state == "done" else {}
        with self._database.transaction(Lock.JOBS) as connection:
            if self._update(connection, job_id, state=state, outcome=reply, **progress):
                for number, start in enumerate(range(0, len(rest), PART_BYTES)):
                    part = {"chunk": number, "content": bytes(rest[start : start + PART_BYTES])}
                    connection.execute(chunks.insert(), {"dataset": _parts_key(job_id), **part})

    def read_part(self, job_id: str, number: int) -> bytes | None:
        """Return a part of the `rest` of a reply, or None if the job has been deleted."""
        place = chunks.c.dataset == _parts_key(job_id), chunks.c.chunk == number
        with self._database.transaction() as connection:
            return (
                b"".join(read_blobs(connection, sa.select(chunks.c.content).where(*place))) or None
            )

    @staticmethod
    def _update(connection: sa.Connection, job_id: str, **fields: object) -> bool:
        update = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED))
        return bool(connection.execute(update.values(seen=time.time(), **fields)).rowcount)
