"""The slow, obvious k-NN that every fast path is held to. It shares no code with the package."""

import numpy as np

TOLERANCE = 1e-10
# On x86 this has 15 exponent bits, so that no square or power in these tests leaves its range.
WIDE = np.longdouble


def scaling_of(train, scaling):
    """Return each column's center and the factor that it is multiplied by."""
    if scaling == "none":
        return np.zeros(train.shape[1], WIDE), np.ones(train.shape[1], WIDE)
    low, high = train.min(axis=0), train.max(axis=0)
    spread = (train - low).std(axis=0) if scaling == "standard" else high - low
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=high > low)
    return (low + (train - low).mean(axis=0) if scaling == "standard" else low), factor


def distance_matrix(queries, train, metric, scaling="none"):
    """Return (n_queries, n_rows) distances under a metric given as in a request."""
    metric = {"type": metric} if isinstance(metric, str) else metric
    queries, train = np.asarray(queries, WIDE), np.asarray(train, WIDE)
    kind, weights = metric["type"], np.asarray(metric.get("weights", [1] * train.shape[1]), WIDE)
    center, factor = scaling_of(train, "minmax" if kind == "gower" else scaling)
    if kind == "cosine":
        return _cosine((queries - center) * factor, (train - center) * factor).astype(float)
    delta = (queries[:, None, :] - train[None, :, :]) * factor
    if kind == "mahalanobis":
        return _mahalanobis(delta, train * factor, metric.get("A")).astype(float)
    if kind == "gower":
        weights = weights * (factor > 0)
        return (np.abs(delta) @ weights / (weights.sum() or 1)).astype(float)
    p = {"euclidean": 2, "manhattan": 1, "chebyshev": "inf", "hamming": 0}.get(
        kind, metric.get("p")
    )
    size = np.abs(delta) * (weights > 0)
    largest = size.max(axis=2)
    if p in (0, "inf"):
        return (largest if p else (size > 0) @ weights).astype(float)
    relative = size / np.where(largest > 0, largest, 1)[:, :, None]
    return (largest * (relative**p @ weights) ** (1 / WIDE(p))).astype(float)


def _cosine(queries, train):
    lengths = [np.sqrt((x**2).sum(axis=1, keepdims=True)) for x in (queries, train)]
    q, t = (x / np.where(n > 0, n, 1) for x, n in zip((queries, train), lengths, strict=True))
    half_chords = ((q[:, None, :] - t[None, :, :]) ** 2).sum(axis=2) / 2
    half_chords[half_chords < 1e-31] = 0
    return np.where((lengths[0] > 0) != (lengths[1] > 0).T, 1, half_chords)


def _mahalanobis(delta, train, matrix):
    if matrix is None:
        center, factor = scaling_of(train, "standard")
        standard = (train - center) * factor
        correlation = (standard.T @ standard / max(len(train) - 1, 1)).astype(float)
        delta, matrix = delta * factor, np.linalg.pinv(correlation, rtol=1e-12, hermitian=True)
    return np.sqrt(np.maximum(((delta @ np.asarray(matrix, WIDE)) * delta).sum(axis=2), 0))


def vote_shares(distances, k, ties="share", weighting="uniform", row_weights=1):
    """Return each row's share of the vote, for one query. A row left out is infinitely far.

    The shares are NaN if every voter weighs 0.
    """
    kth = np.sort(distances)[k - 1]
    nearer = distances < kth * (1 - TOLERANCE)
    tied = np.flatnonzero(~nearer & (distances <= kth * (1 + TOLERANCE)))
    votes, left = nearer.astype(WIDE), k - nearer.sum()
    if ties == "share":
        votes[tied] = left / len(tied)
    else:
        votes[tied[:left]] = 1
    votes = votes * row_weights
    if not votes.any():
        return np.full(len(votes), np.nan)
    if weighting == "distance":
        at_zero = (distances == 0) & (votes > 0)
        votes = votes * at_zero if at_zero.any() else votes / np.where(votes > 0, distances, 1)
    if weighting in ("triangular", "gaussian"):
        ratio = np.where(nearer, distances / (kth or 1), 1)
        votes *= (
            1 - ratio / (1 + 1 / k)
            if weighting == "triangular"
            else np.exp(-((3 * ratio) ** 2) / 2)
        )
    return (votes / votes.sum()).astype(float)


def predict(distances, y, k, *, regression=False, **rules):
    """Return probabilities in the order of the sorted labels, or predicted numbers."""
    shares = np.array([vote_shares(row, k, **rules) for row in distances])
    y = np.asarray(y)
    return shares @ y if regression else shares @ (y[:, None] == np.unique(y))
