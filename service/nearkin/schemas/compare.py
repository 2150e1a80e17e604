"""The request and reply of `/compare`."""

from pydantic import Field

from nearkin.schemas.base import Response, Warnings
from nearkin.schemas.evaluate import Interval, ShownLabel, SpecIfAny
from nearkin.schemas.model import DecisionFields, ModelFields, PositiveLabelField
from nearkin.schemas.outputs import Confidence, OutputFields, TruthFields
from nearkin.schemas.validation import ValidationField


class Contender(OutputFields, DecisionFields, ModelFields):
    """One model to compare, with its decision rule: a k-NN model, or output for `y_true`."""


class CompareRequest(PositiveLabelField, TruthFields, ValidationField):
    a: Contender = Field(description="The first model.")
    b: Contender = Field(description="The second model, tested on the same rows.")
    confidence: Confidence = 0.95


class Difference(Response):
    a: float | None = Field(description="The first model's figure.")
    b: float | None = Field(description="The second model's figure.")
    difference: float | None = Field(description="a − b.")
    interval: Interval | None = Field(description="An interval for the difference.")
    p_value: float | None = Field(description="The two-sided p-value for no difference.")


class Differences(Response):
    roc_auc: Difference | None = Field(None, description="By DeLong's paired test.")
    accuracy: Difference | None = Field(None, description="By McNemar's exact test.")
    mse: Difference | None = Field(None, description="Regression: by a seeded, paired bootstrap.")
    rmse: Difference | None = Field(None, description="Regression: tested like `mse`.")
    mae: Difference | None = Field(None, description="Regression: tested like `mse`.")
    r2: Difference | None = Field(None, description="Regression: tested like `mse`.")


class Specs(Response):
    a: SpecIfAny
    b: SpecIfAny


class CompareResponse(Response):
    n: int = Field(description="The number of test rows.")
    answered: float = Field(description="The share that both models answered. Only those count.")
    positive_label: ShownLabel | None = Field(description="The positive class, if there is one.")
    differences: Differences = Field(description="The differences, by figure.")
    spec: Specs | None = Field(description="Both k-NN models; null for other models' output.")
    warnings: Warnings
