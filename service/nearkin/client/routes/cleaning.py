"""Duplicates, outliers and gaps."""

from typing import Any

from ..session import Progress, Reply
from ..values import json_rows
from .base import RouteGroup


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
