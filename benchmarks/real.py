"""Search on public datasets, beside the fastest exact peers."""

import gzip
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.embedding import embed
from benchmarks.engine import context_with, searcher
from benchmarks.harness import Row, race
from benchmarks.search import K, agree, brute_force, one_by_one
from nearkin.core.arrays import Floats
from nearkin.core.neighbors.local import dense
from nearkin.operations.context import Context

# Where the Debian package dataset-fashion-mnist puts the files.
FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def _races(
    name: str,
    rows: Floats,
    queries: Floats,
    p: float | str,
    targets: tuple[float | None, float | None],
    scaling: str = "none",
) -> Iterator[Row]:
    """Race a batch and then single queries. nearkin scales for itself, and the peers need not."""
    is_own = queries is rows  # Leave-one-out is a search for k + 1 rows.
    k, metric = K + is_own, "cosine" if p == "cosine" else "euclidean"
    ours = searcher(context_with(train=rows), k, metric=metric, scaling=scaling)
    center, spread = (rows.mean(axis=0), rows.std(axis=0)) if scaling == "standard" else (0, 1)
    scaled, asked = (rows - center) / spread, (queries - center) / spread
    some = slice(None, None, len(queries) // 12)
    expected = brute_force(scaled, asked[some], k, p)
    np.testing.assert_allclose(ours(queries)[some], expected, rtol=1e-10, atol=1e-14)
    rivals = {
        "FAISS flat": peers.faiss_flat(scaled, k, p),
        "FAISS Panorama": peers.faiss_panorama(scaled, k, p),
        **peers.intelex(scaled, k, p),
    }
    batch = "leave-one-out" if is_own else f"{len(queries):,} queries"
    theirs = {peer: partial(run, asked) for peer, run in rivals.items()}
    yield race(f"{name}, {batch}", partial(ours, queries), theirs, agree, targets[0])
    few = slice(None, None, len(queries) // (60 if rows.size > 10**7 else 600))
    theirs = {peer: partial(one_by_one, run, asked[few]) for peer, run in rivals.items()}
    alone, per = partial(one_by_one, ours, queries[few]), len(queries[few])
    yield race(f"{name}, one query", alone, theirs, agree, targets[1], per=per)


def _images(part: str) -> Floats:
    content = gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 784).astype(np.float64)


def fashion() -> Iterator[Row]:
    if not FASHION.is_dir():
        print("Skipped Fashion-MNIST: install dataset-fashion-mnist, or set FASHION_MNIST.")
        return
    rows, queries = _images("train"), _images("t10k")[:2000]
    yield from _races("Fashion-MNIST, 60,000 × 784, raw", rows, queries, 2, (10, 5))
    yield from _races("Fashion-MNIST, standardized", rows, queries, 2, (10, 5), "standard")
    for asked in queries[:1], queries:
        fresh = [context_with(train=rows) for _ in range(7)]
        ours, plain = (partial(_first, fresh, asked, seeks_axes) for seeks_axes in (True, False))
        work = f"Fashion-MNIST, the first request, with {len(asked):,} of the queries"
        yield race(work, ours, {"no principal axes": plain}, np.testing.assert_array_equal, 1 / 1.5)


def _first(fresh: list[Context], queries: Floats, seeks_axes: bool) -> Floats:
    with (
        patch.object(dense, "may_have_axes", return_value=seeks_axes),
        threadpool_limits(1, "blas"),
    ):
        return searcher(fresh.pop(), K, scaling="standard")(queries)


def real() -> Iterator[Row]:
    if (folder := os.environ.get("NEARKIN_REFERENCE_DATA")) is None:
        print("Skipped Banking77, letter and optdigits: NEARKIN_REFERENCE_DATA is not set.")
        return
    rows, queries = (
        embed(Path(folder, "intents", f"banking_{part}.csv").read_bytes()).astype(np.float64)
        for part in ("train", "test")
    )
    name = f"Banking77 embeddings, {len(rows):,} × 384, cosine"
    yield from _races(name, rows, queries, "cosine", (5, 2))
    for name, file, columns, targets in (
        ("letter, 20,000 × 16", "letter", range(1, 17), (5, 3)),
        ("optdigits, 3,823 × 64", "optdigits_train", range(64), (4, 2)),
    ):
        rows = np.loadtxt(Path(folder, f"{file}.csv"), delimiter=",", skiprows=1, usecols=columns)
        yield from _races(name, rows, rows, 2, targets)
