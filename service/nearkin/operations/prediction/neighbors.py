"""The neighbors in a prediction's reply, and the explanation of their distances."""

from itertools import repeat
from typing import Any

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.ingest import to_arrow
from nearkin.core.learned.score_map import SCORE
from nearkin.core.model.fitted import FittedModel, Queries
from nearkin.core.model.spec import ModelSpec
from nearkin.core.neighbors.local.rows import IndexedRows
from nearkin.core.predict.voting import Voters
from nearkin.core.table.schema import Schema, Task
from nearkin.core.table.table import RowMetadata, Table
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply

# As Python objects and then as JSON, without the column's name.
_BYTES_PER_NEIGHBOR, _BYTES_PER_CONTRIBUTION = 700, 100
_BYTES_PER_CELL, _BYTES_PER_PROBABILITY = 100, 70
# A learned model lists this many of the neighbors that weigh most, unless k was sent.
MOST_LISTED = 10


def n_listed(spec: ModelSpec) -> int:
    return min(spec.k, MOST_LISTED) if "k" in spec.chosen else spec.k


def check_room_to_list(
    context: Context, spec: ModelSpec, n_queries: int, *, explains: bool
) -> None:
    names = spec.features if explains else ()
    size = _BYTES_PER_NEIGHBOR + sum(_BYTES_PER_CONTRIBUTION + len(name) for name in names)
    if spec.is_adjusted and spec.learned:
        size += _BYTES_PER_PROBABILITY * len(spec.learned.targets.classes)
    n_neighbors = n_queries * n_listed(spec)
    purpose = f"{'Explaining' if explains else 'Listing'} {n_neighbors:,} neighbors"
    context.cache.require(n_neighbors * size, purpose, "lower `k`, or `include` less")


def check_columns(schema: Schema, names: list[str] | None) -> list[str]:
    if unknown := [name for name in names or () if name not in schema.by_name]:
        raise InvalidInputError(
            f"`columns` has {listing(unknown)}, which the dataset does not; choose from "
            f"{listing(schema.by_name, limit=40)}."
        )
    return list(dict.fromkeys(names or ()))


def list_neighbors(
    context: Context,
    model: FittedModel,
    voters: Voters,
    queries: Queries,
    names: list[str],
    *,
    explains: bool = False,
) -> Reply:
    """Return the reply's fields about neighbors, with their distances explained if asked.

    Each neighbor gets its cells in the columns `names`.
    """
    scores = model.scores(queries.points) if model.adjuster else None
    table, k = model.table, n_listed(model.spec)
    if k < voters.positions.shape[1]:
        voters = _heaviest(model, voters, scores, k)
    lengths = [k - own.count(-1) for own in voters.positions.tolist()]
    # Row 0 stands in for the neighbors that a query lacks, and is cut from the lists at the end.
    if min(lengths, default=k) < k:
        voters = voters._replace(positions=np.maximum(voters.positions, 0))
    found = _metadata(model, voters.positions.ravel())
    columns = {"row": found.rows.tolist()}
    if found.ids is not None:
        columns["id"] = found.ids.to_pylist()
    columns["distance"] = voters.distances.ravel().tolist()
    columns["target"] = _as_targets(table.task, found.targets)
    reply: Reply = {"unlisted_weight": voters.unlisted}
    if model.adjuster and scores is not None:
        adjusted = model.adjuster.adjusted(scores, voters.positions)
        shape = (-1, scores.shape[1]) if model.task.is_classification else (-1,)
        columns["adjusted"] = adjusted.reshape(shape).tolist()
        rest = voters.rest / np.where(voters.unlisted > 0, voters.unlisted, 1)[:, None]
        reply |= {"unlisted_adjusted": rest.reshape(shape), "scores": scores.reshape(shape)}
        reply["score_weight"] = 1 - voters.weights.sum(axis=1) - voters.unlisted
    columns["weight"] = voters.weights.ravel().tolist()
    if names:
        positions, back = np.unique(voters.positions.ravel(), return_inverse=True)
        cells = cells_of(context, table, positions, names, len(back), "lower `k`")
        columns["values"] = [cells[i] for i in back.tolist()]
    if explains:
        parts = model.contributions(queries, voters, context).reshape(voters.positions.size, -1)
        features = [name for name in model.encoding.spans if name != SCORE]
        columns["contributions"] = [
            dict(zip(features, row.tolist(), strict=False)) for row in parts
        ]
        if SCORE in model.encoding.spans:
            columns["score_contribution"] = parts[:, -1].tolist()
        reply["effective_k"] = voters.effective
    entries = list(map(dict, map(zip, repeat(tuple(columns)), zip(*columns.values(), strict=True))))
    return {"neighbors": [entries[i * k : i * k + n] for i, n in enumerate(lengths)], **reply}


def _heaviest(model: FittedModel, voters: Voters, scores: Floats | None, n: int) -> Voters:
    """List each query's `n` heaviest voters, in their order, and count the rest as unlisted."""
    order = np.argsort(-voters.weights, axis=1, kind="stable")
    kept, dropped = np.sort(order[:, :n]), order[:, n:]
    listed = (np.take_along_axis(own, kept, 1) for own in voters[:3])
    weights, rest = np.take_along_axis(voters.weights, dropped, 1), voters.rest
    if model.adjuster and scores is not None:
        positions = np.take_along_axis(voters.positions, dropped, 1)
        rest = rest + model.adjuster.total(scores, positions, weights)
    unlisted = voters.unlisted + weights.sum(axis=1)
    return Voters._make([*listed, unlisted, voters.effective, voters.support, rest])


def _metadata(model: FittedModel, positions: Ints) -> RowMetadata:
    """Like `Table.row_metadata`, for `positions` in any order."""
    table = model.table
    if isinstance(index := model.index, IndexedRows) and len(index.segments) == 1:
        (segment,), key = index.segments, table.schema.id
        ids = segment.column(key.name).take(positions) if key else None
        return RowMetadata(segment.rows[positions], index.targets[positions], ids)
    distinct, back = np.unique(positions, return_inverse=True)
    rows, targets, ids = table.row_metadata(distinct)
    return RowMetadata(rows[back], targets[back], None if ids is None else ids.take(back))


def _as_targets(task: Task, targets: Floats) -> list[Any]:
    if task.is_classification:
        return list(map(task.classes.__getitem__, targets.astype(np.int64).tolist()))
    return [None] * len(targets) if task.name == "none" else list(targets.tolist())


def cells_of(
    context: Context, table: Table, positions: Ints, names: list[str], n_entries: int, remedy: str
) -> list[Reply]:
    """Return the cells of the rows at `positions`, which are listed `n_entries` times in all."""
    remedy, size = f"send fewer `columns`, or {remedy}", table.rows_within(context.piece_bytes)
    n_values = sum(table.schema.by_name[name].plain.width for name in names)
    context.check_reply_size(n_entries * n_values, remedy)
    cells, row_bytes = list[Reply](), 0
    for own in np.split(positions, range(size, len(positions), size)):
        context.work.check()
        piece = to_arrow(table.schema, table.fetch(own).block, names)
        row_bytes = max(row_bytes, 2 * piece.nbytes // len(own) + _BYTES_PER_CELL * n_values)
        context.cache.require(n_entries * row_bytes, "Listing the rows' `columns`", remedy)
        cells += piece.to_pylist()
    return cells
