"""Stored models and their revisions."""

from typing import Any

from ..session import Progress, Reply, segment
from .base import RouteGroup


def _path(name: str, rest: str = "") -> str:
    return f"/models/{segment(name)}{rest}"


class ModelRoutes(RouteGroup):
    async def models(self) -> Reply:
        """List the stored models."""
        return await self._get("/models")

    async def model(
        self, name: str, *, version: int | None = None, min_version: int | None = None
    ) -> Reply:
        """Describe a stored model."""
        return await self._get(_path(name), version=version, min_version=min_version)

    async def save_model(
        self,
        /,
        name: str,
        *,
        if_match: int | None = None,
        replace: bool = True,
        progress: Progress | None = None,
        **fields: Any,
    ) -> Reply:
        """Store model and decision fields, such as the `best` of `tune`, under a name.

        With `metric="learned"` this fits the metric, which `progress` can follow. With
        `replace=False`, a name that is taken is refused.
        """
        request = await self._json(fields)
        return await self._write("PUT", _path(name), request, if_match, progress, replace=replace)

    async def model_versions(self, name: str) -> Reply:
        """List the kept revisions of a stored model, newest first."""
        return await self._get(_path(name, "/versions"))

    async def restore_model(
        self, name: str, version: int, *, pin: bool = True, if_match: int | None = None
    ) -> Reply:
        """Make an earlier revision the newest one, with its learned metric if it has one.

        If its rows have changed since it was saved, it is pinned to them, unless `pin` is false.
        """
        request = await self._json({"version": version, "pin": pin})
        return await self._write("POST", _path(name, "/restore"), request, if_match)

    async def performance(self, name: str, *, period: str | None = None) -> Reply:
        """Report how a stored model has done on the outcomes that came after it was saved."""
        return await self._get(_path(name, "/performance"), period=period)

    async def refit(
        self, name: str, *, if_match: int | None = None, progress: Progress | None = None
    ) -> Reply:
        """Learn a challenger now. The reply's `decision` says whether it replaced the model."""
        return await self._write("POST", _path(name, "/refit"), {}, if_match, progress)

    async def promote(
        self,
        /,
        name: str,
        model: str,
        *,
        force: bool = False,
        if_match: int | None = None,
        progress: Progress | None = None,
        **fields: Any,
    ) -> Reply:
        """Put the stored `model` live under `name`. One that is clearly worse needs `force`."""
        request = await self._json(fields | {"model": model}, force=force or None)
        return await self._write("POST", _path(name, "/promote"), request, if_match, progress)

    async def delete_model(self, name: str, *, if_match: int | None = None) -> None:
        """Delete a stored model. Its dataset stays."""
        await self._write("DELETE", _path(name), {}, if_match)
