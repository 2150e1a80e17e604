"""How well one column predicts the target alone."""

import numpy as np

from nearkin.core.arrays import Floats, Ints

_ROWS_PER_BIN, _MOST_BINS = 8, 256


def binned(values: Floats) -> Ints:
    """Return each number's quantile bin. Missing cells have a bin of their own."""
    present = np.sort(values[~np.isnan(values)])
    n_bins = int(np.clip(len(present) // _ROWS_PER_BIN, 2, _MOST_BINS))
    edges = np.unique(present[len(present) * np.arange(1, n_bins * bool(len(present))) // n_bins])
    # A value that is an edge may be common, so it is parted from those on both sides.
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    is_common = np.bincount(bins)[bins] >= _ROWS_PER_BIN
    return np.where(np.isnan(values), 0, 1 + np.where(is_common, bins, (bins + 1) // 2 * 2))


def skill(codes: Ints, targets: Floats, *, has_classes: bool) -> float:
    """Return the share of the squared error that the mean of the other rows of each code removes.

    With classes, `targets` are their indices, and the error is the Brier score.
    """
    n_others = np.bincount(codes)[codes] - 1.0
    is_alone, n_others = n_others == 0, np.maximum(n_others, 1)
    if has_classes:
        labels = targets.astype(np.int64)
        pairs = np.unique_all(codes * (labels.max() + 1) + labels)
        own = pairs.counts[pairs.inverse_indices]
        squares = np.bincount(codes[pairs.indices], pairs.counts**2.0)[codes] - 2 * own + 1
        losses = squares / n_others**2 - 2 * (own - 1) / n_others + 1
    else:
        targets = targets / (np.abs(targets).max() or 1)
        losses = ((np.bincount(codes, targets)[codes] - targets) / n_others - targets) ** 2
    constant = constant_loss(targets, has_classes=has_classes)
    return float(1 - np.where(is_alone, constant, losses).mean() / constant) if constant else 0.0


def constant_loss(targets: Floats, *, has_classes: bool) -> float:
    """Return the mean squared error, or the Brier score, of the best constant prediction."""
    if has_classes:
        return float(1 - np.sum((np.bincount(targets.astype(np.int64)) / len(targets)) ** 2))
    return float(targets.var())
