"""Reading a column as a weight for each row."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.table.ordering import Ordering, rank_cells
from nearkin.core.table.segment import Segment
from nearkin.errors import InvalidInputError, quote

# Within these limits no weighted sum of targets overflows.
_LEAST, _MOST = 1e-100, 1e100
_BYTES_PER_CELL = 160


class RowWeights(Hashable, Protocol):
    """Equal ones give equal weights. They are sent to the workers that hold shards."""

    def of(self, segment: Segment, cache: Cache) -> Floats: ...


class WeightColumn(NamedTuple):
    """The column that the request's `field` names."""

    field: str
    ordering: Ordering

    def of(self, segment: Segment, cache: Cache) -> Floats:
        def build() -> Floats:
            with cache.reserve(_BYTES_PER_CELL * len(segment), f"Reading `{self.field}`"):
                return self._read(segment)

        return cache.get(segment, ("weights", self.ordering), build)

    def _read(self, segment: Segment) -> Floats:
        place = f"The `{self.field}` column {quote(self.ordering.column)}"
        values, ranks = rank_cells(segment.column(self.ordering.column), self.ordering, place)
        weights = np.append(values.astype(np.float64), np.nan)[ranks.astype(np.int64)]
        is_valid = (weights == 0) | ((weights >= _LEAST) & (weights <= _MOST))
        if not is_valid.all():
            first = int(is_valid.argmin())
            found = "no value" if np.isnan(weights[first]) else f"{weights[first]:g}"
            raise InvalidInputError(
                f"{place} has {found} in row {segment.rows[first]}; give every row a weight that "
                "is 0, or between 1e-100 and 1e100."
            )
        return weights


def check_weights(segment: Segment, column: WeightColumn, cache: Cache) -> None:
    """Raise if a weight is invalid. On a shard, the weights stay with the worker."""
    column.of(segment, cache)
