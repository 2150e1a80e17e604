"""`/fill`: which gaps are filled, and the reply that lists them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.cleaning.cells import kind_of
from nearkin.core.cleaning.filling import KINDS, Filler, has_other_gaps
from nearkin.core.cleaning.gaps import Explanation, Filled, explain_gaps, is_gap, without_unseen
from nearkin.core.learned.boosting import MAX_CLASSES
from nearkin.core.model.learning import learning_warnings
from nearkin.core.model.targets import target_warnings, voting_rows
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.views import count_values
from nearkin.core.warnings import ApiWarning
from nearkin.operations.cleaning.rows import (
    as_records,
    chosen_columns,
    read_records,
    row_entries,
    with_vectors,
)
from nearkin.operations.context import Context
from nearkin.operations.prediction.neighbors import check_room_to_list, list_neighbors
from nearkin.schemas.base import Reply
from nearkin.schemas.cleaning import FillRequest
from nearkin.store.records import Dataset

_LEAST_KNOWN, _ROWS_FOR_EXPLAINING = 2, 50_000
# Beyond MAX_CLASSES levels, a column is filled unasked only if its levels have this many rows each.
_ROWS_A_LEVEL = 10
_BYTES_PER_CELL = 900


class Filling(NamedTuple):
    """A `reply`, with the `fills` that it lists and any `records` that were sent."""

    reply: Reply
    fills: list[Filled]
    records: list[Reply] | None


def fill(context: Context, dataset: Dataset, request: FillRequest) -> Filling:
    table = rows = dataset.table
    names, records = chosen_columns(table.schema, request.columns, KINDS), None
    if request.rows is not None:
        sent = read_records(context, table, records := as_records(table.schema, request.rows))
        sent = with_vectors(context, table, sent)
        rows = Table(sent.schema, (sent,), len(sent))
    context.require_for_each_row(rows, 16, "Finding the gaps of")
    gaps, unfilled = dict[str, Ints](), list[Reply]()
    for name in names:
        context.work.check()
        positions, left = _gaps(context, table, rows, name, request)
        gaps |= {name: positions} if len(positions) else {}
        unfilled += [{"column": name} | left] if left else []
    n_filled = sum(map(len, gaps.values()))
    context.cache.require(_BYTES_PER_CELL * n_filled, "The filled cells", "name fewer `columns`")
    context.check_reply_size(6 * min(n_filled, request.limit or n_filled), "lower `limit`")
    fills, cells, warnings = (
        _fill_gaps(context, table, rows, gaps, request) if gaps else ([], [], [])
    )
    reply = {
        "n": rows.n_rows,
        "columns": names,
        "n_filled": n_filled,
        "cells": sorted(cells, key=lambda cell: cell["row"])[: request.limit],
        "unfilled": unfilled,
        "dataset_version": dataset.version,
        "warnings": warnings,
    }
    return Filling(reply, fills, records)


def _fill_gaps(
    context: Context, table: Table, rows: Table, gaps: dict[str, Ints], request: FillRequest
) -> tuple[list[Filled], list[Reply], list[ApiWarning]]:
    wanted = np.unique(every := np.concatenate(list(gaps.values())))
    context.cache.require(8 * rows.widened_bytes * len(wanted) // rows.n_rows, "The rows to fill")
    queries, parts = rows.fetch(wanted), list[tuple[str, Ints, bool]]()

    def asked(name: str, positions: Ints) -> Segment:
        own = queries.take(np.searchsorted(wanted, positions))
        return without_unseen(own, voting_rows(table, name, None, context.without_progress()))

    for name, positions in gaps.items():
        has_gaps = has_other_gaps(table, name, asked(name, positions), context.cache)
        parts += [(name, positions[has_gaps == kind], kind) for kind in set(has_gaps.tolist())]
    fills, cells, warnings = [], list[Reply](), list[ApiWarning]()
    for i, (name, positions, with_gaps) in enumerate(parts):
        part, quiet = context.part(i, len(parts)), context.without_progress()
        filler = Filler.fit(table, name, request.coverage, part, with_gaps=with_gaps)
        fields = filler.predict(own := asked(name, positions), quiet)
        if request.include:
            check_room_to_list(context, filler.model.spec, len(every), explains=False)
            fields["neighbors"] = _neighbors(quiet, filler, own)
        fills.append(Filled(name, positions, pa.array(fields["value"])))
        for entry, *found in zip(row_entries(rows, positions), *fields.values(), strict=True):
            cells.append(entry | {"column": name} | dict(zip(fields, found, strict=True)))
        warnings += target_warnings(filler.model.table.schema)
        if len(filler.model.task.classes) != 1:  # One level leaves nothing to learn.
            warnings += [replace(w, columns=(name,)) for w in learning_warnings(filler.model.spec)]
    return fills, cells, list({(w.code, w.columns): w for w in warnings}.values())


def _neighbors(context: Context, filler: Filler, rows: Segment) -> list[list[Reply]]:
    found = []
    for queries in filler.queries(rows, context):
        voters = filler.model.neighbors(queries, context)
        found += list_neighbors(context, filler.model, voters, queries, [])["neighbors"]
    return found


def _gaps(
    context: Context, table: Table, rows: Table, name: str, request: FillRequest
) -> tuple[Ints, Reply | None]:
    """Return the positions of the gaps to fill, and a description of any that stay empty."""
    positions = np.flatnonzero(np.concatenate(rows.map(is_gap, name)))
    if not len(positions):
        return positions, None
    if reason := _reason_to_leave(context, table, name, request):
        return positions[:0], {"n": len(positions), "reason": reason}
    if request.columns or not (explanation := _explanation(context, table, name)):
        return positions, None
    is_explained = np.concatenate(rows.map(explanation.covers))[positions]
    left = {"n": int(is_explained.sum()), "reason": "explained", "by": explanation.column}
    return positions[~is_explained], left if is_explained.any() else None


def _reason_to_leave(context: Context, table: Table, name: str, request: FillRequest) -> str | None:
    schema = table.schema
    n_known = sum(count_values(table, name, context.cache))
    if n_known < _LEAST_KNOWN or not set(schema.feature_names) - {name}:
        return "too_little_to_learn"
    if name in (request.columns or ()):
        return None
    if name == schema.target_name:
        is_sent = any(isinstance(row, dict) and name in row for row in request.rows or ())
        return None if is_sent else "target"
    n_levels = len(table.levels(name)) if kind_of(schema, name) == "category" else 0
    return "too_many_levels" if n_levels > max(MAX_CLASSES, n_known / _ROWS_A_LEVEL) else None


def _explanation(context: Context, table: Table, name: str) -> Explanation | None:
    def build() -> list[Explanation | None]:
        size = min(table.n_rows, _ROWS_FOR_EXPLAINING)
        drawn = np.sort(np.random.default_rng(0).choice(table.n_rows, size, replace=False))
        others = [c.name for c in table.schema.features if c.type in KINDS and c.name != name]
        with context.cache.reserve(2 * table.nbytes * size // table.n_rows, "Explaining the gaps"):
            return [explain_gaps(table.fetch(drawn), name, others)]

    return context.cached(table, ("explanation", name), build)[0]
