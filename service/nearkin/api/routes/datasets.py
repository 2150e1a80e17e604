"""Routes for datasets and their rows."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from pydantic import BaseModel

from nearkin.api.handling.files import receive_file, receive_rows
from nearkin.api.handling.writes import run_write, write_json
from nearkin.api.messages.described import (
    described,
    file_content,
    json_content,
    named_content,
)
from nearkin.api.messages.headers import header, is_json
from nearkin.api.messages.replies import json_response
from nearkin.api.messages.resources import held_by, streamed
from nearkin.api.state.runner import runner_of
from nearkin.formats import MEDIA_TYPES
from nearkin.operations.context import Context, Preconditions, matches_tag
from nearkin.operations.datasets import describe, export, patch, retype, write
from nearkin.operations.datasets.upload import Upload, name_columns
from nearkin.operations.deleting import rows as deleting
from nearkin.operations.models.versions import open_dataset
from nearkin.schemas import datasets as schemas
from nearkin.schemas.base import NAME_PATTERN, Reply
from nearkin.schemas.datasets import Description

router = APIRouter(tags=["Datasets"])


def name_in_path(example: str) -> Any:
    return Path(
        pattern=NAME_PATTERN,
        description="Its name.",
        openapi_examples={example: {"value": example}},
    )


Sample = Annotated[str, name_in_path("iris")]
Scratch = Annotated[str, name_in_path("fruit")]
IfMatch = Annotated[
    str | None, Header(description="Write only if this is the current version, its `ETag`.")
]
IfNoneMatch = Annotated[
    str | None, Header(description="`*` writes only if the name is free. Otherwise it gets 412.")
]


async def _conditions(
    request: Request, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Preconditions:
    """The parameters document the headers, but hold only their first lines."""
    if_match = if_match and header(request, b"if-match")
    return Preconditions(if_match, if_none_match and header(request, b"if-none-match"))


Conditions = Annotated[Preconditions, Depends(_conditions)]


async def _forced(
    query: Annotated[schemas.ForceQuery, Query()], conditions: Conditions
) -> Preconditions:
    return replace(conditions, force=query.force)


Forced = Annotated[Preconditions, Depends(_forced)]
MinVersion = Annotated[
    int | None,
    Query(ge=0, description=schemas.VersionQuery.model_fields["min_version"].description),
]
AtVersion = Annotated[
    int | None,
    Query(ge=1, lt=2**63, description=schemas.RowsQuery.model_fields["version"].description),
]

_FRUIT = "grams,colour,kind\n150,red,apple\n170,green,apple\n120,yellow,banana\n115,green,banana\n"
FLOWER = {"sepal_length": 5, "sepal_width": 3.3, "petal_length": 1.5, "petal_width": 0.3}
_APPLE = file_content("grams,colour,kind\n150,red,apple\n")
_TYPES = json_content(schemas.RetypeRequest, {"category": ["grams"]})
_CELLS = json_content(schemas.PatchRowsRequest, {"rows": [{"row": 7, "species": "setosa"}]})
_ROWS = json_content(schemas.AppendRequest, {"rows": [FLOWER | {"species": "setosa"}]})
_ROWS |= file_content(f"{','.join(FLOWER)},species\n5,3.3,1.5,0.3,setosa\n")


def versioned(reply: Reply, status: int = 200) -> Response:
    return json_response(reply, status, {"ETag": f'"{reply["version"]}"'})


def or_created(reply: type[BaseModel]) -> dict[int, Any]:
    return {201: {"model": reply, "description": "Created"}}


_NEW = named_content(
    schemas.CreateRequest,
    {
        "Arrays": {"name": "corners", "X": [[0, 0], [0, 1], [5, 5], [5, 6]], "y": [0, 0, 1, 1]},
        "Objects": {
            "name": "homes",
            "target": "price",
            "rows": [
                {"rooms": 2, "area": "north", "price": 210.5},
                {"rooms": 4, "area": "south", "price": 340.0},
            ],
        },
    },
)


@router.post("/datasets", status_code=201, **described(Description, _NEW))
async def create_dataset(request: Request) -> Response:
    """Create a dataset from JSON. The name must be free."""

    def create(context: Context, given: schemas.CreateRequest) -> Response:
        reply = write.create_dataset(context, given)
        response = versioned(reply, 201)
        response.headers["Location"] = f"/datasets/{reply['name']}"
        return response

    return await write_json(request, schemas.CreateRequest, create)


@router.get("/datasets", response_model=schemas.DatasetList)
async def list_datasets(request: Request) -> Response:
    """List the datasets."""
    return json_response(await runner_of(request).read(describe.list_datasets))


@router.put(
    "/datasets/{name}", **described(Description, file_content(_FRUIT), or_created(Description))
)
async def upload_dataset(
    request: Request,
    name: Scratch,
    query: Annotated[schemas.UploadQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Create or replace a dataset from a file, such as CSV, Parquet, JSON or a workbook."""
    preconditions = replace(conditions, force=query.force)
    upload = await receive_rows(request, query)

    def put(context: Context) -> Response:
        reply, is_new = write.put_dataset(context, name, upload(), query, preconditions)
        return versioned(reply, 201 if is_new else 200)

    return await run_write(request, put, upload)


@router.patch("/datasets/{name}", **described(Description, _TYPES))
async def retype_dataset(request: Request, name: Scratch, conditions: Forced) -> Response:
    """Change the target, the task or column types, with no need for the original file."""

    def change(context: Context, given: schemas.RetypeRequest) -> Response:
        return versioned(retype.retype_dataset(context, name, given, conditions))

    return await write_json(request, schemas.RetypeRequest, change)


@router.get("/datasets/{name}", response_model=Description)
async def describe_dataset(
    request: Request, name: Sample, min_version: MinVersion = None, version: AtVersion = None
) -> Response:
    """Describe a dataset: its columns, classes and warnings."""
    return await runner_of(request).read(
        lambda context: versioned(
            describe.describe(context, open_dataset(context, name, version, min_version))
        )
    )


@router.get(
    "/datasets/{name}/rows",
    response_model=schemas.RowsPage,
    responses={
        200: {"content": {MEDIA_TYPES[f]: {} for f in ("csv", "parquet", "arrow")}},
        304: {"description": "The rows are at the version in `If-None-Match`"},
    },
)
async def read_rows(
    request: Request,
    name: Sample,
    query: Annotated[schemas.RowsQuery, Query()],
    if_none_match: Annotated[
        str | None, Header(description="Answer 304 if this is the version, its `ETag`.")
    ] = None,
) -> Response:
    """Return a page of rows, or the rows as a file. `row`, `id` and `where` select some."""

    def read(context: Context) -> Response:
        dataset = open_dataset(context, name, query.version, query.min_version)
        headers = {"ETag": f'"{dataset.version}"'}
        is_known = if_none_match and matches_tag(header(request, b"if-none-match"), dataset.version)
        if is_known and dataset.purged <= dataset.version:  # A purge changes the earlier versions.
            return Response(status_code=304, headers=headers)
        if query.format == "json":
            return json_response(export.page_rows(context, dataset, query), 200, headers)
        headers["Content-Disposition"] = f'attachment; filename="{name}.{query.format}"'
        pieces = export.export_rows(context, dataset, query, query.format, held_by(request).ledger)
        return streamed(request, pieces, headers, MEDIA_TYPES[query.format])

    return await runner_of(request).read(read)


@router.post("/datasets/{name}/rows", **described(Description, _ROWS))
async def append_rows(
    request: Request,
    name: Sample,
    query: Annotated[schemas.AppendQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Append rows from JSON or a file. A known id updates the cells that are sent."""
    preconditions = replace(conditions, force=query.force)

    def append(context: Context, rows: schemas.AppendRequest | Upload) -> Response:
        return versioned(write.append_rows(context, name, rows, preconditions))

    if is_json(request) and query.format is None:
        return await write_json(request, schemas.AppendRequest, append, array_as="rows")
    upload = await receive_rows(request, query)
    return await run_write(request, lambda context: append(context, upload()), upload)


@router.patch("/datasets/{name}/rows", **described(Description, _CELLS))
async def patch_rows(request: Request, name: Sample, conditions: Forced) -> Response:
    """Change only the cells that are sent. If any row is unknown, none is changed."""

    def change(context: Context, given: schemas.PatchRowsRequest) -> Response:
        return versioned(patch.patch_rows(context, name, given, conditions))

    return await write_json(request, schemas.PatchRowsRequest, change, array_as="rows")


@router.delete("/datasets/{name}/rows", **described(Description))
async def delete_rows(
    request: Request,
    name: Sample,
    query: Annotated[schemas.DeleteRowsQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Delete rows by number, by id or by `where`. If a named row is unknown, none is deleted."""
    preconditions = replace(conditions, force=query.force)
    return await run_write(
        request, lambda c: versioned(deleting.delete_rows(c, name, query, preconditions))
    )


@router.delete("/datasets/{name}", status_code=204)
async def delete_dataset(request: Request, name: Scratch, conditions: Forced) -> Response:
    """Delete a dataset, and erase all its versions."""

    def delete(context: Context) -> Response:
        write.delete_dataset(context, name, conditions)
        return Response(status_code=204)

    return await run_write(request, delete, may_be_job=False)


@router.post("/columns", **described(schemas.ColumnsResponse, _APPLE, may_be_job=False))
async def list_columns(request: Request, query: Annotated[schemas.FileQuery, Query()]) -> Response:
    """Name the columns of a file as an upload would read them, and store nothing."""
    upload = await receive_file(request, query)
    reply = await runner_of(request).run(
        "long", lambda context: name_columns(context, upload()), request
    )
    return json_response(reply)
