"""Duplicates, outliers and gaps."""

from typing import Any

from ..session import Progress, Reply, once
from ..values import json_rows
from .base import RouteGroup
from .prediction import accepting, file_reply


class CleaningRoutes(RouteGroup):
    async def duplicates(self, /, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """List the groups of a `dataset`'s rows that are probably one thing entered twice."""
        return await self._compute("/duplicates", progress, fields)

    async def outliers(
        self, /, rows: Any = None, *, progress: Progress | None = None, **fields: Any
    ) -> Reply:
        """Rank `rows`, or the stored rows of a `dataset`, by how unusual they are."""
        records = await self._session.call(json_rows, rows)
        return await self._compute("/outliers", progress, fields | {"rows": records})

    async def fill(
        self,
        /,
        rows: Any = None,
        *,
        output: str | None = None,
        progress: Progress | None = None,
        **fields: Any,
    ) -> Reply:
        """Fill the gaps of `rows`, or of the stored rows of a `dataset`.

        With `output`, it returns the completed table as `predict_file` returns its file.
        """
        headers = (accepting(output) if output else {}) | (once() if fields.get("into") else {})
        request = await self._json(fields | {"rows": await self._session.call(json_rows, rows)})
        request["headers"] |= headers
        response = await self._session.compute("/fill", progress, **request)
        return file_reply(response) if output else await self._session.read(response)
