"""Exact searches by other libraries. Each is built beforehand and returns the k distances."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

from benchmarks.engine import THREADS
from nearkin.core.arrays import Floats

Peer = Callable[[Floats], Floats]

_FAISS_METRICS = {2: faiss.METRIC_L2, 1: faiss.METRIC_L1, np.inf: faiss.METRIC_Linf}


def faiss_flat(rows: Floats, k: int, p: float | str) -> Peer:
    """`p` is an exponent or "cosine"."""
    singles = rows.astype(np.float32)
    kind = faiss.METRIC_INNER_PRODUCT if p == "cosine" else _FAISS_METRICS.get(p, faiss.METRIC_Lp)
    index = faiss.IndexFlat(rows.shape[1], kind)
    if p == "cosine":
        faiss.normalize_L2(singles)
    else:
        index.metric_arg = p
    index.add(singles)

    def run(queries: Floats) -> Floats:
        found = index.search(queries.astype(np.float32), k)[0].astype(float)
        if p == "cosine":
            return 1 - found / np.linalg.norm(queries, axis=1, keepdims=True)
        return found if p == np.inf else np.maximum(found, 0) ** (1 / p)

    return run


def _singles(p: float | str, points: Floats) -> np.typing.NDArray[np.float32]:
    lengths = np.linalg.norm(points, axis=1, keepdims=True) if p == "cosine" else None
    return (points if lengths is None else points / lengths).astype(np.float32)


def faiss_panorama(rows: Floats, k: int, p: float | str) -> Peer:
    """It rotates to principal axes, and stops a distance early. `p` is 2 or "cosine"."""
    index = faiss.index_factory(rows.shape[1], f"PCA{rows.shape[1]},FlatL2Panorama8_512")
    singles = partial(_singles, p)
    index.train(singles(rows))
    index.add(singles(rows))

    def run(queries: Floats) -> Floats:
        squares = np.maximum(index.search(singles(queries), k)[0].astype(float), 0)
        return squares / 2 if p == "cosine" else np.sqrt(squares)

    return run


def _scikit_learn(rows: Floats, k: int, scale: float = 1, **options: object) -> Peer:
    model = NearestNeighbors(n_neighbors=k, algorithm="brute", n_jobs=THREADS, **options).fit(rows)
    return lambda queries: model.kneighbors(queries)[0] * scale


def intelex(rows: Floats, k: int, p: float | str) -> dict[str, Peer]:
    """Intel's brute force in float32, which installs only on x86. `p` is 2 or "cosine"."""
    if not find_spec("sklearnex"):
        return {}
    from sklearnex.neighbors import NearestNeighbors

    singles = partial(_singles, p)
    model = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(singles(rows))

    def run(queries: Floats) -> Floats:
        found = model.kneighbors(singles(queries))[0].astype(float)
        return found**2 / 2 if p == "cosine" else found

    return {"scikit-learn-intelex": run}


def scans(rows: Floats, k: int, p: float | str) -> dict[str, Peer]:
    """`p` is an exponent, "cosine" or "mahalanobis"."""
    if p == 0:
        return {"scikit-learn": _scikit_learn(rows, k, rows.shape[1], metric="hamming")}
    if p == "mahalanobis":
        inverse = {"VI": np.linalg.inv(np.cov(rows.T))}
        return {"scikit-learn": _scikit_learn(rows, k, metric=p, metric_params=inverse)}
    options = {"metric": "cosine"} if p == "cosine" else {"p": p}
    found = {
        "FAISS flat": faiss_flat(rows, k, p),
        "scikit-learn": _scikit_learn(rows, k, **options),
    }
    return found | (intelex(rows, k, p) if p in (2, "cosine") else {})


def trees(rows: Floats, k: int, p: float) -> dict[str, Peer]:
    """Both trees, at two leaf sizes each. pykdtree knows only p = 2."""
    peers: dict[str, Peer] = {}
    for leaf in (16, 48):
        query = partial(cKDTree(rows, leafsize=leaf).query, k=k, p=p, workers=THREADS)
        peers[f"scipy tree, leaf {leaf}"] = lambda queries, query=query: query(queries)[0]
        if p == 2:
            query = partial(KDTree(rows, leafsize=leaf).query, k=k)
            peers[f"pykdtree, leaf {leaf}"] = lambda queries, query=query: query(queries)[0]
    return peers
