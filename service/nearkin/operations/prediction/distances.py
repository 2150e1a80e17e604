"""`/distances`: every row against every row, under any metric."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.features.checks import FAR, QueryCheck, encoding_warnings, query_warnings
from nearkin.core.ingest.json_queries import queries_from_json
from nearkin.core.metrics import METRICS
from nearkin.core.model.fitted import check_width
from nearkin.core.neighbors.cost import rerank_seconds
from nearkin.core.neighbors.exact import overflow
from nearkin.core.table.edits import new_table
from nearkin.core.table.schema import Column, Schema
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, TooLargeError, listing
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply
from nearkin.schemas.distances import DistancesRequest


def distances(context: Context, request: DistancesRequest) -> Reply:
    """Return the distance from every row of X to every row of Z, or of X."""
    others, field = (request.X, "X") if request.Z is None else (request.Z, "Z")
    context.check_reply_size(len(request.X) * len(others), "send fewer rows")
    schema = _schema(others, context.settings.max_width)
    names, sent = schema.feature_names, dict(request.metric)
    metric_spec = METRICS[sent["type"]].resolve(sent, request.scaling, schema, names)
    table = new_table(schema, queries_from_json(others, schema, names, field))
    block = queries_from_json(request.X, schema, names, "X")
    encoding = metric_spec.encoding(table, context.cache)
    check_width(encoding, context.max_width)
    context.expect(metric_spec.fit_seconds(table.n_rows, encoding.width))
    metric = metric_spec.fit(encoding, table, context.cache)
    context.expect(rerank_seconds(len(block) * table.n_rows, metric))
    out, warnings = metric_spec.pairwise(metric, encoding, table, block, context), []
    if out.max() == np.inf:
        raise overflow()
    if metric_spec.imputes:
        warnings += encoding_warnings(encoding, "none")
        points = encoding.transform(block, context.cache)
        if request.Z is not None and (problems := QueryCheck(encoding).problems(block, points)):
            warnings += query_warnings(problems.by_row & ~FAR, [problems])
    if constant := metric_spec.constant_columns(table, block):
        message = (
            f"`Z` has one value only in {listing(constant)}, so there is no spread to measure by "
            "and differences there count as 0; send more rows in `Z`, or use an unscaled metric."
        )
        warnings.append(ApiWarning("constant_column", message, columns=tuple(constant)))
    return {"distances": out, "warnings": warnings}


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
