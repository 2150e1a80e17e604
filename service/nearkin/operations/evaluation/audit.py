"""`/audit`: the stored rows whose targets are most likely wrong."""

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.conformal import spread_floor
from nearkin.core.evaluation.wrong_labels import doubts
from nearkin.core.learned.copies import feature_hashes
from nearkin.core.model.fitted import FittedModel, index_rows
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.validation import Plan, cross_predict, cross_spreads, leave_each_out
from nearkin.core.predict.scores import ClassScores
from nearkin.core.warnings import MAX_LISTED_ROWS
from nearkin.operations.context import Context
from nearkin.operations.models.binding import bind
from nearkin.operations.prediction.neighbors import (
    check_columns,
    check_room_to_list,
    list_neighbors,
)
from nearkin.schemas.audit import AuditRequest
from nearkin.schemas.base import Reply

_BYTES_PER_ROW, _BYTES_PER_LISTED_ROW = 128, 400


def audit(context: Context, request: AuditRequest) -> Reply:
    """List the rows whose neighbors contradict their target, and equal rows that disagree."""
    binding = bind(context, request)
    table = binding.table
    columns = check_columns(table.schema, request.columns)
    context.require_for_each_row(table, _BYTES_PER_ROW, "Auditing")
    binding, n_listed = binding.learn(context.part(0, 2)), min(request.limit, table.n_rows)
    spec = binding.spec
    context.check_reply_size(5 * n_listed * (spec.k + 1), "lower `limit` or `k`")
    check_room_to_list(context, spec, n_listed, explains=False)

    plan = leave_each_out(table, np.arange(table.n_rows))
    predictions, warnings = cross_predict(spec, plan, context.part(1, 2))
    context = context.without_progress()
    suggested: Ints | Floats
    if isinstance(output := predictions.output, ClassScores):
        suggested, scores = doubts(output, plan.actual.astype(np.int64))
        is_suspect = scores > 0
    else:
        spreads = cross_spreads(spec, plan, predictions, context)
        suggested, scores = output, np.abs(output - plan.actual) / (spreads + spread_floor(spreads))
        is_suspect = ~np.isclose(output, plan.actual, 1e-12, 0)
    suspects = np.flatnonzero(is_suspect & predictions.has_votes())
    # At equal scores, a row that lies close to its neighbors is the more suspect.
    order = np.lexsort((predictions.distances[suspects], -scores[suspects].round(12)))
    listed = suspects[order[:n_listed]]
    rows = _entries(plan, listed)
    found = _shown(plan, suggested[listed]), scores[listed].tolist()
    nearest = (
        _neighbors(context, index_rows(table, spec, context), listed, columns)
        if len(listed)
        else []
    )
    for row, target, score, neighbors in zip(rows, *found, nearest, strict=True):
        others = [neighbor for neighbor in neighbors if neighbor["target"] != row["actual"]]
        row |= {"suggested": target, "score": score, "neighbors": others}
    reply = {"n": table.n_rows, "rows": rows, **_conflicts(context, spec, plan, request.limit)}
    return reply | {"spec": binding.shown(), "warnings": warnings}


def _shown(plan: Plan, targets: Ints | Floats) -> list[object]:
    classes = plan.task.classes
    return [classes[int(target)] if classes else target for target in targets.tolist()]


def _entries(plan: Plan, positions: Ints) -> list[Reply]:
    fields = {"row": plan.rows[positions].tolist()}
    if plan.ids is not None:
        fields["id"] = plan.ids.take(positions).to_pylist()
    fields["actual"] = _shown(plan, plan.actual[positions])
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]


def _neighbors(
    context: Context, model: FittedModel, positions: Ints, columns: list[str]
) -> list[list[Reply]]:
    rows = model.table.fetch(np.sort(positions)).take(positions.argsort().argsort())
    voters = model.neighbors(queries := model.leave_out(rows, positions, context), context)
    return list(list_neighbors(context, model, voters, queries, columns)["neighbors"])


def _conflicts(context: Context, spec: ModelSpec, plan: Plan, limit: int) -> Reply:
    hashes = feature_hashes(plan.training, spec.features)
    order = np.lexsort((plan.actual, hashes))
    _, starts, sizes = np.unique(hashes[order], return_index=True, return_counts=True)
    mixed = np.flatnonzero(plan.actual[order[starts]] != plan.actual[order[starts + sizes - 1]])
    listed = mixed[np.lexsort((order[starts[mixed]], -sizes[mixed]))[:limit]]
    n_bytes = _BYTES_PER_LISTED_ROW * int(np.minimum(sizes[listed], MAX_LISTED_ROWS).sum())
    context.cache.require(n_bytes, "Listing the conflicts", "lower `limit`")
    conflicts = []
    for start, size in zip(starts[listed].tolist(), sizes[listed].tolist(), strict=True):
        own = order[start : start + size]
        repeats = np.append(False, np.diff(plan.actual[own]) == 0)
        shown = own[np.argsort(repeats, kind="stable")[:MAX_LISTED_ROWS]]
        conflicts.append({"n": size, "rows": _entries(plan, shown)})
    return {"n_conflicts": len(mixed), "conflicts": conflicts}
