"""A dataset as bytes: a JSON header, its Arrow types, each version's outline, and chunks of rows.

Chunk i is an Arrow stream of the rows numbered from i × chunk_rows on, so a write replaces only
the chunks that its rows fall in. The outline lists the segments, so a reloaded version has the
same layout, and sums over it are rounded in the same way.

A chunk's numbers are float32 or float64, as its stream says. Format 1 has only float64.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from nearkin.core.table.block import Block
from nearkin.core.table.precision import Numbers, fits_float32, narrowed
from nearkin.core.table.schema import Column, Embedder, Schema
from nearkin.core.table.segment import Segment, join_segments, least_row_bytes
from nearkin.core.table.shard import Shard, StoredRows
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote
from nearkin.schemas.codes import WARNINGS
from nearkin.store.records import Dataset

# An append rewrites the last chunk, which at this size takes about as long as the commit.
_CHUNK_BYTES = 2**19
MAX_CHUNK_ROWS = 8192

# Takes a first and a last row number, and returns the chunks that hold those rows.
ReadChunks = Callable[[int, int], Iterable[Segment]]


class Extent(NamedTuple):
    """A segment's first and last row number, its row count, and the version that wrote it."""

    first: int
    last: int
    n_rows: int
    written_version: int


@dataclass(frozen=True, eq=False)
class Header:
    """What all versions of a generation share."""

    schema: Schema
    chunk_rows: int
    warnings: tuple[ApiWarning, ...]


class Outline(NamedTuple):
    """What is particular to a version. See `Dataset`."""

    extents: list[Extent]
    edited: int
    purged: int
    origins: tuple[tuple[int, int], ...]
    changes: tuple[int, int] | None = None  # Formats 1 and 2 do not have it.


class MissingRowsError(ValueError):
    """The chunks do not hold as many rows as an extent counts."""


def choose_chunk_rows(table: Table) -> int:
    return min(max(1, _CHUNK_BYTES * table.n_rows // table.nbytes), MAX_CHUNK_ROWS)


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
        "day_orders": {c.name: c.day_order for c in table.schema.columns if c.day_order},
        "units": {c.name: c.unit for c in table.schema.columns if c.unit},
        "markers": {c.name: c.markers for c in table.schema.columns if c.markers},
        "spellings": {c.name: c.spellings for c in table.schema.columns if c.spellings},
        "chunk_rows": dataset.chunk_rows,
        "warnings": [asdict(warning) for warning in dataset.warnings],
        "missing": table.schema.markers,
        "time": table.schema.time,
        "group": table.schema.group,
    }
    types = pa.schema([("", column.dtype) for column in table.schema.columns])
    return orjson.dumps(header), types.serialize().to_pybytes()


def read_header(content: bytes, types: bytes) -> Header:
    header = orjson.loads(content)
    pairs = zip(header["columns"], pa.ipc.read_schema(pa.py_buffer(types)).types, strict=True)
    embedders = {name: Embedder(*entry) for name, entry in header.get("embedders", {}).items()}
    columns = tuple(
        Column(
            name,
            kind,
            dtype,
            width,
            embedders.get(name),
            header.get("day_orders", {}).get(name),
            header.get("units", {}).get(name, ""),
            tuple(header.get("markers", {}).get(name, ())),
            tuple(header.get("spellings", {}).get(name, ())),
        )
        for (name, kind, width), dtype in pairs
    )
    warnings = tuple(_read_warning(entry, columns) for entry in header["warnings"])
    markers = header.get("missing")
    markers = None if markers is None else tuple(markers)
    schema = Schema(columns, header["task"], markers, header.get("time"), header.get("group"))
    return Header(schema, header["chunk_rows"], warnings)


def _read_warning(entry: dict[str, Any], columns: Sequence[Column]) -> ApiWarning:
    code, message = entry["code"] if entry["code"] in WARNINGS else "retired", entry["message"]
    if (names := entry.get("columns")) is None:  # Formats 1 and 2 have them only in the message.
        names = [column.name for column in columns if quote(column.name) in message]
    return ApiWarning(code, message, tuple(entry["rows"] or ()), tuple(names))


def outline_of(dataset: Dataset) -> Outline:
    history = dataset.edited, dataset.purged, dataset.origins, dataset.changes
    return Outline(extents_of(dataset), *history)


def write_outline(outline: Outline) -> bytes:
    return orjson.dumps(outline._asdict(), default=list)


def read_outline(content: bytes) -> Outline:
    found = orjson.loads(content)
    extents, origins = [Extent(*e) for e in found["extents"]], tuple(map(tuple, found["origins"]))
    changes = tuple(found["changes"]) if found.get("changes") else None
    return Outline(extents, found["edited"], found["purged"], origins, changes)


def rows_of_chunk(
    dataset: Dataset, chunk: int, read_stored: Callable[[int], Segment | None]
) -> Segment | None:
    """Return the rows that belong in a chunk, if there are any.

    A shard's rows are not in memory, so they are copied from the chunk that is already stored.
    """
    parts, size = dataset.table.segments, dataset.chunk_rows
    first, last = chunk * size, (chunk + 1) * size - 1
    start = bisect_left(parts, first, key=attrgetter("last"))
    own = parts[start : bisect_right(parts, last, key=attrgetter("first"))]
    stored = None if all(isinstance(part, Segment) for part in own) else read_stored(chunk)
    pieces = [
        source.between(max(first, part.first), min(last, part.last))
        for part in own
        if (source := part if isinstance(part, Segment) else stored)
    ]
    if not any(map(len, pieces)):
        return None
    return pieces[0] if len(pieces) == 1 else join_segments(pieces)


def to_bytes(segment: Segment) -> memoryview:
    numbers = narrowed(segment.block.numbers)
    offsets = np.arange(len(numbers) + 1) * numbers.shape[1]
    arrays = [pa.array(segment.rows), pa.LargeListArray.from_arrays(offsets, numbers.ravel())]
    arrays += [segment.block.others[name] for name in segment.schema.other_names]
    batch = pa.RecordBatch.from_arrays(arrays, [str(i) for i in range(len(arrays))])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue()).cast("B")


def from_bytes(schema: Schema, chunk: bytes) -> Segment:
    """Return a chunk's rows, as read-only views of it."""
    rows, cells, *others = pa.ipc.open_stream(chunk).read_next_batch().columns
    numbers = cells.flatten().to_numpy().reshape(len(rows), schema.width)
    block = Block(numbers, dict(zip(schema.other_names, others, strict=True)))
    return Segment(schema, rows.to_numpy(), block)


def read_segment(
    schema: Schema,
    extent: Extent,
    read_chunks: ReadChunks,
    reserve: Callable[[int], None] = lambda _: None,
) -> Segment:
    """`reserve` is called with the bytes that the segment needs so far, before they are used."""
    first, last, count, _ = extent
    reserve(count * least_row_bytes(schema, 4))
    rows = np.empty(count, np.int64)
    numbers: Numbers = np.empty((count, schema.width), np.float32)
    parts: dict[str, list[pa.Array]] = {name: [] for name in schema.other_names}
    filled = n_bytes = 0
    for found in read_chunks(first, last):
        wanted = slice(*np.searchsorted(found.rows, [first, last + 1]).tolist())
        own = slice(filled, filled + wanted.stop - wanted.start)
        if numbers.itemsize == 4 and not fits_float32(found.block.numbers[wanted]):
            reserve(count * least_row_bytes(schema, 8) + numbers[:filled].nbytes + n_bytes)
            earlier, numbers = numbers[:filled], np.empty(numbers.shape)
            numbers[:filled] = earlier
            del earlier
        rows[own], numbers[own] = found.rows[wanted], found.block.numbers[wanted]
        for name, part in parts.items():
            # Copy the slice, so that the chunk can be freed.
            part.append(pa.concat_arrays([found.block.others[name][wanted]]))
            n_bytes += part[-1].nbytes
        reserve(count * least_row_bytes(schema, numbers.itemsize) + 2 * n_bytes)
        filled = own.stop
    if filled != count:
        raise MissingRowsError(f"rows {first} to {last} should be {count} but are {filled}")
    joined = {name: pa.concat_arrays(part) for name, part in parts.items()}
    return Segment(schema, rows, Block(numbers, joined))


def split_extent(extent: Extent, max_rows: int, read_chunks: ReadChunks) -> list[Extent]:
    """Split a segment of over `max_rows` rows into equal parts. The stored chunks do not change."""
    first, last, count, written_version = extent
    if count <= max_rows:
        return [extent]
    rows = np.arange(first, last + 1)
    if len(rows) > count:  # Some were deleted.
        found = [chunk.rows.copy() for chunk in read_chunks(first, last)]
        rows = np.intersect1d(rows, np.concatenate(found), assume_unique=True)
    parts = np.array_split(rows, -(-count // max_rows))
    return [Extent(int(part[0]), int(part[-1]), len(part), written_version) for part in parts]
