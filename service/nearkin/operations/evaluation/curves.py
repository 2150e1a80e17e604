"""`/curves`: a classifier's performance at every threshold."""

from dataclasses import replace

from nearkin.core.evaluation.curves import calibrate, partial_auc, trace
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label
from nearkin.core.warnings import ApiWarning
from nearkin.errors import listing
from nearkin.operations.context import Context
from nearkin.operations.evaluation.abstention import trade_offs
from nearkin.operations.evaluation.eval_set import (
    ClassificationSet,
    RegressionSet,
    ranking_of,
    warnings_of,
)
from nearkin.operations.evaluation.inputs import need_scores, score_all_rows
from nearkin.operations.evaluation.intervals import area_intervals, show_interval
from nearkin.operations.evaluation.warnings import area_interval_warnings, null_warning
from nearkin.schemas.base import Reply
from nearkin.schemas.curves import CurvesRequest

_VALUES_PER_POINT = 9
# A threshold and two counts, if no two scores are equal.
_BYTES_PER_SCORE = 24


def curves(context: Context, request: CurvesRequest) -> Reply:
    """Trace the ROC, precision-recall and calibration curves, and what abstaining would gain."""
    tested = score_all_rows(
        context, request, "" if request.abstain else "Without `abstain`, curves need"
    )
    eval_set = tested.answered()
    if request.y_pred is not None:
        need_scores(eval_set, "Curves need")
    reply = {**eval_set.counts(), "curves": [], "spec": eval_set.spec}
    reply["abstention"] = trade_offs(tested, request.max_points)
    if isinstance(eval_set, RegressionSet):
        return reply | {"warnings": list(eval_set.warnings)}
    return reply | _class_curves(context, request, eval_set)


def _class_curves(context: Context, request: CurvesRequest, eval_set: ClassificationSet) -> Reply:
    positive = eval_set.rule.positive
    labels = range(len(eval_set.classes)) if positive is None else [positive]
    work = replace(context.work, start=context.work.stop)
    if isinstance(scores := eval_set.output, ClassScores) and positive is None:
        purpose = f"Without a `positive_label`, ranking the scores of {len(labels):,} classes"
        context.cache.require(_BYTES_PER_SCORE * len(scores.values), purpose)
    rankings = work.map(lambda label: ranking_of(context, eval_set, label), labels)
    n_values = _VALUES_PER_POINT * sum(min(len(r.tp), request.max_points) for r in rankings)
    context.check_reply_size(n_values, "lower `max_points` or set `positive_label`")
    pairs = list(zip(labels, rankings, strict=True))
    with context.cache.reserve(8 * n_values, "Tracing the curves", "lower `max_points`"):
        traced = work.map(lambda pair: _curve(context, request, eval_set, *pair), pairs)
    by_label = {eval_set.classes[label]: ranking for label, ranking in pairs}
    return {
        "curves": traced,
        "warnings": [*warnings_of(eval_set), *_null_warnings(eval_set, by_label)],
    }


def _curve(
    context: Context,
    request: CurvesRequest,
    eval_set: ClassificationSet,
    label: int,
    ranking: Ranking,
) -> Reply:
    curve = trace(ranking, request.max_points)
    intervals = area_intervals(context, eval_set, label, request.confidence)
    roc = {
        "fpr": curve.fpr,
        "tpr": curve.tpr,
        "auc": curve.auc,
        "auc_interval": show_interval(intervals["roc_auc"]),
    }
    if request.max_fpr is not None:
        roc["partial_auc"] = partial_auc(ranking, request.max_fpr)
    return {
        "label": eval_set.classes[label],
        "thresholds": curve.thresholds,
        "counts": {
            "tp": curve.tp,
            "fp": curve.fp,
            "tn": ranking.n_negative - curve.fp,
            "fn": ranking.n_positive - curve.tp,
        },
        "roc": roc,
        "pr": {
            "precision": curve.precision,
            "recall": curve.tpr,
            "average_precision": curve.average_precision,
            "average_precision_interval": show_interval(intervals["average_precision"]),
            "chance": ranking.n_positive / len(eval_set.actual),
        },
        "calibration": vars(calibrate(ranking)) if eval_set.are_probabilities else None,
    }


def _null_warnings(eval_set: ClassificationSet, rankings: dict[Label, Ranking]) -> list[ApiWarning]:
    warnings = area_interval_warnings(rankings, eval_set)
    if absent := listing(label for label, ranking in rankings.items() if not ranking.n_positive):
        names = ("tpr", "recall", "auc", "average_precision")
        warnings += null_warning(f"no test row has the class, for {absent}", names)
    if only := listing(label for label, ranking in rankings.items() if not ranking.n_negative):
        warnings += null_warning(f"every test row is {only}", ("fpr", "auc"))
    if not eval_set.are_probabilities:
        warnings += null_warning("`y_score` leaves [0, 1]", ("calibration",))
    return warnings
