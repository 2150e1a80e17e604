"""Converting arrays and frames to JSON, and replies back to the caller's array or frame type.

numpy and pyarrow are imported only where they are used, since the client needs neither.
"""

import json
import math
from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .errors import RequestError, quote
from .session import Reply


def library_of(value: object) -> str | None:
    """Return "numpy", "pandas", "polars" or "pyarrow" for their objects, importing none."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((p for p in packages if p in ("numpy", "pandas", "polars", "pyarrow")), None)


def is_frame(value: object) -> bool:
    return library_of(value) is not None and hasattr(type(value), "columns")


def is_texts(rows: Any) -> bool:
    """Return whether `rows` is a list, array or series of strings, any of which may be missing."""
    is_column = (
        library_of(rows) is not None and not is_frame(rows) and getattr(rows, "ndim", 1) == 1
    )
    if not is_column and not isinstance(rows, list | tuple):
        return False
    cells = plain(rows) if is_column else (plain(row, True) for row in rows)
    return len(rows) > 0 and all(isinstance(cell, str | None) for cell in cells)


@cache
def has_arrow() -> bool:
    """Return whether frames can be sent as Arrow. If not, they go as JSON."""
    return all(map(find_spec, ("pyarrow", "numpy")))


def _refuse_lazy(frame: Any) -> None:
    if hasattr(type(frame), "collect"):
        raise RequestError("The frame is lazy; call its `collect()` first.")


def frame_table(frame: Any) -> Any:
    """Return a frame's columns as a pyarrow table. A pandas index is left out."""
    import pyarrow as pa

    _refuse_lazy(frame)
    if library_of(frame) == "pandas":
        try:
            return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
        except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
            raise RequestError(f"The frame cannot be sent: {error}.") from error
    return frame.to_arrow() if library_of(frame) == "polars" else frame


def frame_records(frame: Any) -> Any:
    """Return a dict for each row of a frame."""
    if has_arrow():
        return frame_table(frame).to_pylist()
    _refuse_lazy(frame)
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise RequestError(f"The frame cannot be sent: its columns {quote(names)} repeat a name.")
    columns = (plain(frame[name]) for name in frame.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def json_rows(rows: Any) -> Any:
    """Return rows as a JSON route takes them: a frame's by column name, and each text alone."""
    if is_frame(rows):
        return frame_records(rows)
    return [[text] for text in plain(rows)] if is_texts(rows) else rows


def plain(value: Any, is_cell: bool = False) -> Any:
    """Return `value` in JSON's types, with a frame as arrays of cells. NaN in a list is missing."""
    if isinstance(value, float):
        return None if is_cell and math.isnan(value) else value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {plain(name): plain(item, is_cell) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item, True) for item in value]
    library = library_of(value)
    if library == "numpy" and hasattr(value, "tolist"):
        if value.dtype.kind == "M":  # Nanoseconds would be listed as integers.
            value = value.astype("datetime64[us]")
        is_ready = value.dtype.kind in "biuf" and not import_module("numpy").isnan(value).any()
        return value.tolist() if is_ready else plain(value.tolist(), is_cell)
    if is_frame(value):
        return [list(row.values()) for row in plain(frame_records(value))]
    if library == "pyarrow" and hasattr(value, "to_pylist"):
        return plain(value.to_pylist())
    if library == "pandas" and hasattr(value, "isna"):
        return plain(value.to_numpy(object, na_value=None))
    if library == "pandas" and import_module("pandas").isna(value) is True:
        return None
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [plain(item, True) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return plain(float(value), is_cell)
    raise RequestError(f"{quote(value)} cannot be sent; use numbers, strings and booleans.")


def json_body(fields: object) -> dict[str, Any]:
    """Return the keywords for httpx that send `fields`."""
    try:  # orjson would send infinity as null, which means missing.
        content = json.dumps(plain(fields), allow_nan=False, separators=(",", ":"))
    except ValueError:
        raise RequestError(
            "A number is infinite, or is NaN where nothing can be missing; send finite numbers, "
            'and the string "inf" for `p`.'
        ) from None
    return {"content": content.encode(), "headers": {"Content-Type": "application/json"}}


def query(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return query parameters. One that is a dict, such as `where`, is written as JSON."""
    given = {name: value for name, value in plain(options).items() if value is not None}
    return {n: json.dumps(v) if isinstance(v, dict) else v for n, v in given.items()}


def predictions_like(rows: Any, reply: Reply) -> Reply:
    """Convert the arrays in `reply` to the library that `rows` comes from."""
    library = library_of(rows)
    if library is None:
        return reply
    values = reply["predictions"]
    is_regression = reply["classes"] is None and "top" not in reply
    if library == "pandas":
        # Beside a None, pandas would turn integer labels into floats.
        dtype = float if is_regression else object if None in values else None
        values = import_module("pandas").Series(values, rows.index, dtype, name="prediction")
    elif library == "polars":
        values = import_module("polars").Series("prediction", values)
    else:
        # An abstention is None among labels, and NaN among numbers.
        values = import_module("numpy").array(values, float if is_regression else None)
    matrices = {
        field: matrix_like(rows, reply[field], names)
        for field, names in (("probabilities", reply["classes"]), ("intervals", ["low", "high"]))
        if reply.get(field) is not None
    }
    return reply | matrices | {"predictions": values}


def matrix_like(rows: Any, matrix: list[list[float | None]], names: Iterable[Any]) -> Any:
    """Convert `matrix` to the library of `rows`. `names` are the column names for a frame."""
    library = library_of(rows)
    if library is None:
        return matrix
    if library == "polars":
        polars = import_module("polars")
        schema = dict.fromkeys(map(str, names), polars.Float64)
        return polars.DataFrame(matrix, schema, orient="row").fill_null(math.nan)
    numbers = import_module("numpy").array(matrix, float)
    if library == "pandas":
        return import_module("pandas").DataFrame(numbers, rows.index, names)
    return numbers
