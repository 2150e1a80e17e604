"""Predictions, neighbors and distances."""

from typing import Any
from urllib.parse import quote_plus

import httpx

from ..errors import RequestError, quote
from ..files import Request, file_body, is_file
from ..session import Progress, Reply, segment
from ..values import (
    is_frame,
    is_texts,
    json_body,
    json_rows,
    library_of,
    matrix_like,
    plain,
    predictions_like,
)
from .base import RouteGroup

# httpx and uvicorn refuse a URL of 64 KB.
_LONGEST_FIELDS = 60_000
_FILE_OPTIONS = {
    "format",
    "encoding",
    "decimal",
    "delimiter",
    "skip",
    "header",
    "sheet",
    "day_first",
    "keep_columns",
}
# The fields that a stored model's route takes beside a file.
_QUERY_FIELDS = {
    "model",
    "include",
    "coverage",
    "adaptive",
    "top",
    "columns",
    "min_version",
    "dataset_version",
    "model_version",
}
_MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
}


def accepting(output: str) -> dict[str, str]:
    """Return the header that asks for a file."""
    if output not in _MEDIA_TYPES:
        raise RequestError(f"`output` is {quote(output)}; use csv, parquet or arrow.")
    return {"Accept": _MEDIA_TYPES[output]}


def file_reply(response: httpx.Response) -> Reply:
    codes = response.headers.get("nearkin-warnings", "").replace(",", " ").split()
    return {"content": response.content, "warning_codes": codes}


def _fits_stored_route(fields: Reply) -> bool:
    sent = {name for name, value in fields.items() if value is not None} - _FILE_OPTIONS
    # A query string cannot hold an empty list.
    return "model" in sent and sent <= _QUERY_FIELDS and plain(fields.get("include")) != []


def _file_request(rows: Any, fields: Reply) -> tuple[str, Request]:
    if _fits_stored_route(fields):
        path = f"/models/{segment(fields['model'])}/predict"
        return path, file_body(rows, fields | {"model": None})
    options = {name: value for name, value in fields.items() if name in _FILE_OPTIONS}
    others = {n: value for n, value in fields.items() if n not in options and value is not None}
    text = json_body(others)["content"].decode()
    if (length := len(quote_plus(text))) > _LONGEST_FIELDS:
        raise RequestError(
            f"Beside a file the fields go in the URL, where they take {length:,} characters and "
            f"the limit is {_LONGEST_FIELDS:,}; store them with `save_model`, and pass `model`."
        )
    return "/predict/file", file_body(rows, options | {"fields": text})


def _prediction_request(rows: Any, fields: Reply) -> tuple[str, Request]:
    is_plain = fields.keys() <= _QUERY_FIELDS and _fits_stored_route(fields)
    if is_file(rows) or (is_frame(rows) and is_plain):
        return _file_request(rows, fields)
    return "/predict", json_body(fields | {"rows": json_rows(rows)})


class PredictionRoutes(RouteGroup):
    async def predict(
        self, /, rows: Any = None, *, progress: Progress | None = None, **fields: Any
    ) -> Reply:
        """Predict rows, strings, a file or stored `ids`, from a `dataset` or a stored `model`.

        For an array or a frame, `predictions`, `probabilities` and `intervals` use its library.
        """
        path, request = await self._session.call(_prediction_request, rows, fields)
        reply = await self._session.read(await self._session.compute(path, progress, **request))
        return await self._session.call(predictions_like, rows, reply)

    async def predict_file(
        self, /, rows: Any, output: str = "csv", *, progress: Progress | None = None, **fields: Any
    ) -> Reply:
        """Predict a file, a frame or dicts, as a `csv`, `parquet` or `arrow` file.

        Returns the file's bytes as `content`, and `warning_codes`. With `keep_columns=True`, the
        file starts with all the columns of `rows`.
        """
        accepted = accepting(output)
        if await self._session.call(is_texts, rows):
            raise RequestError(
                "Strings have no column name; put them in a frame, or use `predict`."
            )
        path, request = await self._session.call(_file_request, rows, fields)
        request["headers"] = request.get("headers", {}) | accepted
        return file_reply(await self._session.compute(path, progress, **request))

    async def neighbors(
        self, /, rows: Any = None, *, progress: Progress | None = None, **fields: Any
    ) -> Reply:
        """Find the stored rows nearest to `rows`, which may be strings, or to stored `ids`."""
        records = await self._session.call(json_rows, rows)
        return await self._compute("/neighbors", progress, fields | {"rows": records})

    async def distances(
        self, /, X: Any, Z: Any = None, *, progress: Progress | None = None, **fields: Any
    ) -> Reply:
        """Return the distance from each row of `X` to each row of `Z`, which defaults to `X`.

        Columns are matched by position. `distances` is a list, an array or a frame, like `X`.
        """
        reply = await self._compute("/distances", progress, fields | {"X": X, "Z": Z})
        others, matrix = X if Z is None else Z, reply["distances"]
        names = others.index if library_of(others) == "pandas" else range(len(matrix[0]))
        return reply | {"distances": await self._session.call(matrix_like, X, matrix, names)}
