"""Converting typed rows back to an Arrow table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Floats
from nearkin.core.ingest.numeric import MAX_EXACT
from nearkin.core.table.block import Block
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Column, Schema


def to_arrow(schema: Schema, block: Block, names: Sequence[str] | None = None) -> pa.Table:
    """Return the rows without loss, with all columns or `names`, and null for a missing cell.

    An int64 number column becomes float64 if `block` has a fraction in it. To get the same Arrow
    schema for several blocks, first `widen` the schema with each of them.
    """
    arrays = {}
    for column in schema.columns if names is None else map(schema.by_name.__getitem__, names):
        if column.plain.type == "vector":
            arrays[column.name] = _lists(widened(block.numbers[:, schema.spans[column.name]]))
        elif column.type == "number":
            numbers = widened(block.numbers[:, schema.spans[column.name].start])
            arrays[column.name] = pa.array(numbers, from_pandas=True).cast(
                _dtype(column, schema, block)
            )
        else:
            arrays[column.name] = block.others[column.name]
    return pa.table(arrays)


def widen(schema: Schema, block: Block) -> Schema:
    """Return `schema` with float64 for each int64 number column that `block` does not fit."""
    columns = tuple(
        replace(column, dtype=_dtype(column, schema, block)) for column in schema.columns
    )
    return schema if columns == schema.columns else replace(schema, columns=columns)


def _dtype(column: Column, schema: Schema, block: Block) -> pa.DataType:
    if column.type != "number" or column.dtype != pa.int64():
        return column.dtype
    sizes = np.abs(block.numbers[:, schema.spans[column.name].start])
    return pa.float64() if ((sizes > np.floor(sizes)) | (sizes > MAX_EXACT)).any() else pa.int64()


def _lists(vectors: Floats) -> pa.Array:
    missing = np.isnan(vectors).all(axis=1)
    offsets = np.concatenate([[0], np.cumsum(~missing)]) * vectors.shape[1]
    values = pa.array(vectors[~missing].ravel(), from_pandas=True)
    return pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(missing))
