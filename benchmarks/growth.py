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
from string import ascii_lowercase
from typing import Any

import numpy as np

from benchmarks.engine import context_with
from benchmarks.harness import ROUNDS, Row, show, timed_as_served
from nearkin.core.model import validation
from nearkin.core.neighbors.local import dense
from nearkin.core.neighbors.local.text import suits_text_index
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


def _with_levels(n_rows: int, n_levels: int) -> Callable[[], Any]:
    random = np.random.default_rng(0)
    numbers, levels = random.standard_normal((n_rows, 5)), random.integers(n_levels, size=n_rows)
    rows = [[*row, f"v{level}"] for row, level in zip(numbers.tolist(), levels, strict=True)]
    return evaluating(X=rows, y=random.integers(2, size=n_rows).tolist(), category=["x5"])


def levels() -> Iterator[Row]:
    work, sizes = "`/evaluate`, 5 numbers and a category", (10_000, 100_000)
    yield from rows_of(Case(work, _with_levels, "levels", 10, 2000, sizes, 1 / 3))


def _with_text(n_rows: int, is_sparse: int) -> Callable[[], Any]:
    """Unless `is_sparse`, the texts are searched as dense points, as under other metrics."""
    suits = suits_text_index if is_sparse else lambda *_: False
    dense.suits_text_index = validation.suits_text_index = suits
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list(ascii_lowercase), 10)) for _ in range(20_000)]
    rows = [[" ".join(words[i] for i in row)] for row in random.integers(20_000, size=(n_rows, 12))]
    return evaluating(X=rows, y=random.integers(2, size=n_rows).tolist(), text=["x0"])


def text() -> Iterator[Row]:
    for n_rows in (5000, 50_000):
        case = Case("", _with_text, "", 0, 1, (n_rows, n_rows))
        dense, sparse = (_median_cost(case, n_rows, is_sparse, 1) for is_sparse in (0, 1))
        for i, (name, shown, target) in enumerate(
            (("time", show, 2), ("peak memory", _megabytes, 4))
        ):
            work, ratio = f"`/evaluate`, {n_rows:,} texts of 12 words: {name}", dense[i] / sparse[i]
            target = target if n_rows == 50_000 else None
            yield Row(work, shown(sparse[i]), "dense points", shown(dense[i]), ratio, target)


def classes() -> Iterator[Row]:
    sizes = (5000, 50_000)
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


def _median_cost(case: Case, n_rows: int, setting: int, rounds: int = ROUNDS) -> list[float]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        runs = [pool.submit(_cost, case, n_rows, setting).result() for _ in range(rounds)]
    return [statistics.median(values) for values in zip(*runs, strict=True)]


def _cost(case: Case, n_rows: int, setting: int) -> tuple[float, int]:
    """Return the call's seconds, and by how many bytes it raised the resident memory at most."""
    case.prepare(_WARM_UP_ROWS, setting)()
    call = case.prepare(n_rows, setting)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before = _peak_bytes()
    seconds = timed_as_served(call)[0]
    return seconds, max(_peak_bytes() - before, 1)


def _peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def _megabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:,.0f} MB"
