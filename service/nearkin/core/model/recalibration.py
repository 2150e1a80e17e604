"""Calibrating label sets and intervals on a model's latest outcomes, so that they follow drift."""

from dataclasses import replace

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.evaluation.conformal import (
    Calibration,
    LabelCalibration,
    NumberCalibration,
    rows_needed,
)
from nearkin.core.model.calibration import calibrated
from nearkin.core.model.fitted import FittedModel
from nearkin.core.model.pairs import Pairs, actual_classes, covered, has_votes, pair_errors
from nearkin.core.predict.scores import ClassScores
from nearkin.core.runtime import Runtime

# With fewer outcomes than this, or than the second number in a class, the training rows calibrate.
LEAST_OUTCOMES, _LEAST_OF_A_CLASS = 100, 20
# This many of the latest count, and more for a coverage so high that it needs them.
_LATEST, _TIMES_NEEDED = 1000, 10
# Errors have fallen if their mean has halved, by this many standard errors. It is tried in strides.
_SURE, _STRIDE = 4, 20
# The misses among this many outcomes set the margin. A few more than allowed are only chance.
_REMEMBERED, _PRIOR_MISSES, _MOST_MARGIN = 5000, 50, 0.8


def recalibrated(model: FittedModel, recent: Pairs, run: Runtime) -> FittedModel:
    """Return a model whose answers have sets or intervals. `recent` has the model's classes."""
    spec, recent = model.spec, recent[has_votes(recent)]
    needed = rows_needed(spec.coverage or 0)
    if spec.adaptive and not model.task.classes:
        recent = recent[~np.isnan(recent["spread"])]
    if len(recent) < max(LEAST_OUTCOMES, needed):
        return calibrated(model, run)
    errors = pair_errors(recent[-max(_LATEST, _TIMES_NEEDED * needed) :])
    size = _since_the_fall(errors, max(LEAST_OUTCOMES, needed))
    own = _of_labels(model, recent, size, run) if model.task.classes else None
    own = replace(own or _of_numbers(model, recent[-size:]), margin=_margin(recent))
    return replace(model, calibration=own, is_recent=True)


def _since_the_fall(errors: Floats, least: int) -> int:
    """Count the latest errors, back to where they fell sharply, as after a refit mended a shift.

    A rise needs no such search, since a few large errors already raise a high quantile.
    """
    errors = np.nan_to_num(errors / (errors.max() or 1))
    for size in range(least, len(errors) - LEAST_OUTCOMES + 1, _STRIDE):
        before, since = errors[-size - LEAST_OUTCOMES : -size], errors[-size:]
        noise = np.sqrt(before.var() / len(before) + since.var() / size)
        if before.mean() - since.mean() > max(since.mean(), _SURE * noise):
            return size
    return len(errors)


def _margin(recent: Pairs) -> float:
    """While drift goes on, the next errors are unlike the last. So past misses tighten the aim."""
    served = recent[~np.isnan(recent["level"])][-_REMEMBERED:]
    allowed, missed = np.sum(1 - served["level"]), np.sum(~covered(served)[0])
    return float(
        np.clip(1 - ((allowed + _PRIOR_MISSES) / (missed + _PRIOR_MISSES)) ** 2, 0, _MOST_MARGIN)
    )


def _of_numbers(model: FittedModel, recent: Pairs) -> Calibration:
    spreads = recent["spread"] if model.spec.adaptive else None
    found = NumberCalibration.of(recent["output"][:, 0], recent["actual"], spreads)
    return replace(found, least=0) if model.table.target_summary.low[0] >= 0 else found


def _of_labels(model: FittedModel, recent: Pairs, size: int, run: Runtime) -> Calibration:
    latest, actual = recent[-size:], actual_classes(recent)
    found = LabelCalibration.of(ClassScores.from_table(latest["output"]), actual[-size:], False)
    if not model.spec.adaptive:
        return found
    # A rare class reaches further back for its rows.
    least, scores = max(_LEAST_OF_A_CLASS, rows_needed(model.spec.coverage or 0)), []
    for label in range(len(model.task.classes)):
        rows = np.flatnonzero(actual == label)
        n_rows = max(int(np.sum(rows >= len(recent) - size)), size // _TIMES_NEEDED)
        scores.append(np.sort(-np.take(recent["output"][:, label], rows[-n_rows:])))
    if min(map(len, scores)) < least:
        usual = calibrated(model, run).calibration
        assert usual is not None
        scores = [own if len(own) >= least else usual.scores[i] for i, own in enumerate(scores)]
    return replace(found, scores=scores)
