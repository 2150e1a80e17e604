"""`/models/{name}/performance`: how a stored model has done on the outcomes that came after it."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nearkin.core.model.pairs import Pairs, actual_classes, covered, has_votes, relabelled
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Task
from nearkin.errors import InvalidInputError, StoreFullError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.report import classification_report, regression_report
from nearkin.operations.prediction.testing import aim_of, tested_coverage
from nearkin.operations.upkeep.expected import CONFIDENCE, find_expected, keep_expected
from nearkin.operations.upkeep.queries import find_drift
from nearkin.operations.upkeep.standing import Standing, standing_of
from nearkin.schemas.base import Reply
from nearkin.schemas.upkeep import Period

# A request tests the outcomes that are waiting for this long, and then reports on those so far.
_PATIENCE_SECONDS = 20
_UNITS: dict[Period, str] = {"second": "s", "minute": "m", "hour": "h", "day": "D", "week": "W"}
_UNITS |= {"month": "M", "year": "Y"}
_USUAL_PERIODS, _MAX_PERIODS = 24, 400
# numpy's weeks begin on Thursday, three days after Monday.
_TO_MONDAY = np.timedelta64(3, "D")


def performance(context: Context, name: str, period: Period | None) -> Reply:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    standing = standing_of(context, name, lambda: time.monotonic() < deadline)
    if standing.expected is None:
        standing = replace(standing, expected=find_expected(context, standing.binding))
        with suppress(StoreFullError):
            keep_expected(context, standing.binding, standing.expected or {})
    record, task = standing.record.aimed_at(aim_of(standing.binding)), standing.binding.table.task
    context.cache.require(6 * record.nbytes, "Reporting on the outcomes")
    if record.classes and type(record.classes[0]) is not type(task.classes[0]):
        record = record.with_classes(task.classes)
    task = replace(task, classes=tuple(sorted({*task.classes, *record.classes})))
    pairs = relabelled(record.pairs[record.pairs["is_own"]], record.classes, task.classes)
    period, starts = _periods(pairs["time"], period)
    periods = [
        {"start": str(start.astype("M8[s]")).removesuffix("T00:00:00")}
        | _figures(context, standing, task, pairs[starts == start])[0]
        for start in np.unique(starts)
    ]
    (figures, report), (status, reason) = (
        _figures(context, standing, task, pairs),
        standing.status(),
    )
    expected = standing.expected or {}
    if status == "too_few" and "fault" in expected:
        reason = f"It cannot be validated: {expected['fault']}"
    return {
        "model": name,
        "model_version": standing.stored.version,
        "dataset_version": record.version,
        "status": status,
        "reason": reason,
        "refit_due": standing.trigger() is not None,
        **figures,
        "classes": task.classes or None,
        "confusion": report.get("confusion"),
        "expected": expected["shown"],
        "drift": [own._asdict() for own in find_drift(context, standing.binding, standing.pairs)],
        "period": period,
        "periods": periods,
        "warnings": report.get("warnings", []),
    }


def _periods(
    seconds: NDArray[np.float64], asked: Period | None
) -> tuple[Period | None, NDArray[np.datetime64]]:
    """Return the length of the periods, and when each outcome's began."""
    times = np.floor(seconds).astype(np.int64).astype("M8[s]")
    if not len(times):
        return asked, times
    for period in [asked] if asked else _UNITS:
        shift = _TO_MONDAY * (period == "week")
        starts = (times + shift).astype(f"M8[{_UNITS[period]}]").astype("M8[s]") - shift
        is_even = period in ("second", "minute", "hour") and not (seconds % 86_400).any()
        if len(np.unique(starts)) <= (_MAX_PERIODS if asked else _USUAL_PERIODS * (not is_even)):
            return period, starts
    if asked:
        raise InvalidInputError(
            f"`period` is {asked}, which gives over {_MAX_PERIODS} periods; choose a longer one."
        )
    return "year", np.maximum(starts, np.unique(starts)[-_MAX_PERIODS:][0])


def _figures(context: Context, standing: Standing, task: Task, pairs: Pairs) -> tuple[Reply, Reply]:
    """Also return all that `/evaluate` would say."""
    context.work.check()
    answered, level = pairs[~np.isnan(pairs["predicted"])], tested_coverage(standing.binding)
    figures: Reply = {
        "n": len(pairs),
        "answered": len(answered) / len(pairs) if len(pairs) else None,
    }
    figures |= {"metrics": {}, "intervals": {}, "coverage": None}
    if len(calibrated := pairs[(pairs["level"] == level) & has_votes(pairs)]):
        hits, sizes = covered(calibrated)
        figures["coverage"] = {"level": level, "reached": hits.mean(), "mean_size": sizes.mean()}
    if not len(answered):
        return figures, {}
    actual, predicted = (np.ascontiguousarray(answered[name]) for name in ("actual", "predicted"))
    if task.classes:
        spec, scores = standing.binding.spec, ClassScores.from_table(answered["output"])
        has_all = spec.costs is None or len(spec.costs["classes"]) == len(task.classes)
        rule = (spec if has_all else replace(spec, costs=None)).rule(task)
        tested = ClassificationSet(task.classes, actual_classes(answered), scores, rule)
        report = classification_report(context, tested, predicted.astype(np.int64), CONFIDENCE)
    else:
        report = regression_report(context, RegressionSet(actual, predicted), CONFIDENCE)
    return figures | {name: report[name] for name in ("metrics", "intervals")}, report
