"""Search on prepared data, beside the fastest exact peer."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import peers
from benchmarks.data import draw
from benchmarks.engine import context_with, searcher
from benchmarks.harness import Row, race, timed
from nearkin.core.arrays import Floats
from nearkin.core.neighbors.simd.cpu import BYTE_PRODUCT

K = 10
SHAPES = ((100_000, 16, 4000), (200_000, 128, 2000), (60_000, 784, 1000))
_NAMES = {2: "L2", 1: "L1", np.inf: "L∞", "cosine": "Cosine", "mahalanobis": "Mahalanobis"}


def brute_force(rows: Floats, queries: Floats, k: int, p: float | str) -> Floats:
    if p == "mahalanobis":
        distances = cdist(queries, rows, p, VI=np.linalg.inv(np.cov(rows.T)))
    elif p == 0:
        distances = cdist(queries, rows, "hamming") * rows.shape[1]
    else:
        distances = (
            cdist(queries, rows, p) if p == "cosine" else cdist(queries, rows, "minkowski", p=p)
        )
    return np.sort(distances)[:, :k]


def agree(ours: Floats, theirs: Floats) -> None:
    """FAISS works in float32, and loses digits to cancellation."""
    close = np.isclose(ours, theirs, rtol=2e-3, atol=2e-3 * np.median(ours))
    assert close.mean() > 0.99, "a peer disagrees"


def _race(work: str, rows: Floats, queries: Floats, p: float | str, target: float | None) -> Row:
    metric = p if isinstance(p, str) else {"type": "minkowski", "p": "inf" if p == np.inf else p}
    ours = searcher(context_with(train=rows), K, metric=metric)
    some = slice(None, None, len(queries) // 12)
    expected = brute_force(rows, queries[some], K, p)
    np.testing.assert_allclose(ours(queries)[some], expected, rtol=1e-10, atol=1e-14)
    rivals = peers.scans(rows, K, p) if rows.shape[1] > 8 else {}
    if rows.shape[1] <= 32 and p in (1, 2, np.inf):
        rivals |= peers.trees(rows, K, float(p))
    # A trial on some of the queries, which also warms each peer, keeps the slow ones out.
    few = np.ascontiguousarray(queries[:: 8 if len(queries) >= 1000 else 4])
    trials = {name: timed(partial(rival, few))[0] for name, rival in rivals.items()}
    close = [name for name in rivals if trials[name] < 1.5 * min(trials.values())]
    finalists = {name: partial(rivals[name], queries) for name in close}
    return race(work, partial(ours, queries), finalists, agree, target)


def _drawn(kind: str, shape: tuple[int, int, int], p: float | str, target: float | None) -> Row:
    work = "{}, {:,} × {}, {:,} queries, {}".format(_NAMES.get(p, f"p = {p}"), *shape, kind)
    return _race(work, *draw(kind, *shape), p, target)


def batches() -> Iterator[Row]:
    ratios = []
    for p in (2, "cosine"):
        for shape in SHAPES:
            ratios.append((row := _drawn("clusters", shape, p, 3)).ratio)
            yield row
    yield Row("Geometric mean of those six", "", "", "", statistics.geometric_mean(ratios), 5)


def awkward() -> Iterator[Row]:
    wide_target = {128: 5} if BYTE_PRODUCT == "vnni" else {}
    for kind in ("one normal", "log-normal", "outliers", "sorted clusters"):
        for shape in SHAPES:
            yield _drawn(kind, shape, 2, 2 if kind != "one normal" else wide_target.get(shape[1]))


def metrics() -> Iterator[Row]:
    for kind in ("clusters", "one normal"):
        for p in (1, np.inf):
            yield _drawn(kind, (100_000, 32, 400), p, 6)
    yield _drawn("four levels", (100_000, 32, 300), 0, 10)
    for p in (0.5, 3, "mahalanobis"):
        yield _drawn("one normal", (100_000, 32, 24), p, 10)


def few_columns() -> Iterator[Row]:
    yield _drawn("clusters", (1_000_000, 3, 100_000), 2, 1.5)
    yield _drawn("clusters", (200_000, 8, 20_000), 2, 1.5)


def one_by_one(run: peers.Peer, queries: Floats) -> Floats:
    return np.vstack([run(query[None]) for query in queries])


def one_query() -> Iterator[Row]:
    for kind in ("clusters", "one normal"):
        rows, queries = draw(kind, 200_000, 128, 30)
        ours = partial(one_by_one, searcher(context_with(train=rows), K), queries)
        theirs = {"FAISS flat": partial(one_by_one, peers.faiss_flat(rows, K, 2), queries)}
        yield race(f"One query, 200,000 × 128, {kind}", ours, theirs, agree, 8, per=len(queries))
