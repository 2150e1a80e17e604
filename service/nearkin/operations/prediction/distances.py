"""`/distances`: every row against every row, under any metric."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.features.checks import FAR, QueryCheck, check_model, query_warnings
from nearkin.core.features.encoding import fit_encoding
from nearkin.core.features.gower import gower_skipping
from nearkin.core.features.metric import MetricSpec, fit_metric
from nearkin.core.ingest.json_queries import queries_from_json
from nearkin.core.neighbors.cost import prepare_seconds, rerank_seconds
from nearkin.core.neighbors.exact import overflow, rerank
from nearkin.core.table.block import Block
from nearkin.core.table.edits import new_table
from nearkin.core.table.schema import Column, Schema
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, TooLargeError, listing
from nearkin.operations.context import Context
from nearkin.operations.models.fit import check_width
from nearkin.operations.models.metric import resolve_metric
from nearkin.schemas.base import Reply
from nearkin.schemas.distances import DistancesRequest
from nearkin.schemas.metrics import Gower

_CHUNK_PRODUCTS = 2**22


def distances(context: Context, request: DistancesRequest) -> Reply:
    """Return the distance from every row of X to every row of Z, or of X."""
    others, field = (request.X, "X") if request.Z is None else (request.Z, "Z")
    context.check_reply_size(len(request.X) * len(others), "send fewer rows")
    schema = _schema(others, context.settings.max_width)
    metric_spec = resolve_metric(request.metric, request.scaling, schema, schema.feature_names)
    table = new_table(schema, queries_from_json(others, schema, schema.feature_names, field))
    block = queries_from_json(request.X, schema, schema.feature_names, "X")
    encoding = fit_encoding(table, schema.feature_names, context.cache)
    check_width(encoding, context.settings.max_width)
    fitting = prepare_seconds(table.n_rows, encoding.width, metric_spec)
    context.expect(fitting + rerank_seconds(len(block) * table.n_rows, encoding.width, metric_spec))
    flat = _flat_warnings(table, block, metric_spec)
    if isinstance(request.metric, Gower) and request.metric.missing == "skip":
        rows = table.fetch(np.arange(table.n_rows)).block
        out = gower_skipping(schema, block, rows, metric_spec.weights, context.work)
        if out.max() == np.inf:
            raise overflow()
        return {"distances": out, "warnings": flat}
    parts = [encoding.transform_stored(segment, context.cache) for segment in table.local]
    metric, points = fit_metric(metric_spec, encoding, table, context.cache), np.concatenate(parts)
    queries, out = encoding.transform(block, context.cache), np.empty((len(block), len(points)))
    size = max(1, _CHUNK_PRODUCTS // points.size)

    def measure(start: int) -> None:
        own = queries[start : start + size]
        offsets = np.arange(len(own) + 1) * len(points)
        positions = np.tile(np.arange(len(points)), len(own))
        rerank(metric, points, 0, own, offsets, positions, out[start : start + size].reshape(-1))

    context.work.map(measure, range(0, len(queries), size))
    if out.max() == np.inf:
        raise overflow()
    warnings = [
        warning for warning in check_model(encoding, metric_spec) if warning.code == "imputed"
    ]
    if request.Z is not None and (problems := QueryCheck(encoding).problems(block, queries)):
        warnings += query_warnings(problems.by_row & ~FAR, [problems])
    return {"distances": out, "warnings": warnings + flat}


def _flat_warnings(table: Table, queries: Block, metric_spec: MetricSpec) -> list[ApiWarning]:
    """Warn about columns that are left out for lack of spread, although the queries differ."""
    schema, summary = table.schema, table.summary
    is_fitted = metric_spec.family == "mahalanobis" and metric_spec.matrix is None
    if not (is_fitted or metric_spec.family == "gower" or metric_spec.scaling != "none"):
        return []
    differs = (np.abs(queries.numbers - summary.low) > 0).any(axis=0) & (
        summary.low == summary.high
    )
    names = [name for name, span in schema.spans.items() if differs[span.start]]
    if metric_spec.family == "gower":
        for name, cells in queries.others.items():
            levels = table.levels(name).keys()
            if len(levels) == 1 and levels != set(cells.unique().to_pylist()):
                names.append(name)
    if not names:
        return []
    message = (
        f"`Z` has one value only in {listing(names)}, so there is no spread to measure by and "
        "differences there count as 0; send more rows in `Z`, or use an unscaled metric."
    )
    return [ApiWarning("constant_column", message)]


def _schema(rows: list[list[Any]], max_width: int) -> Schema:
    """A column is a category if its first value is a string or a boolean, and else a number."""
    if not rows[0]:
        raise InvalidInputError("The first row is empty; give each row at least one value.")
    if len(rows[0]) > max_width:
        raise TooLargeError(f"A row has {len(rows[0]):,} values and the limit is {max_width:,}.")
    columns = []
    for j in range(len(rows[0])):
        first = next((row[j] for row in rows if j < len(row) and row[j] is not None), None)
        if isinstance(first, str | bool):
            columns.append(Column(f"x{j}", "category", pa.large_string()))
        else:
            columns.append(Column(f"x{j}", "number", pa.float64()))
    return Schema(tuple(columns), "none", markers=())
