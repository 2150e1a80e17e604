"""Creating, replacing, appending to and deleting datasets and their rows."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import pyarrow as pa

from nearkin.core.arrays import Bools
from nearkin.core.ingest import (
    Cells,
    Roles,
    cells_from_arrays,
    cells_from_records,
    infer_types,
)
from nearkin.core.ingest.assembly import TypedRows
from nearkin.core.ingest.conforming import Upsert, conform_upsert
from nearkin.core.table import edits
from nearkin.core.table.schema import Schema
from nearkin.core.table.sizes import blame_column, column_sizes
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import ConflictError, InvalidInputError
from nearkin.operations.caller import reach
from nearkin.operations.context import Context, Preconditions, find
from nearkin.operations.datasets.describe import describe
from nearkin.operations.datasets.edit import (
    add_block,
    check_size,
    has_ids,
    new_class_warnings,
)
from nearkin.operations.datasets.stream import append_stream, create_from_stream
from nearkin.operations.datasets.upload import Upload, reading, streaming
from nearkin.operations.embedding import NO_EMBEDDING, embed_rows, with_embedding
from nearkin.operations.models.guard import Harm, harms_of, models_on, name_revisions, refuse
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import AppendRequest, CreateRequest, RoleOptions
from nearkin.store import history
from nearkin.store.records import Dataset
from nearkin.store.write import Write


def create_dataset(context: Context, request: CreateRequest) -> Reply:
    require_free_name(context, request.name)
    roles = roles_of(request, "y" if request.y is not None else None)
    typed = infer_types(_cells(context, request, roles), roles)
    table, warnings = _build(context, *typed, request.embedding)
    with writing(context, request.name, Preconditions(), "upload") as write:
        refuse_taken(write.state.datasets.get(request.name))
        dataset = write.create(request.name, table, warnings)
    return describe(context, dataset)


def put_dataset(
    context: Context, name: str, upload: Upload, options: RoleOptions, preconditions: Preconditions
) -> tuple[Reply, bool]:
    """Create or replace a dataset from a file, which may be destroyed. Also say if it is new."""
    roles = _with_former(context, name, roles_of(options, None))
    # A stream is read under the write lock, which embedding would hold for too long.
    embeds = options.embedding not in (None, NO_EMBEDDING)
    with nullcontext() if embeds else streaming(context, upload, 0) as stream:
        if stream is None:
            # Embedding may start the request again in another lane, which reads the file again.
            expected = [] if roles.target is None else [roles.target]
            with reading(context, upload, expected, is_last_use=not embeds) as read:
                typed = infer_types(read(), roles)
                if not embeds:
                    upload.discard()
                followed = roles.former if roles.is_followed else None
                table, warnings = _build(context, *typed, options.embedding, followed)
            context.cache.require(
                table.nbytes, f"The dataset {name!r}", blame_column(column_sizes(table))
            )
        with writing(context, name, preconditions, "upload") as write:
            is_new = name not in write.state.datasets
            if stream is None:
                dataset = write.create(name, table, warnings)
            else:
                dataset = create_from_stream(context, write, name, stream, roles)
    return describe(context, dataset), is_new


def _with_former(context: Context, name: str, roles: Roles) -> Roles:
    """Add what an upload keeps of the dataset that it replaces."""
    state = context.catalog.refresh()
    if (old := state.datasets.get(name)) is None:
        return roles
    is_followed = any(model.pinned is None for model in models_on(state, name))
    had_level = partial(_has_level, context, old.table)
    return replace(roles, former=old.table.schema, had_level=had_level, is_followed=is_followed)


def _has_level(context: Context, table: Table, name: str, level: str) -> bool:
    table.open(context.work)
    return table.has_level(name, level)


def delete_dataset(context: Context, name: str, preconditions: Preconditions) -> None:
    with writing(context, name, preconditions, "drop") as write:
        old, needing = find(write.state.datasets, name, "dataset"), []
        for revision in history.revisions_on(write.connection, name):
            is_newest = write.state.models[revision.name].version == revision.version
            if revision.fit or not is_newest:
                needing.append((revision.name, revision.version))
            if revision.fit and is_newest:
                write.replace_fit(replace(revision, fit=None))
            elif revision.fit:
                history.drop_revision(write.connection, revision.version)
        write.delete(name)
        if needing and not preconditions.force:
            lost = f"take the rows, and any learned metric, from {name_revisions(needing)}"
            refuse([*harms_of(context, write, old), Harm(lost, dict(needing))])


def append_rows(
    context: Context, name: str, rows: AppendRequest | Upload, preconditions: Preconditions
) -> Reply:
    known = find(context.catalog.refresh().datasets, name, "dataset")
    preconditions.check(name, known.version)
    if isinstance(rows, Upload) and not known.table.schema.embedded:
        with streaming(context, rows, known.table.n_rows) as stream:
            if stream is not None:
                with writing(context, name, preconditions, "append") as write:
                    old = find(write.state.datasets, name, "dataset")
                    dataset, warnings = append_stream(context, write, old, stream, rows.day_order)
                return describe(context, dataset, warnings)
    # Parse before taking the write lock, so that writes and file reads do not wait for each other.
    block, warnings, unsent, needed = _parse_rows(context, rows, known.table)
    block, more = embed_rows(context, known.table.schema, block)
    warnings += more
    with writing(context, name, preconditions, "append") as write:
        dataset = find(write.state.datasets, name, "dataset")
        is_alike = dataset.table.schema == known.table.schema
        if fits := is_alike and (dataset is known or has_ids(dataset.table, needed).all()):
            warnings += new_class_warnings(dataset.table, block)
            dataset = add_block(context, write, dataset, block, dataset.table, unsent)
    if not fits:  # Meanwhile the dataset was replaced, or a row to update was deleted.
        return append_rows(context, name, rows, preconditions)
    return describe(context, dataset, warnings)


def _parse_rows(context: Context, rows: AppendRequest | Upload, table: Table) -> Upsert:
    has_level = partial(_has_level, context, table)

    def is_stored(ids: pa.Array) -> Bools:
        table.open(context.work)
        return has_ids(table, ids)

    def parse(cells: Cells) -> Upsert:
        order = rows.day_order if isinstance(rows, Upload) else None
        parsed = conform_upsert(cells, table.schema.plain, has_level, is_stored, order)
        edits.check_sizes(table.schema.plain, parsed.block)
        return parsed

    if isinstance(rows, AppendRequest):
        return parse(_cells(context, rows, table.schema))
    with reading(context, rows, table.schema.by_name) as read:
        parsed = parse(read())
    context.cache.require(parsed.block.nbytes, "The rows to append")
    return parsed


@contextmanager
def writing(
    context: Context, name: str, preconditions: Preconditions, kind: str
) -> Iterator[Write]:
    """Start a write of some `kind` that checks `preconditions`, and that guards stored models.

    Shards are loaded only if needed, so a dataset can be deleted while its cluster is down.
    """
    reads_rows = kind not in ("upload", "restore", "drop")
    with context.write_on(name, kind) if reads_rows else context.write(kind) as write:
        old = write.state.datasets.get(name)
        preconditions.check(name, old.version if old else None)
        guarded = old if models_on(write.state, name) and not preconditions.force else None
        if guarded is not None:
            guarded.table.open(context.work)
        yield write
        if guarded is not None:
            refuse(harms_of(context, write, guarded))


def require_free_name(context: Context, name: str) -> None:
    reach("dataset", name)
    if name in context.catalog.state.datasets:  # Another server may have deleted it.
        refuse_taken(context.catalog.refresh().datasets.get(name))


def refuse_taken(dataset: Dataset | None) -> None:
    if dataset is not None:
        raise ConflictError(
            f"A dataset {dataset.name!r} exists already; choose another name, delete it, or "
            f"replace it with PUT /datasets/{dataset.name}."
        )


def roles_of(options: RoleOptions, default_target: str | None) -> Roles:
    missing = None if options.missing is None else tuple(options.missing)
    ignore, number, category, text = map(
        tuple, (options.ignore, options.number, options.category, options.text)
    )
    target = default_target if options.target is None else options.target
    types = ignore, number, category, text, missing, tuple(options.date)
    return Roles(
        target, options.task, options.id, *types, options.day_first, options.time, options.group
    )


def _cells(context: Context, request: AppendRequest, into: Schema | Roles) -> Cells:
    """Read JSON rows. `into` is an existing dataset's schema, or a new dataset's roles."""
    rows = request.rows or request.X or []
    width = len(rows[0]) if rows else 0
    check_size(context, len(rows), width)
    context.cache.require(
        24 * len(rows) * width,
        f"Reading `{'rows' if request.X is None else 'X'}`",
        "append it in parts",
    )
    if request.X is None:
        return cells_from_records(request.rows or [])
    is_target_needed = isinstance(into, Roles) and into.task != "none"
    if is_target_needed if request.y is None else into.task == "none":
        raise InvalidInputError("Send `X` with `y`, or else `X` alone if the task is none.")
    if isinstance(into, Roles):
        return cells_from_arrays(request.X, request.y, None, into.target or "y")
    names = [column.name for column in into.columns if column.type != "target"]
    if width != len(names):
        names = list(into.feature_names)
    return cells_from_arrays(request.X, request.y, names, into.target_name or "y")


def _build(
    context: Context,
    rows: TypedRows,
    warnings: list[ApiWarning],
    embedding: str | None,
    former: Schema | None = None,
) -> tuple[Table, tuple[ApiWarning, ...]]:
    schema, layout = with_embedding(context, rows.schema, embedding, former), context.catalog.layout
    check_size(context, rows.n_rows, max(schema.width, len(schema.columns) - 1))
    if schema.embedded:
        block, more = embed_rows(context, schema, rows.block())
        return edits.new_table(schema, block, layout), (*warnings, *more)
    blocks = rows.into_blocks(layout, context.work)
    return edits.table_of(schema, blocks, context.work), tuple(warnings)
