"""`/neighbors`."""

from typing import Annotated, Literal

from pydantic import Field

from nearkin.schemas.base import Warnings
from nearkin.schemas.model import ModelFields, Spec
from nearkin.schemas.predict import AdjustedFields, ColumnsField, Neighbor, RowsField


class NeighborsRequest(RowsField, ColumnsField, ModelFields):
    """Model fields, with either `rows` or `ids`."""

    radius: float | None = Field(
        None, ge=0, description="Keep only the neighbors within this distance. `k` still caps them."
    )
    include: Annotated[list[Literal["neighbors", "explanation"]], Field(fail_fast=True)] = Field(
        [], description="`explanation` splits each distance by column."
    )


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
