"""`/tune`: a grid search, from the request's grid to the best model."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.evaluation import objectives
from nearkin.core.evaluation.selection import Selection
from nearkin.core.learned.cost import LEAST_ROWS
from nearkin.core.metrics.base import Parameters
from nearkin.core.model.defaults import textbook_metric, vary
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.validation import (
    Plan,
)
from nearkin.core.predict.decisions import DecisionRule
from nearkin.core.predict.voting import WEIGHTINGS
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.context import Context
from nearkin.operations.evaluation.grid import Axes, score_grid
from nearkin.operations.evaluation.inputs import given
from nearkin.operations.evaluation.warnings import null_warning
from nearkin.operations.models.binding import Binding, bind
from nearkin.operations.validation.plan import plan_validation
from nearkin.schemas.base import Reply
from nearkin.schemas.metrics import MetricObject, show_metric
from nearkin.schemas.model import DecisionFields, Scaling
from nearkin.schemas.tune import TuneRequest

MAX_CELLS = 10_000
DEFAULT_KS = (1, 3, 5, 7, 9, 11, 15, 21, 31, 41, 51, 75, 101)
# The learned metric does best with many, smoothly weighted neighbors.
_LARGE_KS = (151, 221, 321)
# Classes count as unbalanced once one has this many times the rows of another.
_UNBALANCED = 2


def tune(context: Context, request: TuneRequest) -> Reply:
    """Try every combination of k, metric, scaling and weighting, and return the best model."""
    bindings = _one_for_each_metric(context, request)
    specs, table = [binding.spec for binding in bindings], bindings[0].table
    # With the learned metric in the grid, every cell is tested on the splits that it needs.
    plan = plan_validation(context, bindings, request.validation)
    rule = specs[0].rule(plan.task)
    name, axes = _objective_name(request, plan, rule), _axes(request, specs, plan)
    selection, answered, warnings = score_grid(context, plan, axes, name, rule, request.limits)
    if not answered.any():
        raise InvalidInputError(
            "No cell answers any test row, so there is nothing to score; loosen `abstain`, or "
            "let the rows have neighbors."
        )
    if selection.best is None:
        raise InvalidInputError(
            f"`{name}` is undefined in every cell, so none is best; choose another `objective` "
            "(/evaluate says why it is undefined)."
        )
    cells = list(product(axes.k, bindings, axes.scaling, axes.weighting))
    k, best, scaling, weighting = cells[selection.best]
    best = best.with_spec(vary(best.spec, table, k=k, scaling=scaling, weighting=weighting))
    search = selection.best // len(axes.weighting) % len(warnings)
    decision = request.model_dump(
        include=set(given(request, DecisionFields.model_fields)), exclude_none=True
    )
    return {
        **plan.shown,
        "objective": name,
        "n": len(plan.actual),
        "answered": float(answered[selection.best]),
        "best": best.as_request() | decision,
        "score": float(selection.scores[selection.best]),
        "corrected_score": selection.corrected_score,
        "results": _results(context, axes, selection.scores, answered),
        "spec": best.shown(),
        "warnings": [
            *dict.fromkeys((*plan.warnings, *warnings[search])),
            *_edge_warnings(k, axes.k, plan.max_k),
            *_null_warnings(name, selection),
            *_abstention_warnings(answered[selection.best], answered.max()),
        ],
    }


def _objective_name(request: TuneRequest, plan: Plan, rule: DecisionRule) -> str:
    name = request.objective or _usual_objective(plan, rule)
    if (name in objectives.ERRORS) == plan.task.is_classification:
        allowed = objectives.OVERALL if plan.task.is_classification else objectives.ERRORS
        raise InvalidInputError(
            f"`objective` is {name!r}, which is no figure of {plan.task.name}; "
            f"use one such as {listing(allowed)}."
        )
    if name in (*objectives.BINARY, *objectives.AREAS) and rule.positive is None:
        raise InvalidInputError(
            f"The objective {name!r} needs to know the positive class; set `positive_label` to "
            f"one of {listing(plan.task.classes)}."
        )
    if name == "risk" and rule.costs is None:
        raise InvalidInputError("The objective 'risk' is the mean cost of a row; send `costs`.")
    return name


def _one_for_each_metric(context: Context, request: TuneRequest) -> list[Binding]:
    """Without a metric, try the textbook ones, and the learned one if that is the default."""
    grid = request.grid

    def under(metric: Parameters | MetricObject | None) -> Binding:
        sent = request if metric is None else request.model_copy(update={"metric": metric})
        return bind(context, sent, request.validation)

    if grid.metric:
        return list(map(under, grid.metric))
    usual = under(None)
    if request.metric or (usual.stored is not None and usual.spec.is_learned):
        return [usual]
    first = usual.spec.metric["type"]
    first = (
        textbook_metric(usual.table.schema, usual.spec.features) if usual.spec.is_learned else first
    )
    plain = [under({"type": own}) for own in [first, *["manhattan"] * (first == "euclidean")]]
    learns = usual.spec.is_learned and not (grid.k or grid.scaling or grid.weighting)
    return [usual, *plain] if learns and usual.table.n_rows >= LEAST_ROWS else plain


def _axes(request: TuneRequest, specs: list[ModelSpec], plan: Plan) -> Axes:
    """Return the grid. Each axis comes from `grid`, or the request's own field, or a default."""
    grid, spec, kinds = request.grid, specs[0], [own.metric_spec for own in specs]
    fixed, columns = given(request, ("k", "scaling", "weighting")), plan.training.schema.by_name
    scaled = [name for kind in kinds if kind.takes_scaling for name in kind.features]
    can_scale = any(columns[name].type in ("number", "date") for name in scaled)
    scalings: list[Scaling] = ["none", "standard", "minmax"] if can_scale else ["none"]
    learns = any(kind.is_learned for kind in kinds)
    ks = DEFAULT_KS + _LARGE_KS if learns else DEFAULT_KS
    weightings = WEIGHTINGS if learns else WEIGHTINGS[:2]
    axes = Axes(
        grid.k or ([spec.k] if "k" in fixed else [k for k in ks if k <= plan.max_k] or [1]),
        specs,
        grid.scaling or ([request.scaling] if "scaling" in fixed else scalings),
        grid.weighting or ([spec.weighting] if "weighting" in fixed else weightings),
    )
    if (largest := max(axes.k, default=1)) > plan.max_k:
        raise InvalidInputError(
            f"k goes up to {largest} but only {plan.max_k} rows can be neighbors; "
            f"use k <= {plan.max_k}."
        )
    if (n_cells := math.prod(axes.shape)) > MAX_CELLS:
        raise InvalidInputError(
            f"The grid has {n_cells:,} cells and the limit is {MAX_CELLS:,}; use shorter lists."
        )
    return axes


def _results(context: Context, axes: Axes, scores: Floats, answered: Floats) -> list[Reply]:
    context.check_reply_size(6 * len(scores), "use a smaller grid")
    shown = [show_metric(spec.metric, in_full=False) for spec in axes.metric]
    names = ["k", "metric", "scaling", "weighting", "score", "answered"]
    # Callers send a cell back as model fields, so it has no more than it needs.
    names = names if answered.min() < 1 else names[:-1]
    cells = product(axes.k, shown, axes.scaling, axes.weighting)
    return [
        dict(zip(names, (*cell, score, share), strict=False))
        for cell, score, share in zip(cells, scores.tolist(), answered.tolist(), strict=True)
    ]


def _usual_objective(plan: Plan, rule: DecisionRule) -> str:
    """On unbalanced classes, accuracy would favor models that overlook the rare ones."""
    if not plan.task.is_classification:
        return "rmse"
    if rule.costs is not None:
        return "risk"
    counts = np.bincount(plan.actual)
    if counts[counts > 0].min() * _UNBALANCED > counts.max():
        return "accuracy"
    return "balanced_accuracy" if rule.positive is None else "roc_auc"


def _abstention_warnings(best: float, most: float) -> list[ApiWarning]:
    message = (
        f"The best cell answers {best:.1%} of the rows and another answers {most:.1%}. Refusing "
        "more rows usually raises the score; weigh `score` against `answered` in `results`."
    )
    return [ApiWarning("best_answers_fewer", message)] if best < most - 0.01 else []


def _edge_warnings(k: int, ks: Sequence[int], max_k: int) -> list[ApiWarning]:
    if min(ks) < k == max(ks) < max_k:
        edge, beyond = "largest", "larger"
    elif 1 < min(ks) == k < max(ks):
        edge, beyond = "smallest", "smaller"
    else:
        return []
    message = f"The best k, {k}, is the {edge} in the grid; try {beyond} ones in `grid.k`."
    return [ApiWarning("best_k_at_edge", message)]


def _null_warnings(name: str, selection: Selection) -> list[ApiWarning]:
    warnings = []
    if n_null := int(np.isnan(selection.scores).sum()):
        reason = f"`{name}` is undefined in {n_null} cells; /evaluate on one of them says why"
        warnings += null_warning(reason, ["results[].score"])
    if math.isnan(selection.corrected_score):
        warnings += null_warning("the test rows are too few to resample", ["corrected_score"])
    return warnings
