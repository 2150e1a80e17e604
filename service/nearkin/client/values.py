"""Converting arrays and frames to JSON, and replies back to the caller's array or frame type."""

import json
import math
from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.client.errors import RequestError
from nearkin.client.session import Reply
from nearkin.errors import quote


def library_of(value: object) -> str | None:
    """Return "numpy", "pandas", "polars" or "pyarrow" for their objects, importing none."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((p for p in packages if p in ("numpy", "pandas", "polars", "pyarrow")), None)


def is_frame(value: object) -> bool:
    return library_of(value) is not None and hasattr(type(value), "columns")


def frame_table(frame: Any) -> pa.Table:
    """Return a frame's columns. A pandas index is left out."""
    if library_of(frame) == "pandas":
        try:
            return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
        except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
            raise RequestError(f"The frame cannot be sent: {error}.") from error
    if hasattr(type(frame), "collect"):
        raise RequestError("The frame is lazy; call its `collect()` first.")
    return frame.to_arrow() if library_of(frame) == "polars" else frame


def plain(value: Any, is_cell: bool = False) -> Any:
    """Return `value` in JSON's types, with a frame as arrays of cells. NaN in a list is missing."""
    if isinstance(value, float):
        return None if is_cell and math.isnan(value) else value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {plain(name): plain(item, is_cell) for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        is_ready = value.dtype.kind in "biuf" and not np.isnan(value).any()
        return value.tolist() if is_ready else plain(value.tolist(), is_cell)
    if is_frame(value):
        return [list(row.values()) for row in plain(frame_table(value).to_pylist())]
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return plain(value.to_pylist())
    if library_of(value) == "pandas" and hasattr(value, "isna"):
        return plain(value.to_numpy(object, na_value=None))
    if library_of(value) == "pandas" and import_module("pandas").isna(value) is True:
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
        values = np.array(values, np.float64 if is_regression else None)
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
    numbers = np.array(matrix, np.float64)
    if library == "pandas":
        return import_module("pandas").DataFrame(numbers, rows.index, names)
    if library == "polars":
        return import_module("polars").DataFrame(numbers, list(map(str, names)), orient="row")
    return numbers
