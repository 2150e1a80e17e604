"""A Parquet file that is too large to hold, as pieces of whole rows.

Each column that is open holds megabytes of pages, however few rows are wanted. So the columns are
decoded one after another into a temporary file, from which the pieces are then put together.
"""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.ingest import Cells
from nearkin.core.ingest.cells import row_at
from nearkin.errors import InvalidInputError
from nearkin.formats.columnar import table_cells, typed_size
from nearkin.formats.options import ReadLimits
from nearkin.formats.parquet import ParquetColumns
from nearkin.formats.spool import spooling


class ParquetStream:
    """Pieces have `piece_rows` rows, or fewer where those would pass `piece_bytes` once typed."""

    def __init__(
        self,
        file: ParquetColumns,
        spool: BinaryIO,
        piece_rows: int,
        piece_bytes: int,
        limits: ReadLimits,
    ) -> None:
        self.n_rows, self._names = file.n_rows, file.names
        self._spool, self._limits = spool, limits
        self._piece_rows, self._piece_bytes = piece_rows, piece_bytes
        # Where each piece of each column starts in the spool.
        self._places = [list(map(self._put, self._cut(file, field))) for field in file.fields]

    def _cut(self, file: ParquetColumns, field: pa.Field) -> Iterator[pa.ChunkedArray]:
        waiting, n_waiting, n_read, size = [], 0, 0, self._piece_rows
        for batch in file.batches(field.name, size):
            waiting.append(batch)
            n_waiting, n_read = n_waiting + len(batch), n_read + len(batch)
            if n_read > self.n_rows:
                break
            if n_waiting >= size:
                cells = pa.chunked_array(waiting, field.type)
                yield cells[:size]
                waiting, n_waiting = cells[size:].chunks, n_waiting - size
        if n_read != self.n_rows:
            raise InvalidInputError("The Parquet file is damaged; write it again.")
        if n_waiting:
            yield pa.chunked_array(waiting, field.type)

    def _put(self, cells: pa.ChunkedArray) -> int:
        cells.validate(full=True)
        # Copies, since a slice is written with all of the array that it is cut from.
        own = pa.chunked_array([pa.concat_arrays([chunk]) for chunk in cells.chunks], cells.type)
        with spooling():
            place = self._spool.tell()
            pickle.dump(own, self._spool, 5)
            self._spool.flush()
        return place

    def _get(self, place: int) -> pa.ChunkedArray:
        self._spool.seek(place)
        return pickle.load(self._spool)

    def _tables(self) -> Iterator[tuple[int, pa.Table]]:
        for i, places in enumerate(zip(*self._places, strict=True)):
            yield i * self._piece_rows, pa.table(list(map(self._get, places)), self._names)

    def _excess(self, table: pa.Table) -> int:
        """Strings in a dictionary can take far more than the footer lets on."""
        return max(1, round(typed_size(table) / self._piece_bytes))

    def pieces(self) -> Iterator[tuple[int, Cells]]:
        """Yield each piece with the number of rows before it."""
        for start, table in self._tables():
            rows, step = range(start, start + len(table)), -(-len(table) // self._excess(table))
            for first in range(0, len(table), step):
                yield rows[first], self._cells(table.slice(first, step), rows[first:])
            del table

    def sample(self) -> Cells:
        """Return a piece's worth of rows, one at random from each stretch of the file."""
        stride = -(-self.n_rows // self._piece_rows)
        starts = np.arange(0, self.n_rows, stride)
        rows = np.random.RandomState(0).randint(starts, np.minimum(starts + stride, self.n_rows))
        parts = [
            table.take(rows[(start <= rows) & (rows < start + len(table))] - start)
            for start, table in self._tables()
        ]
        step = self._excess(table := pa.concat_tables(parts))
        return self._cells(table[::step] if step > 1 else table, rows[::step])

    def _cells(self, table: pa.Table, rows: Sequence[int] | Ints) -> Cells:
        """`rows` are the places in the file, which an error then names."""
        columns = table_cells(table, self._limits).columns
        return Cells(tuple(replace(raw, locate=lambda i: row_at(int(rows[i]))) for raw in columns))
