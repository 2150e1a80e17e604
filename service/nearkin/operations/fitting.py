"""A model fitted to training rows, and the search that it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import QueryCheck, check_model
from nearkin.core.features.encoding import Encoding, fit_encoding
from nearkin.core.features.metric import Recipe
from nearkin.core.neighbors.effort import prepare_seconds
from nearkin.core.neighbors.index import Index, build_index
from nearkin.core.notices import Notice
from nearkin.core.table.schema import Label
from nearkin.core.table.table import Table
from nearkin.core.votes import Ballot, Outcome
from nearkin.errors import InvalidInputError, TooLargeError, quote
from nearkin.operations.context import Context
from nearkin.operations.model import Model

Visit = Callable[[Ints, Ballot], None]


@dataclass(frozen=True, eq=False)
class Fitted:
    index: Index
    query_check: QueryCheck
    notices: tuple[Notice, ...]

    @property
    def encoding(self) -> Encoding:
        return self.index.encoding

    @property
    def nbytes(self) -> int:
        return 256 * self.encoding.width + self.index.metric.matrix.nbytes


def fit(context: Context, table: Table, features: tuple[str, ...], recipe: Recipe) -> Fitted:
    """Fit the encoding and the metric to `table`, once for each version of it."""
    key = ("fitted", features, recipe.key)
    if context.cache.peek(table, key) is None:
        context.leave_event_loop()

    def build() -> Fitted:
        encoding = fit_encoding(table, features, context.cache)
        check_width(encoding, context.settings.max_width)
        context.check_duration(prepare_seconds(table.n_rows, encoding.width, recipe))
        index = build_index(table, encoding, recipe, context.cache)
        return Fitted(index, QueryCheck(encoding), tuple(check_model(encoding, recipe)))

    return context.cache.get(table, key, build)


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
