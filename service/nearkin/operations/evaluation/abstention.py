"""Accuracy or error against the share of rows answered, for each limit of `abstain`."""

from nearkin.core.evaluation.trade_offs import TradeOff
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.schemas.base import Reply
from nearkin.schemas.model import Abstain


def trade_offs(tested: ClassificationSet | RegressionSet, max_points: int) -> Reply:
    """Return a curve for each limit, or None if the output lacks what the limit applies to."""
    own = tested.answered(tested.has_neighbors())
    curves: Reply = dict.fromkeys(Abstain.model_fields)
    for name in curves:
        if (measures := own.measure(name)) is None:
            continue
        trade_off = TradeOff(name, measures, max_points)
        if isinstance(own, RegressionSet):
            figures = trade_off.errors(own.actual, own.predicted)
        else:
            figures = {"accuracy": trade_off.means(own.decisions() == own.actual)}
        shares = trade_off.counts / len(tested)
        curves[name] = {"limits": trade_off.limits, "answered": shares, **figures}
    return curves
