"""The request and reply of `/curves`."""

from pydantic import Field

from nearkin.schemas.base import Response, Warnings
from nearkin.schemas.evaluate import Interval, ShownLabel, SpecIfAny
from nearkin.schemas.model import Answered, ScoreFields
from nearkin.schemas.outputs import Confidence, SourceFields
from nearkin.schemas.validation import Tested


class CurvesRequest(ScoreFields, SourceFields):
    confidence: Confidence = 0.95
    max_points: int = Field(
        2000, ge=2, description="Thin a curve to at most this many points. Areas stay exact."
    )
    max_fpr: float | None = Field(
        None, gt=0, le=1, description="Adds the area under the ROC curve up to this rate."
    )


class Counts(Response):
    tp: list[int] = Field(description="Positive rows at or above each threshold.")
    fp: list[int] = Field(description="Negative rows at or above it.")
    tn: list[int] = Field(description="Negative rows below it.")
    fn: list[int] = Field(description="Positive rows below it.")


class Roc(Response):
    fpr: list[float | None] = Field(description="The false-positive rate at each threshold.")
    tpr: list[float | None] = Field(description="The true-positive rate at each threshold.")
    auc: float | None = Field(description="The area under the curve.")
    auc_interval: Interval | None = Field(description="Its interval, by `auc_method`.")
    partial_auc: float | None = Field(None, description="The area up to `max_fpr`, not rescaled.")


class PrecisionRecall(Response):
    precision: list[float | None] = Field(description="At each threshold; null at the first.")
    recall: list[float | None] = Field(description="At each threshold.")
    average_precision: float | None = Field(description="The step-wise area under the curve.")
    average_precision_interval: Interval | None = Field(description="Its interval.")
    chance: float = Field(description="The share of positive rows: the precision of guessing.")


class Calibration(Response):
    """Ten equal bins of [0, 1]. Each includes its lower edge, and the last also includes 1."""

    score: list[float | None] = Field(description="Each bin's mean score; null if it is empty.")
    observed: list[float | None] = Field(description="Each bin's share of positive rows.")
    count: list[int] = Field(description="The number of rows in each bin.")


class Curve(Response):
    label: ShownLabel = Field(description="The class that is positive, against the rest.")
    thresholds: list[float] = Field(
        description="The next float above the highest score, then each distinct score, descending."
    )
    counts: Counts = Field(description="The confusion counts at each threshold.")
    roc: Roc = Field(description="The ROC curve.")
    pr: PrecisionRecall = Field(description="The precision-recall curve.")
    calibration: Calibration | None = Field(description="Null unless scores lie in [0, 1].")


class TradeOff(Response):
    """What one limit of `abstain` would do alone, on all test rows."""

    limits: list[float] = Field(description="Values for the limit, from the strictest on.")
    answered: list[float] = Field(description="The share of rows answered at each value.")
    accuracy: list[float | None] | None = Field(None, description="On the answered rows.")
    rmse: list[float | None] | None = Field(None, description="Regression: on the answered rows.")
    mae: list[float | None] | None = Field(None, description="Regression: on the answered rows.")


class Abstention(Response):
    max_distance: TradeOff | None = Field(description="Null for another model's output.")
    min_probability: TradeOff | None = Field(description="Null without probabilities.")
    farthest: TradeOff | None = Field(description="Null unless `abstain` has `farthest`.")


class CurvesResponse(Tested):
    n: int = Field(description="The number of test rows.")
    answered: Answered
    curves: list[Curve] = Field(
        description="For the positive class, or else for each class. Empty for regression."
    )
    abstention: Abstention = Field(description="Accuracy or error against the share answered.")
    spec: SpecIfAny
    warnings: Warnings
