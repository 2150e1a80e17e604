"""How time and memory grow with something that should cost little, such as the number of classes.

Each `Case` runs at a plain and at a heavy setting, at two sizes. Every run has a process of its
own, so that no run inherits another's cache or freed memory. The memory figures need Linux.
"""

import multiprocessing
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.engine import context_with
from benchmarks.harness import ROUNDS, Row, show, timed_as_served
from nearkin.operations.datasets.write import create_dataset
from nearkin.operations.evaluation.evaluate import evaluate
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.schemas.datasets import CreateRequest
from nearkin.schemas.evaluate import EvaluateRequest

_WARM_UP_ROWS = 2000


@dataclass(frozen=True)
class Case:
    """`prepare(n_rows, setting)` loads the data, and returns the call to measure.

    It must be a module's own function, so that another process can find it. `target` is the least
    ratio of the plain setting's cost to the heavy one's.
    """

    work: str
    prepare: Callable[[int, int], Callable[[], Any]]
    noun: str
    plain: int
    heavy: int
    sizes: tuple[int, int]
    target: float | None = None


def evaluating(**dataset: Any) -> Callable[[], Any]:
    """Create a dataset from the fields of `POST /datasets`, and return a call of `/evaluate`."""
    context = context_with()
    create_dataset(context, CreateRequest.model_validate({"name": "train", **dataset}))
    return lambda: evaluate(*take_snapshot(context, EvaluateRequest(dataset="train")))


def _with_classes(n_rows: int, n_classes: int) -> Callable[[], Any]:
    random = np.random.default_rng(0)
    rows, labels = random.standard_normal((n_rows, 8)), random.integers(n_classes, size=n_rows)
    return evaluating(X=rows.tolist(), y=labels.tolist(), task="classification")


def classes() -> Iterator[Row]:
    sizes = (50_000, 500_000)
    yield from rows_of(Case("`/evaluate`, 8 numbers", _with_classes, "classes", 10, 1000, sizes))


def rows_of(case: Case) -> Iterator[Row]:
    """Yield a row for time and a row for peak memory, at each size."""
    against = f"{case.plain:,} {case.noun}"
    for n_rows in case.sizes:
        plain, heavy = (_median_cost(case, n_rows, own) for own in (case.plain, case.heavy))
        for i, (name, shown) in enumerate((("time", show), ("peak memory", _megabytes))):
            work = f"{case.work}, {n_rows:,} rows, {case.heavy:,} {case.noun}: {name}"
            ratio = plain[i] / heavy[i]
            yield Row(work, shown(heavy[i]), against, shown(plain[i]), ratio, case.target)


def _median_cost(case: Case, n_rows: int, setting: int) -> list[float]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        runs = [pool.submit(_cost, case, n_rows, setting).result() for _ in range(ROUNDS)]
    return [statistics.median(values) for values in zip(*runs, strict=True)]


def _cost(case: Case, n_rows: int, setting: int) -> tuple[float, int]:
    """Return the call's seconds, and by how many bytes it raised the resident memory at most."""
    case.prepare(_WARM_UP_ROWS, case.plain)()
    call = case.prepare(n_rows, setting)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before = _peak_bytes()
    seconds = timed_as_served(call)[0]
    return seconds, max(_peak_bytes() - before, 1)


def _peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def _megabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:,.0f} MB"
