"""Choosing the validation that tests a model as it will be used, and putting one into words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.core.evaluation.single_columns import constant_loss
from nearkin.core.learned.copies import feature_hashes, first_copies, row_keys
from nearkin.core.model.fitted import index_rows
from nearkin.core.model.learning import with_learned_metric
from nearkin.core.model.ranks import shown_value
from nearkin.core.model.usage import copy_keys, usage_of
from nearkin.errors import quote
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding
from nearkin.schemas.validation import (
    Holdout,
    InTime,
    KFold,
    LeaveOneOut,
    OtherDataset,
    SplitColumn,
)

# One fit chooses a few settings on the rows that then test it. With fewer rows than this, that
# flatters it, and a fit for each fold is quick.
LEAST_ROWS_FOR_ONE_FIT = 500
# For the same reason, its skill times the number of rows must be beyond what noise can reach.
_LEAST_EVIDENCE = 30
_FEW = 0.1


def choose_validation(context: Context, bindings: Sequence[Binding]) -> LeaveOneOut | InTime:
    """Return a validation that suits all `bindings`, which have one dataset."""
    table, feature_sets = bindings[0].table, sorted({own.spec.features for own in bindings})
    usage, fields = usage_of(table, feature_sets, context), dict[str, Any]()
    if usage.group is not None:
        fields["group"] = usage.group
        if any(usage.group in features for features in feature_sets):
            fields["group_is_feature"] = True
    if usage.copies:
        fields["copies"] = True
    if usage.times is not None:
        fields |= {"column": table.schema.time, "from": shown_value(usage.times, usage.cut)}
        return InTime.model_validate({"type": "time", **fields})
    learned = [own for own in bindings if own.spec.is_learned]
    checks = (check(context, own) for own in learned for check in (_keeps_copies, _has_learned))
    if learned and usage.group is None and all(checks):
        fields["refit"] = False
    return LeaveOneOut.model_validate({"type": "leave_one_out", **fields})


def _keeps_copies(context: Context, binding: Binding) -> bool:
    """Return whether each row's out-of-fold score comes from models that saw no copy of it."""
    table, features = binding.table, binding.spec.features
    if binding.has_stale_fit:
        return False

    def check() -> bool:
        folded = row_keys(feature_hashes(table, features), table.targets).keys
        if len(np.unique(folded)) < LEAST_ROWS_FOR_ONE_FIT:
            return False
        if (copies := copy_keys(table, features, context)) is None:
            return True
        # Learning spreads common features over its folds. A few such rows are of no account.
        _, _, sets, _ = np.unique_all(copies.keys)
        is_spread = np.bincount(sets, folded != folded[first_copies(copies.keys)])[sets] > 0
        labels = (table.targets * table.task.is_classification).astype(np.int64)
        return bool((np.bincount(labels, is_spread) <= _FEW * np.bincount(labels)).all())

    return context.cached(table, ("one fit", features), check)


def _has_learned(context: Context, binding: Binding) -> bool:
    """Return whether the out-of-fold scores are clearly better than a constant prediction."""
    table, has_classes = binding.table, binding.table.task.is_classification
    spec = with_learned_metric(table, binding.spec, context.part(0, 10, 8))
    if (adjuster := index_rows(table, spec, context).adjuster) is None:
        return False
    scores, targets = adjuster.scores, adjuster.targets
    if has_classes:
        own = scores[np.arange(len(scores)), targets.astype(np.int64)]
        loss = np.mean((scores**2).sum(axis=1) - 2 * own + 1)
    else:
        unit = np.abs(targets).max() or 1
        loss, targets = np.mean((scores[:, 0] / unit - targets / unit) ** 2), targets / unit
    constant = constant_loss(targets, has_classes=has_classes)
    copies = copy_keys(table, spec.features, context)
    n_rows = len(np.unique(copies.keys)) if copies else table.n_rows
    return bool(n_rows * (constant - loss) > _LEAST_EVIDENCE * constant)


def in_words(
    validation: LeaveOneOut | Holdout | KFold | InTime | SplitColumn | OtherDataset,
    *,
    is_learned: bool,
    is_auto: bool,
) -> str:
    """Say how the rows were tested, and if the choice was automatic, why."""
    match validation:
        case LeaveOneOut(refit=True) if is_learned:
            how = "Five folds were tested, each with a metric learned from the others"
        case LeaveOneOut() if is_learned:
            how = (
                "Each row was predicted from the others, with a score from models that never saw it"
            )
        case LeaveOneOut():
            how = "Each row was predicted from the others"
        case Holdout(test_fraction=share, seed=seed):
            how = f"A random {100 * share:g}% was held out, with seed {seed}"
        case KFold(folds=folds, seed=seed):
            how = f"Each of {folds} random folds was predicted from the others, with seed {seed}"
        case InTime(column=column, start=None, folds=folds):
            how = f"Each of {folds} periods of {quote(column)} was predicted from earlier rows"
        case InTime(column=column, start=start):
            how = f"The rows with {quote(column)} from {start} on were predicted from earlier rows"
        case SplitColumn(column=column, test=test):
            how = f"The rows whose {quote(column)} is {quote(test)} were predicted from the others"
        case OtherDataset(name=name):
            how = f"The rows of the dataset {name!r} were predicted"
    group, kept = getattr(validation, "group", None), []
    kept += [f"the rows of one {quote(group)}"] * (group is not None)
    kept += ["the copies of a row"] * getattr(validation, "copies", False)
    how += f", and {' and '.join(kept)} stayed on one side" if kept else ""
    if not is_auto:
        return f"{how}."
    if isinstance(validation, InTime):
        return f"{how}, because the dataset has a time and the model will meet later rows."
    if kept:
        return f"{how}, because they would give each other's targets away, which new rows cannot."
    return f"{how}, because no time, recurring id or copied row calls for a harder test."
