"""Parquet files."""

import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from functools import partial
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.core.ingest import Cells
from nearkin.core.ingest.names import check_names
from nearkin.formats.columnar import table_cells
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.pages import ReadOnce, ReadOnceFile
from nearkin.formats.parquet_footer import read_chunks

_BATCH_VALUES = 1 << 20
# A column is read in several batches, so that it can be freed bit by bit as rows are assembled.
_N_BATCHES, _MIN_BATCH_ROWS = 4, 8000
# The batch size for strings read without a dictionary. Each row may be a copy of one long string.
_PLAIN_ROWS = 128


class ParquetColumns:
    """Reads a Parquet file in batches. `source` is the open file, and `data` its bytes.

    `n_bytes` is the memory to read and convert all of it, according to the footer. Strings are read
    as dictionaries. A dictionary holds a whole row group's strings, so columns whose chunks exceed
    `max_dictionary` bytes are read as plain strings.
    """

    def __init__(
        self, source: Any, data: memoryview, limits: ReadLimits, max_dictionary: int = sys.maxsize
    ) -> None:
        file = pq.ParquetFile(source)
        metadata, self.names = file.metadata, file.schema_arrow.names
        self.notes = file.schema_arrow.metadata
        self.n_rows: int = metadata.num_rows
        limits.check(n_rows=self.n_rows, n_columns=len(self.names))
        check_names(self.names)
        sizes, self._batch_rows, self.column_bytes = _estimate_sizes(data, file, limits)
        self.n_bytes = self.column_bytes.total()
        strings = [index for index, size in sizes.items() if size <= max_dictionary]
        self._plain = sizes.keys() - strings
        self._open = partial(
            pq.ParquetFile,
            metadata=metadata,
            read_dictionary=strings,
            pre_buffer=False,
            buffer_size=2**16,
            page_checksum_verification=True,
        )
        self._file = self._open(source)
        self.fields, self.groups = list(self._file.schema_arrow), range(metadata.num_row_groups)
        self._leaves = defaultdict(list)
        for index, path in enumerate(self._file.reader.column_paths):
            self._leaves[path[0]].append(index)

    def reopened(self, source: Any) -> "ParquetColumns":
        """Return a reader of the same file through another `source`, for use by another thread."""
        other = copy(self)
        other._file = self._open(source)
        return other

    def batches(
        self, name: str, max_rows: int, groups: Iterable[int] | None = None
    ) -> Iterator[pa.Array]:
        """Yield one column's batches. Each open column holds its pages and dictionary in memory."""
        size = min(self._batch_rows, max_rows)
        size = size if self._plain.isdisjoint(self._leaves[name]) else min(size, _PLAIN_ROWS)
        for group in self.groups if groups is None else groups:
            for batch in self._file.reader.iter_batches(size, [group], self._leaves[name], False):
                yield batch.column(0)


def read_parquet(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    file = ParquetColumns(pa.py_buffer(data), data, limits)
    limits.check(n_bytes=file.n_bytes, sizes=file.column_bytes)
    once = ReadOnce(data) if limits.may_destroy and not data.readonly else None
    readers: dict[int, ParquetColumns] = {}
    n_bytes, sizes, lock = 0, Counter[str](), threading.Lock()

    def read(name: str, group: int) -> Iterator[pa.Array]:
        nonlocal n_bytes
        if (thread := threading.get_ident()) not in readers:
            readers[thread] = file.reopened(ReadOnceFile(once) if once else pa.py_buffer(data))
        max_rows = max(_MIN_BATCH_ROWS, file.n_rows // _N_BATCHES)
        for batch in readers[thread].batches(name, max_rows, [group]):
            with lock:
                n_bytes += (size := batch.get_total_buffer_size())
                sizes[name] += size
                limits.check(n_bytes=n_bytes, sizes=sizes)
            yield batch

    parts = iter(limits.work.map(lambda at: list(read(*at)), [*product(file.names, file.groups)]))
    columns = [
        pa.chunked_array([batch for _ in file.groups for batch in next(parts)], field.type)
        for field in file.fields
    ]
    return table_cells(pa.Table.from_arrays(columns, file.names, metadata=file.notes), limits)


def _estimate_sizes(
    data: memoryview, file: pq.ParquetFile, limits: ReadLimits
) -> tuple[dict[int, int], int, Counter[str]]:
    """Return each string column's largest chunk, a safe batch size, and each column's bytes."""
    strings, n_bytes, batch_rows = {}, Counter[str](), _BATCH_VALUES
    metadata, paths = file.metadata, file.reader.column_paths
    for index, chunks in enumerate(read_chunks(data, metadata.num_columns)):
        column = metadata.schema.column(index)
        n_values = sum(chunk.n_values for chunk in chunks)
        sizes = [chunk.n_bytes for chunk in chunks]
        width = {"FIXED_LEN_BYTE_ARRAY": column.length, "FLOAT": 4, "INT32": 4}
        as_read = max(sum(sizes), n_values * width.get(column.physical_type, 8))
        n_bytes[paths[index][0]] += as_read + 8 * n_values
        batch_rows = min(batch_rows, max(_BATCH_VALUES * metadata.num_rows // max(n_values, 1), 1))
        if column.physical_type != "BYTE_ARRAY":
            continue
        if any(chunk.is_delta for chunk in chunks):
            # Each value may repeat most of the one before it, so one can be as long as them all.
            batch_rows = min(batch_rows, max(limits.max_bytes // max(*sizes, 1), 1))
        else:
            strings[index] = max(sizes, default=0)
    return strings, batch_rows, n_bytes
