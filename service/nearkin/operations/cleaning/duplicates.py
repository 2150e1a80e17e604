"""`/duplicates`: the groups of rows that are probably one thing entered twice."""

from collections.abc import Sequence

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.core.cleaning.comparable import comparable_cells, is_serial
from nearkin.core.cleaning.duplicates import Group, find_duplicates
from nearkin.core.cleaning.likeness import Likeness, likeness_of
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.cleaning.rows import row_entries
from nearkin.operations.context import Context
from nearkin.operations.models.versions import open_dataset
from nearkin.operations.prediction.neighbors import cells_of, check_columns
from nearkin.schemas.base import Reply
from nearkin.schemas.cleaning import DuplicatesRequest
from nearkin.store.records import Dataset

_BYTES_PER_ROW, _BYTES_PER_CELL, _BYTES_PER_LETTER = 1500, 120, 50
_SECONDS_PER_ROW, _SECONDS_PER_CELL = 3e-5, 4e-6


def duplicates(context: Context, request: DuplicatesRequest) -> Reply:
    """List the groups of rows that are probably one thing entered twice, and where they differ."""
    datasets = [
        open_dataset(context, request.dataset, request.dataset_version, request.min_version)
    ]
    if request.against == request.dataset:
        raise InvalidInputError("`against` names the dataset itself; leave it out.")
    if request.against is not None:
        datasets.append(open_dataset(context, request.against, None))
    tables = [dataset.table for dataset in datasets]
    columns = _compared(context, tables, request.columns)
    n_own = tables[0].n_rows if request.against else None
    groups = find_duplicates(list(columns.values()), n_own, context.work)
    return {
        "n": sum(table.n_rows for table in tables),
        "columns": list(columns),
        "n_groups": len(groups),
        "groups": _listed(context, datasets, list(columns), groups[: request.limit]),
        "dataset_version": datasets[0].version,
        "warnings": [],
    }


def _compared(
    context: Context, tables: Sequence[Table], asked: list[str] | None
) -> dict[str, Likeness]:
    for table in tables:
        check_columns(table.schema, asked)
    names = [n for n in tables[0].schema.by_name if n in tables[-1].schema.by_name]
    names, n_rows = asked or names, sum(table.n_rows for table in tables)
    context.check_duration(n_rows * (_SECONDS_PER_ROW + _SECONDS_PER_CELL * len(names)))
    purpose, remedy = f"Comparing {n_rows:,} rows", "name fewer `columns`"
    context.cache.require(n_rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * len(names)), purpose, remedy)
    columns = {}
    for name in names:
        context.work.check()
        cells = comparable_cells(tables, name)
        with context.cache.reserve(_BYTES_PER_LETTER * cells.nbytes, purpose, remedy):
            likeness = likeness_of(cells)
        if asked or not is_serial(tables, name, cells, likeness.codes):
            columns[name] = likeness
    if not columns:
        found = f"only {listing(names)}, which number the rows" if names else "no column in common"
        raise InvalidInputError(
            f"The rows have {found}; give the columns to compare the same names, or list them "
            "under `columns`."
        )
    return columns


def _listed(
    context: Context, datasets: Sequence[Dataset], names: list[str], groups: Sequence[Group]
) -> list[Reply]:
    positions: Ints = np.sort(
        np.concatenate([np.zeros(0, np.int64), *(g.positions for g in groups)])
    )
    entries, cells, start = list[Reply](), list[Reply](), 0
    for dataset in datasets:
        table, named = dataset.table, {"dataset": dataset.name} if len(datasets) > 1 else {}
        if len(own := positions[(positions >= start) & (positions < start + table.n_rows)] - start):
            entries += [named | entry for entry in row_entries(table, own)]
            cells += cells_of(context, table, own, names, len(positions), "lower `limit`")
        start += table.n_rows
    listed = []
    for group in groups:
        places = np.searchsorted(positions, group.positions).tolist()
        values = {name: [cells[i][name] for i in places] for name in names}
        differing = [{"column": n, "values": v} for n, v in values.items() if v[1:] != v[:-1]]
        listed.append(
            {"rows": [entries[i] for i in places], "score": group.score, "cells": differing}
        )
    return listed
