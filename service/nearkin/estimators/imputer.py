"""`NearkinImputer`."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nearkin.client.files import arrow_file
from nearkin.client.values import library_of, plain
from nearkin.estimators.base import TableEstimator, warn
from nearkin.estimators.inputs import feature_table
from nearkin.estimators.training import Training


@dataclass(eq=False, repr=False, kw_only=True)
class NearkinImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Fills each gap in the numbers and categories, or in `columns`, from its row's other cells.

    Its other parameters are the options of an upload, `url` and `prefix`.
    """

    columns: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the rows. A column's model is learned when `transform` first meets a gap in it."""
        self._forget()
        table, is_text = feature_table(X, self)
        self._check_columns(X, table, reset=True)
        self._names = table.column_names
        options = self._column_options(is_text) | {"task": "none"}
        options |= {"missing": list(map(str, options["missing"]))} if "missing" in options else {}
        dataset, _ = self._load(Training(arrow_file(table), options, {"k": 1}), table.num_rows)
        warn(dataset["warnings"], 3)
        return self

    def transform(self, X: Any) -> Any:
        """Return a filled copy of a pandas frame, and an array for anything else."""
        table, types = self._query_table(X), self.column_types_
        fillable = [name for name in self._names if types[name] in ("number", "category")]
        fields = {"rows": plain(table.to_pylist()), "columns": fillable} | self._given("columns")
        reply = self._backend.fill(fields) if fields["columns"] else defaultdict(list)
        left = [
            {
                "code": own["reason"],
                "message": f"{own['n']:,} gaps in {own['column']!r} stay empty.",
            }
            for own in reply["unfilled"]
        ]
        warn(reply["warnings"] + left, 4)
        values: dict[str, dict[int, Any]] = defaultdict(dict)
        for cell in reply["cells"]:
            values[cell["column"]][cell["row"]] = cell["value"]
        if library_of(X) == "pandas":
            filled = X.copy()
            cells = filled.iloc
        else:
            arrays = [column.to_numpy() for column in table.columns]
            dtype = np.float64 if all(own.dtype.kind in "biuf" for own in arrays) else object
            cells = filled = np.column_stack([own.astype(dtype) for own in arrays])
        for name, own in values.items():
            cells[list(own), self._names.index(name)] = list(own.values())
        return filled
