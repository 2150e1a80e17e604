"""Predicting the rows of an uploaded file, and converting predictions to a table."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.features.flags import in_words
from nearkin.core.ingest import conform_queries
from nearkin.core.model.fitted import FittedModel
from nearkin.core.table.block import Block
from nearkin.core.table.levels import level_of
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.operations.datasets.upload import Upload, reading
from nearkin.operations.predict_scope import about_request
from nearkin.operations.prediction.predict import Prepared, answer
from nearkin.operations.prediction.reasons import reason_columns
from nearkin.schemas.base import Reply

# Kept columns are held as they were read, as pieces of the reply, and as the whole reply.
_COPIES_KEPT = 3


class Scored(NamedTuple):
    """A reply, with the rows' `ids` if they came, and the file's `own` columns if they are kept."""

    reply: Reply
    ids: pa.Array | None = None
    own: pa.Table | None = None


def predict_file(
    context: Context, prepared: Prepared, upload: Upload, *, as_json: bool, keep_columns: bool
) -> Scored:
    schema = prepared.model.table.schema.plain
    queries, own, warnings = _read_queries(context, prepared.model, upload, keep_columns)
    if own is not None:
        context.cache.require(_COPIES_KEPT * own.nbytes, "Keeping the file's columns")
    with context.cache.reserve(queries.nbytes, "The rows to predict"):
        reply = answer(context, prepared, queries, as_json=as_json)
    reply["warnings"] = [*warnings, *reply["warnings"]]
    return Scored(reply, queries.others.get(schema.id.name) if schema.id else None, own)


@about_request
def _read_queries(
    context: Context, model: FittedModel, upload: Upload, keep_columns: bool
) -> tuple[Block, pa.Table | None, list[ApiWarning]]:
    table = model.table
    with reading(context, upload, model.spec.inputs, holds_queries=True) as read:
        cells, own = read(), None
        queries, warnings = conform_queries(
            cells, table.schema.plain, model.spec.inputs, table.has_level, upload.day_order
        )
        if keep_columns:
            spelled = cells.with_spelling(set(cells.names))
            own = pa.table({raw.name: raw.values for raw in spelled.columns})
        return queries, own, warnings


def as_table(prepared: Prepared, scored: Scored) -> pa.Table:
    """Return a row for each prediction, after its id or after the file's own columns."""
    added = _predicted_columns(prepared, scored.reply)
    if scored.own is None:
        return pa.table(added if scored.ids is None else {"id": scored.ids} | added)
    columns = dict(zip(scored.own.column_names, scored.own.columns, strict=True))
    prefix = ""
    while any(prefix + name in columns for name in added):
        prefix += "new_"
    return pa.table(columns | {prefix + name: values for name, values in added.items()})


def _predicted_columns(prepared: Prepared, reply: Reply) -> Reply:
    columns: Reply = {}
    # The types and the columns do not depend on which rows were refused, or on the votes.
    classes = prepared.model.table.task.classes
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
    if "reasons" in reply:
        columns |= reason_columns(reply["reasons"], kind if classes else None)
    if "flags" in reply:
        columns["flags"] = pa.array(map(in_words, reply["flags"]), pa.string())
    for field, name in ("sets", "set"), ("neighbors", "neighbors"), ("effective_k", "effective_k"):
        if field in reply:
            columns[name] = reply[field]
    return columns
