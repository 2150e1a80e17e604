"""`where`, which selects rows by conditions on their cells."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema

from nearkin.core.table.conditions import conditions_of
from nearkin.errors import listing, quote

MAX_CONDITIONS, MAX_LISTED_VALUES = 64, 100_000
_COMPARISONS, _LISTS = ("eq", "ne", "lt", "lte", "gt", "gte"), ("in", "not_in")


def _is_value(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return -(2**63) <= value < 2**64 if isinstance(value, int) else isinstance(value, str | None)


def _fault(operator: str, operand: Any) -> str | None:
    if operator in _LISTS:
        if not isinstance(operand, list) or not all(map(_is_value, operand)):
            return f"`{operator}` takes an array of single values"
        too_many = len(operand) > MAX_LISTED_VALUES
        return f"`{operator}` takes at most {MAX_LISTED_VALUES:,} values" if too_many else None
    if operator not in _COMPARISONS:
        return f"{quote(operator)} is no operator; use {listing((*_COMPARISONS, *_LISTS))}"
    if isinstance(operand, dict) and operand.keys() == {"query"} and type(operand["query"]) is str:
        return None
    if not _is_value(operand):
        return f'`{operator}` takes one value or {{"query": column}}; for several values, use `in`'
    if operand is None and operator not in ("eq", "ne"):
        return f"nothing is `{operator}` null; use `eq` or `ne` to test for a missing cell"
    return None


def _check(where: dict[str, Any]) -> dict[str, Any]:
    if empty := [column for column, given in where.items() if given == {}]:
        raise ValueError(f"{quote(empty[0])} has no condition; give it a value or an operator")
    for count, (column, operator, operand) in enumerate(conditions_of(where), 1):
        if count > MAX_CONDITIONS:
            raise ValueError(f"there are over {MAX_CONDITIONS} conditions; use fewer")
        if fault := _fault(operator, operand):
            raise ValueError(f"for {quote(column)}, {fault}")
    return where


Where = Annotated[
    dict[str, Any],
    AfterValidator(_check),
    WithJsonSchema({"type": "object", "additionalProperties": True}),
    Field(examples=[{"city": "Ames", "sold": {"lt": {"query": "sold"}}}]),
]
