"""Naming a column that gives the answer away, with the figures that remain without it."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.evaluation.single_columns import binned, constant_loss, skill
from nearkin.core.model.usage import copy_keys
from nearkin.core.table.dates import seconds
from nearkin.core.table.precision import widened
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.inputs import Source, score_model
from nearkin.operations.models.binding import without_feature

_LEAST_ROWS, _SAMPLE_ROWS, _SAMPLE_CELLS = 30, 5000, 2**21
# A skill is the share of a constant prediction's squared error that a prediction removes.
# A column is suspect if it has this much skill, and this share of the whole model's. A model with
# under half as much has not been flattered by it.
_LEAST_SKILL, _LEAST_SHARE = 0.5, 0.8
# It is a leak if the other columns have under half of its skill. It is one too if it leaves almost
# no error, and they leave several times as much.
_ALMOST_ALL, _ERROR_RATIO = 0.9, 4
# However good they are, it is one if it has the first skill and they leave that much more error.
_ALL, _EXACT_RATIO = 0.98, 10
_MOST_TWINS = 3

_Tested = ClassificationSet | RegressionSet


class _Alone(NamedTuple):
    skill: float
    name: str
    is_empty: bool


class Leak(NamedTuple):
    """`is_empty` means that it is enough to know whether the cell is empty."""

    column: str
    is_empty: bool
    without: _Tested

    def warning(self) -> ApiWarning:
        what = f"Whether {quote(self.column)} is empty" if self.is_empty else quote(self.column)
        message = (
            f"{what} predicts the target almost alone, and the other columns do not. If that is "
            "known only after the outcome, leave the column out of `features`; `leaks` has the "
            "figures without it."
        )
        return ApiWarning("leak", message, columns=(self.column,))


def find_leaks(context: Context, source: Source, tested: _Tested) -> list[Leak]:
    """Test the model again without the column that predicts best alone, if that is suspect."""
    binding, plan = source
    table, features = binding.table, binding.spec.features
    if len(features) < 2 or min(table.n_rows, len(tested)) < _LEAST_ROWS:
        return []
    columns = context.cached(
        table, ("best columns", features), lambda: _best_columns(context, table, features)
    )
    whole = _skill(tested)
    suspects = [own for own in columns if own.skill >= max(_LEAST_SKILL, _LEAST_SHARE * whole)]
    if whole < _LEAST_SKILL / 2 or not suspects:
        return []
    # Columns that each give almost all away cover for each other, so they are left out together.
    twins = [own for own in suspects if own.skill >= _ALMOST_ALL]
    left_out = twins if 1 < len(twins) <= min(_MOST_TWINS, len(features) - 1) else suspects[:1]
    binding = reduce(without_feature, (own.name for own in left_out), binding)
    without, alone = score_model(context, binding, plan, describes=False), suspects[0].skill
    best, rest = max(alone, whole), _skill(without)
    is_decisive = rest < _ALMOST_ALL <= alone and 1 - rest > _ERROR_RATIO * (1 - best)
    is_decisive |= alone >= _ALL and 1 - rest > _EXACT_RATIO * max(1 - best, 1e-4)
    is_leak = rest < alone / 2 or (is_decisive and len(left_out) == 1)
    return [Leak(own.name, own.is_empty, without) for own in left_out if is_leak]


def _skill(tested: _Tested) -> float:
    if not (answered := tested.has_neighbors()).any():
        return 0.0
    own, has_classes = tested.answered(answered), isinstance(tested, ClassificationSet)
    actual = np.asarray(own.actual, np.float64)
    constant = constant_loss(actual if has_classes else actual / own.unit, has_classes=has_classes)
    return float(1 - own.losses().mean() / constant) if constant else 0.0


def _best_columns(context: Context, table: Table, features: tuple[str, ...]) -> list[_Alone]:
    """Return each column's skill alone, the highest first."""
    copies = copy_keys(table, features, context)
    positions = np.unique_all(copies.keys).indices if copies else np.arange(table.n_rows)
    size = min(len(positions), _SAMPLE_ROWS, max(_SAMPLE_CELLS // len(features), 10 * _LEAST_ROWS))
    size = min(size, table.rows_within(context.piece_bytes))
    rows = table.fetch(np.sort(np.random.default_rng(0).choice(positions, size, replace=False)))
    targets, has_classes, found = rows.targets(table.task), table.task.is_classification, []
    for name in set(features) - {table.schema.group, table.schema.time}:
        context.work.check()
        codes = _codes(rows, name)
        by_value = skill(codes, targets, has_classes=has_classes)
        by_gap = 0.0 if codes.all() else skill(codes.clip(0, 1), targets, has_classes=has_classes)
        found.append(_Alone(max(by_value, by_gap), name, by_gap > 0.95 * by_value))
    return sorted(found, reverse=True)


def _codes(rows: Segment, name: str) -> Ints:
    """Number a column's levels or bins from 1. An empty cell gets 0."""
    column = rows.schema.by_name[name]
    if column.type in ("number", "vector") and not column.embedder:
        values = widened(rows.block.numbers[:, rows.schema.spans[name].start])
        return binned(values) if column.type == "number" else (values == values).astype(np.int64)
    if column.type == "date":
        return binned(seconds(rows.column(name), column.day_order))
    indices = pc.dictionary_encode(rows.column(name)).indices.fill_null(-1)
    return np.asarray(indices.to_numpy() + 1, np.int64)
