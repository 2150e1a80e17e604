"""The memory budget, and the ledgers in which running work holds its share of it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nearkin.errors import BudgetBusyError, TooLargeError

REMEDY = "use less data, delete a dataset or raise NEARKIN_MEMORY_BUDGET"
# Measuring takes a system call, so smaller reservations go by the last measurement.
_MEASURED_BYTES = 2**20
# Uncounted memory can hide behind reservations that are not yet taken, so this much is assumed
# before it is seen. `benchmarks.soak` leaves 140 to 170 MB, of which scikit-learn's modules are 60.
_USUAL_UNCOUNTED = 100 * 10**6


def megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.1f} MB" if n_bytes >= 50_000 or not n_bytes else "0.1 MB"


class Budget:
    """`budget` bytes, shared by the datasets and by the reservations of running work.

    `released_bytes` is the total of all that has ever been given back to the budget.

    Reservations are estimates, and miss such memory as modules that were imported late. If
    `resident` is set, it returns what the process really holds beyond its idle size. The part of
    that which nothing accounts for, `uncounted_bytes`, then takes up room too.
    """

    def __init__(self, budget: int, remedy: str = REMEDY) -> None:
        self.budget, self._remedy = budget, remedy
        self.dataset_bytes = self.reserved_bytes = self.released_bytes = 0
        self.cached_bytes = self.uncounted_bytes = 0
        self.resident: Callable[[], int] | None = None
        self._ledger: ContextVar[Ledger | None] = ContextVar("ledger", default=None)
        # Reentrant, because the garbage collector can release memory while the lock is held.
        self._lock = threading.RLock()

    @property
    def room(self) -> int:
        """The bytes that can be reserved or cached now."""
        free = self.budget - self.dataset_bytes
        # Uncounted memory may never be freed, so it cannot take all the room.
        return max(0, free - self.reserved_bytes - min(self.uncounted_bytes, free // 2))

    def measure(self) -> None:
        """Update `uncounted_bytes` from the process's real size.

        Running work has taken an unknown part of its reservations, so a measurement gives only
        bounds. The estimate moves just enough to stay within them.
        """
        if self.resident is not None:
            with self._lock:
                most = self.resident() - self.dataset_bytes - self.cached_bytes
                least = most - self.reserved_bytes
                usual = min(_USUAL_UNCOUNTED, self.budget // 4)
                self.uncounted_bytes = max(usual, least, min(self.uncounted_bytes, most))
                self.shrink()

    @property
    def room_alone(self) -> int:
        """The bytes that the current request could reserve if no other were running."""
        return self._room_for(self._ledger.get())

    def _room_for(self, ledger: "Ledger | None") -> int:
        held = ledger.root.total if ledger else self.reserved_bytes
        return max(0, self.budget - self.dataset_bytes - held)

    def step(self) -> "Ledger":
        """Return a ledger for a step of the current request. Release it with a `with` block."""
        return Ledger(self, self._ledger.get())

    @contextmanager
    def scope(self, parent: "Ledger | None" = None) -> Iterator["Ledger"]:
        """Open a ledger for the `require` calls within a `with` block, and release it on exit."""
        with Ledger(self, parent or self._ledger.get()) as ledger:
            token = self._ledger.set(ledger)
            try:
                yield ledger
            finally:
                self._ledger.reset(token)

    def require(self, n_bytes: int, purpose: str, remedy: str | None = None) -> None:
        """Reserve `n_bytes` until the innermost `scope` ends, or raise as `Ledger.hold` does.

        Every request or job on a thread is a scope, and so is the building of a cached value.
        Outside any scope, this only checks.
        """
        if ledger := self._ledger.get():
            ledger.hold(n_bytes, purpose, remedy)
        else:
            self.check(n_bytes, purpose, remedy)

    @contextmanager
    def reserve(self, n_bytes: int, purpose: str, remedy: str | None = None) -> Iterator[None]:
        """Reserve `n_bytes` within a `with` block, or raise as `Ledger.hold` does."""
        parent = self._ledger.get()
        with Ledger(self, parent) as ledger:
            with self._lock:
                self._admit(parent, n_bytes, purpose, remedy)
                ledger.count(n_bytes)
            yield

    def check(self, n_bytes: int, purpose: str, remedy: str | None = None) -> None:
        """Refuse work early whose steps will reserve `n_bytes` themselves. This holds nothing."""
        self._admit(self._ledger.get(), n_bytes, purpose, remedy)

    def _admit(
        self, ledger: "Ledger | None", n_bytes: int, purpose: str, remedy: str | None, held: int = 0
    ) -> None:
        if n_bytes - held >= _MEASURED_BYTES:
            self.measure()
        if n_bytes - held <= self.room:
            return
        needs, alone = f"{purpose} needs about {megabytes(n_bytes)}", self._room_for(ledger) + held
        if n_bytes <= alone:
            others = self.reserved_bytes - ledger.root.total if ledger else 0
            if n_bytes + others <= alone and others <= self.budget // 32:
                return  # It runs nearly alone, and waiting would not free the uncounted memory.
            raise BudgetBusyError(
                f"{needs}, but other requests are using the memory budget; try again shortly."
            )
        if excess := self.excess():
            raise TooLargeError(f"{purpose} needs memory, but {excess}.")
        remedies = f"{remedy}, or else {self._remedy}" if remedy else self._remedy
        raise TooLargeError(
            f"{needs}, but only {megabytes(alone)} of the memory budget is free; {remedies}."
        )

    def excess(self) -> str | None:
        """Say so if the datasets alone exceed the budget, as after a restart with a smaller one."""
        if self.dataset_bytes <= self.budget:
            return None
        return (
            f"the stored datasets take {megabytes(self.dataset_bytes)} and the memory budget is "
            f"{megabytes(self.budget)}; raise NEARKIN_MEMORY_BUDGET or delete a dataset"
        )

    def shrink(self) -> None:
        """Free whatever has been borrowing the room that is now taken."""


class Ledger:
    """The reservations of one request, or of one step of the request whose ledger is `parent`.

    `total` is kept for a request's ledger, and includes the ledgers of its steps.
    """

    def __init__(self, budget: Budget, parent: "Ledger | None" = None) -> None:
        self._budget, self._parent = budget, parent
        self._by_purpose: dict[str, int] = {}
        self._own = self.total = 0

    @property
    def root(self) -> "Ledger":
        return self._parent.root if self._parent else self

    def hold(self, n_bytes: int, purpose: str, remedy: str | None = None) -> None:
        """Raise the reservation for `purpose` to `n_bytes`. A repeated step reuses its reservation.

        Raises `BudgetBusyError` if that would fit once other requests end, and `TooLargeError` if
        it would not. `remedy` tells the user which field or column to change.
        """
        with self._budget._lock:
            held = self._by_purpose.get(purpose, 0)
            if n_bytes > held:
                self._budget._admit(self, n_bytes, purpose, remedy, held)
                self._by_purpose[purpose] = n_bytes
                self.count(n_bytes - held)

    def count(self, n_bytes: int) -> None:
        """Add memory that is in use already, and so cannot be refused."""
        with self._budget._lock:
            self._own += n_bytes
            self.root.total += n_bytes
            self._budget.reserved_bytes += n_bytes
            self._budget.shrink()

    def release(self) -> None:
        with self._budget._lock:
            self.root.total -= self._own
            self._budget.reserved_bytes -= self._own
            self._budget.released_bytes += self._own
            self._own, self._by_purpose = 0, {}

    def __enter__(self) -> "Ledger":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
