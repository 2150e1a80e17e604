"""Returning freed memory to the system, so that the process shrinks when its work ends."""

import ctypes
import platform

import psutil
import pyarrow as pa

from nearkin.core.budget import Budget

_M_ARENA_MAX = -8
# Trimming walks the heap, so it waits until the budget has got this much back.
_TRIM_BYTES = 2**23


def share_one_heap() -> None:
    """Make Arrow and every thread share one heap, so that all can reuse what any has freed.

    By default glibc keeps up to eight heaps a core, and Arrow keeps one for each thread. This lasts
    for the life of the process, so it is only for one that runs nothing but the server.
    """
    pa.set_memory_pool(pa.system_memory_pool())
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class Allocator:
    def __init__(self, budget: Budget) -> None:
        self._budget, self._trimmed_at = budget, 0

    def watch(self) -> None:
        """Take the process's present size as idle, and let the budget see what it grows by."""
        process = psutil.Process()

        def resident() -> int:
            sizes = process.memory_info()
            # The system can take back the pages of mapped files, which Linux calls shared.
            return int(sizes.rss - getattr(sizes, "shared", 0))

        idle = resident() - self._budget.dataset_bytes
        self._budget.resident = lambda: resident() - idle

    def trim(self) -> None:
        if self._budget.released_bytes - self._trimmed_at >= _TRIM_BYTES:
            self._trimmed_at = self._budget.released_bytes
            pa.system_memory_pool().release_unused()  # This is glibc's malloc_trim.
