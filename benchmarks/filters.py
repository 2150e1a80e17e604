"""Search under `where`, beside the unfiltered search and beside FAISS with an `IDSelector`."""

from collections.abc import Iterator
from itertools import count

import faiss
import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from benchmarks.data import draw
from benchmarks.engine import context_with, searcher
from benchmarks.harness import Row, race
from benchmarks.search import K, agree
from nearkin.core.arrays import Bools, Floats
from nearkin.core.model.columns import resolve_where
from nearkin.core.table.block import Block

SHAPES = (("clusters", 200_000, 128, 2000), ("one normal", 200_000, 4, 20_000))
_TARGET = 1 / 1.5


def filters() -> Iterator[Row]:
    for shape in SHAPES:
        yield from _on_table(*shape)


def _faiss_among(index: faiss.Index, kept: Bools, queries: Floats) -> Floats:
    selector = faiss.IDSelectorBitmap(bits := np.packbits(kept, bitorder="little"))
    squares = index.search(queries.astype("f"), K, params=faiss.SearchParameters(sel=selector))[0]
    del bits  # The selector does not keep them alive.
    return np.sqrt(np.maximum(squares, 0))


def _on_table(kind: str, n_rows: int, width: int, n_queries: int) -> Iterator[Row]:
    rows, queries = draw(kind, n_rows, width, n_queries)
    share, asked = np.split(np.random.default_rng(1).random(n_rows + n_queries), [n_rows])

    def columns(shares: Floats) -> dict[str, pa.Array]:
        groups = {f"of_{n}": pa.array((shares * n).astype(int)) for n in (10, 1000)}
        return {"share": pa.array(shares), **groups}

    context = context_with(columns(share), train=rows)
    table, search = context.snapshot.datasets["train"].table, searcher(context, K)
    block, calls = Block(queries, columns(asked)), count()
    flat = faiss.IndexFlatL2(width)
    flat.add(rows.astype(np.float32))

    def filtered(where: dict[str, object], own: Floats = queries) -> Floats:
        return search(own, resolve_where(context, table, where).for_queries(block, table.schema))

    def unfiltered_row(name: str, ours: object, own: Floats = queries) -> Row:
        asking = f"{len(own):,} queries" if len(own) > 1 else "one query"
        work = f"{n_rows:,} × {width}, {asking}, {name}"
        with threadpool_limits(1, "blas"):  # Both sides are nearkin, as it is served.
            return race(work, ours, {"no filter": lambda: search(own)}, lambda *_: None, _TARGET)

    for limit in (0.9, 0.5, 0.1, 0.01, 0.001):
        # The same rows match each time, but the filter is a new one, so nothing of it is cached.
        def ours(own: Floats = queries, limit: float = limit) -> Floats:
            return filtered({"share": {"lt": limit, "gt": -1 - next(calls)}}, own)

        name = f"a new filter that keeps {limit:.1%}"
        yield unfiltered_row(name, ours)
        if limit in (0.5, 0.01) and width > 8:
            few = queries[:200]
            peer = {"FAISS `IDSelector`": lambda x=limit, q=few: _faiss_among(flat, share < x, q)}
            work = f"{n_rows:,} × {width}, 200 queries, {name}"
            yield race(work, lambda q=few, own=ours: own(q), peer, agree, None)
            yield unfiltered_row(name, lambda own=ours: own(queries[:1]), queries[:1])
    for name, column, operator in (
        ("rows before the query's", "share", "lt"),
        ("the query's group of 10", "of_10", "eq"),
        ("the query's group of 1,000", "of_1000", "eq"),
    ):
        where = {column: {operator: {"query": column}}}
        yield unfiltered_row(name, lambda where=where: filtered(where))
