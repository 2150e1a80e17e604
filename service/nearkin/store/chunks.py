"""A dataset as bytes: a JSON header, its Arrow types, and chunks of rows as Arrow streams.

Chunk i holds the rows numbered from i × chunk_rows up to the next chunk, so a write replaces only
the chunks that its rows fall in. The header lists the segments, so a reloaded dataset has the same
layout, and sums over it are rounded in the same way.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.table.block import Block
from nearkin.core.table.schema import Column, Embedder, Schema
from nearkin.core.table.segment import Segment, join_segments
from nearkin.core.table.shard import Shard, StoredRows
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.store.records import Dataset

# An append rewrites the last chunk, which at this size takes about as long as the commit.
_CHUNK_BYTES = 2**19
_MAX_CHUNK_ROWS = 8192

# Takes a first and a last row number, and returns the chunks that hold those rows.
ReadChunks = Callable[[int, int], Iterable[bytes]]


class Extent(NamedTuple):
    """A segment's first and last row number, its row count, and the version that wrote it."""

    first: int
    last: int
    n_rows: int
    written_version: int


@dataclass(frozen=True, eq=False)
class Header:
    schema: Schema
    next_row: int
    chunk_rows: int
    extents: list[Extent]
    warnings: tuple[ApiWarning, ...]
    edited: int


def choose_chunk_rows(table: Table) -> int:
    return min(table.rows_within(_CHUNK_BYTES), _MAX_CHUNK_ROWS)


def extents_of(dataset: Dataset) -> list[Extent]:
    pairs = zip(dataset.table.segments, dataset.written_versions, strict=True)
    return [Extent(part.first, part.last, len(part), version) for part, version in pairs]


def shard_extent(shard: Shard) -> Extent:
    assert isinstance(shard.source, StoredRows)
    return Extent(shard.first, shard.last, shard.count, shard.source.written_version)


def write_header(dataset: Dataset) -> tuple[bytes, bytes]:
    """Return the header and the columns' Arrow types."""
    table = dataset.table
    header = {
        "task": table.schema.task,
        "columns": [[column.name, column.type, column.width] for column in table.schema.columns],
        "embedders": {name: list(embedder) for name, embedder in table.schema.embedders.items()},
        "next_row": table.next_row,
        "chunk_rows": dataset.chunk_rows,
        "segments": list(map(list, extents_of(dataset))),
        "warnings": [asdict(warning) for warning in dataset.warnings],
        "edited": dataset.edited,
        "missing": table.schema.markers,
    }
    types = pa.schema([("", column.dtype) for column in table.schema.columns])
    return orjson.dumps(header), types.serialize().to_pybytes()


def read_header(content: bytes, types: bytes, version: int) -> Header:
    header = orjson.loads(content)
    pairs = zip(header["columns"], pa.ipc.read_schema(pa.py_buffer(types)).types, strict=True)
    embedders = {name: Embedder(*entry) for name, entry in header.get("embedders", {}).items()}
    columns = tuple(
        Column(name, kind, dtype, width, embedders.get(name))
        for (name, kind, width), dtype in pairs
    )
    warnings = tuple(
        ApiWarning(w["code"], w["message"], w["rows"] and tuple(w["rows"]))
        for w in header["warnings"]
    )
    markers = header.get("missing")
    return Header(
        Schema(columns, header["task"], None if markers is None else tuple(markers)),
        header["next_row"],
        header["chunk_rows"],
        [Extent(*entry) for entry in header["segments"]],
        warnings,
        header.get("edited", version),  # If absent, assume that the last write was an edit.
    )


def write_chunks(
    dataset: Dataset, rows: Ints, read_chunks: ReadChunks
) -> Iterator[tuple[int, bytes | None]]:
    """Yield (index, bytes) for each chunk that holds one of `rows`, with None if it is now empty.

    A shard's rows are not in memory, so they are copied from the chunk that is already stored.
    """
    schema, parts, size = dataset.table.schema, dataset.table.segments, dataset.chunk_rows
    for chunk in np.unique(rows // size).tolist():
        first, last = chunk * size, (chunk + 1) * size - 1
        start = bisect_left(parts, first, key=attrgetter("last"))
        own = parts[start : bisect_right(parts, last, key=attrgetter("first"))]
        is_held = all(isinstance(part, Segment) for part in own)
        stored = [] if is_held else [_from_bytes(schema, old) for old in read_chunks(first, last)]
        pieces = [
            source.between(max(first, part.first), min(last, part.last))
            for part in own
            for source in ([part] if isinstance(part, Segment) else stored)
        ]
        yield chunk, _to_bytes(join_segments(pieces)) if any(map(len, pieces)) else None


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


def _from_bytes(schema: Schema, chunk: bytes) -> Segment:
    """Return a chunk's rows, as read-only views of it."""
    rows, cells, *others = pa.ipc.open_stream(chunk).read_next_batch().columns
    numbers = cells.flatten().to_numpy().reshape(len(rows), schema.width)
    block = Block(numbers, dict(zip(_other_names(schema), others, strict=True)))
    return Segment(schema, rows.to_numpy(), block)


def _other_names(schema: Schema) -> list[str]:
    return [column.name for column in schema.columns if column.name not in schema.plain.spans]


def read_segment(schema: Schema, extent: Extent, read_chunks: ReadChunks) -> Segment:
    first, last, count, _ = extent
    rows, numbers = np.empty(count, np.int64), np.empty((count, schema.width))
    parts: dict[str, list[pa.Array]] = {name: [] for name in _other_names(schema)}
    filled = 0
    for chunk in read_chunks(first, last):
        found = _from_bytes(schema, chunk)
        wanted = slice(*np.searchsorted(found.rows, [first, last + 1]).tolist())
        own = slice(filled, filled + wanted.stop - wanted.start)
        rows[own], numbers[own] = found.rows[wanted], found.block.numbers[wanted]
        for name, part in parts.items():
            # Copy the slice, so that the chunk can be freed.
            part.append(pa.concat_arrays([found.block.others[name][wanted]]))
        filled = own.stop
    if filled != count:
        raise ValueError(f"rows {first} to {last} should be {count} but are {filled}")
    joined = {name: pa.concat_arrays(part) for name, part in parts.items()}
    return Segment(schema, rows, Block(numbers, joined))


def split_extent(
    schema: Schema, extent: Extent, max_rows: int, read_chunks: ReadChunks
) -> list[Extent]:
    """Split a segment of over `max_rows` rows into equal parts. The stored chunks do not change."""
    first, last, count, written_version = extent
    if count <= max_rows:
        return [extent]
    rows = np.arange(first, last + 1)
    if len(rows) > count:  # Some were deleted.
        found = [_from_bytes(schema, chunk).rows.copy() for chunk in read_chunks(first, last)]
        rows = np.intersect1d(rows, np.concatenate(found), assume_unique=True)
    parts = np.array_split(rows, -(-count // max_rows))
    return [Extent(int(part[0]), int(part[-1]), len(part), written_version) for part in parts]
