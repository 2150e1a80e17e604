"""A model fitted to training rows, and the search that it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import QueryCheck, check_model
from nearkin.core.features.encoding import Encoding, fit_encoding
from nearkin.core.features.metric import Recipe, fit_metric
from nearkin.core.neighbors import search
from nearkin.core.neighbors.effort import prepare_seconds
from nearkin.core.neighbors.index import Index, build_index, check_room
from nearkin.core.neighbors.spread import Spread
from nearkin.core.notices import Notice
from nearkin.core.table.schema import Label
from nearkin.core.table.table import Table
from nearkin.core.votes import Ballot, Outcome
from nearkin.core.work import Work
from nearkin.errors import InvalidInputError, TooLargeError, quote
from nearkin.operations.context import Context
from nearkin.operations.model import Model

Visit = Callable[[Ints, Ballot], None]


@dataclass(frozen=True, eq=False)
class Fitted:
    encoding: Encoding
    index: Index | Spread
    query_check: QueryCheck
    notices: tuple[Notice, ...]
    nbytes: int

    def search(self, queries: Floats, k: int, work: Work, visit: search.Visit) -> None:
        if isinstance(self.index, Spread):
            self.index.search(queries, k, work, visit)
        else:
            search.search(self.index, queries, k, work, visit)


def fit(context: Context, table: Table, features: tuple[str, ...], recipe: Recipe) -> Fitted:
    """Fit the encoding and the metric to `table`, once for each version of it."""
    cache = context.cache

    def build() -> Fitted:
        table.open(context.work)
        encoding = fit_encoding(table, features, cache)
        check_width(encoding, context.settings.max_width)
        context.at(table).check_duration(prepare_seconds(table.n_rows, encoding.width, recipe))
        if table.host is None:
            check_room(table, encoding, cache)
        metric = fit_metric(recipe, encoding, table, cache)
        index = (
            Spread(table, encoding, recipe, metric, cache)
            if table.host
            else build_index(table, encoding, metric, cache)
        )
        notices, size = check_model(encoding, recipe), 256 * encoding.width + metric.matrix.nbytes
        return Fitted(encoding, index, QueryCheck(encoding), tuple(notices), size)

    return context.kept(table, ("fitted", features, recipe.key), build)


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


def new_outcome(
    context: Context, model: Model, n_rows: int, classes: Sequence[Label] | None
) -> Outcome:
    """Return an outcome to be filled in by `fill`."""
    if classes is None:
        return Outcome(np.empty(n_rows))
    shape = (n_rows, len(classes))
    # Deciding takes a few temporary arrays of the same shape.
    context.cache.require(32 * n_rows * len(classes), f"Scoring {len(classes):,} classes")
    nearest: Floats | None = np.empty(shape) if model.fields.vote_ties == "nearest" else None
    return Outcome(np.empty(shape), nearest)


def fill(outcome: Outcome, rows: Ints, part: Outcome) -> None:
    outcome.values[rows] = part.values
    if outcome.nearest is not None:
        outcome.nearest[rows] = part.nearest
