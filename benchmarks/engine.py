"""nearkin without HTTP: the operations that the routes call, and the search beneath them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import pyarrow as pa

from benchmarks.data import labels
from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.model import fit, resolve
from nearkin.core.model.fitted import Queries
from nearkin.core.neighbors.prefilter.bounds import make_prefilter
from nearkin.core.neighbors.prefilter.frame import log_scale_range
from nearkin.core.table.block import Block
from nearkin.core.table.edits import new_table
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.schema import Column, Schema
from nearkin.core.work import Work
from nearkin.operations.context import Context
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog

SETTINGS = Settings(store="memory")
THREADS = SETTINGS.threads
_POOL = ThreadPoolExecutor(THREADS)


def context_with(ignored: dict[str, pa.Array] | None = None, **datasets: Floats) -> Context:
    """Each dataset has the given numbers, a target, and any `ignored` columns."""
    ignored = ignored or {}
    cache = Cache(SETTINGS.memory_budget)
    context = Context(SETTINGS, Catalog(None, cache), cache=cache, work=Work(_POOL, THREADS))
    for name, rows in datasets.items():
        columns = [Column(f"x{j}", "number", pa.float64()) for j in range(rows.shape[1])]
        columns += [Column(own, "ignore", cells.type) for own, cells in ignored.items()]
        schema = Schema((*columns, Column("y", "target", pa.int64())), "classification")
        table = new_table(schema, Block(rows, {"y": pa.array(labels(rows)), **ignored}))
        with context.catalog.write() as write:
            write.create(name, table, ())
    return replace(context, snapshot=context.catalog.state)


def searcher(
    context: Context, k: int, step: int | None = None, **fields: Any
) -> Callable[..., Floats]:
    """Return a function from queries to the distances of their k neighbors in `train`.

    It also counts the votes, ties included, and lists the neighbors' rows. `step` forces a filter.
    """
    table = context.dataset("train").table
    model = fit(table, resolve({"k": k, "scaling": "none", **fields}, table), context)
    index = model.index
    if step is not None:
        prefilter = make_prefilter(
            step, index.metric, index.frame, *log_scale_range(index.frame, index.metric)
        )
        index = replace(index, prefilters=(prefilter,))
        index.frame.axes_use.is_pending = False
        model = replace(model, index=index)

    def run(queries: Floats, where: RowFilter | None = None) -> Floats:
        return model.neighbors(Queries(queries, where), context).distances

    return run
