"""`Client`: a method for each route."""

import os
from typing import Any, Self

import httpx

from nearkin.client.errors import RequestError
from nearkin.client.files import file_body, is_path, with_target
from nearkin.client.session import Progress, Reply, Session, parsed, segment
from nearkin.client.values import (
    frame_table,
    is_frame,
    json_body,
    library_of,
    matrix_like,
    plain,
    predictions_like,
    query,
)

_DEFAULT_URL = "http://127.0.0.1:8000"
# The fields that a stored model's route takes beside a file.
_FILE_OPTIONS = {
    "model",
    "include",
    "coverage",
    "adaptive",
    "top",
    "columns",
    "dataset_version",
    "model_version",
}


class Client:
    """A connection to a server. It is safe to share between threads.

    Keyword arguments are the route's fields or options, and replies are its JSON as dicts.
    `progress` is called with the fraction done, and makes a computation run as a job.

    `url` and `key` default to NEARKIN_URL and NEARKIN_API_KEY. `timeout` is the seconds to wait for
    a reply, and does not limit a job. `retries` limits the repeats after `Retry-After` or a lost
    connection. `http` is an httpx client to use, which keeps its own timeout and base URL and is
    left open.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float | None = 600,
        retries: int = 3,
        http: httpx.Client | None = None,
    ) -> None:
        self._owns_http = http is None
        self._http = http or httpx.Client(timeout=httpx.Timeout(timeout, connect=10))
        url = url or str(self._http.base_url) or os.environ.get("NEARKIN_URL") or _DEFAULT_URL
        key = os.environ.get("NEARKIN_API_KEY") if key is None else key
        self._session = Session(self._http, url, key, retries)

    def close(self) -> None:
        if self._owns_http:
            self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def datasets(self) -> Reply:
        """List the datasets."""
        return self._get("/datasets")

    def dataset(self, name: str, *, version: int | None = None) -> Reply:
        """Describe a dataset: its version, columns, classes and warnings."""
        return self._get(f"/datasets/{segment(name)}", params=query({"version": version}))

    def upload(
        self,
        name: str,
        rows: Any,
        y: Any = None,
        *,
        if_match: int | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Reply:
        """Create or replace a dataset.

        `rows` is a path, a file's bytes, a frame or a list of dicts, with `target` naming a column;
        or an array or a frame, with the targets in `y`. `progress` follows the sending of a path,
        or with `embedding`, the embedding of the texts.
        """
        if y is not None:
            options["target"] = options.get("target") or "y"
            rows = with_target(rows, y, options["target"])
        sending, embedding = (None, progress) if options.get("embedding") else (progress, None)
        with file_body(rows, options, sending) as body:
            return self._long_write("PUT", f"/datasets/{segment(name)}", if_match, embedding, body)

    def append(
        self,
        name: str,
        rows: Any,
        y: Any = None,
        *,
        if_match: int | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Reply:
        """Append rows, given as for `upload`. With an id column, a known id replaces its row."""
        path = f"/datasets/{segment(name)}/rows"
        embeds = progress and any("embedding" in c for c in self.dataset(name)["columns"])
        sending, embedding = (None, progress) if embeds else (progress, None)
        if y is not None and (library_of(rows) == "numpy" or isinstance(rows, list | tuple)):
            body = json_body({"X": rows, "y": y}) | {"params": query(options)}
            return self._long_write("POST", path, if_match, embedding, body)
        if y is not None:
            rows = with_target(rows, y, self.dataset(name)["target"])
        with file_body(rows, options, sending) as body:
            return self._long_write("POST", path, if_match, embedding, body)

    def retype(
        self,
        name: str,
        *,
        if_match: int | None = None,
        force: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> Reply:
        """Change a dataset's `target`, `task` or column types, without sending its rows again."""
        body = json_body(options) | {"params": {"force": force}}
        return self._long_write("PATCH", f"/datasets/{segment(name)}", if_match, progress, body)

    def rows(self, name: str, **options: Any) -> Reply:
        """Return a page of rows, by `offset` and `limit`. `row`, `id` and `where` select some."""
        return self._get(f"/datasets/{segment(name)}/rows", params=query(options))

    def export(self, name: str, format: str = "parquet", **options: Any) -> bytes:
        """Return a dataset as a `csv`, `parquet` or `arrow` file."""
        params = query(options | {"format": format})
        return self._session.send("GET", f"/datasets/{segment(name)}/rows", params=params).content

    def patch_rows(
        self, name: str, rows: Any, *, if_match: int | None = None, force: bool = False
    ) -> Reply:
        """Change some cells. `rows` is a frame or a list of dicts, with the id column or `row`."""
        records = frame_table(rows).to_pylist() if is_frame(rows) else rows
        body = json_body({"rows": records}) | {"params": {"force": force}}
        return self._long_write("PATCH", f"/datasets/{segment(name)}/rows", if_match, None, body)

    def delete_rows(self, name: str, *, if_match: int | None = None, **options: Any) -> Reply:
        """Delete the rows that are listed in `row` or `id`, or that match `where`.

        `purge=True` erases them from every earlier version too.
        """
        path = f"/datasets/{segment(name)}/rows"
        return parsed(self._write("DELETE", path, if_match, params=query(options)))

    def delete_dataset(self, name: str, *, if_match: int | None = None, **options: Any) -> None:
        """Delete a dataset. One that a stored model uses needs `force=True`."""
        self._write("DELETE", f"/datasets/{segment(name)}", if_match, params=query(options))

    def dataset_versions(self, name: str) -> Reply:
        """List the kept versions of a dataset, newest first."""
        return self._get(f"/datasets/{segment(name)}/versions")

    def restore_dataset(
        self, name: str, version: int, *, if_match: int | None = None, force: bool = False
    ) -> Reply:
        """Make the content of an earlier version the newest version."""
        body = json_body({"version": version}) | {"params": {"force": force}}
        return parsed(self._write("POST", f"/datasets/{segment(name)}/restore", if_match, **body))

    def models(self) -> Reply:
        """List the stored models."""
        return self._get("/models")

    def model(self, name: str, *, version: int | None = None) -> Reply:
        """Describe a stored model."""
        return self._get(f"/models/{segment(name)}", params=query({"version": version}))

    def save_model(
        self,
        name: str,
        *,
        if_match: int | None = None,
        progress: Progress | None = None,
        **fields: Any,
    ) -> Reply:
        """Store model and decision fields, such as the `best` of `tune`, under a name.

        With `metric="learned"` this fits the metric, which `progress` can follow.
        """
        path = f"/models/{segment(name)}"
        return self._long_write("PUT", path, if_match, progress, json_body(fields))

    def model_versions(self, name: str) -> Reply:
        """List the kept revisions of a stored model, newest first."""
        return self._get(f"/models/{segment(name)}/versions")

    def restore_model(self, name: str, version: int, *, if_match: int | None = None) -> Reply:
        """Make an earlier revision the newest one, with its learned metric if it has one."""
        body = json_body({"version": version})
        return parsed(self._write("POST", f"/models/{segment(name)}/restore", if_match, **body))

    def delete_model(self, name: str, *, if_match: int | None = None) -> None:
        """Delete a stored model. Its dataset stays."""
        self._write("DELETE", f"/models/{segment(name)}", if_match)

    def predict(self, rows: Any, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Predict rows from a `dataset` or a stored `model`. A file needs a stored model.

        For an array or a frame, `predictions`, `probabilities` and `intervals` use its library.
        """
        is_file, model = is_path(rows) or isinstance(rows, bytes), fields.get("model")
        if is_file and model is None:
            raise RequestError("Only a stored model predicts a file; save one and name it `model`.")
        # A query string cannot hold an empty list.
        fits_query = fields.keys() <= _FILE_OPTIONS and plain(fields.get("include")) != []
        if model is not None and (is_file or (is_frame(rows) and fits_query)):
            path = f"/models/{segment(model)}/predict"
            with file_body(rows, fields | {"model": None}) as body:
                reply = parsed(self._session.compute(path, progress, **body))
        else:
            records = frame_table(rows).to_pylist() if is_frame(rows) else rows
            reply = self._compute("/predict", progress, fields | {"rows": records})
        return predictions_like(rows, reply)

    def neighbors(
        self, rows: Any = None, *, progress: Progress | None = None, **fields: Any
    ) -> Reply:
        """Find the stored rows nearest to `rows` (a list, array or frame) or to stored `ids`."""
        records = frame_table(rows).to_pylist() if is_frame(rows) else rows
        return self._compute("/neighbors", progress, fields | {"rows": records})

    def distances(
        self, X: Any, Z: Any = None, *, progress: Progress | None = None, **fields: Any
    ) -> Reply:
        """Return the distance from each row of `X` to each row of `Z`, which defaults to `X`.

        Columns are matched by position. `distances` is a list, an array or a frame, like `X`.
        """
        reply = self._compute("/distances", progress, fields | {"X": X, "Z": Z})
        others, matrix = X if Z is None else Z, reply["distances"]
        names = others.index if library_of(others) == "pandas" else range(len(matrix[0]))
        return reply | {"distances": matrix_like(X, matrix, names)}

    def evaluate(self, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Evaluate a k-NN model, or any model's `y_score` or `y_pred` against `y_true`."""
        return self._compute("/evaluate", progress, fields)

    def curves(self, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Trace the ROC, precision-recall and calibration curves."""
        return self._compute("/curves", progress, fields)

    def thresholds(self, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Find the threshold that meets a `goal`."""
        return self._compute("/thresholds", progress, fields)

    def tune(self, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Find the best k, metric, scaling and weighting in a `grid`."""
        return self._compute("/tune", progress, fields)

    def compare(self, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Test whether the models `a` and `b` differ on the same rows."""
        return self._compute("/compare", progress, fields)

    def audit(self, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """List the stored rows whose targets are most likely wrong."""
        return self._compute("/audit", progress, fields)

    def bayes_error(self, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Estimate bounds on the lowest error that any classifier could reach."""
        return self._compute("/bayes-error", progress, fields)

    def plot(
        self, kind: str, format: str = "svg", *, progress: Progress | None = None, **fields: Any
    ) -> bytes:
        """Draw a chart as `svg`, `png` or `vega-lite`, from the fields of the matching route."""
        path, params = f"/plots/{segment(kind)}", {"format": format}
        return self._session.compute(path, progress, params=params, **json_body(fields)).content

    def _get(self, path: str, **request: Any) -> Reply:
        return parsed(self._session.send("GET", path, **request))

    def _compute(self, path: str, progress: Progress | None, fields: Reply) -> Reply:
        return parsed(self._session.compute(path, progress, **json_body(fields)))

    def _long_write(
        self, method: str, path: str, if_match: int | None, progress: Progress | None, body: Reply
    ) -> Reply:
        """Send a write that may run as a job."""
        return parsed(self._session.compute(path, progress, method, **_conditional(if_match, body)))

    def _write(
        self, method: str, path: str, if_match: int | None, **request: Any
    ) -> httpx.Response:
        return self._session.send(method, path, **_conditional(if_match, request))


def _conditional(if_match: int | None, request: dict[str, Any]) -> dict[str, Any]:
    """Add `If-Match` to a write. Only a write that has it is safe to repeat."""
    if if_match is not None:
        request["headers"] = {**request.get("headers", {}), "If-Match": f'"{if_match}"'}
    return request | {"is_repeatable": if_match is not None}
