"""A dataset as bytes: a JSON header, its Arrow types, and chunks of rows as Arrow streams.

Chunk i holds the rows numbered from i × chunk_rows up to the next chunk, so a write replaces only
the chunks that its rows fall in. The header lists the segments, so that a dataset comes back laid
out as it was and sums over it round as they did.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.notices import Notice
from nearkin.core.table.block import Block
from nearkin.core.table.schema import Column, Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Lineage, Table
from nearkin.store.records import Dataset

# An append rewrites the last chunk, which at this size takes about as long as the commit.
_CHUNK_BYTES = 2**19
_MAX_CHUNK_ROWS = 8192

ReadChunks = Callable[[int, int], Iterable[bytes]]


def choose_chunk_rows(table: Table) -> int:
    return max(1, min(_CHUNK_BYTES * table.n_rows // table.nbytes, _MAX_CHUNK_ROWS))


def write_header(dataset: Dataset) -> tuple[bytes, bytes]:
    """Return the header and the columns' Arrow types."""
    table = dataset.table
    header = {
        "task": table.schema.task,
        "columns": [[column.name, column.type, column.width] for column in table.schema.columns],
        "next_row": table.next_row,
        "chunk_rows": dataset.chunk_rows,
        "segments": [
            [int(segment.rows[0]), int(segment.rows[-1]), len(segment), born]
            for segment, born in zip(table.segments, dataset.born, strict=True)
        ],
        "warnings": [asdict(notice) for notice in dataset.notices],
    }
    types = pa.schema([("", column.dtype) for column in table.schema.columns])
    return orjson.dumps(header), types.serialize().to_pybytes()


def write_chunks(dataset: Dataset, rows: Ints) -> Iterator[tuple[int, bytes | None]]:
    """Yield each chunk that one of the numbers `rows` falls in, as None if it is now empty."""
    table, size = dataset.table, dataset.chunk_rows
    for chunk in np.unique(rows // size).tolist():
        start, stop = np.searchsorted(table.rows, [chunk * size, (chunk + 1) * size]).tolist()
        yield chunk, _to_bytes(table.slice(start, stop)) if start < stop else None


def _to_bytes(segment: Segment) -> bytes:
    numbers = segment.block.numbers
    offsets = np.arange(len(numbers) + 1) * numbers.shape[1]
    arrays = [pa.array(segment.rows), pa.LargeListArray.from_arrays(offsets, numbers.ravel())]
    arrays += [segment.block.others[name] for name in _other_names(segment.schema)]
    batch = pa.RecordBatch.from_arrays(arrays, [str(i) for i in range(len(arrays))])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue().to_pybytes())


def _other_names(schema: Schema) -> list[str]:
    return [column.name for column in schema.columns if column.name not in schema.spans]


def read_dataset(
    name: str,
    version: int,
    created: int,
    header_bytes: bytes,
    types: bytes,
    read_chunks: ReadChunks,
    earlier: Dataset | None,
) -> Dataset:
    """Rebuild a dataset, sharing the segments of an `earlier` version that have not changed."""
    header = orjson.loads(header_bytes)
    schema, lineage, known = _read_schema(header, types), Lineage(), {}
    if earlier is not None and earlier.created == created:
        schema, lineage = earlier.table.schema, earlier.table.lineage
        pairs = zip(earlier.table.segments, earlier.born, strict=True)
        known = {(int(segment.rows[0]), born): segment for segment, born in pairs}
    size = header["chunk_rows"]
    segments = tuple(
        known.get((first, born))
        or _read_segment(schema, first, last, count, read_chunks(first // size, last // size))
        for first, last, count, born in header["segments"]
    )
    notices = tuple(
        Notice(w["code"], w["message"], w["rows"] and tuple(w["rows"])) for w in header["warnings"]
    )
    table = Table(schema, segments, header["next_row"], lineage)
    born = tuple(entry[3] for entry in header["segments"])
    return Dataset(name, version, created, table, born, size, notices)


def _read_schema(header: dict[str, Any], types: bytes) -> Schema:
    dtypes = pa.ipc.read_schema(pa.py_buffer(types)).types
    columns = zip(header["columns"], dtypes, strict=True)
    return Schema(
        tuple(Column(name, kind, dtype, width) for (name, kind, width), dtype in columns),
        header["task"],
    )


def _read_segment(
    schema: Schema, first: int, last: int, count: int, chunks: Iterable[bytes]
) -> Segment:
    rows, numbers = np.empty(count, np.int64), np.empty((count, schema.width))
    parts: dict[str, list[pa.Array]] = {name: [] for name in _other_names(schema)}
    filled = 0
    for chunk in chunks:
        batch = pa.ipc.open_stream(chunk).read_next_batch()
        start, stop = np.searchsorted(batch.column(0).to_numpy(), [first, last + 1]).tolist()
        numbered, cells, *others = batch.slice(start, stop - start).columns
        own = slice(filled, filled + stop - start)
        rows[own] = numbered.to_numpy()
        numbers[own] = cells.flatten().to_numpy().reshape(stop - start, schema.width)
        for part, column in zip(parts.values(), others, strict=True):
            part.append(pa.concat_arrays([column]))  # A copy, which lets the chunk go.
        filled = own.stop
    if filled != count:
        raise ValueError(f"rows {first} to {last} should be {count} but are {filled}")
    joined = {name: pa.concat_arrays(part) for name, part in parts.items()}
    return Segment(schema, rows, Block(numbers, joined))
