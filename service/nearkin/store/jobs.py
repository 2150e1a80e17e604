"""Jobs in the store, where every server can see and cancel them."""

import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from nearkin.errors import OverloadedError
from nearkin.store.database import Database
from nearkin.store.engines import Lock
from nearkin.store.tables import jobs

UNFINISHED = ("queued", "running")
# A job on another machine is lost once its server has been silent for this long.
_HEARTBEAT_TIMEOUT_SECONDS = 30
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class JobRecord:
    """`state` is `lost` if the job's server is gone. `reply` is a serialized result or error."""

    id: str
    state: str
    progress: float
    reply: bytes | None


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
            connection.execute(jobs.delete().where(jobs.c.id.in_(gone)))
            fields = {"state": "queued", "progress": 0, "owner": self._owner, "seen": time.time()}
            connection.execute(jobs.insert().values(id=job_id, **fields))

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

    def finish(self, job_id: str, state: str, reply: bytes | None = None) -> None:
        """End a job, unless it has ended already."""
        progress = {"progress": 1.0} if state == "done" else {}
        with self._database.transaction(Lock.JOBS) as connection:
            self._update(connection, job_id, state=state, outcome=reply, **progress)

    @staticmethod
    def _update(connection: sa.Connection, job_id: str, **fields: object) -> bool:
        update = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED))
        return bool(connection.execute(update.values(seen=time.time(), **fields)).rowcount)
