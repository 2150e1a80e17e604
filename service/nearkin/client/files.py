"""Converting paths, frames, arrays and lists to the files that routes accept."""

import io
import os
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import httpx

from .errors import RequestError
from .values import (
    frame_records,
    frame_table,
    has_arrow,
    is_frame,
    is_texts,
    json_body,
    library_of,
    plain,
    query,
)

Request = dict[str, Any]

_ROLES = ("ignore", "number", "category", "text", "date", "id")


def is_file(rows: object) -> bool:
    return isinstance(rows, str | os.PathLike | bytes)


class Form:
    """A file as a multipart body. Each iteration yields its pieces, with the share read so far."""

    def __init__(self, path: Path) -> None:
        # A pipe has no length, and cannot be read again for a retry.
        self._path, self._content = path, None if path.is_file() else path.read_bytes()
        self.headers = {"Content-Type": f"multipart/form-data; boundary={secrets.token_hex(16)}"}
        with self._open() as f:
            self.headers["Content-Length"] = self._encoded(f).headers["Content-Length"]

    def _open(self) -> IO[bytes]:
        return self._path.open("rb") if self._content is None else io.BytesIO(self._content)

    def _encoded(self, f: IO[bytes]) -> httpx.Request:
        # The server tells the format from the name.
        files = {"file": (self._path.name, f, "application/octet-stream")}
        return httpx.Request("POST", "/", headers=self.headers, files=files)

    def __iter__(self) -> Iterator[tuple[bytes, float]]:
        done, size = 0, int(self.headers["Content-Length"])
        with self._open() as f:
            stream = self._encoded(f).stream
            assert isinstance(stream, httpx.SyncByteStream)
            for piece in stream:
                done += len(piece)
                yield piece, min(1.0, done / size)


def file_body(rows: Any, options: Mapping[str, Any]) -> Request:
    """Return the keywords for a session that send a path, bytes, a frame or a list of dicts."""
    params = query(options)
    if params.get("missing") == []:  # A query string cannot hold an empty list.
        params["missing"] = ""
    if isinstance(rows, bytes):
        return {"params": params, "content": rows}
    if is_file(rows):
        form = Form(Path(rows))
        return {"params": params, "form": form, "headers": form.headers}
    if library_of(rows) == "numpy":
        raise RequestError("An array has no column names; give its targets in `y`.")
    if is_frame(rows) and has_arrow():
        return {"params": params | {"format": "arrow"}, "content": arrow_file(frame_table(rows))}
    records = frame_records(rows) if is_frame(rows) else rows
    return {"params": params | {"format": "json"}, **json_body(records)}


def arrow_file(table: Any) -> bytes:
    import pyarrow as pa

    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def upload_body(rows: Any, y: Any, options: Mapping[str, Any]) -> Request:
    """Return the request that makes a dataset of `rows`, with any targets in `y`."""
    options = dict(options)
    if y is not None:
        options["target"] = options.get("target") or "y"
    declared: dict[str, list[str]] = {"text": [], "category": []}
    if is_texts(rows):
        name = rows.name if isinstance(getattr(rows, "name", None), str) and rows.name else "text"
        rows, declared["text"] = [{name: text} for text in plain(rows)], [name]
        rows = rows if y is None else _labelled(rows, y, options["target"])
    else:
        if is_frame(rows) and not has_arrow() and library_of(rows) == "pandas":
            declared["category"] = [str(n) for n, cells in rows.items() if _is_categorical(cells)]
        rows = rows if y is None else with_target(rows, y, options["target"])
    if _is_categorical(y) and not is_frame(rows):
        declared["category"].append(options["target"])
    # JSON does not carry these types, so they are named, unless the caller gave another.
    named = {name for role in _ROLES for name in _listed(options.get(role))}
    for role, names in declared.items():
        if unnamed := [name for name in names if name not in named]:
            options[role] = [*_listed(options.get(role)), *unnamed]
    return file_body(rows, options)


def _listed(names: Any) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def _is_categorical(cells: Any) -> bool:
    return str(getattr(cells, "dtype", "")) == "category"


def with_target(X: Any, y: Any, target: str) -> Any:
    """Return `X` and `y` as one table. Columns without names become `x0`, `x1`, …"""
    if is_file(X):
        raise RequestError("A file holds its own target; name that column in `target`, not `y`.")
    if not has_arrow():
        return _labelled(frame_records(X) if is_frame(X) else _array_records(X), y, target)
    table = frame_table(X) if is_frame(X) else array_table(X)
    targets = _column(y, "`y`")
    _check_length(table.num_rows, len(targets))
    return table.append_column(target, targets)


def _check_length(n_rows: int, n_targets: int) -> None:
    if n_rows != n_targets:
        raise RequestError(f"There are {n_rows} rows but `y` has {n_targets} values.")


def _labelled(records: list[dict[str, Any]], y: Any, target: str) -> list[dict[str, Any]]:
    if not isinstance(targets := plain(y), list):
        raise RequestError("`y` must be a list of values of one type.")
    _check_length(len(records), len(targets))
    if records and target in records[0]:
        raise RequestError(f"The rows have a column {target!r}; give `y` another name in `target`.")
    return [row | {target: value} for row, value in zip(records, targets, strict=True)]


def _array_records(X: Any) -> list[dict[str, Any]]:
    rows = plain(X)
    if not isinstance(rows, list) or any(
        not isinstance(row, list) or len(row) != len(rows[0]) for row in rows
    ):
        raise RequestError("With `y`, rows are arrays of one length.")
    return [{f"x{j}": cell for j, cell in enumerate(row)} for row in rows]


def array_table(X: Any) -> Any:
    """Return a matrix as a pyarrow table with the columns `x0`, `x1`, …"""
    import numpy as np
    import pyarrow as pa

    array = X if isinstance(X, np.ndarray) else np.array(X, object)
    if array.ndim != 2:
        raise RequestError(
            f"With `y`, rows are arrays of one length, but the shape is {array.shape}."
        )
    return pa.table({f"x{j}": _column(cells, f"Column {j}") for j, cells in enumerate(array.T)})


def _column(cells: Any, place: str) -> Any:
    import numpy as np
    import pyarrow as pa

    is_numeric = type(cells) is np.ndarray and cells.dtype.kind in "biuf"
    try:
        values = pa.array(cells if is_numeric else plain(cells), from_pandas=True)
        return values.dictionary_encode() if _is_categorical(cells) else values
    except (TypeError, OverflowError, pa.ArrowException) as error:
        raise RequestError(f"{place} must be a list of values of one type ({error}).") from error
