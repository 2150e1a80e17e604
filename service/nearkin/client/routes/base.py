"""The kinds of request that the routes share."""

from typing import Any

from ..session import Progress, Reply, Session, once
from ..values import json_body, query


class RouteGroup:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def _get(self, path: str, **options: Any) -> Reply:
        response = await self._session.send("GET", path, params=query(options))
        return await self._session.read(response)

    async def _json(self, fields: object, **options: Any) -> dict[str, Any]:
        """Return a request with `fields` as its body and `options` as its query."""
        return await self._session.call(json_body, fields) | {"params": query(options)}

    async def _compute(self, path: str, progress: Progress | None, fields: Reply) -> Reply:
        response = await self._session.compute(path, progress, **await self._json(fields))
        return await self._session.read(response)

    async def _write(
        self,
        method: str,
        path: str,
        request: dict[str, Any],
        if_match: int | None,
        progress: Progress | None = None,
        *,
        replace: bool = True,
        key: str | None = None,
    ) -> Reply:
        """Send a write. Its key makes the server apply it once, however often it is retried."""
        headers = request.get("headers", {}) | once(key)
        if if_match is not None:
            headers["If-Match"] = f'"{if_match}"'
        if not replace:
            headers["If-None-Match"] = "*"
        request = request | {"headers": headers}
        response = await self._session.compute(path, progress, method, **request)
        return {} if response.status_code == 204 else await self._session.read(response)
