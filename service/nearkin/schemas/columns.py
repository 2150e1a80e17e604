"""The reply of `/columns`."""

from pydantic import Field

from nearkin.schemas.base import Response, Warnings


class ColumnsResponse(Response):
    columns: list[str] = Field(description="The file's column names, in order.")
    warnings: Warnings
