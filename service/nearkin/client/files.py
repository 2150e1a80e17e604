"""Converting paths, frames, arrays and lists to the files that routes accept."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.client.errors import RequestError
from nearkin.client.session import Progress
from nearkin.client.values import frame_table, is_frame, json_body, plain, query


def is_path(rows: object) -> bool:
    return isinstance(rows, str | os.PathLike)


class _ProgressFile(io.FileIO):
    def __init__(self, path: Path, progress: Progress | None) -> None:
        super().__init__(path)
        self._size, self._progress = path.stat().st_size, progress

    def read(self, size: int | None = -1, /) -> bytes:
        piece = super().read(size)
        if self._progress and piece:
            self._progress(self.tell() / max(self._size, self.tell()))
        return piece


@contextmanager
def file_body(
    rows: Any, options: Mapping[str, Any], progress: Progress | None = None
) -> Iterator[dict[str, Any]]:
    """Yield the keywords for httpx that send a path, bytes, a frame or a list of dicts."""
    params = query(options)
    if params.get("missing") == []:  # A query string cannot hold an empty list.
        params["missing"] = ""
    if is_path(rows):
        path = Path(rows)
        # A pipe has no length, and cannot be read again for a retry.
        f = _ProgressFile(path, progress) if path.is_file() else io.BytesIO(path.read_bytes())
        with f:
            # The server tells the format from the name.
            yield {"params": params, "files": {"file": (path.name, f, "application/octet-stream")}}
    elif isinstance(rows, bytes):
        yield {"params": params, "content": rows}
    elif isinstance(rows, np.ndarray):
        raise RequestError("An array has no column names; give its targets in `y`.")
    elif is_frame(rows):
        table, sink = frame_table(rows), io.BytesIO()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        yield {"params": params | {"format": "arrow"}, "content": sink.getvalue()}
    else:
        yield {"params": params | {"format": "json"}, **json_body(rows)}


def with_target(X: Any, y: Any, target: str) -> pa.Table:
    """Return `X` and `y` as one table. Columns without names become `x0`, `x1`, …"""
    if is_path(X) or isinstance(X, bytes):
        raise RequestError("A file holds its own target; name that column in `target`, not `y`.")
    table = frame_table(X) if is_frame(X) else _array_table(X)
    targets = _column(y, "`y`")
    if len(targets) != table.num_rows:
        raise RequestError(f"There are {table.num_rows} rows but `y` has {len(targets)} values.")
    return table.append_column(target, targets)


def _array_table(X: Any) -> pa.Table:
    array = X if isinstance(X, np.ndarray) else np.array(X, object)
    if array.ndim != 2:
        raise RequestError(
            f"With `y`, rows are arrays of one length, but the shape is {array.shape}."
        )
    return pa.table({f"x{j}": _column(cells, f"Column {j}") for j, cells in enumerate(array.T)})


def _column(cells: Any, place: str) -> pa.Array:
    is_numeric = type(cells) is np.ndarray and cells.dtype.kind in "biuf"
    is_categorical = str(getattr(cells, "dtype", "")) == "category"
    try:
        values = pa.array(cells if is_numeric else plain(cells), from_pandas=True)
        return values.dictionary_encode() if is_categorical else values
    except (TypeError, OverflowError, pa.ArrowException) as error:
        raise RequestError(f"{place} must be a list of values of one type ({error}).") from error
