"""Picking the best of many candidates, and undoing the optimism of having picked it."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.objectives import Kept, Objective
from nearkin.core.evaluation.rates import defined_mean
from nearkin.core.evaluation.resampling import deal, draws
from nearkin.core.work import Work

N_RESAMPLES = 250
MAX_BLOCKS = 256
_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Selection:
    """Each candidate's score, and the earliest of the best; None if no score is defined."""

    scores: Floats
    best: int | None
    corrected_score: float


def working_bytes(objective: Objective, n_candidates: int, n_rows: int, threads: int) -> int:
    """Return about the most memory that `select` needs, with what is kept of the candidates."""
    resamples = 2 * N_RESAMPLES * 8
    a_candidate = n_rows * objective.dtype.itemsize + 4 * resamples
    a_thread = 64 * n_rows + 8 * objective.width * resamples
    return n_candidates * a_candidate + threads * a_thread


def select(
    objective: Objective, kept: Kept, actual: Floats | Ints, lower_is_better: bool, work: Work
) -> Selection:
    """Score candidates from what `objective` kept of each, which is (n_candidates, n_rows).

    The correction is a bootstrap: each resample picks its own winner, which is then scored on the
    rows that the resample left out. The mean of those scores is what picking is worth on new rows.
    """
    sign = -1.0 if lower_is_better else 1.0
    scores = np.array(work.without_progress().map(objective.score, list(kept)))
    if np.isnan(scores).all():
        return Selection(scores, None, math.nan)
    merits = sign * scores
    best = int(_earliest_best(merits))

    blocks = deal(actual, kept, MAX_BLOCKS)
    drawn = draws(blocks.count, N_RESAMPLES)
    times = np.concatenate([drawn, drawn == 0])
    resampled = work.map(lambda one: objective.resample(one, blocks, times), list(kept))
    # In units of the largest score, so that means of huge errors do not overflow.
    unit = float(np.nanmax(np.abs(scores))) or 1.0
    inside, outside = (
        _centered(part, merits / unit) for part in np.split(sign * np.array(resampled) / unit, 2, 1)
    )
    earned = outside[_earliest_best(inside), np.arange(N_RESAMPLES)]
    corrected = np.clip(defined_mean(earned) * unit, np.nanmin(merits), merits[best])
    return Selection(scores, best, float(sign * corrected))


def _earliest_best(merits: Floats) -> Ints:
    """Return the first candidate, along axis 0, within rounding of the highest merit."""
    merits = np.where(np.isnan(merits), -np.inf, merits)
    top = merits.max(axis=0)
    return np.asarray(np.argmax(merits >= top - _TIE_TOLERANCE * np.abs(top), axis=0))


def _centered(resampled: Floats, exact: Floats) -> Floats:
    """Give each candidate's resamples its exact merit as their mean, so only picking counts."""
    return np.asarray(resampled + (exact - defined_mean(resampled))[:, None])
