"""The true and false positive counts at every threshold. All curves and areas come from them."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.jit import kernel


@dataclass(frozen=True, eq=False)
class Ranking:
    """How many positive (`tp`) and negative (`fp`) rows score at least each threshold.

    `thresholds` starts with the next float above the highest score, followed by every distinct
    score, descending. `auc` needs a positive and a negative row, `average_precision` a positive.
    """

    thresholds: Floats
    tp: Ints
    fp: Ints
    auc: float
    average_precision: float

    @property
    def n_positive(self) -> int:
        return int(self.tp[-1])

    @property
    def n_negative(self) -> int:
        return int(self.fp[-1])


def rank(scores: Floats, is_positive: Bools) -> Ranking:
    """Count rows at every threshold. `scores` must be finite and not empty."""
    n = len(scores)
    # Sorting positives and negatives separately is several times faster than one argsort.
    ordered = np.empty(n + 2)
    # A strided or read-only array would make numba compile the kernel again.
    scores, is_positive = np.require(scores, None, ["C", "W"]), np.array(is_positive)
    n_positive = _split(scores, is_positive, ordered)
    positives, negatives = ordered[: n_positive + 1], ordered[n_positive + 1 :]
    positives[-1] = negatives[0] = -np.inf
    positives.sort()
    negatives.sort()

    thresholds, tp, fp = np.empty(n + 1), np.empty(n + 1, np.int64), np.empty(n + 1, np.int64)
    size, twice_wins, precisions = _merge(positives, negatives, thresholds, tp, fp)
    thresholds[0] = math.nextafter(thresholds[1], math.inf)
    for array in (thresholds, tp, fp):
        array.resize(size, refcheck=False)
    pairs = n_positive * (n - n_positive)
    auc = twice_wins / (2 * pairs) if pairs else math.nan
    return Ranking(thresholds, tp, fp, auc, precisions / n_positive if n_positive else math.nan)


@kernel
def _split(scores: Floats, is_positive: Bools, out: Floats) -> int:
    """Fill `out` with positives from the front and negatives from the back; count the former."""
    front, back = 0, len(out) - 1
    for i in range(len(scores)):
        # Writing to both ends avoids a branch that no CPU can predict. Adding 0 turns −0 into 0.
        out[front] = out[back] = scores[i] + 0.0
        step = int(is_positive[i])
        front += step
        back -= 1 - step
    return front


@kernel
def _merge(
    positives: Floats, negatives: Floats, thresholds: Floats, tp: Ints, fp: Ints
) -> tuple[int, int, float]:
    """Walk down two ascending arrays that each start with −inf, filling in the counts.

    Return the number of points, twice the number of pairs where the positive scores higher (a tie
    counts as a half), and the sum over the positives of the precision at their score.
    """
    n_positive, n_negative = len(positives) - 1, len(negatives) - 1
    i, j, point, last = n_positive, n_negative, 0, np.inf
    tp[0] = fp[0] = 0
    for _ in range(n_positive + n_negative):
        step = int(positives[i] >= negatives[j])
        score = max(positives[i], negatives[j])
        i -= step
        j -= 1 - step
        point += int(score != last)
        last = score
        thresholds[point], tp[point], fp[point] = score, n_positive - i, n_negative - j
    twice_wins, precisions = 0, 0.0
    for at in range(1, point + 1):
        twice_wins += (fp[at] - fp[at - 1]) * (tp[at] + tp[at - 1])
        precisions += (tp[at] - tp[at - 1]) * tp[at] / (tp[at] + fp[at])
    return point + 1, twice_wins, precisions
