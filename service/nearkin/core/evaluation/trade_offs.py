"""How the quality of the answers rises as a model abstains on more rows."""

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation.rates import ratio
from nearkin.core.predict.abstention import is_within

MAX_POINTS = 200


class TradeOff:
    """Some values of the limit `name`, from the strictest on, with the rows that each answers.

    `measures` has what the limit applies to, for the rows that have neighbors.
    """

    def __init__(self, name: str, measures: Floats, max_points: int) -> None:
        self._order = np.argsort(-measures if name == "min_probability" else measures)
        ordered, n_points = measures[self._order], min(max_points, MAX_POINTS)
        if name == "farthest":
            self.limits = np.arange(n_points - 1, 0, -1) / n_points
        else:
            self.limits = ordered[np.append(ordered[1:] != ordered[:-1], True)]
        if len(self.limits) > n_points:
            picked = ordered[np.linspace(0, len(ordered) - 1, n_points).astype(np.int64)]
            self.limits = picked[np.append(picked[1:] != picked[:-1], True)]
        self.counts: Ints = np.array(
            [np.count_nonzero(is_within(name, limit, ordered)) for limit in self.limits]
        )

    def means(self, values: Floats | Bools) -> Floats:
        """Return the mean of `values` over the rows that each limit answers."""
        sums = np.append(0, np.cumsum(values[self._order]))
        return ratio(sums[self.counts], self.counts)

    def errors(self, actual: Floats, predicted: Floats) -> dict[str, Floats]:
        halves = np.abs(predicted / 2 - actual / 2)
        unit = halves.max() or 1.0  # So that no square overflows.
        return {
            "rmse": 2 * unit * np.sqrt(self.means((halves / unit) ** 2)),
            "mae": 2 * unit * self.means(halves / unit),
        }
