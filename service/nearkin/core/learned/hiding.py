"""Copies of rows with some cells hidden, from which a model learns what to make of any gaps."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Hashes, Ints
from nearkin.core.table.block import Block
from nearkin.core.table.segment import Segment, join_segments
from nearkin.core.table.table import Table

# Without a score a gap counts as the mean, so with copies one is learned from as few rows as this.
FEWEST_COPIED = 15
_MOST_TIMES, _ENOUGH_ROWS = 5, 10_000


def size_with_copies(n_rows: int) -> int:
    """At least a fifth are copies."""
    return max(min(_MOST_TIMES * n_rows, _ENOUGH_ROWS), n_rows + n_rows // 4 + 1)


def spread_over(n_rows: int, count: int) -> Ints:
    """Return `count` ascending positions, which take each row about equally often."""
    return np.arange(count) * n_rows // count


def hidden(rows: Segment, names: Sequence[str], seed: int) -> Segment:
    """Hide a share of each row's cells in the columns `names`. Small shares are the commonest.

    An embedded column is both a text and a vector, which is 0 where the text is missing.
    """
    numbers, others = rows.block.numbers.copy(), dict(rows.block.others)
    shares = (rng := np.random.default_rng(seed)).random(len(rows)) ** 2
    for name in names:
        is_hidden = rng.random(len(rows)) < shares
        if name in rows.schema.spans:
            numbers[is_hidden, rows.schema.spans[name]] = 0 if name in others else np.nan
        if name in others:
            others[name] = pc.if_else(is_hidden, pa.scalar(None, others[name].type), others[name])
    return Segment(rows.schema, rows.rows, Block(numbers, others))


def with_copies(
    sample: Table, keys: Hashes, names: Sequence[str], size: int
) -> tuple[Table, Hashes]:
    """Fill a table of one segment up to `size` rows. A copy has its row's key, and so its fold."""
    rows, own = sample.local[0], spread_over(sample.n_rows, size - sample.n_rows)
    rows = join_segments([rows, hidden(rows.take(own), names, 0)])
    return Table(sample.schema, (rows,), size), np.append(keys, keys[own])
