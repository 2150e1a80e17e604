"""The request and reply of `/audit`."""

from pydantic import Field

from nearkin.schemas.base import Label, Response, Warnings
from nearkin.schemas.model import ModelFields, Spec
from nearkin.schemas.predict import ColumnsField, Neighbor


class AuditRequest(ColumnsField, ModelFields):
    limit: int = Field(100, ge=1, le=100_000, description="The most rows, and conflicts, to list.")


class StoredTarget(Response):
    row: int = Field(description="Its row number.")
    id: str | int | None = Field(None, description="Its id, if the dataset has an id column.")
    actual: Label | float = Field(description="Its stored target.")


class Suspect(StoredTarget):
    suggested: Label | float = Field(description="The likeliest other class, or the prediction.")
    score: float = Field(
        description="The probability of `suggested` minus that of `actual`, each as a share of "
        "what its class's rows usually get, up to 1. For regression, the "
        "error in units of the neighbors' spread."
    )
    neighbors: list[Neighbor] = Field(description="Those of its k neighbors with another target.")


class Conflict(Response):
    n: int = Field(description="How many rows have these features.")
    rows: list[StoredTarget] = Field(description="Up to 20, starting with one of each target.")


class AuditResponse(Response):
    n: int = Field(description="The number of rows that were checked.")
    rows: list[Suspect] = Field(
        description="The rows that their neighbors contradict, worst first."
    )
    n_conflicts: int = Field(description="The number of conflicts, listed or not.")
    conflicts: list[Conflict] = Field(
        description="Sets of rows with equal features and different targets, largest first."
    )
    spec: Spec = Field(description="The model that voted.")
    warnings: Warnings
