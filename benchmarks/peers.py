"""Exact searches by other libraries. Each is built beforehand and returns the k distances."""

from collections.abc import Callable
from functools import partial

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

from benchmarks.engine import THREADS
from nearkin.core.arrays import Floats

Peer = Callable[[], Floats]

_FAISS_METRICS = {2: faiss.METRIC_L2, 1: faiss.METRIC_L1, np.inf: faiss.METRIC_Linf}


def faiss_flat(rows: Floats, p: float | str) -> Callable[[Floats, int], Floats]:
    """`p` is an exponent or "cosine". The function takes float32 queries, and k."""
    singles = rows.astype(np.float32)
    kind = faiss.METRIC_INNER_PRODUCT if p == "cosine" else _FAISS_METRICS.get(p, faiss.METRIC_Lp)
    index = faiss.IndexFlat(rows.shape[1], kind)
    if p == "cosine":
        faiss.normalize_L2(singles)
    else:
        index.metric_arg = p
    index.add(singles)

    def run(queries: Floats, k: int) -> Floats:
        found = index.search(queries, k)[0].astype(float)
        if p == "cosine":
            return 1 - found / np.linalg.norm(queries, axis=1, keepdims=True)
        return found if p == np.inf else np.maximum(found, 0) ** (1 / p)

    return run


def _scikit_learn(
    rows: Floats, queries: Floats, k: int, scale: float = 1, **options: object
) -> Peer:
    model = NearestNeighbors(n_neighbors=k, algorithm="brute", n_jobs=THREADS, **options).fit(rows)
    return lambda: model.kneighbors(queries)[0] * scale


def scans(rows: Floats, queries: Floats, k: int, p: float | str) -> dict[str, Peer]:
    """`p` is an exponent, "cosine" or "mahalanobis"."""
    if p == 0:
        return {"scikit-learn": _scikit_learn(rows, queries, k, rows.shape[1], metric="hamming")}
    if p == "mahalanobis":
        inverse = {"VI": np.linalg.inv(np.cov(rows.T))}
        return {"scikit-learn": _scikit_learn(rows, queries, k, metric=p, metric_params=inverse)}
    options = {"metric": "cosine"} if p == "cosine" else {"p": p}
    return {
        "FAISS flat": partial(faiss_flat(rows, p), queries.astype(np.float32), k),
        "scikit-learn": _scikit_learn(rows, queries, k, **options),
    }


def trees(rows: Floats, queries: Floats, k: int) -> dict[str, Peer]:
    """Both trees, at two leaf sizes each."""
    peers: dict[str, Peer] = {}
    for leaf in (16, 48):
        theirs, small = cKDTree(rows, leafsize=leaf), KDTree(rows, leafsize=leaf)
        peers[f"scipy tree, leaf {leaf}"] = lambda t=theirs: t.query(queries, k, workers=THREADS)[0]
        peers[f"pykdtree, leaf {leaf}"] = lambda t=small: t.query(queries, k)[0]
    return peers
