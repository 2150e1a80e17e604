"""JSON and JSON Lines files of one object a row."""

import json
from collections import Counter
from itertools import chain
from typing import Any

from nearkin.core.ingest import Cells, cells_from_records
from nearkin.core.ingest.cells import Locate, row_at
from nearkin.core.ingest.names import check_names
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.text import as_utf8, count_bytes

# What Python takes for a parsed value with its key, and for a list or an object.
_VALUE_BYTES = 90
_CONTAINER_BYTES = 200


def read_json(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    """Read an array of objects, alone or as in `{"rows": […]}`, or a frame as pandas writes it."""
    rows = _parse(_text(data, options, limits), 1, "jsonl if it holds one object a line")
    if isinstance(rows, dict) and (records := _from_pandas(rows, limits)) is not None:
        rows = records
    elif isinstance(rows, dict):
        arrays = [
            value
            for value in rows.values()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        rows = arrays[0] if len(arrays) == 1 else None
    if not isinstance(rows, list):
        raise InvalidInputError(
            'The JSON file holds no single array of rows; send [{"column": value, …}, …], '
            'which pandas writes with orient="records".'
        )
    return _cells(rows, row_at, limits)


def read_json_lines(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    text = _text(data, options, limits)
    lines = text.split("\n" if "\n" in text else "\r")
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    limits.check(n_rows=len(numbers))
    rows = [_parse(lines[number - 1], number, "json if it is one array") for number in numbers]
    if len(rows) == 1 and isinstance(rows[0], list):
        raise InvalidInputError("The file is one JSON array; set `format` to json.")
    return _cells(rows, lambda row: f"line {numbers[row]}", limits)


def _text(data: memoryview, options: FileOptions, limits: ReadLimits) -> str:
    commas, lines, *containers = count_bytes(data, b",\n[{")
    parsed = _VALUE_BYTES * commas + 16 * lines + _CONTAINER_BYTES * sum(containers)
    limits.check(n_bytes=3 * len(data) + parsed)
    return str(as_utf8(data, options.encoding, limits), "utf-8")


def _parse(text: str, first_line: int, other_format: str) -> Any:
    # The standard parser keeps every digit of a long integer, where orjson would round it.
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InvalidInputError(
            f"The file is not valid JSON at line {first_line + error.lineno - 1}, column "
            f"{error.colno} ({error.msg}); fix it, or set `format` to {other_format}."
        ) from None
    except (RecursionError, ValueError):
        raise InvalidInputError(
            f"The JSON from line {first_line} on is nested too deeply or holds an integer of "
            "thousands of digits; send flat rows of ordinary values."
        ) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InvalidInputError(f"A JSON object has the key {quote(key)} twice; keep one.")
    return result


# Python writes a missing number as NaN.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=lambda word: None if word == "NaN" else float(word)
)


def _cells(rows: list[Any], locate: Locate, limits: ReadLimits) -> Cells:
    n_columns = len(set(chain.from_iterable(row for row in rows if isinstance(row, dict))))
    limits.check(n_rows=len(rows), n_columns=n_columns, n_bytes=16 * len(rows) * n_columns)
    return cells_from_records(rows, locate)


def _are_columns(values: list[Any]) -> bool:
    """Return whether there are several arrays of one length, which start with plain cells."""
    are_plain = all(
        type(own) is list and own and type(own[0]) not in (list, dict) for own in values
    )
    return are_plain and len(values) > 1 and len(set(map(len, values))) == 1


def _from_pandas(frame: dict[str, Any], limits: ReadLimits) -> list[dict[str, Any]] | None:
    """Return the rows of the orient "columns", "list" or "split", without the index, or None."""
    if _are_columns(list(frame.values())):
        return [dict(zip(frame, row, strict=True)) for row in zip(*frame.values(), strict=True)]
    if frame and all(isinstance(column, dict) for column in frame.values()):
        index = dict.fromkeys(chain.from_iterable(frame.values()))
        if len(frame) > 1 and all(map(str.isdecimal, frame)) and not any(map(str.isdecimal, index)):
            return list(frame.values())  # The keys are row numbers, as in the orient "index".
        n_bytes = _VALUE_BYTES * len(index) * len(frame)
        limits.check(n_rows=len(index), n_columns=len(frame), n_bytes=n_bytes)
        return [{name: column.get(key) for name, column in frame.items()} for key in index]
    names, rows = frame.get("columns"), frame.get("data")
    if not (isinstance(names, list) and isinstance(rows, list)) or (
        rows and isinstance(rows[0], dict)
    ):
        return None
    names = list(map(str, names))
    check_names(names)
    for position, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise InvalidInputError(
                f"Row {position} of `data` is {quote(row)}; give it one value for each of the "
                f"{len(names):,} `columns`."
            )
    return [dict(zip(names, row, strict=True)) for row in rows]
