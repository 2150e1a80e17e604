"""Picking the best of many candidate models, and correcting its score for selection bias."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation.objectives import Objective, RowValues
from nearkin.core.evaluation.rates import defined_mean
from nearkin.core.evaluation.resampling import Blocks, assign_blocks, draws
from nearkin.core.work import Work

N_RESAMPLES = 250
MAX_BLOCKS = 256
_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Selection:
    """Each candidate's score. `best` is the first with the top score, or None if all are NaN."""

    scores: Floats
    best: int | None
    corrected_score: float


def working_bytes(objective: Objective, n_candidates: int, n_rows: int, threads: int) -> int:
    """Estimate the peak memory of `select`, including `kept` and `answered`."""
    resamples = 2 * N_RESAMPLES * 8
    per_candidate = n_rows * (objective.dtype.itemsize + 1) + 4 * resamples
    per_thread = 64 * n_rows + 8 * objective.width * resamples
    return n_candidates * per_candidate + threads * per_thread


def select(
    objective: Objective,
    kept: RowValues,
    actual: Floats | Ints,
    lower_is_better: bool,
    work: Work,
    answered: Bools | None = None,
) -> Selection:
    """Pick the best candidate. `kept` is (n_candidates, n_rows), from `objective.keep`.

    `answered` has the same shape, and marks the rows on which each candidate is scored.

    The correction is a bootstrap. Each resample picks its own winner, which is scored on the
    out-of-bag rows. The mean of those scores estimates how the picked model does on new rows.
    """
    sign = -1.0 if lower_is_better else 1.0
    masks = np.broadcast_to(True, kept.shape) if answered is None else answered

    candidates = list(zip(kept, masks, strict=True))
    scores = np.array(work.without_progress().map(lambda one: _score(objective, *one), candidates))
    if np.isnan(scores).all():
        return Selection(scores, None, math.nan)
    utility = sign * scores
    best = int(_earliest_best(utility))

    blocks = assign_blocks(actual, kept, MAX_BLOCKS)
    drawn = draws(blocks.count, N_RESAMPLES)
    draw_counts = np.concatenate([drawn, drawn == 0])
    resampled = work.map(lambda one: _resample(objective, *one, blocks, draw_counts), candidates)
    # Dividing by the largest score keeps the means of huge errors from overflowing.
    unit = float(np.nanmax(np.abs(scores))) or 1.0
    inside, outside = (
        _centered(part, utility / unit)
        for part in np.split(sign * np.array(resampled) / unit, 2, 1)
    )
    out_of_bag = outside[_earliest_best(inside), np.arange(N_RESAMPLES)]
    corrected = np.clip(defined_mean(out_of_bag) * unit, np.nanmin(utility), utility[best])
    return Selection(scores, best, float(sign * corrected))


def _score(objective: Objective, kept: RowValues, rows: Bools) -> float:
    if rows.all():
        return objective.score(kept)
    return objective.on(rows).score(kept[rows]) if rows.any() else math.nan


def _resample(
    objective: Objective, kept: RowValues, rows: Bools, blocks: Blocks, draw_counts: Floats
) -> Floats:
    if rows.all():
        return objective.resample(kept, blocks, draw_counts)
    if not rows.any():
        return np.full(len(draw_counts), np.nan)
    own = Blocks(blocks.of_row[rows], blocks.count)
    return objective.on(rows).resample(kept[rows], own, draw_counts)


def _earliest_best(utility: Floats) -> Ints:
    """Return the first candidate, along axis 0, whose utility is within rounding of the highest."""
    utility = np.where(np.isnan(utility), -np.inf, utility)
    top = utility.max(axis=0)
    return np.asarray(np.argmax(utility >= top - _TIE_TOLERANCE * np.abs(top), axis=0))


def _centered(resampled: Floats, exact: Floats) -> Floats:
    """Shift each candidate's resamples to the mean `exact`, so that only selection adds bias."""
    return np.asarray(resampled + (exact - defined_mean(resampled))[:, None])
