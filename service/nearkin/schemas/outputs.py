"""The fields that send any model's output for evaluation."""

import math
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, PlainValidator, Tag

from nearkin.errors import quote
from nearkin.schemas.base import Label, Matrix, Numbers, Request
from nearkin.schemas.model import ModelFields
from nearkin.schemas.validation import ValidationField


def _targets(values: object) -> list[Any]:
    if not isinstance(values, list) or not values:
        raise ValueError("this must be a list of at least one label or number")
    kinds = set(map(type, values))
    if kinds in ({str}, {bool}, {int}):
        return values
    if kinds <= {int, float}:
        if not all(map(math.isfinite, values)):
            raise ValueError("numbers must be finite")
        return values
    alike = {type(values[0])} if isinstance(values[0], str | bool) else {int, float}
    place = next(i for i, value in enumerate(values) if type(value) not in alike)
    after = f" after {quote(values[0])}" if place else ""
    raise ValueError(
        f"item {place} is {quote(values[place])}{after}; "
        "use only strings, only numbers or only booleans"
    )


def _shape(scores: object) -> str:
    is_table = isinstance(scores, list) and scores and isinstance(scores[0], list)
    return "rows" if is_table else "numbers"


Targets = Annotated[
    list[Any], PlainValidator(_targets, json_schema_input_type=list[str | float | bool])
]
Scores = Annotated[
    Annotated[Numbers, Tag("numbers")] | Annotated[Matrix, Tag("rows")], Discriminator(_shape)
]
Confidence = Annotated[
    float, Field(gt=0, lt=1, description="The confidence level of the intervals.")
]


class TruthFields(Request):
    """The true targets of the rows that another model was run on."""

    y_true: Targets | None = Field(
        None, description="Each row's true label or number. In place of `dataset`."
    )
    classes: Annotated[list[Label], Field(min_length=1, fail_fast=True)] | None = Field(
        None,
        description="With `y_true`: every class, in the order of a row of `y_score`. "
        "By default the labels that occur, sorted.",
    )
    task: Literal["classification", "regression"] | None = Field(
        None, description="What the `target` or `y_pred` holds. By default as for an upload."
    )


class OutputFields(Request):
    """Another model's scores or predictions."""

    y_score: Scores | None = Field(
        None,
        description="With `y_true`: each row's score for the positive class, "
        "or its scores for all `classes`.",
    )
    y_pred: Targets | None = Field(
        None, description="With `y_true`: each row's predicted label or number. Not with `y_score`."
    )


class SourceFields(OutputFields, TruthFields, ValidationField, ModelFields):
    """What to evaluate: a k-NN model with a validation scheme, or any model's output."""

    auc_method: Literal["score", "delong"] = Field(
        "score",
        description="The interval of the ROC area. `delong` is that of pROC, which covers too "
        "rarely if positives are few or the area is near 1.",
    )
