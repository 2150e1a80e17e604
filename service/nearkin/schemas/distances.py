"""`/distances`."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from nearkin.schemas.base import Request, Response, Warnings
from nearkin.schemas.metrics import Metric, NamedMinkowski
from nearkin.schemas.model import Scaling

_Cell = Annotated[Any, WithJsonSchema({"type": ["number", "string", "boolean", "null"]})]
_Rows = Annotated[list[list[_Cell]], Field(min_length=1, fail_fast=True)]


class DistancesRequest(Request):
    metric: Metric = Field(
        NamedMinkowski(type="euclidean", weights=None),
        description="The distance. Columns are named `x0`, `x1`, … and strings are categories.",
    )
    scaling: Scaling = Field("none", description="How number columns are rescaled.")
    X: _Rows = Field(description="The rows to measure from.")
    Z: _Rows | None = Field(
        None, description="The rows to measure to and to fit the metric on. X by default."
    )


class DistancesResponse(Response):
    distances: list[list[float]] = Field(description="Indexed [row of X][row of Z].")
    warnings: Warnings
