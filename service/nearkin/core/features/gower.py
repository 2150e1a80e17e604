"""Gower's own distance, which compares two rows only in the columns that both have."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats
from nearkin.core.table.block import Block
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Column, Schema
from nearkin.core.work import Work
from nearkin.errors import InvalidInputError

_CHUNK_PAIRS = 2**16


def gower_skipping(
    schema: Schema, queries: Block, rows: Block, weights: Floats | None, work: Work
) -> Floats:
    """Return the (n_queries, n_rows) distances. Ranges come from `rows`.

    As with imputation, a column that has one value in `rows` carries no weight.
    """
    weights = np.ones(len(schema.features)) if weights is None else weights / weights.max()
    columns = [
        (*_coded(schema, c, queries, rows), w)
        for c, w in zip(schema.features, weights, strict=True)
        if w
    ]
    out, size = np.zeros((len(queries), len(rows))), max(1, _CHUNK_PAIRS // len(rows))

    def measure(start: int) -> None:
        sums = out[start : start + size]
        totals, is_defined = np.zeros_like(sums), np.zeros(sums.shape, bool)
        for x, z, spread, weight in columns:
            gaps = np.abs(x[start : start + size, None] - z)
            is_defined |= (shared := ~np.isnan(gaps))
            if spread != 0:
                with np.errstate(over="ignore"):
                    sums += weight * np.where(
                        shared, gaps > 0 if spread is None else gaps / spread, 0
                    )
                totals += weight * shared
        np.divide(sums, totals, out=sums, where=totals > 0)
        sums[~is_defined] = np.nan

    work.map(measure, range(0, len(queries), size))
    if np.isnan(out).any():
        i, j = np.argwhere(np.isnan(out))[0]
        raise InvalidInputError(
            f"Rows {i} and {j} have no column in which both have a value, so their distance is "
            'undefined; fill a cell, or leave out `"missing": "skip"`.'
        )
    return out


def _coded(
    schema: Schema, column: Column, queries: Block, rows: Block
) -> tuple[Floats, Floats, float | None]:
    """Return a column of both blocks as numbers, and its range, or None for a varying category."""
    if column.type == "number":
        at = schema.spans[column.name].start
        x, z = widened(queries.numbers[:, at]), widened(rows.numbers[:, at])
        return x, z, float(np.nan_to_num(np.fmax.reduce(z) - np.fmin.reduce(z)))
    own = rows.others[column.name]
    indices = pa.concat_arrays([queries.others[column.name], own]).dictionary_encode().indices
    codes = indices.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return (
        codes[: len(queries)],
        codes[len(queries) :],
        None if pc.count_distinct(own).as_py() > 1 else 0,
    )
