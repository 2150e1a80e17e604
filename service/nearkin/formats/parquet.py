"""Parquet files."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.core.ingest import Cells
from nearkin.core.ingest.names import check_names
from nearkin.formats.columnar import table_cells
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.parquet_footer import read_chunks

_BATCH_VALUES = 1 << 20


def read_parquet(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    """Read in batches, with strings as dictionaries, once the footer shows that the file fits."""
    buffer = pa.py_buffer(data)
    file = pq.ParquetFile(buffer)
    metadata, names = file.metadata, file.schema_arrow.names
    limits.check(n_rows=metadata.num_rows, n_columns=len(names))
    check_names(names)
    strings, batch_rows = _survey(data, metadata, limits)
    file = pq.ParquetFile(
        buffer, metadata=metadata, read_dictionary=strings, pre_buffer=False, buffer_size=1 << 16
    )
    leaves = defaultdict(list)
    for index, path in enumerate(file.reader.column_paths):
        leaves[path[0]].append(index)
    columns, n_bytes = [], 0
    # One column at a time, because each open column holds its own pages and dictionary.
    for field in file.schema_arrow:
        chunks = []
        for group in range(metadata.num_row_groups):
            for batch in file.reader.iter_batches(batch_rows, [group], leaves[field.name], False):
                n_bytes += batch.get_total_buffer_size()
                limits.check(n_bytes=n_bytes)
                chunks += batch.columns
        columns.append(pa.chunked_array(chunks, field.type))
    return table_cells(pa.Table.from_arrays(columns, names), limits)


def _survey(
    data: memoryview, metadata: pq.FileMetaData, limits: ReadLimits
) -> tuple[list[int], int]:
    """Check the stated sizes; return the columns to read as dictionaries, and a safe batch size."""
    strings, n_bytes, batch_rows = [], 0, _BATCH_VALUES
    for index, chunks in enumerate(read_chunks(data, metadata.num_columns)):
        column = metadata.schema.column(index)
        n_values = sum(chunk.n_values for chunk in chunks)
        sizes = [chunk.n_bytes for chunk in chunks]
        width = {"FIXED_LEN_BYTE_ARRAY": column.length, "FLOAT": 4, "INT32": 4}
        n_bytes += max(sum(sizes), n_values * width.get(column.physical_type, 8)) + 8 * n_values
        batch_rows = min(batch_rows, max(_BATCH_VALUES * metadata.num_rows // max(n_values, 1), 1))
        if column.physical_type != "BYTE_ARRAY":
            continue
        if any(chunk.is_delta for chunk in chunks):
            # Each value may repeat most of the one before it, so one can be as long as them all.
            batch_rows = min(batch_rows, max(limits.max_bytes // max(*sizes, 1), 1))
        else:
            strings.append(index)
    limits.check(n_bytes=n_bytes)
    return strings, batch_rows
