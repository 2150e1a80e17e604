"""The account of a refit or a promotion, as the model's history lists it."""

from datetime import UTC, datetime
from typing import NamedTuple

from nearkin.core.arrays import Floats
from nearkin.core.model.contest import Truth, p_value
from nearkin.operations.models.binding import Binding
from nearkin.schemas.base import Reply


class Match(NamedTuple):
    """The errors of two models and of a constant prediction, on the same rows."""

    truth: Truth
    current: Floats
    challenger: Floats
    baseline: Floats


def decision(
    binding: Binding, kind: str, trigger: str, outcome: str, reason: str, match: Match | None
) -> Reply:
    """`binding` is the model that was challenged."""
    assert binding.stored is not None
    time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    shown: Reply = {"time": time, "kind": kind, "trigger": trigger, "outcome": outcome}
    shown |= {"reason": reason, "model_version": binding.stored.version, "new_version": None}
    shown |= {"dataset_version": binding.dataset.version, "n": 0}
    shown |= dict.fromkeys(("figure", "current", "challenger", "baseline", "p_value"))
    if match is None:
        return shown
    truth, has_positive = match.truth, binding.spec.rule(binding.table.task).positive is not None
    errors = {name: getattr(match, name) for name in ("current", "challenger", "baseline")}
    shown |= {name: truth.figure(own, has_positive=has_positive) for name, own in errors.items()}
    shown |= {"n": len(truth.actual), "figure": truth.figure_name}
    return shown | {"p_value": p_value(match.current, match.challenger)}
