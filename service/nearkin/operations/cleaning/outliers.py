"""`/outliers`: the rows with a cell that their other cells do not predict."""

import numpy as np

from nearkin.core.cleaning.cells import kind_of
from nearkin.core.cleaning.outliers import KINDS, Judge, fit_judge
from nearkin.core.ingest import to_arrow
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.cleaning.rows import as_records, chosen_columns, read_records, row_entries
from nearkin.operations.context import Context
from nearkin.operations.models.versions import open_dataset
from nearkin.schemas.base import Reply
from nearkin.schemas.cleaning import OutliersRequest

_USUAL_LIMIT = 100
# A larger table's trees are trained on a sample. Rows are judged a piece at a time.
_MOST_ROWS, _MOST_CELLS, _LEAST_ROWS, _PIECE_CELLS = 20_000, 2**20, 1000, 2**17
_BYTES_PER_ROW, _BYTES_PER_CELL, _BYTES_PER_PREDICTOR = 2500, 100, 400_000
_TRAINING_SECONDS, _JUDGING_SECONDS = 5e-5, 4e-6


def outliers(context: Context, request: OutliersRequest) -> Reply:
    """Rank the stored rows, or sent ones, by how unusual they are, and name the cells at fault."""
    dataset = open_dataset(context, request.dataset, request.dataset_version, request.min_version)
    table = judged = dataset.table
    names = chosen_columns(table.schema, request.columns, KINDS)
    if request.rows is not None:
        sent = read_records(context, table, as_records(table.schema, request.rows))
        judged = Table(sent.schema, (sent,), len(sent))
    n_listed = min(request.limit or len(request.rows or ()) or _USUAL_LIMIT, judged.n_rows)
    context.check_reply_size(15 * n_listed, "lower `limit`")
    context.cache.require(1200 * n_listed + 32 * judged.n_rows, "Ranking the rows", "lower `limit`")
    context.check_duration(_JUDGING_SECONDS * len(names) * (judged.n_rows + 2 * n_listed))
    judge = _judge(context.part(0, 10, 8), table, names)

    size = min(_PIECE_CELLS // len(judge.columns) + 1, judged.rows_within(context.piece_bytes))
    size = min(size, judged.n_rows)
    context.cache.require(context.work.threads * _room(table, size), "Judging the rows")
    pieces = np.split(np.arange(judged.n_rows), range(size, judged.n_rows, size))
    scores = np.concatenate(
        context.work.part(8, 10).map(lambda own: judge.scores(judged.fetch(own)), pieces)
    )
    listed = np.sort(np.argsort(-scores, kind="stable")[:n_listed])
    pieces = np.split(listed, range(size, n_listed, size))
    cells = context.work.part(9, 10).map(lambda own: _cells(judge, judged.fetch(own)), pieces)
    entries = row_entries(judged, listed)
    found = zip(entries, scores[listed].tolist(), (c for own in cells for c in own), strict=True)
    rows = [entry | {"score": score, "cells": own} for entry, score, own in found]
    return {
        "n": judged.n_rows,
        "columns": [judge.columns[own.place].name for own in judge.predictors],
        "rows": sorted(rows, key=lambda row: -row["score"]),
        "dataset_version": dataset.version,
        "warnings": [],
    }


def _room(table: Table, n_rows: int) -> int:
    n_read = sum(kind_of(table.schema, name) in KINDS for name in table.schema.by_name)
    own = _BYTES_PER_ROW + _BYTES_PER_CELL * n_read + 2 * table.widened_bytes // table.n_rows
    return n_rows * own


def _judge(context: Context, table: Table, names: list[str]) -> Judge:
    most = max(_MOST_CELLS // len(table.schema.columns), _LEAST_ROWS)
    n_rows = min(table.n_rows, _MOST_ROWS, most)

    def build() -> Judge:
        context.check_duration(_TRAINING_SECONDS * n_rows * len(names))
        n_bytes = _room(table, n_rows) + _BYTES_PER_PREDICTOR * len(names) + 40 * table.n_rows
        with context.cache.reserve(n_bytes, "Predicting each column", "name fewer `columns`"):
            return fit_judge(table, names, n_rows, context.work)

    if not (judge := context.cached(table, ("outliers", *names), build)).predictors:
        raise InvalidInputError(f"The dataset has no values in {listing(names)} to check.")
    return judge


def _cells(judge: Judge, rows: Segment) -> list[list[Reply]]:
    found = judge.cells(rows)
    names = sorted({cell.column for own in found for cell in own})
    values = to_arrow(rows.schema, rows.block, names)
    return [
        [{"column": c.column, "value": values[c.column][i].as_py()} | c._asdict() for c in own]
        for i, own in enumerate(found)
    ]
