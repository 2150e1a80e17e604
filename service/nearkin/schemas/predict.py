"""`/predict`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from nearkin.schemas.base import ColumnNames, Label, Request, Response, Warnings
from nearkin.schemas.model import CoverageField, DecisionFields, ModelFields, Spec

# Rows are checked against the dataset's columns, which gives better messages than a schema can.
Row = Annotated[
    Any, WithJsonSchema({"anyOf": [{"type": "object"}, {"type": "array", "items": {}}]})
]

Extra = Literal["probabilities", "reasons", "neighbors", "explanation", "novelty", "flags"]
Top = Annotated[int, Field(ge=1, le=100_000)]
_USUAL: list[Extra] = ["probabilities"]


class RowsField(Request):
    rows: Annotated[list[Row], Field(min_length=1)] | None = Field(
        None, description="Objects by column name, or arrays in feature order. `null` is missing."
    )
    ids: Annotated[list[str | int], Field(min_length=1, fail_fast=True)] | None = Field(
        None,
        description="Stored rows, in place of `rows`. One that has a target is left out of its own "
        "result. Without an id column, send row numbers.",
    )

    @model_validator(mode="after")
    def _has_one_kind_of_query(self) -> Self:
        if (self.rows is None) == (self.ids is None):
            raise ValueError("send either `rows`, or the `ids` of stored rows")
        return self


class ColumnsField(Request):
    columns: ColumnNames | None = Field(
        None, description="List the neighbors, each with its cells in these columns under `values`."
    )


class PredictOptions(ColumnsField, CoverageField, DecisionFields):
    # pydantic would deep-copy a plain default each time, which takes 5% of a small request's time.
    include: Annotated[list[Extra], Field(fail_fast=True)] = Field(
        default_factory=_USUAL.copy,
        description="What to return besides the predictions.",
        json_schema_extra={"default": ["probabilities"]},
    )
    top: Top | None = Field(
        None,
        description="Return this many of the likeliest labels. They replace `classes` and "
        "`probabilities`, unless you send `include` with `probabilities`.",
    )


class PredictFields(PredictOptions, ModelFields):
    """All fields of a prediction request except its rows."""


class PredictRequest(RowsField, PredictFields):
    pass


class Neighbor(Response):
    row: int = Field(description="Its row number.")
    id: str | int | None = Field(None, description="Its id, if the dataset has an id column.")
    distance: float = Field(description="Its distance from the query.")
    target: Label | float | None = Field(description="Its label or number, if it has one.")
    adjusted: float | list[float] | None = Field(
        None,
        description="Under `learned`: its target, adjusted for how it differs from the query. For "
        "classes, that is a share for each, in the order of `classes`.",
    )
    weight: float = Field(description="Its share of the whole vote.")
    values: dict[str, Any] | None = Field(None, description="Its cells in the `columns`.")
    contributions: dict[str, float | None] | None = Field(
        None,
        description="With `explanation`: the part of the distance that each column contributes. "
        "Null where cosine compares with a zero vector.",
    )
    score_contribution: float | None = Field(
        None, description="With `explanation` under `learned`: the part that the score contributes."
    )


class Likely(Response):
    label: Label = Field(description="A class that got votes.")
    probability: float = Field(description="Its share of the vote.")


class Effect(Response):
    column: str = Field(description="A feature.")
    value: Label | float | None = Field(description="The query's cell. Null for a vector.")
    effect: float = Field(description="How much it raised the answer. Negative if it lowered it.")


class Reasons(Response):
    label: Label | None = Field(
        None,
        description="The class whose probability is explained: the positive or else the predicted.",
    )
    base: float = Field(description="The score of an average row.")
    effects: list[Effect] = Field(description="Up to five of the largest effects, largest first.")
    other: float = Field(description="The effect of the other columns and of the neighbors.")


class AdjustedFields(Response):
    scores: list[float] | list[list[float]] | None = Field(
        None, description="With neighbors under `learned`: each row's score."
    )
    score_weight: list[float] | None = Field(
        None, description="For each row, the share of the vote that its score has."
    )
    unlisted_adjusted: list[float] | list[list[float]] | None = Field(
        None, description="For each row, the mean adjusted target of the neighbors not listed."
    )


class PredictResponse(AdjustedFields):
    predictions: list[Label | float | None] = Field(
        description="A label or a number for each row. Null if the model abstained."
    )
    classes: list[Label] | None = Field(
        description="The sorted labels. Null for regression, or if `top` replaces them."
    )
    probabilities: list[list[float]] | None = Field(
        description="Each class's share of the vote, in the order of `classes`, if included."
    )
    top: list[list[Likely]] | None = Field(
        None, description="With `top`: each row's likeliest labels, of those that got votes."
    )
    abstained: list[bool] | None = Field(
        None,
        description="Which rows were refused. Present with `abstain`, `where` or `row_weights`.",
    )
    novelty: list[float] | None = Field(
        None,
        description="If included: the share of training rows that lie nearer to their nearest "
        "neighbor than this row does to its own.",
    )
    flags: list[dict[str, list[str]]] | None = Field(
        None,
        description="If included: each row's columns whose cells are `missing`, `unseen` in the "
        "training rows, or far `out_of_range`.",
    )
    reasons: list[Reasons | None] | None = Field(
        None,
        description="If included: for each row, parts that add up to its number or probability. "
        "Null if the model abstained.",
    )
    neighbors: list[list[Neighbor]] | None = Field(
        None,
        description="For each row up to k neighbors, by distance and then row number. A learned "
        "model lists the ten that weigh most, unless `k` is sent.",
    )
    unlisted_weight: list[float] | None = Field(
        None, description="For each row, the share of the vote from neighbors not listed."
    )
    effective_k: list[float] | None = Field(
        None, description="With `explanation`: how many rows effectively voted, 1 / Σ weight²."
    )
    ids: list[str | int | None] | None = Field(
        None, description="The `ids` that were sent, or a file's id column if it has one."
    )
    sets: list[list[Label]] | None = Field(None, description="With `coverage`: the likely labels.")
    intervals: list[list[float | None]] | None = Field(
        None, description="With `coverage`: the low and the high end for each row."
    )
    spec: Spec = Field(description="The model that answered.")
    warnings: Warnings
