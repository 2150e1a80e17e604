"""Typed cells for some rows of a dataset, or for queries."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.table.precision import Numbers, narrowed


class Listed(Mapping[str, pa.Array]):
    """Columns of strings, held as Python rows. `places` has each column's index in a row.

    For a few queries, making an Arrow array of each column takes longer than predicting them.
    """

    def __init__(self, places: Mapping[str, int], rows: list[list[str | None]]) -> None:
        self.places, self.rows = places, rows
        self._arrays: dict[str, pa.Array] = {}

    def __getitem__(self, name: str) -> pa.Array:
        if name not in self._arrays:
            j = self.places[name]
            self._arrays[name] = pa.array([row[j] for row in self.rows], pa.large_string())
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def nbytes(self) -> int:
        """What the columns take as Arrow arrays, if they are ASCII."""
        return sum(8 * len(row) + len("".join(filter(None, row))) for row in self.rows)


@dataclass(frozen=True, eq=False)
class Block:
    """Rows whose columns follow a `Schema`.

    `numbers` is C-contiguous, (n_rows, schema.width), with NaN for a missing cell and never an
    infinity. `others` holds every other column as one `pa.Array` of its `dtype`, with null for a
    missing cell. Queries need to hold only their features.

    The `numbers` of queries are float64. Those of stored rows may be float32: see `precision.py`.
    """

    numbers: Numbers
    others: Mapping[str, pa.Array]

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def nbytes(self) -> int:
        if isinstance(self.others, Listed):
            return self.numbers.nbytes + self.others.nbytes
        return int(self.numbers.nbytes + sum(cells.nbytes for cells in self.others.values()))

    @property
    def kind(self) -> Hashable:
        """Blocks of one kind can be joined."""
        if isinstance(self.others, Listed):
            return self.numbers.shape[1], *self.others
        return self.numbers.shape[1], *((name, cells.type) for name, cells in self.others.items())

    @property
    def widened_bytes(self) -> int:
        """The bytes that the block takes if its numbers are float64."""
        return self.nbytes + (8 - self.numbers.itemsize) * self.numbers.size

    def narrowed(self) -> "Block":
        return Block(narrowed(self.numbers), self.others)

    def take(self, positions: Ints) -> "Block":
        """Return a copy of the rows at `positions`."""
        if isinstance(listed := self.others, Listed):
            rows = [listed.rows[i] for i in positions.tolist()]
            return Block(self.numbers[positions], Listed(listed.places, rows))
        others = {name: cells.take(positions) for name, cells in self.others.items()}
        return Block(self.numbers[positions], others)


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Return the rows of one or more blocks, in order."""
    if len(blocks) == 1:
        return blocks[0]
    numbers, first = np.concatenate([block.numbers for block in blocks]), blocks[0].others
    listed = [block.others for block in blocks if isinstance(block.others, Listed)]
    if len(listed) == len(blocks) and all(own.places == listed[0].places for own in listed):
        return Block(numbers, Listed(listed[0].places, [row for own in listed for row in own.rows]))
    others = {name: pa.concat_arrays([block.others[name] for block in blocks]) for name in first}
    return Block(numbers, others)
