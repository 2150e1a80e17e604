"""Stored models."""

from typing import Any, Literal

from pydantic import Field

from nearkin.schemas.base import Response, Version, Warnings
from nearkin.schemas.datasets import FileQuery, VersionQuery
from nearkin.schemas.model import CoverageField, DecisionFields, Importance, ModelFields, Spec
from nearkin.schemas.predict import Extra, Top
from nearkin.schemas.thresholds import Goal


class ModelRequest(CoverageField, DecisionFields, ModelFields):
    """Model and decision fields, such as the `best` of /tune."""

    refit: Literal["auto", "never"] | None = Field(
        None,
        description="Whether it learns again by itself. `auto` by default for a learned model that "
        "follows its dataset, unless it has a `threshold` or `max_distance`.",
    )
    goal: Goal | None = Field(
        None,
        description="A goal of /thresholds, in place of `threshold`. The threshold is derived from "
        "it now, and again with each refit.",
    )


class ScoredFileQuery(FileQuery):
    keep_columns: bool = Field(
        False, description="Start a file reply with all the columns of the file that was sent."
    )


class PredictFileQuery(ScoredFileQuery):
    fields: str = Field(
        description="The fields of /predict other than `rows`, as a JSON object.",
    )


class ScoreQuery(ScoredFileQuery, VersionQuery):
    include: list[Extra] | None = Field(
        None, description="What to return besides the predictions: probabilities by default."
    )
    coverage: float | None = Field(
        None, gt=0, lt=1, description="Add label sets or intervals at this level."
    )
    adaptive: bool | None = Field(None, description="Fit the coverage to each row or class.")
    columns: list[str] | None = Field(None, description="List the neighbors with these cells.")
    top: Top | None = Field(None, description="Return this many of the likeliest labels.")
    dataset_version: Version | None = Field(None, description="Use this version of the dataset.")
    model_version: Version | None = Field(None, description="Use this revision of the model.")


class ModelEntry(Response):
    """A stored model's name and version, along with the fields that were stored."""

    name: str = Field(description="Its name.")
    version: int = Field(description="Rises with each write and never repeats. Also the `ETag`.")
    dataset: str = Field(description="Its dataset.")
    dataset_version: int | None = Field(
        None, description="The version that it is pinned to. Without one, it follows the latest."
    )


class ModelList(Response):
    models: list[ModelEntry] = Field(
        description="The models, sorted by name. Broken ones get a warning."
    )
    warnings: Warnings


class FitDescription(Response):
    dataset_version: int = Field(description="The version that the metric was learned from.")
    n_rows: int = Field(description="How many rows it was learned from. Large tables are sampled.")
    since: str | float | None = Field(
        None, description="If it has forgotten older rows: the first time or row number it uses."
    )
    score_share: float = Field(
        description="The score's share of the mean squared distance between two random rows."
    )


class ModelDescription(ModelEntry):
    revision: int = Field(
        description="1 for the model's first revision, 2 for the next, and so on."
    )
    task: str | None = Field(description="Its task. Null, as are `classes` and `spec`, if broken.")
    classes: list[Any] | None = Field(description="The sorted labels. Null for regression.")
    spec: Spec | None = Field(description="Its fields as they resolve now.")
    refit: Literal["auto", "never"] = Field(description="Whether it learns again by itself.")
    importance: Importance = None
    fit: FitDescription | None = Field(None, description="For the metric `learned`: its fit.")
    warnings: Warnings
