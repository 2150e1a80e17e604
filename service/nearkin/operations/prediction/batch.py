"""Predicting the rows of an uploaded file, and converting predictions to a table."""

import numpy as np
import pyarrow as pa

from nearkin.core.ingest import conform_queries
from nearkin.core.table.block import Block
from nearkin.core.table.levels import level_of
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.operations.datasets.upload import Upload, reading
from nearkin.operations.models.spec import Model
from nearkin.operations.predict_scope import about_request
from nearkin.operations.prediction.predict import Prepared, answer
from nearkin.schemas.base import Reply


def predict_file(
    context: Context, prepared: Prepared, upload: Upload, *, as_json: bool
) -> tuple[Reply, pa.Array | None]:
    """Return the reply for a file's rows, and their ids if it has the dataset's id column."""
    schema = prepared.model.dataset.table.schema.plain
    queries, warnings = _read_queries(context, prepared.model, upload)
    with context.cache.reserve(queries.nbytes, "The rows to predict"):
        reply = answer(context, prepared, queries, as_json=as_json)
    reply["warnings"] = [*warnings, *reply["warnings"]]
    return reply, queries.others.get(schema.id.name) if schema.id else None


@about_request
def _read_queries(context: Context, model: Model, upload: Upload) -> tuple[Block, list[ApiWarning]]:
    table = model.dataset.table
    with reading(context, upload) as read:
        return conform_queries(read(), table.schema.plain, model.inputs, table.has_level)


def as_table(prepared: Prepared, reply: Reply, ids: pa.Array | None) -> pa.Table:
    """Return a row for each prediction: `id`, `prediction`, and what else was asked for."""
    columns = {} if ids is None else {"id": ids}
    # The types and the columns do not depend on which rows were refused, or on the votes.
    classes = prepared.model.dataset.table.task.classes
    kind = pa.scalar(classes[0]).type if classes else pa.float64()
    columns["prediction"] = pa.array(reply["predictions"], kind, from_pandas=True)
    columns |= {name: reply[name] for name in ("abstained", "novelty") if name in reply}
    for rank in range(min(prepared.top or 0, len(classes))):
        entries: list[Reply] = [row[rank] if rank < len(row) else {} for row in reply["top"]]
        columns[f"top_{rank + 1}"] = pa.array([entry.get("label") for entry in entries], kind)
        columns[f"top_{rank + 1}_probability"] = [
            entry.get("probability", 0.0) for entry in entries
        ]
    if reply["probabilities"] is not None:
        names = [f"probability_{level_of(label)}" for label in reply["classes"]]
        columns |= zip(names, np.ascontiguousarray(reply["probabilities"].T), strict=True)
    if "intervals" in reply:
        ends = (pa.array(end, from_pandas=True) for end in reply["intervals"].T)
        columns |= zip(("low", "high"), ends, strict=True)
    for field, name in ("sets", "set"), ("neighbors", "neighbors"), ("effective_k", "effective_k"):
        if field in reply:
            columns[name] = reply[field]
    return pa.table(columns)
