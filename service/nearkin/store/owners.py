"""Telling whether the process that owns a job or a lease is still there."""

import socket
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from nearkin.store.database import Database

# A process on another machine is lost once it has been silent for this long.
HEARTBEAT_TIMEOUT_SECONDS = 30
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@cache
def _machine() -> str:
    """Identify this process-id namespace. A host name may be shared by containers or machines."""
    if not _BOOT_ID.exists():
        return socket.gethostname()
    return f"{_BOOT_ID.read_text().strip()} {Path('/proc/self/ns/pid').stat().st_ino}"


def _started(process: psutil.Process) -> float:
    """Linux counts from its boot time, which moves whenever the clock is set."""
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def _has_ended(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        return abs(_started(process) - started) > 2 or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


class Owners:
    """`own` names this process. A row has an `id`, an `owner` and its last heartbeat, `seen`."""

    def __init__(self, database: Database) -> None:
        self._database, process = database, psutil.Process()
        self.own = f"{_machine()} {process.pid} {_started(process):.0f}"
        # For each row of another machine: its last heartbeat, and when this server first saw that.
        self._heard: dict[str, tuple[float, float]] = {}

    def keep_only(self, ids: Iterable[str]) -> None:
        for gone in self._heard.copy().keys() - set(ids):
            self._heard.pop(gone, None)

    def is_lost(self, row: Any) -> bool:
        """Compare no times of day, since clocks differ between machines and can be set."""
        if row.owner == self.own:
            return False
        machine, pid, started = row.owner.rsplit(" ", 2)
        if machine == _machine():
            return _has_ended(int(pid), float(started))
        if (heard := self._heard.get(row.id)) is None or heard[0] != row.seen:
            heard = self._heard[row.id] = row.seen, time.monotonic()
        # No server can report while the database is down.
        silence = time.monotonic() - max(heard[1], self._database.failed_at)
        return silence > HEARTBEAT_TIMEOUT_SECONDS
