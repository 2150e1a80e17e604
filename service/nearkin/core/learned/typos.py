"""Finding targets that were typed wrong, such as in cents, without cutting off a real heavy tail.

A typo lies far outside the other targets. Even on a logarithmic scale, it is also much further from
what its features suggest than other rows are.
"""

from dataclasses import replace

import numpy as np

from nearkin.core.arrays import Bools, Floats
from nearkin.core.learned.boosting import quick_outputs
from nearkin.core.learned.problem import Problem
from nearkin.core.work import Work

# Far is this many widths outside the central 98% of the targets, with a residual of this many
# times the 98th percentile.
_WIDTHS, _RESIDUALS = 3, 2.5
_LEAST_ROWS = 30


def find_typos(
    numbers: Floats, problem: Problem, work: Work
) -> tuple[Bools, tuple[float, float] | None]:
    """Return which targets are typos, and the range outside which later ones count as such."""
    distinct, counts = np.unique(numbers, return_counts=True)
    # Where most claims are 0, it is the others that say how large a claim can be.
    is_varied = (numbers != distinct[counts.argmax()]) | (counts.max() < 0.2 * len(numbers))
    varied = np.sort(numbers[is_varied])
    is_typo, n_outside = np.zeros(len(numbers), np.bool_), max(2, len(varied) // 100)
    if len(varied) < _LEAST_ROWS or varied[n_outside] == varied[-1 - n_outside]:
        return is_typo, None
    low, high = varied[[n_outside, -1 - n_outside]]
    ends = low - _WIDTHS * (high - low), high + _WIDTHS * (high - low)
    is_far = is_varied & ((numbers < ends[0]) | (numbers > ends[1]))
    if is_far.any():
        logs = np.arcsinh(numbers / (np.median(abs(varied[varied != 0])) / 2))
        logs = ((logs - logs.mean()) / logs.std())[:, None]
        residuals = abs(logs - quick_outputs(replace(problem, targets=logs), work))[:, 0]
        usual = np.sort(residuals[is_varied])[-1 - n_outside]
        is_typo = is_far & (residuals > _RESIDUALS * usual)
    kept, wrong = numbers[~is_typo], numbers[is_typo]
    least, most = kept.min(), kept.max()
    # Later rows may go well past today's, though not as far as the typos.
    below = np.nextafter(wrong[wrong < least].max(initial=-np.inf), np.inf)
    above = np.nextafter(wrong[wrong > most].min(initial=np.inf), -np.inf)
    margin = _WIDTHS * (most - least)
    return is_typo, (float(max(least - margin, below)), float(min(most + margin, above)))
