"""Tables to CSV, Parquet or Arrow, a piece at a time."""

import io
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from nearkin.core.ingest.cells import STRING, is_list, is_number, is_string, one_array
from nearkin.core.ingest.ignored import as_text
from nearkin.formats.formulas import escape_formulas

_PIECE_BYTES = 1 << 24


def write_file(
    tables: Iterable[pa.Table], format: Literal["csv", "parquet", "arrow"]
) -> Generator[bytes, None, None]:
    """Yield the file of one or more tables of one schema. Arrow is the IPC stream format."""
    pieces: Iterator[pa.Table] = chain.from_iterable(map(_pieces, tables))
    if format == "csv":
        pieces = map(_for_csv, pieces)
    first, sink = next(pieces), io.BytesIO()
    parquet = partial(pq.ParquetWriter, write_page_checksum=True)
    writers = {"csv": csv.CSVWriter, "parquet": parquet, "arrow": pa.ipc.new_stream}
    with writers[format](sink, first.schema) as writer:
        for piece in chain([first], pieces):
            writer.write_table(piece)
            yield from _drain(sink)
    yield from _drain(sink)


def _drain(sink: io.BytesIO) -> Iterator[bytes]:
    """Yield what was written since the last call. pyarrow counts file offsets itself."""
    if data := sink.getvalue():
        sink.seek(0)
        sink.truncate()
        yield data


def _pieces(table: pa.Table) -> Iterator[pa.Table]:
    step = max(1, _PIECE_BYTES * table.num_rows // max(table.nbytes, 1))
    return (table.slice(start, step) for start in range(0, max(table.num_rows, 1), step))


def _for_csv(table: pa.Table) -> pa.Table:
    names = escape_formulas(pa.array(table.column_names, STRING)).to_pylist()
    return pa.Table.from_arrays([_csv_cells(values) for values in table.columns], names)


def _csv_cells(values: pa.ChunkedArray) -> pa.ChunkedArray:
    dtype = values.type
    if is_number(dtype) or pa.types.is_boolean(dtype):
        return values
    if is_list(dtype) and is_number(dtype.value_type):
        return _bracketed(one_array(values.cast(pa.large_list(STRING))))
    return escape_formulas(values.cast(STRING) if is_string(dtype) else as_text(values))


def _bracketed(lists: pa.Array) -> pa.Array:
    """Write lists of numbers, which are given as strings, as `[1,2.5,null]`."""
    start, comma, end, nothing = (pa.scalar(text, STRING) for text in ("[", ",", "]", ""))
    whole = pa.LargeListArray.from_arrays(lists.offsets, pc.fill_null(lists.values, "null"))
    text = pc.binary_join_element_wise(start, pc.binary_join(whole, comma), end, nothing)
    return pc.if_else(pc.is_null(lists), pa.scalar(None, STRING), text)
