"""Fitting a model: its encoding, its metric and the index of its training rows."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.checks import QueryCheck, check_model
from nearkin.core.features.encoding import Encoding, fit_encoding
from nearkin.core.neighbors.cost import prepare_seconds
from nearkin.core.neighbors.index import Index, build_index
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.weights import WeightColumn
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, TooLargeError, quote
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model
from nearkin.operations.models.weights import resolve_weights


@dataclass(frozen=True, eq=False)
class Fitted:
    encoding: Encoding
    index: Index
    query_check: QueryCheck
    warnings: list[ApiWarning]
    weights: WeightColumn | None = None

    def weights_of(self, rows: Segment, cache: Cache) -> Floats:
        return self.weights.of(rows, cache) if self.weights else np.ones(len(rows))

    @property
    def nbytes(self) -> int:
        return self.index.nbytes


def fit(context: Context, table: Table, model: Model) -> Fitted:
    """Fit the encoding and the metric to `table`. The result is cached with the table."""
    metric_spec, learned = model.metric_spec, model.learned

    def build() -> Fitted:
        table.open(context.work)
        if learned is None:
            encoding = fit_encoding(table, metric_spec.features, context.cache)
        else:
            encoding = learned.embedding.encoding(table)
        check_width(encoding, context.settings.max_width)
        seconds = prepare_seconds(table.n_rows, encoding.width, metric_spec)
        context.at(table).check_duration(seconds + table.n_rows * encoding.row_seconds)
        index = build_index(table, encoding, metric_spec, context.cache)
        warnings = check_model(encoding, metric_spec)
        return Fitted(encoding, index, QueryCheck(encoding), warnings)

    weights = resolve_weights(context, model.dataset.table, model.fields.row_weights)
    fitted = context.cached(table, metric_spec.key, build)
    if weights is None:
        return fitted
    return context.cached(
        table,
        (metric_spec.key, weights),
        lambda: replace(fitted, index=fitted.index.weighted(weights), weights=weights),
    )


def check_width(encoding: Encoding, limit: int) -> None:
    if encoding.width > limit:
        widest = int(np.argmax(encoding.widths))
        raise TooLargeError(
            f"The features take {encoding.width:,} coordinates and the limit is {limit:,}; "
            f"{quote(encoding.columns[widest].name)} alone takes {encoding.widths[widest]:,}, so "
            "leave some columns out of `features`."
        )


def check_k(k: int, n_rows: int) -> None:
    if k > n_rows:
        remedy = f"use k <= {n_rows}" if n_rows else "add rows"
        raise InvalidInputError(f"k is {k} but only {n_rows} rows can be neighbors; {remedy}.")
