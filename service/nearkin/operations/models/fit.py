"""A model fitted to training rows, and the search that it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import QueryCheck, check_model
from nearkin.core.features.encoding import Encoding, fit_encoding
from nearkin.core.features.metric import MetricSpec, fit_metric
from nearkin.core.neighbors import search
from nearkin.core.neighbors.cost import prepare_seconds
from nearkin.core.neighbors.index import Index, build_index, check_room
from nearkin.core.neighbors.sharded import ShardedIndex
from nearkin.core.predict.voting import NeighborVotes, Predictions
from nearkin.core.table.schema import Label
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.core.work import Work
from nearkin.errors import InvalidInputError, TooLargeError, quote
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model

Visit = Callable[[Ints, NeighborVotes], None]


@dataclass(frozen=True, eq=False)
class Fitted:
    encoding: Encoding
    index: Index | ShardedIndex
    query_check: QueryCheck
    warnings: tuple[ApiWarning, ...]
    nbytes: int

    def search(self, queries: Floats, k: int, work: Work, visit: search.Visit) -> None:
        if isinstance(self.index, ShardedIndex):
            self.index.search(queries, k, work, visit)
        else:
            search.search(self.index, queries, k, work, visit)


def fit(
    context: Context, table: Table, features: tuple[str, ...], metric_spec: MetricSpec
) -> Fitted:
    """Fit the encoding and the metric to `table`, once for each version of it."""
    cache = context.cache

    def build() -> Fitted:
        table.open(context.work)
        encoding = fit_encoding(table, features, cache)
        check_width(encoding, context.settings.max_width)
        context.at(table).check_duration(prepare_seconds(table.n_rows, encoding.width, metric_spec))
        if table.executor is None:
            check_room(table, encoding, cache)
        metric = fit_metric(metric_spec, encoding, table, cache)
        index = (
            ShardedIndex(table, encoding, metric_spec, metric, cache)
            if table.executor
            else build_index(table, encoding, metric, cache)
        )
        warnings, size = (
            check_model(encoding, metric_spec),
            256 * encoding.width + metric.matrix.nbytes,
        )
        return Fitted(encoding, index, QueryCheck(encoding), tuple(warnings), size)

    return context.kept(table, ("fitted", features, metric_spec.key), build)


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


def empty_predictions(
    context: Context, model: Model, n_rows: int, classes: Sequence[Label] | None
) -> Predictions:
    """Return an outcome to be filled in by `fill`."""
    if classes is None:
        return Predictions(np.empty(n_rows))
    shape = (n_rows, len(classes))
    # Deciding takes a few temporary arrays of the same shape.
    context.cache.require(32 * n_rows * len(classes), f"Scoring {len(classes):,} classes")
    nearest: Floats | None = np.empty(shape) if model.fields.vote_ties == "nearest" else None
    return Predictions(np.empty(shape), nearest)


def fill(predictions: Predictions, rows: Ints, part: Predictions) -> None:
    predictions.values[rows] = part.values
    if predictions.nearest is not None:
        predictions.nearest[rows] = part.nearest
