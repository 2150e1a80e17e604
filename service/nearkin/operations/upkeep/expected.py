"""What validation claims for a stored model, which its outcomes are then held to."""

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.evaluation.sequential import Bar
from nearkin.core.model.contest import CLEAR, Truth
from nearkin.errors import BudgetBusyError, InvalidInputError, TooLargeError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.inputs import score_model
from nearkin.operations.evaluation.report import classification_report, regression_report
from nearkin.operations.models.binding import Binding
from nearkin.operations.models.registry import bind_stored
from nearkin.operations.validation.plan import plan_validation
from nearkin.schemas.validation import Auto
from nearkin.store import history, outcomes
from nearkin.store.outcomes import Json

CONFIDENCE = 0.95
_SHOWN = "n", "answered", "metrics", "intervals", "validation", "validation_reason"


def truth_and_errors(tested: ClassificationSet | RegressionSet) -> tuple[Truth, Floats]:
    if isinstance(tested, RegressionSet):
        truth = Truth(tested.actual, 0)
        return truth, truth.errors(tested.predicted[:, None])
    return Truth(tested.actual.astype(np.float64), len(tested.classes)), np.sqrt(tested.losses())


def find_expected(context: Context, now: Binding, last: Json | None = None) -> Json:
    """Validate a stored model on the rows that it was saved on, or on the oldest kept since.

    If the `last` try failed, the present rows are used.
    """
    stored, catalog = now.stored, context.catalog
    assert stored is not None
    context.move_for(float("inf"))
    version = catalog.read(history.oldest_since, now.dataset.name, stored.pinned or stored.saved_on)
    version = now.dataset.version if last and "fault" in last else version
    dataset = (
        now.dataset if version >= now.dataset.version else catalog.old_version(now.dataset, version)
    )
    found: Json = {"origin": stored.origin, "dataset_version": dataset.version, "shown": None}
    try:
        binding = bind_stored(context, stored, context.opened(dataset))
        found["n_rows"] = binding.table.n_rows
        plan = plan_validation(context, [binding], Auto(type="auto"))
        tested = score_model(context, binding, plan).answered()
    except BudgetBusyError:
        raise
    except (InvalidInputError, TooLargeError) as error:
        return {"n_rows": now.table.n_rows} | found | {"fault": str(error)}
    if isinstance(tested, RegressionSet):
        report = regression_report(context, tested, CONFIDENCE)
    else:
        report = classification_report(context, tested, tested.decisions(), CONFIDENCE)
    found["shown"] = {name: report[name] for name in _SHOWN} | {"dataset_version": dataset.version}
    truth, errors = truth_and_errors(tested)
    found["bar"] = list(Bar.of(errors, tested.design_effect, 2**0.5 if truth.n_classes else None))
    found["ratio"] = _most_ratio(errors, truth.baseline(), tested.design_effect)
    return found


def _most_ratio(errors: Floats, baseline: Floats, design_effect: float) -> float | None:
    """Return an upper bound on the model's squared error ÷ that of a constant prediction."""
    if not (unit := baseline.max()):
        return None
    own, constant = (errors / unit) ** 2, (baseline / unit) ** 2
    ratio = own.mean() / constant.mean()
    error = np.std(own - ratio * constant) * np.sqrt(design_effect / len(own)) / constant.mean()
    return float(ratio + CLEAR * error)


def stored_expected(context: Context, binding: Binding) -> Json | None:
    assert binding.stored is not None
    found = context.catalog.read(outcomes.get_note, binding.stored.name, "expected")
    return found if found and found["origin"] == binding.stored.origin else None


def keep_expected(context: Context, binding: Binding, expected: Json) -> None:
    assert binding.stored is not None
    context.catalog.keep(outcomes.put_note, binding.stored.name, "expected", expected)
