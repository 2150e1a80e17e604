"""`/predict`."""

from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema

from nearkin.schemas.base import Label, Request, Response, Warnings
from nearkin.schemas.model import DecisionFields, ModelFields, Spec

# Checked against the dataset's columns, which gives better messages than a schema can.
Row = Annotated[Any, WithJsonSchema({"type": ["object", "array"], "items": {}})]

Extra = Literal["probabilities", "neighbors"]
_USUAL: list[Extra] = ["probabilities"]


class RowsField(Request):
    rows: list[Row] = Field(
        min_length=1,
        description="Objects by column name, or arrays in feature order. `null` is missing.",
    )


class PredictOptions(DecisionFields):
    # A plain default would be deep-copied for every request, at a twentieth of a small one's time.
    include: Annotated[list[Extra], Field(fail_fast=True)] = Field(
        default_factory=_USUAL.copy,
        description="What to return besides the predictions.",
        json_schema_extra={"default": ["probabilities"]},
    )
    coverage: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="Add label sets or intervals that hold the truth for this share of rows.",
    )


class Predictor(PredictOptions, ModelFields):
    """Everything about a prediction but its rows."""


class PredictRequest(RowsField, Predictor):
    pass


class Neighbor(Response):
    row: int = Field(description="Its row number.")
    id: str | int | None = Field(None, description="Its id, if the dataset has an id column.")
    distance: float = Field(description="Its distance from the query.")
    target: Label | float = Field(description="Its label or number.")
    weight: float = Field(description="Its share of the whole vote.")


class PredictResponse(Response):
    predictions: list[Label | float] = Field(description="A label or a number for each row.")
    classes: list[Label] | None = Field(description="The sorted labels. Null for regression.")
    probabilities: list[list[float]] | None = Field(
        description="Each class's share of the vote, in the order of `classes`, if included."
    )
    neighbors: list[list[Neighbor]] | None = Field(
        None, description="For each row its k neighbors, by distance and then row number."
    )
    unlisted_weight: list[float] | None = Field(
        None, description="For each row the share of the vote of tied rows beyond those listed."
    )
    ids: list[str | int | None] | None = Field(
        None, description="A file's id column, if it has one."
    )
    sets: list[list[Label]] | None = Field(None, description="With `coverage`: the likely labels.")
    intervals: list[list[float | None]] | None = Field(
        None, description="With `coverage`: the low and the high end for each row."
    )
    spec: Spec = Field(description="The model that answered.")
    warnings: Warnings
