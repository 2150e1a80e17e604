"""`/curves`: a classifier at every threshold."""

from dataclasses import replace

from nearkin.core.evaluation.curves import calibrate, partial_auc, trace
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.notices import Notice
from nearkin.core.table.schema import Label
from nearkin.errors import listing
from nearkin.operations import undefined
from nearkin.operations.context import Context
from nearkin.operations.report import area_intervals, show_interval
from nearkin.operations.scored import ScoredLabels, notices_of, ranking_of
from nearkin.operations.sources import score_classes
from nearkin.schemas.base import Reply
from nearkin.schemas.curves import CurvesRequest

_VALUES_A_POINT = 9


def curves(context: Context, request: CurvesRequest) -> Reply:
    """Trace the ROC, precision-recall and calibration curves over every threshold."""
    scored = score_classes(context, request, request, "Curves need")
    positive = scored.rule.positive
    labels = range(len(scored.classes)) if positive is None else [positive]
    work = replace(context.work, start=context.work.stop)
    rankings = work.map(lambda label: ranking_of(context, scored, label), labels)
    n_values = _VALUES_A_POINT * sum(min(len(r.tp), request.max_points) for r in rankings)
    context.check_reply_size(n_values, "lower `max_points` or set `positive_label`")
    pairs = list(zip(labels, rankings, strict=True))
    with context.cache.reserve(8 * n_values, "Tracing the curves"):
        traced = work.map(lambda pair: _curve(context, request, scored, *pair), pairs)
    by_label = {scored.classes[label]: ranking for label, ranking in pairs}
    return {
        "n": len(scored.actual),
        "curves": traced,
        "spec": scored.spec,
        "warnings": [*notices_of(scored), *_nulls(scored, by_label)],
    }


def _curve(
    context: Context, request: CurvesRequest, scored: ScoredLabels, label: int, ranking: Ranking
) -> Reply:
    curve = trace(ranking, request.max_points)
    intervals = area_intervals(context, scored, label, request.confidence)
    roc = {
        "fpr": curve.fpr,
        "tpr": curve.tpr,
        "auc": curve.auc,
        "auc_interval": show_interval(intervals["roc_auc"]),
    }
    if request.max_fpr is not None:
        roc["partial_auc"] = partial_auc(ranking, request.max_fpr)
    return {
        "label": scored.classes[label],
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
            "chance": ranking.n_positive / len(scored.actual),
        },
        "calibration": vars(calibrate(ranking)) if scored.are_probabilities else None,
    }


def _nulls(scored: ScoredLabels, rankings: dict[Label, Ranking]) -> list[Notice]:
    notices = undefined.in_area_intervals(rankings)
    if absent := listing(label for label, ranking in rankings.items() if not ranking.n_positive):
        names = ("tpr", "recall", "auc", "average_precision")
        notices += undefined.because(f"no test row has the class, for {absent}", names)
    if only := listing(label for label, ranking in rankings.items() if not ranking.n_negative):
        notices += undefined.because(f"every test row is {only}", ("fpr", "auc"))
    if not scored.are_probabilities:
        notices += undefined.because("`y_score` leaves [0, 1]", ("calibration",))
    return notices
