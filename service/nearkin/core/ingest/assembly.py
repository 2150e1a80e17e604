"""Assembling typed columns into blocks of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats
from nearkin.core.ingest.cells import one_array
from nearkin.core.table.block import Block
from nearkin.core.table.edits import Layout
from nearkin.core.table.precision import Numbers, fits_float32
from nearkin.core.table.schema import Schema
from nearkin.core.work import Work

# Rows are filled in slices, so that no column is ever copied whole. In a slice of fewer rows, the
# calls for each column would cost more than its cells. Powers of two suit the CPU cache badly.
_SLICE_CELLS = 500_000
_MIN_SLICE_ROWS = 4000
_RUN_COLUMNS = 32
# Handing freed memory back to the system walks the heap, so it waits for this many cells.
_RELEASE_CELLS = 1 << 21

Columns = Mapping[str, pa.ChunkedArray]


@dataclass(frozen=True, eq=False)
class TypedRows:
    """Rows to store, as `n_rows` typed cells for each column of `schema`."""

    schema: Schema
    n_rows: int
    cells: dict[str, pa.ChunkedArray]

    def block(self) -> Block:
        numbers = _allocate(self.schema, self.n_rows, self.cells)
        return _assembled(self.schema, self.cells, numbers)

    def into_blocks(self, layout: Layout, work: Work) -> Iterator[Block]:
        """Yield a block for each segment. This empties `cells`, so rows are not held twice."""
        spans, work = self.schema.spans, work.without_progress()
        others = {name: one_array(self.cells.pop(name)) for name in self.cells.keys() - spans}
        n_bytes = 8 * self.n_rows * self.schema.width + sum(own.nbytes for own in others.values())
        lengths, start = layout.lengths(self.n_rows, n_bytes), 0
        for length in lengths:
            own = others
            if len(lengths) > 1:  # A slice would keep the whole column in memory.
                own = {
                    n: pa.concat_arrays([cells.slice(start, length)]) for n, cells in own.items()
                }
            yield Block(self._take_numbers(length, work), own)
            start += length

    def _take_numbers(self, n_rows: int, work: Work) -> Numbers:
        numbers, width = _allocate(self.schema, n_rows, self.cells), max(self.schema.width, 1)
        size = _slice_rows(self.schema)
        step = size * max(work.threads, _RELEASE_CELLS // (size * width))
        for start in range(0, n_rows, step):
            out = numbers[start : start + step]
            work.map(partial(_fill, self.schema, self.cells, out), range(0, len(out), size))
            self.cells.update({name: own.slice(len(out)) for name, own in self.cells.items()})
            if n_rows > step:
                pa.default_memory_pool().release_unused()
        return numbers


def assemble(schema: Schema, n_rows: int, cells: Columns, numbers: Floats | None = None) -> Block:
    """Return a block of float64 queries with the columns in `cells`.

    A number or vector column that is not in `cells` comes from `numbers`, or else is all missing.
    """
    if numbers is None:
        numbers = np.full((n_rows, schema.width), np.nan)
    return _assembled(schema, cells, numbers)


def _assembled(schema: Schema, cells: Columns, numbers: Numbers) -> Block:
    others = {name: one_array(own) for name, own in cells.items() if name not in schema.spans}
    if len(others) < len(cells):
        for start in range(0, len(numbers), _slice_rows(schema)):
            _fill(schema, cells, numbers, start)
    return Block(numbers, others)


def _allocate(schema: Schema, n_rows: int, cells: Columns) -> Numbers:
    """Return room for the first `n_rows` rows, as float32 if their numbers allow that."""
    fits = all(_fits_float32(cells[name].slice(0, n_rows)) for name in schema.spans)
    return np.empty((n_rows, schema.width), np.float32 if fits else np.float64)


def _fits_float32(cells: pa.ChunkedArray) -> bool:
    chunks = getattr(cells, "chunks", [cells])
    flat = map(pc.list_flatten, chunks) if pa.types.is_nested(cells.type) else chunks
    return all(fits_float32(chunk.to_numpy(zero_copy_only=False)) for chunk in flat)


def _slice_rows(schema: Schema) -> int:
    least = _MIN_SLICE_ROWS * len(schema.spans) // max(schema.width, 1)
    return max(1, least, _SLICE_CELLS // max(schema.width, 1))


def _fill(schema: Schema, cells: Columns, numbers: Numbers, start: int) -> None:
    """Fill in one slice of `numbers`, from the row `start`."""
    out = numbers[start : start + _slice_rows(schema)]
    for kind, run in groupby(
        schema.spans, lambda name: name in cells and schema.by_name[name].type
    ):
        names = list(run) if kind else []
        # Writing adjacent columns together touches each cache line of `out` once.
        size = _RUN_COLUMNS if kind == "number" else 1
        for first in range(0, len(names), size):
            columns = [cells[name].slice(start, len(out)) for name in names[first : first + size]]
            span = schema.spans[names[first]]
            if kind == "number":
                _fill_numbers(out[:, span.start : span.start + len(columns)], columns)
            else:
                _fill_vectors(out[:, span], columns[0])


def _fill_numbers(out: Numbers, columns: Sequence[pa.ChunkedArray]) -> None:
    by_column = np.empty(out.shape[::-1], out.dtype)
    for j, cells in enumerate(columns):
        by_column[j] = cells.to_numpy(zero_copy_only=False)
    out[:] = by_column.T


def _fill_vectors(out: Numbers, lists: pa.ChunkedArray) -> None:
    vectors = pc.list_flatten(lists).to_numpy(zero_copy_only=False).reshape(-1, out.shape[1])
    if lists.null_count:
        out[:] = np.nan
        out[pc.is_valid(lists).to_numpy(zero_copy_only=False)] = vectors
    else:
        out[:] = vectors
