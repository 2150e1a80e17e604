"""Scoring every cell of a grid, with one neighbor search for each metric and scaling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation import objectives
from nearkin.core.evaluation.objectives import Objective, RowValues
from nearkin.core.evaluation.selection import Selection, select, working_bytes
from nearkin.core.model.defaults import vary
from nearkin.core.model.novelty import cross_novelty
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.validation import (
    Plan,
    search_test_rows,
)
from nearkin.core.predict.abstention import Limits, abstains, is_within
from nearkin.core.predict.decisions import DecisionRule
from nearkin.core.predict.voting import NeighborVotes
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.schemas.model import Scaling, Weighting


@dataclass(frozen=True)
class Axes:
    """`metric` has a spec for each metric, since their features may differ."""

    k: Sequence[int]
    metric: Sequence[ModelSpec]
    scaling: Sequence[Scaling]
    weighting: Sequence[Weighting]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.k), len(self.metric), len(self.scaling), len(self.weighting)


def score_grid(
    context: Context,
    plan: Plan,
    axes: Axes,
    name: str,
    rule: DecisionRule,
    limits: Limits,
) -> tuple[Selection, Floats, list[list[ApiWarning]]]:
    """Score every combination. Also return the share that each answers, and each search's warnings.

    The searches are ordered by metric and then scaling.
    """
    n_rows, n_classes, n_cells = len(plan.actual), len(plan.task.classes), math.prod(axes.shape)
    objective = objectives.make_objective(name, plan.actual, n_classes, rule)
    searches = {
        (m, s): vary(spec, plan.training, k=max(axes.k), scaling=scaling)
        for (m, spec), (s, scaling) in product(enumerate(axes.metric), enumerate(axes.scaling))
    }
    n_bytes = working_bytes(objective, n_cells, n_rows, context.work.threads)
    with context.cache.reserve(
        n_bytes, f"A grid of {n_cells:,} cells on {n_rows:,} test rows", "make `grid` smaller"
    ):
        kept = np.empty((*axes.shape, n_rows), objective.dtype)
        answered, warnings = np.empty(kept.shape, np.bool_), []
        for step, ((m, s), searched) in enumerate(searches.items()):
            part = context.part(step, len(searches) + 1)
            own = kept[:, m, s], answered[:, m, s]
            warnings.append(_search(part, searched, plan, axes, objective, limits, *own))
        work = context.work.part(len(searches), len(searches) + 1)
        lower = name in objectives.LOWER_IS_BETTER
        masks = answered.reshape(n_cells, n_rows)
        selection = select(objective, kept.reshape(masks.shape), plan.actual, lower, work, masks)
        return selection, masks.mean(axis=1), warnings


def _search(
    context: Context,
    spec: ModelSpec,
    plan: Plan,
    axes: Axes,
    objective: Objective,
    limits: Limits,
    kept: RowValues,
    answered: Bools,
) -> list[ApiWarning]:
    """Search once. Fill `kept` and `answered`, which are (ks, weightings, test rows)."""
    distances = np.empty(len(plan.actual))
    plain_limits = {name: limit for name, limit in limits.items() if name != "farthest"}

    def visit(_: ModelSpec, rows: Ints, votes: NeighborVotes) -> None:
        for (i, k), (j, weighting) in product(enumerate(axes.k), enumerate(axes.weighting)):
            context.work.check()
            predictions = votes.vote(k, weighting)
            refused = abstains(plain_limits, predictions.measures(limits, None))
            kept[i, j, rows] = np.where(refused, 0, objective.keep(rows, predictions.output))
            answered[i, j, rows] = ~refused
        distances[rows] = predictions.distances

    warnings = search_test_rows(spec, plan, visit, context)
    if "farthest" in limits:
        novelty = cross_novelty(spec, plan, distances, context)
        answered &= is_within("farthest", limits["farthest"], novelty)
    return warnings
