"""`/predict`: `prepare` resolves the fields and fits the model, and `answer` shapes its answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from nearkin.core.cache import size_of
from nearkin.core.features.checks import QueryProblems, query_warnings
from nearkin.core.features.flags import flag_cells
from nearkin.core.model.answers import Answers
from nearkin.core.model.fitted import FittedModel, Queries
from nearkin.core.model.fitting import check, fit
from nearkin.core.model.novelty import own_novelty, with_novelty
from nearkin.core.predict.decisions import likeliest
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.block import Block, Listed, join_blocks
from nearkin.core.table.schema import Task
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError
from nearkin.operations.caller import own_access
from nearkin.operations.context import Context
from nearkin.operations.drift import Tally
from nearkin.operations.embedding import embed_queries
from nearkin.operations.models.binding import Binding, bind
from nearkin.operations.models.shared_fit import with_shared_fit
from nearkin.operations.models.snapshot import fields_of, take_snapshot
from nearkin.operations.predict_scope import about_request, check_included, restricted_reply
from nearkin.operations.prediction.conformal import cover
from nearkin.operations.prediction.neighbors import (
    check_columns,
    check_room_to_list,
    list_neighbors,
    n_listed,
)
from nearkin.operations.prediction.reasons import N_REASONS, check_reasons, list_reasons
from nearkin.operations.prediction.record import recent_outcomes
from nearkin.operations.prediction.stored_rows import named_rows
from nearkin.schemas.base import Reply
from nearkin.schemas.model import MODEL_FIELDS, DecisionFields
from nearkin.schemas.predict import PredictFields, PredictRequest, RowsField
from nearkin.store.records import StoredModel

# In the table, in its columns and in the file.
_BYTES_PER_FILE_VALUE = 24
# As a dict and then as JSON.
_BYTES_PER_TOP, _BYTES_PER_JSON_VALUE = 400, 64
_VOTING_FIELDS = {*MODEL_FIELDS} - {"model", "model_version", "min_version"}
_DECIDING_FIELDS = {*_VOTING_FIELDS, *DecisionFields.model_fields, "adaptive"}
_read = about_request(FittedModel.read)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A request without its rows: the model, and what to show of its answers."""

    model: FittedModel
    binding: Binding
    spec: Reply
    warnings: list[ApiWarning]
    include: list[str]
    top: int | None
    columns: list[str]
    tally: Tally | None
    nbytes: int

    @property
    def lists_voters(self) -> bool:
        return "explanation" in self.include or "neighbors" in self.include or bool(self.columns)


class Question(NamedTuple):
    """A few typed rows that wait for `answer_together`."""

    prepared: Prepared
    rows: Block


def predict(context: Context, request: PredictRequest) -> Reply:
    """Predict each row's class and probabilities, or its number, from its nearest neighbors."""
    return predict_request(context, prepare(context, request), request)


def predict_body(context: Context, body: Any, options: Reply | None = None) -> Reply | Question:
    """Like `predict`, for parsed JSON that has not been validated, and `options` that override it.

    Validating the fields takes longer than a small search. The outcome depends only on them, on
    the caller and on the catalog, so it is kept until the next write. On the event loop, such a
    request is then returned as a `Question`.
    """
    catalog, key = context.catalog, (context.caller, fields := without_rows(body, options))
    prepared: Prepared | None = context.cache.peek(catalog.memory.stamp, key, catalog.state.clock)
    if prepared is not None:
        own_access().found(prepared.binding.stored, prepared.binding.dataset)
        rows = _read(prepared.model, body["rows"])
        is_shared = context.lane == "event loop" and isinstance(rows.others, Listed)
        return Question(prepared, rows) if is_shared else answer(context, prepared, rows)
    request = PredictRequest.model_validate(body).model_copy(update=options)
    context, request = take_snapshot(context, request)
    stamp, prepared = catalog.memory.stamp, prepare(context, request)
    # An old version must be looked up each time, since the store may have dropped it.
    if fields and request.dataset_version is None and request.model_version is None:
        context.cache.put(stamp, key, prepared, context.snapshot.clock)
    return predict_request(context, prepared, request)


def without_rows(body: Any, options: Reply | None) -> bytes | None:
    """Return all but the rows as JSON, or None if the body is sure to be refused."""
    if type(body) is not dict or type(rows := body.get("rows")) is not list or not rows:
        return None
    try:
        return orjson.dumps(body | {"rows": options})
    except orjson.JSONEncodeError:  # It is nested too deeply.
        return None


def prepare(context: Context, request: PredictFields) -> Prepared:
    """Resolve the request's fields and fit the model.

    Callers mostly send the same fields again with other rows, and resolving them would take as
    long as a small search. So the result is cached until the next write.
    """
    if context.caller.only_predicts:
        check_included(request.include)
    fields = vars(request) | {"rows": None, "ids": None}
    try:
        sent = orjson.dumps(fields, default=vars)
    except TypeError:  # An integer of over 64 bits.
        sent = ascii(fields).encode()
    owner = context.catalog.memory.stamp
    key = context.snapshot.clock, sent, frozenset(request.model_fields_set)
    prepared: Prepared | None = context.cache.peek(owner, key)
    if prepared is None:
        prepared = _prepare(context, request, 8 * len(sent))
        context.cache.put(owner, key, prepared)
    return prepared


def _prepare(context: Context, request: PredictFields, field_bytes: int) -> Prepared:
    binding = bind(context, request)
    table = binding.table
    include, columns = _included(request, table.task), check_columns(table.schema, request.columns)
    check(table, binding.spec, context)
    binding = with_shared_fit(context.part(0, 10, 9), binding)
    if "reasons" in include:
        check_reasons(binding.spec)
    may_follow = binding.spec.coverage and not binding.is_pinned
    recalibrates = may_follow and _as_saved(context, request, _VOTING_FIELDS)
    recent = recent_outcomes(context, binding) if recalibrates else None
    model = fit(binding.table, binding.spec, context, recent)
    if "novelty" in include:
        model = with_novelty(model, context)
    shown = binding.shown(), model.warnings, include, request.top, columns
    size = field_bytes + model.index.nbytes + size_of(model.calibration)
    size += model.adjuster.scores.nbytes if model.adjuster else 0
    return Prepared(model, binding, *shown, _tally(context, request), size)


def _as_saved(context: Context, request: PredictFields, names: set[str]) -> StoredModel | None:
    """Return the stored model, if the request uses its current revision with those fields."""
    stored = context.stored_model(request.model, request.model_version)
    newest = context.catalog.state.models.get(request.model or "")
    if stored is None or newest is None or stored.origin != newest.origin:
        return None
    saved = fields_of(context, stored)
    return stored if all(getattr(request, n) == getattr(saved, n) for n in names) else None


def _tally(context: Context, request: PredictFields) -> Tally | None:
    stored = _as_saved(context, request, _DECIDING_FIELDS)
    if stored is None or context.catalog.state.models.get(stored.name) is not stored:
        return None
    return context.tallies.setdefault((stored.name, stored.version), Tally())


def _included(request: PredictFields, task: Task) -> list[str]:
    if request.top is None:
        return list(request.include)
    if not task.is_classification:
        raise InvalidInputError("`top` lists classes, but the task is regression; leave it out.")
    return list(request.include) if "include" in request.model_fields_set else []


def predict_request(context: Context, prepared: Prepared, request: RowsField) -> Reply:
    if request.ids is None:
        return answer(context, prepared, _read(prepared.model, request.rows or []))
    context.leave_event_loop()
    _check_reply(context, prepared, len(request.ids), True)
    outcome = "nothing was predicted"
    queries = named_rows(context, prepared.binding, prepared.model, request.ids, outcome)
    return _replies(context, prepared, queries, [])[0] | {"ids": request.ids}


def answer(context: Context, prepared: Prepared, block: Block, *, as_json: bool = True) -> Reply:
    """Predict typed rows. Unless `as_json`, not all of the reply counts toward its limit."""
    return answer_together(context, prepared, [block], as_json=as_json)[0]


def answer_together(
    context: Context, prepared: Prepared, blocks: list[Block], *, as_json: bool = True
) -> list[Reply]:
    """Return the reply that each block would get by itself. Only the event loop passes several."""
    model, warnings, where = prepared.model, list[ApiWarning](), None
    _check_reply(context, prepared, len(block := join_blocks(blocks)), as_json)
    if model.table.schema.embedded:
        context.leave_event_loop()
        block, warnings = embed_queries(context.part(0, 2), model.table, model.spec.features, block)
        context = context.part(1, 2)
    if model.where is not None:
        context.leave_event_loop()
        where = about_request(model.where.for_queries)(block, model.table.schema)
    return _replies(context, prepared, model.encode(block, context, where), warnings, blocks)


def _replies(
    context: Context,
    prepared: Prepared,
    queries: Queries,
    warnings: list[ApiWarning],
    blocks: Sequence[Block] = (),
) -> list[Reply]:
    """`warnings` are what reading the queries has found. Several `blocks` get a reply each."""
    model, include, problems = prepared.model, prepared.include, queries.problems
    answers = model.predict(queries, context, lists_voters=prepared.lists_voters)
    reply = {"predictions": answers.predictions} | _probabilities(prepared, answers)
    if "novelty" in include:
        reply["novelty"] = own_novelty(model, queries, answers, context)
    if answers.refused is not None:
        reply["abstained"] = answers.refused
    if answers.voters is not None:
        listed = answers.voters, queries, prepared.columns
        reply |= list_neighbors(context, model, *listed, explains="explanation" in include)
    if "reasons" in include:
        reply["reasons"] = list_reasons(context, model, queries, answers)
    if "flags" in include:
        assert queries.block is not None
        size = queries.points.shape[0] * (_BYTES_PER_TOP + 8 * len(model.spec.features))
        context.cache.require(size, "Listing `flags`")
        reply["flags"] = flag_cells(
            model.encoding, model.query_check, queries.block, queries.points
        )
    last = list[ApiWarning]()
    if model.spec.coverage is not None:
        covered, last = cover(context, model, answers, model.spec.coverage)
        reply |= covered
    if len(blocks) > 1 and any(warning.rows for warning in last):
        context.leave_event_loop()
    if prepared.tally is not None:
        for block in blocks if len(blocks) > 1 else filter(None, [queries.block]):
            prepared.tally.sample(block)
        prepared.tally.add(reply, answers.votes.distances, problems.by_row if problems else None)
    replies = []
    for own, found in _split(model, reply, queries, blocks):
        about_rows = query_warnings(found.by_row, [found]) if found else []
        own |= {"spec": prepared.spec, "warnings": prepared.warnings + warnings + about_rows + last}
        replies.append(restricted_reply(own) if context.caller.only_predicts else own)
    return replies


def _split(
    model: FittedModel, reply: Reply, queries: Queries, blocks: Sequence[Block]
) -> Iterator[tuple[Reply, QueryProblems | None]]:
    """Yield each block's part of a reply, in which all but `classes` has an entry for each row."""
    if len(blocks) <= 1:
        yield reply, queries.problems
        return
    by_row = [name for name, value in reply.items() if name != "classes" and value is not None]
    stop = 0
    for block in blocks:
        rows, problems = slice(stop, stop := stop + len(block)), None
        if queries.problems and queries.problems.by_row[rows].any():
            problems = model.query_check.problems(block, queries.points[rows])
        yield reply | {name: reply[name][rows] for name in by_row}, problems


def _check_reply(context: Context, prepared: Prepared, n_rows: int, as_json: bool) -> None:
    """Refuse a reply that there is no room for."""
    spec, include, lists_voters = prepared.model.spec, prepared.include, prepared.lists_voters
    n_classes, explains = len(prepared.model.task.classes), "explanation" in include
    n_shares, n_top = n_classes * ("probabilities" in include), min(prepared.top or 0, n_classes)
    per_row = (1 + n_shares) * as_json + 2 * n_top
    per_neighbor = (5 + n_classes * spec.is_adjusted) * lists_voters + len(spec.features) * explains
    per_row += n_listed(spec) * per_neighbor + 3 * N_REASONS * ("reasons" in include) * as_json
    context.check_reply_size(per_row * n_rows, "send fewer rows, or `include` less")
    n_bytes = n_rows * (_BYTES_PER_FILE_VALUE * n_shares * (not as_json) + _BYTES_PER_TOP * n_top)
    if n_bytes:
        field = "`top`" if n_top else "`probabilities`"
        context.cache.require(n_bytes, f"Listing {field} for {n_classes:,} classes")
    if lists_voters:
        check_room_to_list(context, spec, n_rows, explains=explains)


def _probabilities(prepared: Prepared, answers: Answers) -> Reply:
    scores, classes = answers.votes.output, answers.classes
    if not isinstance(scores, ClassScores) or answers.winners is None:
        return {"classes": None, "probabilities": None}
    lists_all = "probabilities" in prepared.include
    reply: Reply = {
        "classes": classes if lists_all or prepared.top is None else None,
        "probabilities": scores.table() if lists_all else None,
    }
    if prepared.top is not None:
        reply["top"] = [
            [{"label": classes[i], "probability": probability} for i, probability in row]
            for row in likeliest(scores, answers.winners, prepared.top)
        ]
    return reply
