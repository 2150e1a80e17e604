"""The columns that say which row a row is, when it came and whom it is about."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats
from nearkin.core.ingest.cells import RawColumn, Roles, one_array
from nearkin.core.ingest.features import TypedColumn, ignored
from nearkin.core.ingest.identifiers import MIN_ROWS, names_key, names_quantity
from nearkin.core.ingest.names import match_names
from nearkin.core.table.dates import seconds
from nearkin.core.table.schema import FEATURE_TYPES, Column, Schema
from nearkin.errors import InvalidInputError, listing, quote

Cells = Mapping[str, pa.ChunkedArray]

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NO_NAME = re.compile(r"(?i)x\d+|unnamed: \d+|\.{3}\d+|row\.?names?|v1|_?c0|column\d+")
_COUNTER = {"n", "i", "num", "seq", "sequence", "serial", "sr", "sl", "sno", "counter", "count"}
_COUNTER |= {
    "record",
    "obs",
    "observation",
    "line",
    "position",
    "entry",
    "case",
    "sample",
    "rownum",
}
_TIME = {"t", "time", "timestamp", "date", "datetime", "year", "month", "week", "day", "hour"}
_TIME |= {"period", "step", "created", "at"}
# Dates that belong to a person or a thing, or that come after the row.
_OTHER_DATE = re.compile(
    r"birth.*|dob|born|built|death|cancel.*|expir.*|due|end.*|clos.*|updated?|modified|last|"
    r"deliver.*|ship.*|until|return.*|churn.*"
)
_WHO = {"customer", "cust", "client", "patient", "device", "user", "subject", "account", "member"}
_WHO |= {"person", "participant", "household", "student", "employee", "machine", "sensor"}
_WHICH = {"id", "no", "nr", "number", "key", "code", "name"}
_LEAST_GROUPS, _MOST_MISSING = 10, 0.1


def _words(name: str) -> set[str]:
    words = {word.lower() for word in _WORDS.findall(name)}
    joined = {who for who in _WHO for word in words if word.removesuffix("id") == who}
    return words - {f"{who}id" for who in joined} | joined


def without_keys(
    typed: list[TypedColumn], raws: list[RawColumn], is_free: list[bool]
) -> list[TypedColumn]:
    """Ignore the counters and unique keys among the columns whose type `is_free`.

    A table that has no other feature keeps them.
    """
    is_key = [free and _is_key(own) for own, free in zip(typed, is_free, strict=True)]
    rest = (own for own, key in zip(typed, is_key, strict=True) if not key)
    if not any(own.column.type in FEATURE_TYPES for own in rest):
        return typed
    return [
        ignored(raw, "only tells the rows apart", "`number` or `category`") if key else own
        for own, raw, key in zip(typed, raws, is_key, strict=True)
    ]


def _is_key(typed: TypedColumn) -> bool:
    column, cells, name = typed.column, typed.values, typed.column.name
    if len(cells) < MIN_ROWS or names_quantity(name):
        return False
    if names_key(name):
        can_be_key = column.type == "category" or _holds_integers(column)
        return can_be_key and _is_unique(cells)
    if _NO_NAME.fullmatch(name):
        return _counts(column, cells) and _is_sorted(_numbers(cells)) and cells[0].as_py() in (0, 1)
    return _words(name) <= _COUNTER and name.isascii() and _counts(column, cells)


def _holds_integers(column: Column) -> bool:
    return column.type == "number" and bool(column.dtype == pa.int64())


def _is_unique(cells: pa.ChunkedArray) -> bool:
    """Most columns repeat a value early, so the start is checked first."""
    return all(pc.count_distinct(own).as_py() == len(own) for own in (cells[:1024], cells))


def _counts(column: Column, cells: pa.ChunkedArray) -> bool:
    """Return whether the cells are different integers that leave few gaps."""
    if not (_holds_integers(column) and len(cells) >= MIN_ROWS and _is_unique(cells)):
        return False
    low, high = pc.min_max(cells).as_py().values()
    return bool(high - low < 2 * len(cells))


def _numbers(cells: pa.ChunkedArray) -> Floats:
    return np.asarray(cells.to_numpy(zero_copy_only=False), np.float64)


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def with_time_and_group(
    schema: Schema, cells: Cells, roles: Roles, earlier: Schema | None
) -> Schema:
    """Take each from `roles`, or else from the `earlier` schema, or else from the cells."""
    time, group = (_named(schema, roles, option) for option in ("time", "group"))
    if roles.time is None:
        time = _usable(schema, earlier.time, "time") if earlier else _find_time(schema, cells)
    if roles.group is None:
        group = _usable(schema, earlier.group, "group") if earlier else _find_group(schema, cells)
    return replace(schema, time=time, group=group)


def _choices(schema: Schema, option: str) -> list[str]:
    types = ("date", "number", "ignore", "id", *["category"] * (option == "group"))
    return [c.name for c in schema.columns if c.type in types and not pa.types.is_nested(c.dtype)]


def _usable(schema: Schema, name: str | None, option: str) -> str | None:
    return name if name in _choices(schema, option) else None


def _named(schema: Schema, roles: Roles, option: str) -> str | None:
    name, choices = getattr(roles, option), _choices(schema, option)
    found = match_names([name], choices).get(name) if name else None
    if found is None and name not in (None, "", "none"):
        kinds = "dates or numbers" if option == "time" else "single values"
        raise InvalidInputError(
            f"`{option}` names {quote(name)}, which is no column of {kinds}; use one of "
            f"{listing(choices)}, or none."
        )
    return found


def _find_time(schema: Schema, cells: Cells) -> str | None:
    """Return the one date that can be the row's own, or else the one number that counts time."""
    dates = [
        column
        for column in schema.features
        if column.type == "date"
        and cells[column.name].null_count <= _MOST_MISSING * len(cells[column.name])
        and not any(map(_OTHER_DATE.fullmatch, _words(column.name)))
    ]
    if len(dates) > 1:
        ordered = [c for c in dates if _is_sorted(seconds(one_array(cells[c.name]), c.day_order))]
        named = [c for c in ordered or dates if _words(c.name) <= _TIME]
        dates = ordered if len(ordered) == 1 else named
    elif not dates:
        dates = [own for own in schema.features if _counts_time(own, cells[own.name])]
        if all(_words(own.name) <= _TIME for own in dates):  # The finest, as a month is to a year.
            dates = sorted(dates, key=lambda own: -pc.count_distinct(cells[own.name]).as_py())[:1]
    return dates[0].name if len(dates) == 1 else None


def _counts_time(column: Column, cells: pa.ChunkedArray) -> bool:
    name = column.name
    if column.type != "number" or len(cells) < MIN_ROWS or re.fullmatch(r"x\d+", name):
        return False
    if (words := _words(name)) and words <= _TIME:
        return _counts(column, cells) or _is_sorted(_numbers(cells))
    return not names_quantity(name) and _counts(column, cells) and _is_sorted(_numbers(cells))


def _find_group(schema: Schema, cells: Cells) -> str | None:
    """Return the one recurring id that is named for a person or a device, or decides the target."""

    def decides(name: str, target: str) -> bool:
        pairs = pa.table({"id": cells[name], "y": cells[target]}).filter(cells[target].is_valid())
        counts = pairs.group_by("id").aggregate([("y", "count_distinct")])
        return bool(len(counts) < len(pairs) and pc.max(counts["y_count_distinct"]).as_py() == 1)

    named, deciding, target = [], [], schema.target_name
    for column in map(schema.by_name.__getitem__, _choices(schema, "group")):
        name, words = column.name, _words(column.name)
        is_who = len(words - _WHICH) == 1 and words - _WHICH <= _WHO
        is_whole = column.type != "number" or _holds_integers(column)
        if not (is_whole and (is_who or names_key(name))):
            continue
        if (
            _LEAST_GROUPS
            <= pc.count_distinct(cells[name], "all").as_py()
            < len(cells[name]) - cells[name].null_count
        ):
            named += [name] * is_who
            deciding += [name] * (target is not None and decides(name, target))
    found = [name for name in named if name in deciding] or named or deciding
    return found[0] if len(found) == 1 else None
