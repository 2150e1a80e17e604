"""Keeping BLAS to one thread while nearkin computes, and giving the host its own setting back.

BLAS's threads would compete with the kernels, and could change the rounding. The setting is one
for the whole process, so the first of several overlapping calls makes it, and the last undoes it.
"""

import threading
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from threadpoolctl import ThreadpoolController


class _OneThread:
    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController().select(user_api="blas")

    def hold(self) -> None:
        """Begin a use. A process that only serves never ends it, so no request has to set it."""
        with self._lock:
            if not self._users:
                self._limit.callback(self._libraries.limit(limits=1).restore_original_limits)
                self._let_go()
            self._users += 1

    __enter__ = hold

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()
                self._let_go()

    def _let_go(self) -> None:
        """threadpoolctl ignores other threads until the one that set a limit leaves a `with`."""
        with self._libraries.limit():
            pass


one_blas_thread = _OneThread()
