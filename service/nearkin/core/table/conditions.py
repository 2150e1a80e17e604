"""The JSON form of a filter."""

from collections.abc import Iterator, Mapping
from typing import Any


def conditions_of(where: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield (column, operator, operand). An operand that is a dict names a cell of the query."""
    for column, given in where.items():
        has_operators = isinstance(given, dict) and given.keys() != {"query"}
        for operator, operand in given.items() if has_operators else [("eq", given)]:
            yield column, operator, operand
