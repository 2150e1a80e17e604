"""Timing nearkin and its peers in turn, and printing the result as a row of a table."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

ROUNDS = 3
# OpenMP threads spin for a while after a peer returns, and would slow whoever is next.
_COOL_DOWN = 0.15

HEADER = "| Work | nearkin | Against | Its time | Ratio | Target |\n|---|--:|---|--:|--:|---|"


@dataclass(frozen=True)
class Row:
    """`ratio` is how many times better nearkin is. `target` is the least that it should be."""

    work: str
    ours: str
    peer: str
    theirs: str
    ratio: float
    target: float | None

    def __str__(self) -> str:
        verdict = "" if self.target is None else f"{self.target:.2g}×"
        verdict += ", **missed**" if self.target and self.ratio < self.target else ""
        ratio = f"{self.ratio:.2f}×" if self.ratio < 10 else f"{self.ratio:.0f}×"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.theirs} | {ratio} | {verdict} |"


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(_COOL_DOWN)
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def timed_as_served(function: Callable[[], Any]) -> tuple[float, Any]:
    """The server holds BLAS to one thread, and the peers must not be held."""
    with threadpool_limits(1, "blas"):
        return timed(function)


def show(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def race(
    work: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    check: Callable[[Any, Any], None],
    target: float | None,
    *,
    rounds: int = ROUNDS,
    per: int = 1,
) -> Row:
    """Return the median ratio to the fastest peer over some turns, checking every answer.

    Times are shown divided by `per`.
    """
    timed_as_served(ours)
    own: list[float] = []
    times: dict[str, list[float]] = {name: [] for name in peers}
    for _ in range(rounds):
        seconds, answer = timed_as_served(ours)
        own.append(seconds)
        for name, peer in peers.items():
            seconds, theirs = timed(peer)
            times[name].append(seconds)
            check(answer, theirs)
    best = min(times, key=lambda name: statistics.median(times[name]))
    ratio = statistics.median(b / a for a, b in zip(own, times[best], strict=True))
    shown = [show(statistics.median(taken) / per) for taken in (own, times[best])]
    return Row(work, shown[0], best, shown[1], ratio, target)
