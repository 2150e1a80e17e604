"""`/neighbors`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nearkin.schemas.base import Warnings
from nearkin.schemas.model import ModelFields, Spec
from nearkin.schemas.predict import AdjustedFields, ColumnsField, Neighbor, Row


class NeighborsRequest(ColumnsField, ModelFields):
    """Model fields, with either `rows` or `ids`."""

    rows: Annotated[list[Row], Field(min_length=1)] | None = Field(
        None, description="Objects by column name, or arrays in feature order. `null` is missing."
    )
    ids: Annotated[list[str | int], Field(min_length=1, fail_fast=True)] | None = Field(
        None,
        description="Stored rows, each of which is left out of its own result. Without an id "
        "column, send row numbers.",
    )
    radius: float | None = Field(
        None, ge=0, description="Keep only the neighbors within this distance. `k` still caps them."
    )
    include: Annotated[list[Literal["neighbors", "explanation"]], Field(fail_fast=True)] = Field(
        [], description="`explanation` splits each distance by column."
    )

    @model_validator(mode="after")
    def _has_one_kind_of_query(self) -> Self:
        if (self.rows is None) == (self.ids is None):
            raise ValueError("send either `rows`, or the `ids` of stored rows")
        return self


class NeighborsResponse(AdjustedFields):
    neighbors: list[list[Neighbor]] = Field(
        description="For each query up to k neighbors, by distance and then row number."
    )
    unlisted_weight: list[float] = Field(
        description="For each query, the share of a vote that would go to neighbors not listed."
    )
    effective_k: list[float] | None = Field(
        None, description="With `explanation`: how many rows would effectively vote."
    )
    spec: Spec = Field(description="The model that answered.")
    warnings: Warnings
