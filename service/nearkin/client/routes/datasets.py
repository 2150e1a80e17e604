"""Datasets, their rows and their versions."""

from typing import Any

from ..files import file_body, upload_body, with_target
from ..session import Progress, Reply, segment
from ..values import is_texts, json_rows, library_of, query
from .base import RouteGroup


def _path(name: str, rest: str = "") -> str:
    return f"/datasets/{segment(name)}{rest}"


def _selecting(options: dict[str, Any]) -> dict[str, Any]:
    """A query string would drop an empty list and so select more rows, but `row=` selects none."""
    given = query(options)
    is_empty = given.get("row") == [] or given.get("id") == []
    return given | {"row": ""} if is_empty and given.get("row", []) == [] else given


class DatasetRoutes(RouteGroup):
    async def datasets(self) -> Reply:
        """List the datasets."""
        return await self._get("/datasets")

    async def dataset(
        self, name: str, *, version: int | None = None, min_version: int | None = None
    ) -> Reply:
        """Describe a dataset: its version, columns, classes and warnings."""
        return await self._get(_path(name), version=version, min_version=min_version)

    async def columns(self, /, file: Any, **options: Any) -> Reply:
        """Name a file's columns, sheets and likely target, and store nothing."""
        request = await self._session.call(file_body, file, options)
        return await self._session.read(await self._session.send("POST", "/columns", **request))

    async def create_dataset(
        self, /, name: str, *, progress: Progress | None = None, **fields: Any
    ) -> Reply:
        """Create a dataset from `rows`, or from `X` and `y`, as JSON. The name must be free."""
        rows = await self._session.call(json_rows, fields.get("rows"))
        request = await self._json(fields | {"name": name, "rows": rows})
        return await self._write("POST", "/datasets", request, None, progress)

    async def upload(
        self,
        /,
        name: str,
        rows: Any,
        y: Any = None,
        *,
        if_match: int | None = None,
        replace: bool = True,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Reply:
        """Create or replace a dataset. With `replace=False`, a name that is taken is refused.

        `rows` is a path, a file's bytes, a frame or a list of dicts, with `target` naming a column;
        or an array, a frame or strings, with the targets in `y`. `progress` follows the sending of
        a path, or with `embedding`, the embedding of the texts.
        """
        sending, embedding = (None, progress) if options.get("embedding") else (progress, None)
        request = await self._session.call(upload_body, rows, y, options) | {"sending": sending}
        return await self._write(
            "PUT", _path(name), request, if_match, embedding, replace=replace, key=idempotency_key
        )

    async def append(
        self,
        /,
        name: str,
        rows: Any,
        y: Any = None,
        *,
        if_match: int | None = None,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Reply:
        """Append rows, given as for `upload`. A known id updates the cells that are sent.

        Calls with the same `idempotency_key` append once, even from different runs of a program.
        """
        call = self._session.call
        dataset = await self.dataset(name) if progress else None
        embeds = dataset and any("embedding" in column for column in dataset["columns"])
        sending, embedding = (None, progress) if embeds else (progress, None)
        is_array = library_of(rows) == "numpy" or isinstance(rows, list | tuple)
        if (y is not None and is_array) or await call(is_texts, rows):
            request = await self._json({"X": await call(json_rows, rows), "y": y}, **options)
        else:
            if y is not None:
                dataset = dataset or await self.dataset(name)
                rows = await call(with_target, rows, y, dataset["target"])
            request = await call(file_body, rows, options) | {"sending": sending}
        return await self._write(
            "POST", _path(name, "/rows"), request, if_match, embedding, key=idempotency_key
        )

    async def retype(
        self,
        /,
        name: str,
        *,
        if_match: int | None = None,
        force: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> Reply:
        """Change a dataset's `target`, `task` or column types, without sending its rows again."""
        request = await self._json(options, force=force)
        return await self._write("PATCH", _path(name), request, if_match, progress)

    async def rows(self, /, name: str, **options: Any) -> Reply:
        """Return a page of rows, by `offset` and `limit`. `row`, `id` and `where` select some."""
        return await self._get(_path(name, "/rows"), **_selecting(options))

    async def export(self, /, name: str, format: str = "parquet", **options: Any) -> bytes:
        """Return a dataset as a `csv`, `parquet` or `arrow` file."""
        params = _selecting(options | {"format": format})
        return (await self._session.send("GET", _path(name, "/rows"), params=params)).content

    async def patch_rows(
        self,
        name: str,
        rows: Any,
        *,
        if_match: int | None = None,
        force: bool = False,
        progress: Progress | None = None,
    ) -> Reply:
        """Change some cells. `rows` is a frame or a list of dicts, with the id column or `row`."""
        request = await self._json({"rows": await self._session.call(json_rows, rows)}, force=force)
        return await self._write("PATCH", _path(name, "/rows"), request, if_match, progress)

    async def delete_rows(
        self,
        /,
        name: str,
        *,
        if_match: int | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Reply:
        """Delete the rows that are listed in `row` or `id`, or that match `where`.

        An empty list selects no row.

        `purge=True` erases them from every earlier version too, and learns again any metric that
        saw them, which `progress` can follow.
        """
        request = {"params": _selecting(options)}
        return await self._write("DELETE", _path(name, "/rows"), request, if_match, progress)

    async def delete_dataset(
        self, /, name: str, *, if_match: int | None = None, **options: Any
    ) -> None:
        """Delete a dataset. One that a stored model uses needs `force=True`."""
        await self._write("DELETE", _path(name), {"params": query(options)}, if_match)

    async def dataset_versions(self, name: str) -> Reply:
        """List the kept versions of a dataset, newest first."""
        return await self._get(_path(name, "/versions"))

    async def restore_dataset(
        self, name: str, version: int, *, if_match: int | None = None, force: bool = False
    ) -> Reply:
        """Make the content of an earlier version the newest version."""
        request = await self._json({"version": version}, force=force)
        return await self._write("POST", _path(name, "/restore"), request, if_match)
