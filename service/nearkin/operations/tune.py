"""`/tune`: the best k, metric, scaling and weighting, from one search a metric and scaling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.decisions import Rule
from nearkin.core.evaluation import objectives
from nearkin.core.evaluation.objectives import Kept, Objective
from nearkin.core.evaluation.selection import Selection, select, working_bytes
from nearkin.core.notices import Notice
from nearkin.core.votes import Ballot
from nearkin.errors import InvalidInputError, listing
from nearkin.operations import undefined
from nearkin.operations.context import Context
from nearkin.operations.model import Model, resolve_model, resolve_rule
from nearkin.operations.sources import given
from nearkin.operations.trial import Trial, plan_trial, sweep
from nearkin.schemas.base import Reply
from nearkin.schemas.metrics import MetricObject, NamedMinkowski, show_metric
from nearkin.schemas.model import DecisionFields, Scaling, Weighting
from nearkin.schemas.tune import TuneRequest

MAX_CELLS = 10_000
DEFAULT_KS = (1, 3, 5, 7, 9, 11, 15, 21, 31, 41, 51, 75, 101)


@dataclass(frozen=True)
class _Axes:
    k: Sequence[int]
    metric: Sequence[MetricObject]
    scaling: Sequence[Scaling]
    weighting: Sequence[Weighting]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.k), len(self.metric), len(self.scaling), len(self.weighting)


def tune(context: Context, request: TuneRequest) -> Reply:
    """Try every combination of k, metric, scaling and weighting, and return the best model."""
    model = resolve_model(context, request, request.validation)
    trial = plan_trial(context, model, request.validation)
    rule = resolve_rule(request, trial.classes)
    name = _objective_name(request, trial, rule)
    axes = _axes(request, model, trial)
    selection, notices = _try_all(context, model, trial, axes, name, rule)
    if selection.best is None:
        raise InvalidInputError(
            f"`{name}` is undefined in every cell, so none is best; choose another `objective` "
            "(/evaluate says why it is undefined)."
        )
    cells = list(product(axes.k, axes.metric, axes.scaling, axes.weighting))
    k, metric, scaling, weighting = cells[selection.best]
    best = model.vary(k=k, metric=metric, scaling=scaling, weighting=weighting)
    search = selection.best // len(axes.weighting) % len(notices)
    decision = request.model_dump(include=set(given(request, DecisionFields.model_fields)))
    return {
        "objective": name,
        "n": len(trial.actual),
        "best": best.complete_fields() | decision,
        "score": float(selection.scores[selection.best]),
        "corrected_score": selection.corrected_score,
        "results": _results(context, axes, selection.scores),
        "spec": best.spec(),
        "warnings": [
            *dict.fromkeys((*trial.notices, *notices[search])),
            *_at_edge(k, axes.k, trial.max_k),
            *_nulls(name, selection),
        ],
    }


def _objective_name(request: TuneRequest, trial: Trial, rule: Rule) -> str:
    name = request.objective or ("rmse" if trial.classes is None else "accuracy")
    if (name in objectives.ERRORS) != (trial.classes is None):
        allowed = objectives.ERRORS if trial.classes is None else objectives.OVERALL
        raise InvalidInputError(
            f"`objective` is {name!r}, which is no figure of {trial.task}; "
            f"use one such as {listing(allowed)}."
        )
    if name in (*objectives.BINARY, *objectives.AREAS) and rule.positive is None:
        raise InvalidInputError(
            f"The objective {name!r} needs to know the positive class; set `positive_label` to "
            f"one of {listing(trial.classes or ())}."
        )
    if name == "risk" and rule.costs is None:
        raise InvalidInputError("The objective 'risk' is the mean cost of a row; send `costs`.")
    return name


def _axes(request: TuneRequest, model: Model, trial: Trial) -> _Axes:
    """Fill in the grid: each list is as given, else the request's field, else a good range."""
    fields, grid = model.fields, request.grid
    fixed = given(request, ("k", "metric", "scaling", "weighting"))
    assert fields.metric is not None
    metrics: list[MetricObject] = [fields.metric]
    if "metric" not in fixed and fields.metric.type == "euclidean":
        metrics.append(NamedMinkowski(type="manhattan", weights=None))
    metrics = grid.metric or metrics
    columns = model.dataset.table.schema.by_name
    has_numbers = any(columns[name].type == "number" for name in fields.features or ())
    can_scale = has_numbers and any(metric.type != "gower" for metric in metrics)
    scalings: list[Scaling] = ["none", "standard", "minmax"] if can_scale else ["none"]
    axes = _Axes(
        grid.k or ([fields.k] if "k" in fixed else [k for k in DEFAULT_KS if k <= trial.max_k]),
        metrics,
        grid.scaling or ([fields.scaling] if "scaling" in fixed else scalings),
        grid.weighting or ([fields.weighting] if "weighting" in fixed else ["uniform", "distance"]),
    )
    if (largest := max(axes.k, default=1)) > trial.max_k:
        raise InvalidInputError(
            f"k goes up to {largest} but only {trial.max_k} rows can be neighbors; "
            f"use k <= {trial.max_k}."
        )
    if (n_cells := math.prod(axes.shape)) > MAX_CELLS:
        raise InvalidInputError(
            f"The grid has {n_cells:,} cells and the limit is {MAX_CELLS:,}; use shorter lists."
        )
    return axes


def _try_all(
    context: Context, model: Model, trial: Trial, axes: _Axes, name: str, rule: Rule
) -> tuple[Selection, list[list[Notice]]]:
    """Score every cell. Also returns the warnings of each search, by metric and then scaling."""
    n_rows, n_classes, n_cells = len(trial.actual), len(trial.classes or ()), math.prod(axes.shape)
    objective = objectives.make_objective(name, trial.actual, n_classes, rule)
    searches = {
        (m, s): model.vary(k=max(axes.k), metric=metric, scaling=scaling)
        for (m, metric), (s, scaling) in product(enumerate(axes.metric), enumerate(axes.scaling))
    }
    n_bytes = working_bytes(objective, n_cells, n_rows, context.work.threads)
    with context.cache.reserve(n_bytes, f"A grid of {n_cells:,} cells on {n_rows:,} test rows"):
        kept = np.empty((*axes.shape, n_rows), objective.dtype)
        notices = []
        for step, ((m, s), searched) in enumerate(searches.items()):
            part = replace(context, work=context.work.part(step, len(searches) + 1))
            notices.append(_search(part, searched, trial, axes, objective, kept[:, m, s]))
        work = context.work.part(len(searches), len(searches) + 1)
        lower = name in objectives.LOWER_IS_BETTER
        return select(objective, kept.reshape(n_cells, n_rows), trial.actual, lower, work), notices


def _search(
    context: Context, model: Model, trial: Trial, axes: _Axes, objective: Objective, kept: Kept
) -> list[Notice]:
    """Fill `kept`, which is (ks, weightings, test rows), from one search."""

    def visit(rows: Ints, ballot: Ballot) -> None:
        for (i, k), (j, weighting) in product(enumerate(axes.k), enumerate(axes.weighting)):
            context.work.check()
            outcome = ballot.vote(k, weighting)
            kept[i, j, rows] = objective.keep(rows, outcome.values, outcome.nearest)

    return sweep(context, model, trial, visit)


def _results(context: Context, axes: _Axes, scores: Floats) -> list[Reply]:
    context.check_reply_size(5 * len(scores), "use a smaller grid")
    shown = [show_metric(metric, bulk=False) for metric in axes.metric]
    cells = product(axes.k, shown, axes.scaling, axes.weighting)
    return [
        {"k": k, "metric": metric, "scaling": scaling, "weighting": weighting, "score": score}
        for (k, metric, scaling, weighting), score in zip(cells, scores.tolist(), strict=True)
    ]


def _at_edge(k: int, ks: Sequence[int], max_k: int) -> list[Notice]:
    if min(ks) < k == max(ks) < max_k:
        edge, beyond = "largest", "larger"
    elif 1 < min(ks) == k < max(ks):
        edge, beyond = "smallest", "smaller"
    else:
        return []
    message = f"The best k, {k}, is the {edge} in the grid; try {beyond} ones in `grid.k`."
    return [Notice("best_k_at_edge", message)]


def _nulls(name: str, selection: Selection) -> list[Notice]:
    notices = []
    if n_null := int(np.isnan(selection.scores).sum()):
        reason = f"`{name}` is undefined in {n_null} cells; /evaluate on one of them says why"
        notices += undefined.because(reason, ["results[].score"])
    if math.isnan(selection.corrected_score):
        notices += undefined.because("the test rows are too few to resample", ["corrected_score"])
    return notices
