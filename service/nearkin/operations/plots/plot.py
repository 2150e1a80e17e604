"""The result of a plot, and the helpers that all plots use to limit and caption their data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.charts.style import Spec, plain
from nearkin.core.arrays import Floats, Ints
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError
from nearkin.operations.evaluation.eval_set import EvalSet
from nearkin.schemas.base import Reply


@dataclass(frozen=True)
class Plot:
    """`metadata` holds fields from the reply of the matching JSON route, such as `spec`."""

    chart: Spec
    metadata: Reply
    warnings: Sequence[ApiWarning]


def thinned(message: str) -> ApiWarning:
    """Return a warning about what a picture leaves out, which is also written on it."""
    return ApiWarning("thinned", message)


def messages(warnings: Iterable[ApiWarning]) -> list[str]:
    return [warning.message.removesuffix(".") for warning in warnings]


def commonest(counts: Ints, limit: int) -> tuple[list[int], list[ApiWarning]]:
    """Return the `limit` classes with the most rows, in their own order."""
    kept = sorted(np.argsort(-counts, kind="stable")[:limit].tolist())
    message = f"Only the {limit} commonest of {len(counts):,} classes are shown."
    return kept, [thinned(message)] if len(counts) > limit else []


def sample(n_rows: int, limit: int) -> tuple[Ints, list[ApiWarning]]:
    """Return at most `limit` ascending positions, the same ones each time."""
    if n_rows <= limit:
        return np.arange(n_rows), []
    picked = np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False))
    return picked, [thinned(f"A random {limit:,} of {n_rows:,} rows are shown.")]


def padded(values: Floats | Sequence[float]) -> tuple[float, float]:
    """Return the ends of an axis that holds `values`, with a margin."""
    low, high = float(np.min(values)), float(np.max(values))
    if not max(-low, high) <= 1e300:
        raise InvalidInputError("A value to draw is above 1e300 in size; use smaller units.")
    margin = max(0.05 * (high - low), 1e-12 * max(-low, high)) if high > low else abs(low) / 10
    return low - (margin or 1), high + (margin or 1)


def metric_name(metric: str | Reply) -> str:
    """Return a short name for a metric, given in the form that replies use."""
    if isinstance(metric, str):
        return metric
    p = metric.get("p")
    exponent = "" if p is None else f" p = {'∞' if p == 'inf' else format(p, 'g')}"
    return f"{'weighted ' * ('weights' in metric)}{metric['type']}{exponent}"


def source_line(spec: Reply | None, n_rows: int, noun: str = "test rows") -> str:
    """Say which model and how many rows a picture comes from."""
    rows = f"{n_rows:,} {noun}"
    if spec is None:
        return rows
    return f"{plain(spec['dataset'])}, k = {spec['k']}, {metric_name(spec['metric'])}, {rows}"


def tested_line(eval_set: EvalSet) -> str:
    """Like `source_line`, for test rows of which some may have been refused."""
    n_tested = len(eval_set) + eval_set.n_left_out
    noun = f"answered of {n_tested:,} test rows" if eval_set.n_left_out else "test rows"
    return source_line(eval_set.spec, len(eval_set), noun)
