"""A test of whether losses have risen above a limit, which stays valid however often it is read.

It bets against the limit, starting a small stake at every row. While the true mean stays within the
limit, the stakes' total is a supermartingale that starts at 1. By Ville's inequality it then ever
reaches 1 / `RISK` with a probability of `RISK` at most.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.jit import kernel

RISK = 0.04
# The shares of a stake that are bet on each row. Small ones find a small rise, and large ones a
# large rise soon.
_SHARES = np.array([0.05, 0.1, 0.2, 0.4, 0.7])
# Half of all stakes start within this many rows.
_HALF_OF_THE_STAKES = 2000
# The total is kept below this many times what rejects, so that it falls again once losses do.
_MOST = 200.0
# Errors count up to this quantile of those in validation, so that no single row decides.
_CAP_QUANTILE = 0.98
# The limit is this many standard errors above the validation's mean, and at least this factor.
_MARGIN, _LEAST_FACTOR = 2, 1.1


class Bar(NamedTuple):
    """Under each of the `caps`, a row's loss is (its error ÷ the cap)², and at most 1.

    The mean losses should be within the `limits`.
    """

    caps: list[float]
    limits: list[float]

    @classmethod
    def of(cls, errors: Floats, design_effect: float, most: float | None) -> "Bar":
        """Set the bar by a validation's `errors`. `most` is the largest that can be, if any.

        A high cap shows when a few rows get much worse, and a low one when all get somewhat worse.
        """
        caps = [most or float(np.quantile(errors, _CAP_QUANTILE) or errors.max() or 1e-300)]
        if most is None and errors.any():
            caps.append(caps[0] * float(np.sqrt(cls(caps, []).losses(errors).mean())))
        losses, n_rows = cls(caps, []).losses(errors), len(errors) / design_effect
        upper = losses.mean(axis=0) + _MARGIN * losses.std(axis=0) / np.sqrt(n_rows) + 1 / n_rows
        return cls(caps, np.maximum(upper, _LEAST_FACTOR * losses.mean(axis=0)).tolist())

    def losses(self, errors: Floats) -> Floats:
        return np.asarray((np.minimum(errors[:, None], self.caps) / self.caps) ** 2)

    def rise(self, errors: Floats, first: int = 0) -> int | None:
        """Return the row from which the losses have been too high, if they are so now.

        `first` rows came before these, and have been forgotten.
        """
        excess = self.losses(errors) / self.limits - 1
        totals = [_total(own, _SHARES, first) for own in excess.T.copy()]
        if np.mean(totals) < 1 / RISK:
            return None
        tails = np.cumsum(excess[::-1, np.argmax(totals)]) / np.sqrt(np.arange(1, len(excess) + 1))
        return len(excess) - 1 - int(tails.argmax())


@kernel
def _total(excess: Floats, shares: Floats, first: int) -> float:
    stakes, total, half = np.zeros(len(shares)), 0.0, _HALF_OF_THE_STAKES
    for i in range(len(excess)):
        start = half / (half + first + i) / (half + first + i + 1) / len(shares)
        scale, total = min(1.0, _MOST / RISK / max(total, 1.0)), 0.0
        for j in range(len(shares)):
            stakes[j] = (scale * stakes[j] + start) * (1 + shares[j] * excess[i])
            total += stakes[j]
    return total
