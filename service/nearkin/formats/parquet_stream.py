"""Reading a Parquet file that does not fit in memory, as pieces of whole rows.

Each open column holds megabytes of pages, however few rows are read. So the columns are decoded one
after another into a temporary file, and the pieces are assembled from that.
"""

import pickle
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.ingest import Cells
from nearkin.errors import InvalidInputError
from nearkin.formats.columnar import decoded, table_cells, typed_size
from nearkin.formats.options import ReadLimits
from nearkin.formats.parquet import ParquetColumns
from nearkin.formats.reading import reading_as
from nearkin.formats.spool import spooling


class ParquetStream:
    """Pieces have `piece_rows` rows, or fewer if those would exceed `piece_bytes` once decoded."""

    def __init__(
        self,
        file: ParquetColumns,
        spool: BinaryIO,
        piece_rows: int,
        piece_bytes: int,
        limits: ReadLimits,
    ) -> None:
        self.n_rows, self.names = file.n_rows, file.names
        self._notes = file.notes
        self._spool, self._limits = spool, limits
        self._piece_rows, self._piece_bytes = piece_rows, piece_bytes
        # Where each piece of each column starts in the spool.
        with reading_as("parquet"):
            self._offsets = [list(map(self._put, self._cut(file, field))) for field in file.fields]

    def _cut(self, file: ParquetColumns, field: pa.Field) -> Iterator[pa.ChunkedArray]:
        waiting, n_waiting, n_bytes, n_read, size = [], 0, 0, 0, self._piece_rows
        for batch in file.batches(field.name, size):
            if (n_read := n_read + len(batch)) > self.n_rows:
                break
            waiting.append(self._compact(batch))
            n_waiting, n_bytes = n_waiting + len(batch), n_bytes + waiting[-1].nbytes
            self._limits.check(n_bytes=n_bytes)
            if n_waiting >= size:
                cells = pa.chunked_array(waiting)
                yield cells[:size]
                waiting, n_waiting, n_bytes = cells[size:].chunks, n_waiting - size, 0
        if n_read != self.n_rows:
            raise InvalidInputError("The Parquet file is damaged; write it again.")
        if n_waiting:
            yield pa.chunked_array(waiting)

    def _compact(self, cells: pa.Array) -> pa.Array:
        """Return cells without the rest of their row group's dictionary."""
        cells.validate(full=True)
        if pa.types.is_dictionary(cells.type):
            return _trimmed(cells)
        self._limits.check(n_bytes=typed_size(pa.table([cells], ["cells"])))
        return decoded(pa.chunked_array([cells])).combine_chunks()

    def _put(self, cells: pa.ChunkedArray) -> int:
        # Copy the cells, because pickling a slice would write the whole underlying array.
        is_coded = pa.types.is_dictionary(cells.type)
        own = _each_trimmed(cells) if is_coded else pa.concat_arrays(cells.chunks)
        with spooling():
            place = self._spool.tell()
            pickle.dump(own, self._spool, 5)
            self._spool.flush()
        return place

    def _get(self, place: int) -> pa.ChunkedArray:
        self._spool.seek(place)
        return pickle.load(self._spool)

    def _tables(self) -> Iterator[tuple[int, pa.Table]]:
        for i, places in enumerate(zip(*self._offsets, strict=True)):
            yield i * self._piece_rows, pa.table(list(map(self._get, places)), self.names)

    def _n_pieces(self, table: pa.Table) -> int:
        """Return how many pieces `table` needs. Decoded strings can exceed the footer's size."""
        return max(1, round(typed_size(table) / self._piece_bytes))

    def pieces(self) -> Iterator[tuple[int, Cells]]:
        """Yield each piece with the number of rows before it."""
        for start, table in self._tables():
            rows, step = range(start, start + len(table)), -(-len(table) // self._n_pieces(table))
            for first in range(0, len(table), step):
                yield rows[first], self._cells(table.slice(first, step), rows[first:])
            del table

    def sample(self) -> Cells:
        """Return about one piece of rows, drawn at random from evenly spaced parts of the file."""
        stride = -(-self.n_rows // self._piece_rows)
        starts = np.arange(0, self.n_rows, stride)
        rows = np.random.RandomState(0).randint(starts, np.minimum(starts + stride, self.n_rows))
        with reading_as("parquet"):
            parts = [
                _taken(table, rows[(start <= rows) & (rows < start + len(table))] - start)
                for start, table in self._tables()
            ]
            step = self._n_pieces(table := pa.concat_tables(parts))
            return self._cells(_taken(table, np.arange(0, len(table), step)), rows[::step])

    def _cells(self, table: pa.Table, rows: Sequence[int] | Ints) -> Cells:
        """Decode `table`. `rows` are its row positions in the file, for error messages."""
        with reading_as("parquet"):
            columns = table_cells(table.replace_schema_metadata(self._notes), self._limits).columns
        return Cells(tuple(raw.derive(raw.values, lambda i: int(rows[i])) for raw in columns))


def _trimmed(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    used = cells.indices.unique().drop_null()
    indices = pc.index_in(cells.indices, value_set=used).cast(cells.indices.type)
    ordered = cells.type.ordered
    return pa.DictionaryArray.from_arrays(indices, cells.dictionary.take(used), ordered=ordered)


def _each_trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_dictionary(cells.type):
        return cells
    return pa.chunked_array(map(_trimmed, cells.chunks), cells.type)


def _taken(table: pa.Table, rows: Ints) -> pa.Table:
    return pa.table(list(map(_each_trimmed, table.take(rows).columns)), table.column_names)
