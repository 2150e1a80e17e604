"""New versions of a table, which share the segments that did not change."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.table.block import Block, join_blocks
from nearkin.core.table.schema import Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table, join_segments
from nearkin.errors import InvalidInputError, quote

# Large enough for one tree to prune well, small enough to copy when one of its rows is deleted.
SEGMENT_BYTES = 256 * 2**20


# Leaves room for the difference of any two numbers.
LARGEST_NUMBER = 1e300


def new_table(schema: Schema, block: Block) -> Table:
    _check_sizes(schema, block)
    return Table(schema, _cut(schema, block, 0), len(block))


def append_rows(table: Table, block: Block) -> tuple[Table, Ints]:
    """Return the table with `block` appended, and the numbers of the rows written.

    A row whose id is known replaces that row, and keeps its number.
    """
    _check_sizes(table.schema, block)
    segments, written = list(table.segments), []
    if table.schema.id is not None:
        name = table.schema.id.name
        fresh = np.ones(len(block), np.bool_)
        for i, segment in enumerate(segments):
            found = pc.index_in(segment.block.others[name], value_set=block.others[name])
            if found.null_count < len(found):
                old, new = np.flatnonzero(found.is_valid()), found.drop_null().to_numpy()
                segments[i] = _overwrite(segment, old, block.take(new))
                written.append(segment.rows[old])
                fresh[new] = False
        block = block if fresh.all() else block.take(np.flatnonzero(fresh))
    next_row = table.next_row + len(block)
    written.append(np.arange(table.next_row, next_row))
    segments = _compact([*segments, *_cut(table.schema, block, table.next_row)])
    return replace(table, segments=tuple(segments), next_row=next_row), np.concatenate(written)


def delete_rows(table: Table, positions: Ints) -> Table:
    """Return the table without the rows at the distinct, ascending `positions`."""
    if len(positions) == table.n_rows:
        raise InvalidInputError("A dataset needs at least one row; delete the dataset instead.")
    left = {
        segment: segment.take(np.delete(np.arange(len(segment)), own))
        for segment, own in table.locate(positions)
    }
    segments = (left.get(segment, segment) for segment in table.segments)
    return replace(table, segments=tuple(segment for segment in segments if len(segment)))


def _check_sizes(schema: Schema, block: Block) -> None:
    cells = block.numbers.ravel()
    if max(np.fmax.reduce(cells, initial=0), -np.fmin.reduce(cells, initial=0)) > LARGEST_NUMBER:
        row, place = np.argwhere(np.abs(block.numbers) > LARGEST_NUMBER)[0]
        name = next(name for name, span in schema.spans.items() if place < span.stop)
        raise InvalidInputError(
            f"Column {quote(name)} has {block.numbers[row, place]:g} in row {row}, but numbers go "
            f"up to {LARGEST_NUMBER:g} in size; use larger units, or leave a missing cell empty."
        )


def _cut(schema: Schema, block: Block, first_row: int) -> tuple[Segment, ...]:
    if not len(block):
        return ()
    # Kernels are compiled for writable, contiguous arrays only.
    block = replace(block, numbers=np.require(block.numbers, np.float64, ["C", "W"]))
    rows = np.arange(first_row, first_row + len(block))
    count = min(len(block), -(-block.nbytes // SEGMENT_BYTES))
    whole = Segment(schema, rows, block)
    if count <= 1:
        return (whole,)
    # Copies, since a view would keep every row alive for as long as any of them is.
    return tuple(whole.take(part) for part in np.array_split(np.arange(len(block)), count))


def _overwrite(segment: Segment, positions: Ints, block: Block) -> Segment:
    source = np.arange(len(segment))
    source[positions] = len(segment) + np.arange(len(positions))
    return Segment(segment.schema, segment.rows, join_blocks([segment.block, block]).take(source))


def _compact(segments: list[Segment]) -> list[Segment]:
    """Join the last segments while they are of like size, which leaves O(log n) small ones."""
    first, n_rows, n_bytes = len(segments) - 1, len(segments[-1]), segments[-1].nbytes
    while first and len(segments[first - 1]) <= 2 * n_rows:
        n_bytes += segments[first - 1].nbytes
        if n_bytes > SEGMENT_BYTES:
            break
        first -= 1
        n_rows += len(segments[first])
    if first == len(segments) - 1:
        return segments
    return [*segments[:first], join_segments(segments[first:])]
