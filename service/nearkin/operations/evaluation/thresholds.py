"""`/thresholds`: choosing a decision threshold for a goal."""

import math
from dataclasses import replace

from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.evaluation.thresholds import (
    MAX_PRECISION_CANDIDATES,
    best_f1,
    best_youden,
    closest_to_corner,
    least_cost,
    top_share,
    with_max_fpr,
    with_min_precision,
    with_min_recall,
)
from nearkin.core.predict.decisions import DecisionRule
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, ranking_of
from nearkin.operations.evaluation.inputs import (
    need_classes,
    need_scores,
    score_classes,
    score_model,
)
from nearkin.operations.evaluation.report import classification_report
from nearkin.operations.models.binding import Binding
from nearkin.operations.validation.plan import plan_validation
from nearkin.schemas.base import Reply
from nearkin.schemas.thresholds import (
    GoalObject,
    LeastCost,
    RequiredRate,
    ThresholdsRequest,
    TopShare,
)
from nearkin.schemas.validation import Auto

_BEST = {"youden": best_youden, "f1": best_f1, "closest_to_corner": closest_to_corner}
_REQUIREMENTS = {
    "min_recall": (with_min_recall, "a recall of at least"),
    "min_precision": (with_min_precision, "a precision of at least"),
    "max_fpr": (with_max_fpr, "a false-positive rate of at most"),
}


def thresholds(context: Context, request: ThresholdsRequest) -> Reply:
    """Find the threshold that serves a goal, such as a required recall, and evaluate it."""
    eval_set = score_classes(context, request, "A threshold needs")
    goal = request.goal
    ranking, point, bound = _meet(context, eval_set, goal)
    rule = DecisionRule(eval_set.rule.positive, float(ranking.thresholds[point]))
    eval_set = replace(eval_set, rule=rule)
    reply = classification_report(context, eval_set, eval_set.decisions(), request.confidence)
    if isinstance(goal, LeastCost):
        cost = goal.fp * reply["confusion"]["fp"] + goal.fn * reply["confusion"]["fn"]
        reply["metrics"]["risk"] = cost / len(eval_set)
    reply["warnings"] += _threshold_warnings(eval_set, ranking, point, goal)
    flagged = int(ranking.tp[point] + ranking.fp[point]) / len(eval_set)
    lift = reply["metrics"]["precision"] * len(eval_set) / ranking.n_positive
    return reply | {"flagged": flagged, "lift": lift, "bound": bound}


def threshold_for(context: Context, binding: Binding, goal: GoalObject) -> float:
    """Return the threshold that `/thresholds` gives for a model, under the default validation."""
    need_classes(binding, "A `goal` needs")
    plan = plan_validation(context, [binding], Auto(type="auto"))
    eval_set = need_scores(score_model(context, binding, plan).answered(), "A `goal` needs")
    ranking, point, _ = _meet(context, eval_set, goal)
    return float(ranking.thresholds[point])


def _meet(
    context: Context, eval_set: ClassificationSet, goal: GoalObject
) -> tuple[Ranking, int, float | None]:
    positive = eval_set.rule.positive
    if positive is None:
        raise InvalidInputError(
            "A threshold needs to know the positive class; set `positive_label` to one of "
            f"{listing(eval_set.classes)}."
        )
    ranking = ranking_of(context, eval_set, positive)
    if not (ranking.n_positive and ranking.n_negative):
        raise InvalidInputError(
            f"{'Every' if ranking.n_positive else 'No'} test row has the positive class "
            f"{quote(eval_set.positive_label)}, but a threshold is picked on rows of both kinds; "
            "test on more rows."
        )
    return ranking, *_pick(ranking, goal, eval_set.design_effect)


def _pick(ranking: Ranking, goal: GoalObject, effect: float) -> tuple[int, float | None]:
    """Return the index of the chosen threshold, and the rate's confidence bound if requested."""
    if isinstance(goal, LeastCost):
        return least_cost(ranking, goal.fp, goal.fn), None
    if isinstance(goal, TopShare):
        return top_share(ranking, goal.value), None
    if not isinstance(goal, RequiredRate):
        return _BEST[goal.type](ranking), None
    search, wording = _REQUIREMENTS[goal.type]
    pick = search(ranking, goal.value, goal.confidence, effect)
    if pick.point is None:
        is_seen = search(ranking, goal.value, None).point is not None
        remedy = _remedy(ranking, goal, effect) if is_seen else "use a better model"
        sure = "" if goal.confidence is None else f" with confidence {goal.confidence:g}"
        raise InvalidInputError(
            f"No threshold gives {wording} {goal.value:g}{sure}, and the best within reach is "
            f"{_attainable(pick.reached, goal):g}; ask for that, or {remedy}."
        )
    return pick.point, None if goal.confidence is None else pick.reached


def _attainable(rate: float, goal: RequiredRate) -> float:
    """Round a rate to six decimals, in the direction that keeps it attainable."""
    rounded = round(rate, 6)
    if goal.type == "max_fpr":
        return rounded if rounded >= rate else rounded + 1e-6
    return rounded if rounded <= rate else rounded - 1e-6


def _remedy(ranking: Ranking, goal: RequiredRate, effect: float) -> str:
    """Say how many rows the confidence needs, if none of them is a mistake."""
    assert goal.confidence is not None
    bare, risk = (
        'send `"confidence": null` in the `goal` for the bare estimate',
        1 - goal.confidence,
    )
    share, kind, n_rows = goal.value, "positive", ranking.n_positive
    if goal.type == "max_fpr":
        share, kind, n_rows = 1 - goal.value, "negative", ranking.n_negative
    elif goal.type == "min_precision":
        risk /= min(len(ranking.tp) - 1, MAX_PRECISION_CANDIDATES)
    if not 0 < share < 1:
        return bare
    needed = math.ceil(effect * math.log(risk) / math.log(share))
    if needed > n_rows:
        return f"test on at least {needed:,} {kind} rows instead of {n_rows:,}, or {bare}"
    return f"test on more rows ({needed:,} that score above every mistake would do), or {bare}"


def _share_warnings(ranking: Ranking, point: int, share: float, remedy: str) -> list[ApiWarning]:
    flagged = ranking.tp + ranking.fp
    if flagged[point] >= 0.9 * math.floor(share * flagged[-1]):
        return []
    here, beyond = flagged[point : point + 2] / flagged[-1]
    message = (
        f"So many rows have one score that this threshold flags {here:.1%} of the rows and the "
        f"next flags {beyond:.1%}; {remedy}."
    )
    return [ApiWarning("share_not_reached", message)]


def _threshold_warnings(
    eval_set: ClassificationSet, ranking: Ranking, point: int, goal: GoalObject
) -> list[ApiWarning]:
    warnings = []
    finer = "a larger k gives finer scores" if eval_set.spec else "finer scores may do better"
    if isinstance(goal, TopShare):  # It reads no labels, so it is not optimistic.
        return _share_warnings(ranking, point, goal.value, finer)
    if point == len(ranking.tp) - 1:
        message = f"The goal is served only by calling everyone positive; {finer}."
        warnings.append(ApiWarning("everyone_positive", message))
    elif point == 0:
        message = f"The goal is served best by calling nobody positive; {finer}."
        warnings.append(ApiWarning("nobody_positive", message))
    if not isinstance(goal, RequiredRate) or goal.confidence is None:
        remedy = "keep the goal's `confidence`, or " if isinstance(goal, RequiredRate) else ""
        message = (
            "The threshold was picked on the rows that measure it, so new rows may do worse; "
            f"{remedy}check it on other rows."
        )
        warnings.append(ApiWarning("optimistic_threshold", message))
    return warnings
