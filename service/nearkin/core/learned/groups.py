"""Target statistics of groups of rows: those that share a level, a number, a day or two levels.

A *signal* is a number for each training row, such as its target or what a quick model missed of it.
A row gets the shrunk mean signals of the other rows in its group, and the logarithm of their count.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.table.hashes import hash_numbers

# Each fold has this many parts. A training row's statistics leave out its own part.
N_PARTS = 3 * N_FOLDS
_FOLD_BITS = np.uint64(7)


class Groups(NamedTuple):
    """Each row of `pairs` is a grouping: the two features, or one twice, that its groups share.

    A key is the hash of a grouping and its values, with a fold in the last three bits. The `keys`
    ascend, and `running` has the count and the summed signals of the rows before each. A mean is
    shrunk as if the group had `priors` more rows, whose signal is 0.
    """

    pairs: Ints
    priors: Floats
    keys: Hashes
    running: Floats

    def inputs(self, values: Floats, folds: Ints) -> Floats:
        """Return the statistics of each grouping, without the training rows of a row's fold."""
        keys, running = _keys(values, self.pairs), self.running
        own = keys | np.where(folds == ALL_FOLDS, N_FOLDS, folds).astype(np.uint64)[:, None]
        at = np.searchsorted(self.keys, [keys, own, own + np.uint64(1), keys | _FOLD_BITS])
        sums = (running[at[1]] - running[at[0]]) + (running[at[3]] - running[at[2]])
        sums *= np.where(folds == ALL_FOLDS, 1, N_FOLDS / (N_FOLDS - 1))[:, None, None]
        return _statistics(sums, self.priors[:, None]).reshape(len(values), -1)


def _keys(values: Floats, pairs: Ints) -> Hashes:
    cells = np.empty((len(values), len(pairs), 3))
    cells[..., :2], cells[..., 2] = values[:, pairs], np.arange(len(pairs))
    return hash_numbers(cells.reshape(-1, 3)).reshape(cells.shape[:2]) & ~_FOLD_BITS


def _statistics(sums: Floats, priors: Floats | float) -> Floats:
    counts = sums[..., :1]
    return np.concatenate([np.sqrt(np.sqrt(counts)), sums[..., 1:] / (counts + priors)], axis=-1)


class Grouping(NamedTuple):
    """One grouping of the training rows. `sums` is (n_groups, N_PARTS, 1 + n_signals)."""

    pair: tuple[int, int]
    codes: Ints
    sums: Floats

    @classmethod
    def of(cls, pair: tuple[int, int], values: Floats, parts: Ints, signals: Floats) -> "Grouping":
        distinct, codes = np.unique(_keys(values, np.array([pair]))[:, 0], return_inverse=True)
        cells, size = codes * N_PARTS + parts, len(distinct) * N_PARTS
        sums = [np.bincount(cells, weights, size) for weights in (None, *signals.T)]
        return cls(pair, codes, np.array(sums, np.float64).T.reshape(len(distinct), N_PARTS, -1))

    def agreement(self) -> tuple[float, float]:
        """Return the covariance of two rows' signals within a group, and its z-score.

        Only rows of different parts are paired, so copies of a row do not count.
        """
        counts, sums = self.sums[..., 0], self.sums[..., 1:]
        products = (sums.sum(axis=1) ** 2 - (sums**2).sum(axis=1)).sum(axis=1)
        n_pairs = counts.sum(axis=1) ** 2 - (counts**2).sum(axis=1)
        # Without these weights, the few largest groups would decide.
        weights = 1 / (counts.sum(axis=1) + 10)
        spread = (((sums**2).sum(axis=1)) ** 2 - (sums**4).sum(axis=1)).sum(axis=1)
        total, deviation = weights @ products, np.sqrt(2 * weights**2 @ spread.clip(0))
        return total / (weights @ n_pairs or 1), total / (deviation or 1)

    def training_inputs(self, parts: Ints, prior: float, fold: int) -> Floats:
        """Return the inputs for the model that is tested on `fold`. None comes from that fold."""
        is_tested = parts % N_FOLDS == fold
        kept = self.sums[:, np.arange(N_PARTS) % N_FOLDS != fold].sum(axis=1)[self.codes]
        kept -= self.sums[self.codes, parts] * ~is_tested[:, None]
        shares = (N_PARTS - N_PARTS // N_FOLDS - ~is_tested) / N_PARTS
        return _statistics(kept / shares[:, None], prior)


def tabulate(
    pairs: Sequence[tuple[int, int]], priors: Floats, values: Floats, folds: Ints, signals: Floats
) -> Groups:
    listed = np.array(pairs, np.int64).reshape(-1, 2)
    every = _keys(values, listed) | folds.astype(np.uint64)[:, None]
    keys, which = np.unique(every.ravel(), return_inverse=True)
    sums = [np.bincount(which, np.repeat(own, len(listed))) for own in (folds**0, *signals.T)]
    # Sums of such round numbers are exact, and compress well.
    rounded = np.round(np.stack(sums, axis=1) * 2**14) / 2**14
    return Groups(
        listed, priors, keys, np.cumsum(np.vstack([np.zeros(len(sums)), rounded]), axis=0)
    )
