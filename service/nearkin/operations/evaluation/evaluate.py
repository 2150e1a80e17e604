"""`/evaluate`: the report, with the weights, segments and coverage that were asked for."""

from dataclasses import replace

import numpy as np

from nearkin.core.arrays import Bools, Floats
from nearkin.core.cache import Cache
from nearkin.core.evaluation.dependence import widened
from nearkin.core.evaluation.weighted import kish_effect
from nearkin.core.model.columns import resolve_weights
from nearkin.core.table.segment import Segment
from nearkin.core.table.weights import WeightColumn
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.coverage import Covered, cover_test_rows
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.inputs import Source, given, plan_source, score_planned
from nearkin.operations.evaluation.leaks import Leak, find_leaks
from nearkin.operations.evaluation.report import (
    baselines,
    classification_report,
    list_rows,
    regression_report,
)
from nearkin.operations.evaluation.segments import Breakdown, segments_of_column, segments_of_values
from nearkin.operations.evaluation.weighting import weigh_report
from nearkin.schemas.base import Reply
from nearkin.schemas.evaluate import EvaluateRequest

# A segment with fewer groups, or runs in time, is about just those, and not about new ones.
_FEW_CLUSTERS = 5
_Tested = ClassificationSet | RegressionSet


def evaluate(context: Context, request: EvaluateRequest) -> Reply:
    """Measure a k-NN model on rows it did not train on, or any model's output, with intervals."""
    source = plan_source(context, request)
    _check_forms(request, source)
    segments, weights = _segments(context, request, source), _weights(context, request, source)
    tested = score_planned(context, request, source)
    answered = tested.is_answered()
    listed = list_rows(context, tested, request.cell) if request.lists_rows else None
    reply = _report(context, tested, answered, weights, request.confidence)
    leaks = find_leaks(context.without_progress(), source, tested) if source else []
    reply["leaks"] = [_leak(context, leak, weights, request.confidence) for leak in leaks]
    reply["warnings"] += [leak.warning() for leak in leaks]
    covered = None
    if source is not None and request.coverage is not None:
        spec = source.binding.spec
        covered, warnings = cover_test_rows(context, spec, source.plan, request.coverage)
        reply["coverage"] = {"level": request.coverage, "adaptive": spec.adaptive}
        reply["coverage"] |= covered.figures(tested.has_neighbors(), weights)
        reply["warnings"] += warnings
    if segments is not None:
        reply["segments"] = [
            {"value": value}
            | _segment(context, tested, segments.of_row == i, answered, weights, covered, request)
            for i, value in enumerate(segments.values)
        ]
        reply["warnings"] += _segment_warnings(reply)
    return reply | {"importance": tested.importance} | ({} if listed is None else {"rows": listed})


def _check_forms(request: EvaluateRequest, source: Source | None) -> None:
    if source is None and request.coverage is not None:
        raise InvalidInputError("`coverage` needs a k-NN model to calibrate; leave it out.")
    for name in given(request, ("by", "sample_weight")):
        value, n_rows = getattr(request, name), len(request.y_true or ())
        if source is not None and not isinstance(value, str):
            raise InvalidInputError(f"`{name}` is a list, but with a dataset it names a column.")
        if source is None and (isinstance(value, str) or len(value) != n_rows):
            raise InvalidInputError(
                f"With `y_true`, `{name}` is a list with a value for each of its {n_rows:,} rows."
            )


def _segments(
    context: Context, request: EvaluateRequest, source: Source | None
) -> Breakdown | None:
    if isinstance(request.by, list):
        return segments_of_values(request.by, request.bins)
    if request.by is None or source is None:
        return None
    table, positions = source.plan.tested, source.plan.splitter.tested
    return segments_of_column(context, table, request.by, positions, request.bins)


def _weights(context: Context, request: EvaluateRequest, source: Source | None) -> Floats | None:
    """Return the test rows' weights, scaled so that the largest is 1."""
    if isinstance(sent := request.sample_weight, list):
        weights = np.array(sent, np.float64)
    elif sent is not None and source is not None:
        table = source.plan.tested
        column = resolve_weights(context, table, sent, "sample_weight")
        parts = table.map(_weights_of, column, context.cache)
        weights = np.concatenate(parts)[source.plan.splitter.tested]
    else:
        return None
    if not weights.any():
        raise InvalidInputError("`sample_weight` is 0 for every test row; give some a weight.")
    return np.asarray(weights / weights.max())


def _weights_of(segment: Segment, column: WeightColumn, cache: Cache) -> Floats:
    return column.of(segment, cache)


def _report(
    context: Context, tested: _Tested, answered: Bools, weights: Floats | None, confidence: float
) -> Reply:
    counts = {"n": len(tested), "answered": float(answered.mean())}
    kept = answered if weights is None else answered & (weights > 0)
    eval_set, level = tested.answered(kept), confidence
    if weights is not None:
        weights = weights[kept] if np.ptp(weights[kept]) else None
        level = confidence if weights is None else widened(confidence, kish_effect(weights))
    if isinstance(eval_set, RegressionSet):
        reply = regression_report(context, eval_set, level)
    else:
        reply = classification_report(context, eval_set, eval_set.decisions(), level)
        if weights is not None:
            support = np.bincount(eval_set.actual, weights, len(eval_set.classes))
            reply["baselines"] = baselines(eval_set, np.asarray(support, np.float64))
    if weights is not None:
        weigh_report(context, reply, eval_set, weights, confidence)
    return reply | counts


def _leak(context: Context, leak: Leak, weights: Floats | None, confidence: float) -> Reply:
    answered = leak.without.is_answered()
    is_scored = answered.any() and (weights is None or weights[answered].any())
    report = _report(context, leak.without, answered, weights, confidence) if is_scored else {}
    return {"column": leak.column, "is_empty": leak.is_empty, "without": report.get("metrics", {})}


def _segment(
    context: Context,
    tested: _Tested,
    rows: Bools,
    answered: Bools,
    weights: Floats | None,
    covered: Covered | None,
    request: EvaluateRequest,
) -> Reply:
    context.work.check()
    segment: Reply = {"n": int(rows.sum()), "answered": float(answered[rows].mean())}
    segment |= {"metrics": {}, "intervals": {}}
    if covered is not None:
        segment["coverage"] = covered.figures(rows & tested.has_neighbors(), weights)
    if (scored := rows & answered).any() and (weights is None or weights[scored].any()):
        if tested.clusters is not None and len(np.unique(tested.clusters[scored])) < _FEW_CLUSTERS:
            tested = replace(tested, clusters=None)
        report = _report(context, tested, scored, weights, request.confidence)
        segment |= {name: report[name] for name in ("metrics", "intervals")}
    return segment


def _segment_warnings(reply: Reply) -> list[ApiWarning]:
    defined = [name for name, value in reply["metrics"].items() if not np.isnan(value)]
    n_short = sum(
        np.isnan([own["metrics"].get(name, np.nan) for name in defined]).any()
        for own in reply["segments"]
    )
    message = (
        f"{n_short} segments lack some figures, because they have no scored rows, or only one "
        "actual or predicted value."
    )
    return [ApiWarning("undefined_segment_metric", message)] if n_short else []
