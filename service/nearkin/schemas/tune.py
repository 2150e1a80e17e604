"""The request and reply of `/tune`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nearkin.schemas.base import Request, Response, Warnings
from nearkin.schemas.metrics import Metric
from nearkin.schemas.model import DecisionFields, K, ModelFields, Scaling, Spec, Weighting
from nearkin.schemas.validation import ValidationField

ObjectiveName = Literal[
    "accuracy",
    "error_rate",
    "balanced_accuracy",
    "mcc",
    "macro_f1",
    "brier",
    "risk",
    "tpr",
    "fpr",
    "tnr",
    "fnr",
    "recall",
    "precision",
    "npv",
    "f1",
    "roc_auc",
    "average_precision",
    "mse",
    "rmse",
    "mae",
    "r2",
]

_AXIS = Field(min_length=1, max_length=1000, fail_fast=True)


class Grid(Request):
    """The values to try. Each list defaults to the request's own field, if that is given."""

    k: Annotated[list[K], _AXIS] | None = Field(
        None, description="Otherwise from 1 to 101, as far as the rows allow."
    )
    metric: Annotated[list[Metric], _AXIS] | None = Field(
        None, description="Otherwise `euclidean` and `manhattan`, or `cosine` with a text column."
    )
    scaling: Annotated[list[Scaling], _AXIS] | None = Field(
        None, description="Otherwise all three, if there is a number column."
    )
    weighting: Annotated[list[Weighting], _AXIS] | None = Field(None, description="Otherwise both.")


class TuneRequest(DecisionFields, ValidationField, ModelFields):
    objective: ObjectiveName | None = Field(
        None, description="The figure to make best: `accuracy` or `rmse` by default."
    )
    grid: Grid = Field(Grid(), description="The values to try, in every combination.")


class Cell(Response):
    k: int = Field(description="How many neighbors voted.")
    metric: str | dict[str, Any] = Field(description="The distance.")
    scaling: Scaling = Field(description="How number columns were rescaled.")
    weighting: Weighting = Field(description="How votes were weighed by distance.")
    score: float | None = Field(description="The objective, as `/evaluate` gives it.")


class TuneResponse(Response):
    objective: ObjectiveName = Field(description="The figure that was made best.")
    n: int = Field(description="The number of test rows.")
    best: dict[str, Any] = Field(
        description="The best cell's complete model fields, with any decision fields that were "
        "given, ready for `/predict`. The earliest cell wins a tie."
    )
    score: float = Field(description="Its score, which is optimistic for having been picked.")
    corrected_score: float | None = Field(description="The score to expect on new rows.")
    results: list[Cell] = Field(description="Every cell, by k, metric, scaling, then weighting.")
    spec: Spec = Field(description="The best cell's model.")
    warnings: Warnings
