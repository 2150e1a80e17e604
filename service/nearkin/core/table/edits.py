"""New versions of a table, which share the segments that did not change."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Ints
from nearkin.core.table.block import Block
from nearkin.core.table.precision import narrowed
from nearkin.core.table.schema import Schema
from nearkin.core.table.segment import Segment, join_segments, least_row_bytes
from nearkin.core.table.table import Part, Table
from nearkin.core.work import Work
from nearkin.errors import InvalidInputError, quote

# Large enough for one tree to prune well, small enough to copy when one of its rows is deleted.
SEGMENT_BYTES = 256 * 2**20
# The limit on input numbers. It keeps the difference of any two of them finite.
LARGEST_NUMBER = 1e300


@dataclass(frozen=True)
class Layout:
    """The size limits of a segment, and a `load` function that gets the rows of one to edit.

    `max_bytes` counts every number as a float64. So an edit can widen a segment within the limit,
    and the boundaries, which decide how sums are rounded, do not depend on how numbers are held.
    """

    max_rows: int = sys.maxsize
    max_bytes: int = SEGMENT_BYTES
    load: Callable[[Part], Segment] = lambda part: cast(Segment, part)

    def most_rows(self, schema: Schema) -> int:
        """Return an upper bound on the number of rows in a segment."""
        return min(self.max_rows, self.max_bytes // least_row_bytes(schema, 8) + 1)

    def lengths(self, n_rows: int, widened_bytes: int) -> list[int]:
        """Return the lengths of the nearly equal segments that some rows are cut into."""
        count = min(max(-(-widened_bytes // self.max_bytes), -(-n_rows // self.max_rows)), n_rows)
        return [(n_rows + count - 1 - i) // count for i in range(count)] or [0]


LOCAL = Layout()


def new_table(schema: Schema, block: Block, layout: Layout = LOCAL) -> Table:
    return table_of(schema, _cut(block, layout))


def table_of(schema: Schema, blocks: Iterable[Block], work: Work | None = None) -> Table:
    """Return a table with a segment for each block, whose numbers must be writable."""
    segments = _segments(schema, blocks, 0)

    def check(segment: Segment) -> None:
        with np.errstate(all="ignore"):  # The summary is needed anyway, and spares another pass.
            largest = np.abs([segment.summary.low, segment.summary.high]).max(initial=0)
        if largest > LARGEST_NUMBER:
            check_sizes(schema, segment.block, segment.first)

    (work or Work()).map(check, segments)
    return Table(schema, tuple(segments), segments[-1].last + 1)


def append_rows(table: Table, block: Block, layout: Layout = LOCAL) -> Table:
    segments = [*table.segments, *_segments(table.schema, _cut(block, layout), table.next_row)]
    return replace(table, segments=_compact(segments, layout), next_row=table.next_row + len(block))


def replace_rows(
    table: Table, rows: Ints, block: Block, layout: Layout, kept: Mapping[str, Bools]
) -> Table:
    """Return the table with `block` in place of the rows with the ascending numbers `rows`.

    For some columns, `kept` says which of those rows keep the cell that they have.
    """
    segments, spans = list(table.segments), table.schema.spans
    for i, own in rows_by_segment(table, rows):
        old, new = layout.load(segments[i]), block.take(own)
        at, numbers, others = np.searchsorted(old.rows, rows[own]), old.block.numbers, {}
        changes = {c.name: ~kept[c.name][own] for c in table.schema.columns if c.name in kept}
        if any(name not in changes or changes[name].any() for name in spans):
            numbers = numbers.astype(np.result_type(numbers, narrowed(new.numbers)))
            numbers[at] = new.numbers
            for name in changes.keys() & spans.keys():
                stays = at[~changes[name]]
                numbers[stays, spans[name]] = old.block.numbers[stays, spans[name]]
        for name, cells in old.block.others.items():
            changed, source = (
                np.arange(len(own))[changes.get(name, slice(None))],
                np.arange(len(old)),
            )
            source[at[changed]] = len(old) + changed
            others[name] = (
                pa.concat_arrays([cells, new.others[name]]).take(source) if len(changed) else cells
            )
        segments[i] = Segment(old.schema, old.rows, Block(numbers, others).narrowed())
    return replace(table, segments=tuple(segments))


def delete_rows(table: Table, rows: Ints, layout: Layout = LOCAL) -> Table:
    """Return the table without the rows with the distinct, ascending numbers `rows`."""
    if len(rows) == table.n_rows:
        raise InvalidInputError("A dataset needs at least one row; delete the dataset instead.")
    segments = list(table.segments)
    for i, own in rows_by_segment(table, rows):
        old = layout.load(segments[i])
        kept = old.take(np.delete(np.arange(len(old)), np.searchsorted(old.rows, rows[own])))
        segments[i] = Segment(old.schema, kept.rows, kept.block.narrowed())
    return replace(table, segments=tuple(segment for segment in segments if len(segment)))


def rows_by_segment(table: Table, rows: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield (segment index, indices into `rows`) for the ascending row numbers `rows`."""
    cuts = np.searchsorted(rows, [*(part.first for part in table.segments), table.next_row])
    for i in np.flatnonzero(np.diff(cuts)).tolist():
        yield i, np.arange(cuts[i], cuts[i + 1])


def find_rows(table: Table, name: str | None, keys: pa.Array) -> Ints:
    """Return the number of the row that has each of the distinct `keys`, or −1.

    The keys are values of the column `name`, or row numbers if `name` is None. The column is cast
    to the type of the keys.
    """
    rows = np.full(len(keys), -1)
    for which, numbers in table.map(_find, name, keys):
        rows[which] = numbers
    return rows


def _find(segment: Segment, name: str | None, keys: pa.Array) -> tuple[Ints, Ints]:
    cells = pa.array(segment.rows) if name is None else segment.column(name).cast(keys.type)
    found = pc.index_in(cells, value_set=keys)
    if found.null_count == len(found):
        return segment.rows[:0], segment.rows[:0]
    return found.drop_null().to_numpy(), segment.rows[np.flatnonzero(found.is_valid())]


def check_sizes(schema: Schema, block: Block, first_row: int = 0) -> None:
    cells = block.numbers.ravel()
    largest = max(np.fmax.reduce(cells, initial=0), -np.fmin.reduce(cells, initial=0))
    if float(largest) > LARGEST_NUMBER:
        row, j = np.argwhere(np.abs(block.numbers) > LARGEST_NUMBER)[0]
        name = next(name for name, span in schema.spans.items() if j < span.stop)
        raise InvalidInputError(
            f"Column {quote(name)} has {block.numbers[row, j]:g} in row {first_row + row}, but "
            f"numbers go up to {LARGEST_NUMBER:g} in size; use larger units, or leave a missing "
            "cell empty.",
            columns=[name],
            rows=[first_row + row],
        )


def _cut(block: Block, layout: Layout) -> Iterator[Block]:
    stops = np.cumsum(layout.lengths(len(block), block.widened_bytes))
    if len(stops) == 1:
        # Kernels are compiled for writable, contiguous arrays only.
        yield Block(np.require(narrowed(block.numbers), None, ["C", "W"]), block.others)
        return
    # Each part is a copy, because a view would keep the whole block in memory.
    for positions in np.split(np.arange(len(block)), stops[:-1]):
        yield block.take(positions).narrowed()


def _segments(schema: Schema, blocks: Iterable[Block], next_row: int) -> list[Segment]:
    segments = []
    for block in blocks:
        segments.append(Segment(schema, np.arange(next_row, next_row + len(block)), block))
        next_row += len(block)
    return segments


def _compact(segments: list[Part], layout: Layout) -> tuple[Part, ...]:
    """Join the last segments while their sizes are similar, so only O(log n) small ones remain."""
    first, n_rows, n_bytes = len(segments) - 1, len(segments[-1]), segments[-1].widened_bytes
    while first and len(earlier := segments[first - 1]) <= 2 * n_rows:
        n_rows, n_bytes = n_rows + len(earlier), n_bytes + earlier.widened_bytes
        if n_bytes > layout.max_bytes or n_rows > layout.max_rows:
            break
        first -= 1
    if first == len(segments) - 1:
        return tuple(segments)
    return (*segments[:first], join_segments(list(map(layout.load, segments[first:]))))
