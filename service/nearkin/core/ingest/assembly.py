"""Assembling typed columns into one `Block`."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats
from nearkin.core.ingest.cells import one_array
from nearkin.core.table.block import Block
from nearkin.core.table.schema import Schema

# Rows are filled in slices, so that no column is ever copied whole.
_SLICE_CELLS = 1 << 20
_MIN_SLICE_ROWS = 4096


def assemble(
    schema: Schema, n_rows: int, cells: Mapping[str, pa.ChunkedArray], numbers: Floats | None = None
) -> Block:
    """Return a block with the columns in `cells`.

    A number or vector column that is not in `cells` comes from `numbers`, or else is all missing.
    """
    spans = [(name, span) for name in cells if (span := schema.spans.get(name))]
    if numbers is None:
        shape, is_complete = (n_rows, schema.width), len(spans) == len(schema.spans)
        numbers = np.empty(shape) if is_complete else np.full(shape, np.nan)
    step = max(_MIN_SLICE_ROWS, _SLICE_CELLS // max(schema.width, 1))
    for start in range(0, n_rows, step):
        rows = numbers[start : start + step]
        for name, span in spans:
            if schema.by_name[name].type == "vector":
                _fill_vectors(rows[:, span], cells[name].slice(start, step))
            else:
                rows[:, span.start] = cells[name].slice(start, step).to_numpy(zero_copy_only=False)
    others = {
        column.name: one_array(cells[column.name])
        for column in schema.columns
        if column.name in cells and column.name not in schema.spans
    }
    return Block(numbers, others)


def _fill_vectors(out: Floats, lists: pa.ChunkedArray) -> None:
    vectors = pc.list_flatten(lists).to_numpy(zero_copy_only=False).reshape(-1, out.shape[1])
    if lists.null_count:
        out[:] = np.nan
        out[pc.is_valid(lists).to_numpy(zero_copy_only=False)] = vectors
    else:
        out[:] = vectors
