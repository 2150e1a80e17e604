"""`/models/{name}/promote`: putting a candidate live, unless it is clearly worse."""

from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.core.arrays import Bools
from nearkin.core.model.contest import CLEAR, Truth, lead
from nearkin.core.model.pairs import pair_errors, relabelled
from nearkin.errors import ConflictError, InvalidInputError, NotFoundError
from nearkin.operations.context import Context, Preconditions, find
from nearkin.operations.evaluation.compare import score_both
from nearkin.operations.models import registry
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.operations.prediction.testing import aim_of, own_pairs
from nearkin.operations.upkeep.decisions import Match, decision
from nearkin.operations.upkeep.expected import truth_and_errors
from nearkin.operations.upkeep.standing import LEAST_OUTCOMES, Standing, standing_of
from nearkin.schemas.base import Reply
from nearkin.schemas.compare import CompareRequest, Contender
from nearkin.schemas.upkeep import PromoteRequest
from nearkin.store import outcomes
from nearkin.store.records import StoredModel
from nearkin.store.write import Write

_BROUGHT = 10_000
# A candidate must answer this share of what the live model does, or its errors say too little.
_LEAST_ANSWERED = 0.9
_FORCE = "nothing was changed, so if that is meant, send `force=true`."


def promote(
    context: Context, name: str, request: PromoteRequest, preconditions: Preconditions
) -> Reply:
    if request.model == name:
        raise InvalidInputError(f"`model` is {name!r} itself; name the candidate to replace it.")
    context.move_for(float("inf"))
    saved = None
    while saved is None:
        preconditions.check(
            name, (stored := find(context.catalog.refresh().models, name, "model")).version
        )
        candidate = standing_of(context, request.model)
        shown = _decide(context, stored, candidate, request, preconditions.force)
        context.work.check()
        draft, within = (
            replace(candidate.stored, name=name, origin=0),
            partial(_note, candidate, shown),
        )
        saved = registry.save(
            context, draft, candidate.binding.dataset, preconditions, "promote", within=within
        )
    return saved[0] | {"decision": shown}


def _decide(
    context: Context, stored: StoredModel, candidate: Standing, request: PromoteRequest, force: bool
) -> Reply:
    which = "The candidate"  # Keys that may not know its name can read the reason.
    try:
        live = standing_of(context, stored.name)
    except (InvalidInputError, NotFoundError):
        binding = replace(candidate.binding, stored=stored)
        return decision(
            binding, "promote", "request", "replaced", f"{which} replaced a broken model.", None
        )
    decided = partial(decision, live.binding, "promote", "request")
    try:
        if aim_of(live.binding) != aim_of(candidate.binding):
            raise InvalidInputError("They have different targets or tasks.")
        match, rows = _match(context, live, candidate, request)
    except InvalidInputError as error:
        reason = f"{which} could not be compared with it"
        if force:  # The error is not stored, since it may quote the rows of any of three datasets.
            return decided("replaced", f"{reason}, and was forced.", None)
        if request.validation is not None:
            raise
        raise ConflictError(
            f"{reason}. {error} Send a `validation` that suits both, or `force=true`.",
            models=[stored.name],
        ) from None
    if lead(match.current, match.challenger) <= CLEAR:
        return decided("replaced", f"{which} was not clearly worse on {rows}.", match)
    if force:
        return decided("replaced", f"{which} was clearly worse on {rows}, and was forced.", match)
    shown = decided("kept", f"{which} was clearly worse on {rows}.", match)
    context.catalog.keep(
        outcomes.add_decision, stored.name, {"shown": shown, "dataset": live.record.dataset}
    )
    raise ConflictError(
        f"{which} is clearly worse on {rows}, with the {shown['figure']} {shown['challenger']:.4g} "
        f"against {shown['current']:.4g}; {_FORCE}",
        models=[stored.name],
        decision=shown,
    )


def _match(
    context: Context, live: Standing, candidate: Standing, request: PromoteRequest
) -> tuple[Match, str]:
    """Also return the rows in words."""
    if request.validation is None and (match := _on_outcomes(live, candidate)):
        return match, f"the {len(match.current):,} outcomes that both were tested on"
    fields: Reply = {"a": Contender(model=live.stored.name), "b": Contender(model=request.model)}
    fields |= {} if request.validation is None else {"validation": request.validation}
    a, b = score_both(*take_snapshot(context, CompareRequest(**fields)))
    both = _answered_by_both(a.is_answered(), b.is_answered())
    (truth, current), (_, challenger) = (truth_and_errors(own.answered(both)) for own in (a, b))
    return Match(truth, current, challenger, truth.baseline()), f"{len(current):,} test rows"


def _answered_by_both(live: Bools, candidate: Bools) -> Bools:
    if candidate.sum() < _LEAST_ANSWERED * live.sum():
        raise InvalidInputError(
            f"It answers {candidate.mean():.0%} of the rows, and the live model {live.mean():.0%}."
        )
    return live & candidate


def _on_outcomes(live: Standing, candidate: Standing) -> Match | None:
    if (live.record.dataset, live.record.numbering) != (
        candidate.record.dataset,
        candidate.record.numbering,
    ):
        return None
    a, b = (own_pairs(own.record, own.binding) for own in (live, candidate))
    a, b = a[a["row"] >= 0], b[b["row"] >= 0]
    _, in_a, in_b = np.intersect1d(a["row"], b["row"], return_indices=True)
    if len(in_a) < LEAST_OUTCOMES:
        return None
    both = _answered_by_both(~np.isnan(a["predicted"][in_a]), ~np.isnan(b["predicted"][in_b]))
    if len(in_a := in_a[both]) < LEAST_OUTCOMES:
        return None
    in_b = in_b[both]
    truth = Truth(a["actual"][in_a], len(live.record.classes))
    return Match(truth, pair_errors(a[in_a]), pair_errors(b[in_b]), truth.baseline())


def _note(candidate: Standing, shown: Reply, write: Write, new: StoredModel) -> None:
    """The candidate brings the outcomes that calibrate it and that gave it its status."""
    shown["new_version"], connection = new.version, write.connection
    outcomes.add_decision(
        connection, new.name, {"shown": shown, "dataset": candidate.record.dataset}
    )
    expected = candidate.expected and candidate.expected | {"origin": new.origin}
    outcomes.put_note(connection, new.name, "expected", expected)
    record, pairs = (
        outcomes.read(connection, new.name, None),
        own_pairs(candidate.record, candidate.binding),
    )
    if record is None or not len(pairs := pairs[-_BROUGHT:]):
        return
    record = record.aimed_at(candidate.record.aim).with_classes(candidate.record.classes)
    pairs = relabelled(pairs, candidate.record.classes, record.classes).copy()
    pairs["origin"], pairs["is_own"], pairs["row"] = new.origin, False, -1
    outcomes.write(connection, new.name, record.extended(pairs))
