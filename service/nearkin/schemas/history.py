"""The versions of datasets and the revisions of models."""

from typing import Any, Literal

from pydantic import Field

from nearkin.schemas.base import Decision, Request, Response, Version, Warnings


class RestoreRequest(Request):
    version: Version = Field(description="The version to bring back, as `/versions` lists it.")


class RestoreModelRequest(RestoreRequest):
    pin: bool = Field(
        True,
        description="If the rows that the revision was saved on have been replaced, changed or "
        "deleted since, pin it to its own version of the dataset, or to the oldest one kept.",
    )


class HistoryEntry(Response):
    version: int = Field(description="The version that the write returned.")
    time: str = Field(description="When it was written, in UTC, as in RFC 3339.")
    key: str | None = Field(description="The name of the key that wrote it, if there was one.")
    restored: int | None = Field(description="For a restore: the version that it brought back.")


class DatasetVersion(HistoryEntry):
    kind: Literal[
        "upload", "append", "upsert", "patch", "delete", "purge", "retype", "restore", "migrate"
    ] = Field(description="The kind of write. `migrate` is a version from an earlier release.")
    n_rows: int = Field(description="Its number of rows.")


class DatasetVersions(Response):
    versions: list[DatasetVersion] = Field(description="The kept versions, newest first.")
    warnings: Warnings


class ModelRevision(HistoryEntry):
    kind: Literal["save", "refit", "promote", "restore", "purge", "migrate"] = Field(
        description="The kind of write. `purge` replaced a fit that had seen erased rows, and "
        "`migrate` is a model from an earlier release."
    )
    revision: int = Field(
        description="1 for the model's first revision, 2 for the next, and so on."
    )
    fields: dict[str, Any] = Field(description="The fields that were stored.")


class ModelVersions(Response):
    versions: list[ModelRevision] = Field(description="The kept revisions, newest first.")
    decisions: list[Decision] = Field(
        description="The latest 200 refits and promotions, newest first, whatever their outcome."
    )
    warnings: Warnings
