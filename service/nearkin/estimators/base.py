"""What the estimators share."""

import warnings
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.client.errors import RequestError
from nearkin.client.files import arrow_file
from nearkin.client.values import is_frame, plain
from nearkin.estimators.inputs import blank_numbers, feature_table, split_markers, unused_name
from nearkin.estimators.remote import RemoteBackend
from nearkin.estimators.training import Backend, Fields, Training

_MODEL_FIELDS = ("k", "metric", "scaling", "weighting", "features", "where", "row_weights", "ties")
_COLUMN_OPTIONS = ("ignore", "number", "category", "text", "date", "missing")
# The starts of the fields of `spec` that say where the server keeps the model.
_STORED_NAMES = ("dataset", "model", "fit_version")


@dataclass(eq=False, repr=False, kw_only=True)
class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """scikit-learn reads the parameters from the `__init__` that `dataclass` writes."""

    ignore: Any = None
    number: Any = None
    category: Any = None
    text: Any = None
    date: Any = None
    day_first: bool | None = None
    missing: Any = None
    embedding: str | None = None
    url: str | None = None
    prefix: str = "sklearn"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_backend" in vars(self)

    def _given(self, *names: str) -> Fields:
        """Return the parameters that are not None, in JSON's types."""
        try:
            return {n: plain(value) for n in names if (value := getattr(self, n)) is not None}
        except RequestError as error:
            raise ValueError(error.message) from None

    def _forget(self) -> None:
        """Drop an earlier fit, so that a failed one leaves no mix of the two."""
        for name in [name for name in vars(self) if name.endswith("_") or name == "_backend"]:
            delattr(self, name)

    def _column_options(self, is_text: bool) -> Fields:
        options = self._given(*_COLUMN_OPTIONS)
        options = {n: value if isinstance(value, list) else [value] for n, value in options.items()}
        if is_text and options.keys() <= {"missing"}:
            options["text"] = self._names
        return options | self._given("embedding", "day_first")

    def _load(self, training: Training, n_rows: int) -> tuple[Fields, Fields]:
        backend = self._new_backend(training)
        try:
            dataset, model = backend.load()
        except ValueError as error:
            if n_rows == 1:
                raise ValueError(f"There is only 1 sample to fit. {error}") from None
            raise
        self._backend: Backend = backend
        self.column_types_ = {c["name"]: c["type"] for c in dataset["columns"][: len(self._names)]}
        return dataset, model

    def _new_backend(self, training: Training) -> Backend:
        if self.url is not None:
            return RemoteBackend(training, self.url, self.prefix)
        # This loads the compiler and the kernels, which a server's caller does not need.
        from nearkin.estimators.local import LocalBackend

        return LocalBackend(training)

    def _check_columns(self, X: Any, table: pa.Table, *, reset: bool) -> None:
        """Set or check `n_features_in_` and `feature_names_in_`."""
        shaped = X if is_frame(X) else np.empty((1, table.num_columns))
        validate_data(self, shaped, reset=reset, skip_check_array=True)

    def _query_table(self, X: Any) -> pa.Table:
        check_is_fitted(self)
        table = feature_table(X, self)[0]
        self._check_columns(X, table, reset=False)
        return table.rename_columns(self._names)

    def close(self) -> None:
        """Delete the dataset and the model from the server, or free their memory, now.

        The estimator stays fitted. It stores them again if it is used.
        """
        if self.__sklearn_is_fitted__():
            self._backend.close()


@dataclass(eq=False, repr=False)
class NearkinEstimator(TableEstimator):
    """What the classifier and the regressor share."""

    k: int | None = None
    _: KW_ONLY
    metric: Any = None
    scaling: str | None = None
    weighting: str | None = None
    features: Any = None
    where: Any = None
    row_weights: str | None = None
    ties: str | None = None
    abstain: Any = None

    def _fit(self, X: Any, targets: NDArray[Any], task: str, fields: Fields) -> Self:
        table, is_text = feature_table(X, self)
        self._check_columns(X, table, reset=True)
        if table.num_rows != len(targets):
            raise ValueError(f"X has {table.num_rows} rows but y has {len(targets)} values.")
        self._names = table.column_names
        fields = self._given(*_MODEL_FIELDS, "abstain") | fields
        options: Fields = self._column_options(is_text) | {"task": task}
        # An upload's markers apply to its target too, and one that is a number could match y.
        words, numbers = split_markers(options.get("missing", []))
        options |= {"missing": words} if numbers else {}
        self._blank = partial(blank_numbers, markers=numbers, parsed=options.get("number", []))
        table = self._blank(table)
        options["target"] = unused_name("target", table)
        table = table.append_column(options["target"], pa.array(targets))
        dataset, model = self._load(Training(arrow_file(table), options, fields), table.num_rows)
        self.spec_ = {n: v for n, v in model["spec"].items() if not n.startswith(_STORED_NAMES)}
        if shares := model.get("importance"):
            self.feature_importances_ = np.array([shares.get(name, 0.0) for name in self._names])
        self._said = {w["message"] for w in model["warnings"]}
        warn(dataset["warnings"] + model["warnings"])
        return self

    def _ask(self, X: Any, *include: str) -> Fields:
        table = self._query_table(X)
        reply = self._backend.predict(arrow_file(self._blank(table)), [*include])
        warn([w for w in reply["warnings"] if w["message"] not in self._said])
        return reply

    def kneighbors(self, X: Any) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Return the distances to each row's k neighbors, and their positions in the fitted `X`.

        Both are (n_rows, k), nearest first. Where a filter leaves fewer, they hold inf and -1.
        """
        found = self._ask(X, "neighbors")["neighbors"]
        distances = np.full((len(found), self.spec_["k"]), np.inf)
        positions = np.full(distances.shape, -1, np.int64)
        for i, neighbors in enumerate(found):
            rows = [neighbor["row"] for neighbor in neighbors]
            distances[i, : len(rows)] = [neighbor["distance"] for neighbor in neighbors]
            positions[i, : len(rows)] = rows
        return distances, positions


def warn(found: list[Fields], stacklevel: int = 4) -> None:
    for warning in found:
        warnings.warn(f"{warning['code']}: {warning['message']}", stacklevel=stacklevel)
