"""The request and reply of `/compare`."""

from typing import Any

from pydantic import Field, create_model

from nearkin.schemas.base import Response, Warnings
from nearkin.schemas.evaluate import Interval, Metrics, ShownLabel, SpecIfAny
from nearkin.schemas.model import DecisionFields, ModelFields, PositiveLabelField
from nearkin.schemas.outputs import Confidence, OutputFields, TruthFields
from nearkin.schemas.validation import Tested, ValidationField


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


Differences = create_model(
    "Differences",
    __base__=Response,
    **dict[str, Any](
        (name, (Difference | None, Field(None, description=figure.description)))
        for name, figure in Metrics.model_fields.items()
    ),
)


class Specs(Response):
    a: SpecIfAny
    b: SpecIfAny


class CompareResponse(Tested):
    n: int = Field(description="The number of test rows.")
    answered: float = Field(description="The share that both models answered. Only those count.")
    positive_label: ShownLabel | None = Field(description="The positive class, if there is one.")
    differences: Differences = Field(description="The differences, by figure.")
    spec: Specs | None = Field(description="Both k-NN models; null for other models' output.")
    warnings: Warnings
