"""Answering a `/predict` body whose fields, but for its rows, the same caller has sent before.

Validating those fields and looking up their names takes longer than a small search. The outcome
depends only on them, on the caller and on the catalog, so it is kept until the next write.
"""

from typing import Any, NamedTuple

import orjson

from nearkin.operations.caller import Access, own_access
from nearkin.operations.context import Context
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.operations.prediction.predict import Prepared, predict, predict_rows, prepare
from nearkin.schemas.base import Reply
from nearkin.schemas.predict import PredictRequest
from nearkin.store.records import State


class _Accepted(NamedTuple):
    """`access` has the names that the first request reached, for the log."""

    snapshot: State
    prepared: Prepared
    access: Access

    @property
    def nbytes(self) -> int:
        return self.prepared.nbytes


def predict_body(context: Context, body: Any) -> Reply:
    """Like `predict`, for parsed JSON that has not been validated."""
    if (fields := _fields_of(body)) is None:
        return predict(*take_snapshot(context, PredictRequest.model_validate(body)))
    catalog, access, key = context.catalog, own_access(), (context.caller, fields)
    known: _Accepted | None = context.cache.peek(catalog.memory.stamp, key, catalog.state.clock)
    if known is not None:
        access.reached |= known.access.reached
        access.has_found = True
        return predict_rows(context.with_snapshot(known.snapshot), known.prepared, body["rows"])
    context, request = take_snapshot(context, PredictRequest.model_validate(body))
    stamp, snapshot = catalog.memory.stamp, context.snapshot
    known = _Accepted(snapshot, prepare(context, request), access.copy())
    # An old version must be looked up each time, since the store may have dropped it.
    if request.dataset_version is None and request.model_version is None:
        context.cache.put(stamp, key, known, snapshot.clock)
    return predict_rows(context, known.prepared, request.rows)


def _fields_of(body: Any) -> bytes | None:
    """Return all but the rows as JSON, or None if the body is sure to be refused."""
    if type(body) is not dict or type(rows := body.get("rows")) is not list or not rows:
        return None
    try:
        return orjson.dumps(body | {"rows": None})
    except orjson.JSONEncodeError:  # It is nested too deeply.
        return None
