"""Typing a few JSON queries row by row.

Typing them column by column takes several numpy and Arrow calls for each column, which together
cost more than a prediction. A row with a fault, or with a cell that is spelled in an unusual way,
is left to `queries_from_json`, so that alone produces errors.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from operator import call
from time import time
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.ingest.cells import RawColumn
from nearkin.core.ingest.dates import names_birth
from nearkin.core.ingest.json_queries import in_order
from nearkin.core.ingest.markers import blank_marked
from nearkin.core.ingest.matching import HasLevel, meant_level, query_text
from nearkin.core.table.block import Block, Listed
from nearkin.core.table.dates import microseconds
from nearkin.core.table.levels import Level, level_of
from nearkin.core.table.schema import NUMERIC_TYPES, Column, Schema
from nearkin.errors import InvalidInputError

_NUMBERS = {int, float, type(None)}
_LEVELS = {*_NUMBERS, str, bool}
_MOST_ROWS, _MOST_VALUES = 64, 2**12


class _Levels(dict[object, Level]):
    """The level that each cell means. It remembers the strings that are stored levels."""

    def __init__(self, column: Column, raw: RawColumn, has_level: HasLevel) -> None:
        super().__init__({None: None})
        self._column, self._raw, self._has_level = column, raw, has_level

    def __missing__(self, cell: object) -> Level:
        if type(cell) not in _LEVELS:
            raise TypeError
        if (level := level_of(cell)) in self:
            return self[level]
        assert level is not None
        if self._has_level(self._column.name, level):
            return self.setdefault(level, level)
        return meant_level(level, self._raw, self._column.dtype)


def _text(raw: RawColumn, cell: object) -> Level:
    if not (cell is None or isinstance(cell, str)):
        raise TypeError
    return query_text(cell, raw)


def _date(column: Column, raw: RawColumn, cell: object) -> Level:
    if cell is None:
        return None
    if not isinstance(cell, str) or cell.strip().lower() in raw.missing:
        raise TypeError
    if microseconds(cell.strip(), column.day_order) > 1e6 * time() and names_birth(column.name):
        raise TypeError
    return cell


class FewQueries:
    """Reads rows that have the features `names` of a schema."""

    def __init__(self, schema: Schema, names: tuple[str, ...], has_level: HasLevel) -> None:
        self._schema, self._names = schema, names
        columns = [schema.by_name[name] for name in names]
        self._is_numeric = [column.type in NUMERIC_TYPES for column in columns]
        self._is_other = [not own for own in self._is_numeric]
        numeric, others = (list(compress(columns, m)) for m in (self._is_numeric, self._is_other))
        spans = [schema.spans[column.name] for column in numeric]
        places = [i for span in spans for i in range(span.start, span.stop)]
        self._in_block = None if places == [*range(schema.width)] else np.array(places, np.int64)
        # The last comes first, so that spreading one out does not move the others.
        self._vectors = [(j, c.width) for j, c in enumerate(numeric) if c.type == "vector"][::-1]
        self._most_rows = min(_MOST_ROWS, _MOST_VALUES // (len(places) + len(others)) + 1)
        self._places = {column.name: j for j, column in enumerate(others)}
        raw = RawColumn("", pa.nulls(0), markers=schema.markers)
        self._readers: list[Callable[[Any], Level]] = [
            _Levels(column, raw, has_level).__getitem__
            if column.type == "category"
            else partial(_text, raw)
            if column.type == "text"
            else partial(_date, column, raw)
            for column in others
        ]

    def read(self, rows: Sequence[Any]) -> Block | None:
        """Return what `queries_from_json` would, or None if the rows are many or one is unusual."""
        if not 0 < len(rows) <= self._most_rows:
            return None
        numbers, others, schema = [], [], self._schema
        try:
            for row in rows:
                cells = in_order(row, self._names, schema, "")
                numbers.append(self._numbers(cells))
                others.append(list(map(call, self._readers, compress(cells, self._is_other))))
        except (TypeError, ValueError, InvalidInputError):
            return None
        matrix = np.array(numbers, np.float64)
        if self._in_block is not None:
            sent, matrix = matrix, np.full((len(rows), schema.width), np.nan)
            matrix[:, self._in_block] = sent
        matrix = blank_marked(matrix, schema) if schema.markers else matrix
        return Block(matrix, Listed(self._places, others))

    def _numbers(self, cells: list[Any]) -> list[Any]:
        numbers = list(compress(cells, self._is_numeric))
        for j, width in self._vectors:
            if type(numbers[j]) is not list or len(numbers[j]) != width:
                raise TypeError
            numbers[j : j + 1] = numbers[j]
        if not _NUMBERS.issuperset(map(type, numbers)):
            raise TypeError
        return numbers
