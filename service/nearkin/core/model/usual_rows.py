"""Turning a few JSON rows straight into points, when nothing about them needs a second look.

Typing, encoding and checking rows column by column takes several numpy and Arrow calls for each
column, which together cost more than a small search. Any row that is not plainly usual is left to
those steps, so they alone produce errors and warnings.
"""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.features.checks import QueryCheck, are_within
from nearkin.core.features.encoding import Encoding
from nearkin.core.ingest.json_queries import FEW_VALUES, in_order
from nearkin.core.table.levels import level_of
from nearkin.errors import InvalidInputError

_NUMBERS = {int, float}
_OTHER_LEVELS = {int, float, bool, type(None)}


class UsualRows:
    """Reads rows whose numbers are all present and in range, and whose levels are all known."""

    def __init__(self, encoding: Encoding, check: QueryCheck) -> None:
        self._schema, self._names = encoding.schema, tuple(encoding.spans)
        self._most_rows = FEW_VALUES // encoding.width
        self._limits = np.array([*map(encoding.from_numbers, check.limits, (-np.inf, np.inf))])
        columns = list(enumerate(encoding.columns))
        self._codes = [
            (j, encoding.categories[c.name].layout) for j, c in columns if c.type == "category"
        ]
        # The last comes first, so that spreading one out does not move the others.
        self._vectors = [(j, c.width) for j, c in reversed(columns) if c.type == "vector"]

    @staticmethod
    def suits(encoding: Encoding) -> bool:
        """Return whether a point is just a row's numbers and the codes of its levels."""
        schema = encoding.schema
        return type(encoding) is Encoding and not (
            encoding.texts or encoding.dates or schema.embedded or schema.markers
        )

    def points(self, rows: Sequence[Any]) -> Floats | None:
        """Return the rows' points, or None if there are many rows or one is unusual."""
        if not 0 < len(rows) <= self._most_rows:
            return None
        coordinates = []
        for row in rows:
            if (own := self._coordinates(row)) is None:
                return None
            coordinates.append(own)
        points = np.array(coordinates, np.float64)
        return points if are_within(points, self._limits) else None

    def _coordinates(self, row: object) -> list[Any] | None:
        """Return None for a cell of the wrong type. An unseen level becomes NaN."""
        try:
            cells: list[Any] = [*in_order(row, self._names, self._schema, "")]
        except InvalidInputError:
            return None
        for j, codes in self._codes:
            if type(cell := cells[j]) is not str:
                if type(cell) not in _OTHER_LEVELS:
                    return None
                cell = level_of(cell)
            cells[j] = codes.get(cell, nan)
        for j, width in self._vectors:
            if type(cells[j]) is not list or len(cells[j]) != width:
                return None
            cells[j : j + 1] = cells[j]
        return cells if _NUMBERS.issuperset(map(type, cells)) else None
