"""Learning a stored model again, and keeping the new fit only if it passes a test."""

from dataclasses import replace

import sqlalchemy as sa

from nearkin.core.learned.serialize import write_fit
from nearkin.core.model.contest import SURE, lead
from nearkin.errors import BudgetBusyError, InvalidInputError, TooLargeError, VersionMismatchError
from nearkin.operations.context import Context, Preconditions
from nearkin.operations.evaluation.thresholds import threshold_for
from nearkin.operations.models import registry
from nearkin.operations.models.binding import bind_fields
from nearkin.operations.models.refitting import require_refittable
from nearkin.operations.models.snapshot import fields_of
from nearkin.operations.upkeep.challenge import Challenge, challenge
from nearkin.operations.upkeep.decisions import decision
from nearkin.operations.upkeep.expected import find_expected, keep_expected
from nearkin.operations.upkeep.standing import Standing, standing_of
from nearkin.schemas.base import Reply
from nearkin.store import history, outcomes
from nearkin.store.records import StoredModel
from nearkin.store.write import Write

_ROUNDING = 1e-12


class _Overtaken(Exception):
    """Rolls back a decision about a model or rows that have changed since it was begun."""


def refit_model(context: Context, name: str, preconditions: Preconditions) -> Reply:
    """Refit now. If a background refit of the same rows ends first, its decision is the answer."""
    context.move_for(float("inf"))
    while True:
        standing = standing_of(context, name)
        preconditions.check(name, standing.stored.version)
        require_refittable(standing.stored.fields, standing.binding.spec)
        if reply := refit(context, with_expected(context.without_progress(), standing), "request"):
            return reply
        now = standing_of(context, name)
        last = now.refits[0]["shown"] if now.refits and now.refits != standing.refits else None
        if last and last["dataset_version"] >= standing.binding.dataset.version:
            return registry.describe_bound(now.stored, now.binding) | {"decision": last}


def with_expected(context: Context, standing: Standing) -> Standing:
    if standing.expected is not None and not standing.needs_expected():
        return standing
    expected = find_expected(context, standing.binding, standing.expected)
    keep_expected(context, standing.binding, expected)
    return replace(standing, expected=expected)


def refit(context: Context, standing: Standing, trigger: str) -> Reply | None:
    """Decide, and return the model with the decision, or None if a write has overtaken it."""
    binding, match, draft = standing.binding, None, None
    outcome, reason = "kept", "No row has changed since it learned."
    if not _knows_every_row(standing):
        try:
            every = bind_fields(
                context, standing.stored.fields, binding.dataset, replace(standing.stored, fit=None)
            )
            found = challenge(context.part(0, 5, 3), standing, every)
            match, best, (outcome, reason) = found.match, found.best, _verdict(standing, found)
            if outcome == "replaced":
                draft = _draft(context.part(3, 5, 2), standing.stored, found)
                how = "has forgotten all but the latest" if best.since else "now learns from all"
                reason += f" It {how} {best.table.n_rows:,} rows"
                reason += ", at the level of the latest." if found.is_at_last_level else "."
        except BudgetBusyError:
            raise
        except (InvalidInputError, TooLargeError) as error:
            outcome, reason = "kept", f"It could not learn again: {error}"
    try:
        return _commit(
            context, standing, draft, decision(binding, "refit", trigger, outcome, reason, match)
        )
    except _Overtaken:
        return None


def _knows_every_row(standing: Standing) -> bool:
    learned, dataset = standing.binding.spec.learned, standing.binding.dataset
    if learned is None or learned.adjusting is None:
        return False
    is_all = learned.n_rows == standing.binding.table.n_rows
    version = learned.dataset_version
    return version == dataset.version or (is_all and dataset.has_rows_of(version))


def _verdict(standing: Standing, found: Challenge) -> tuple[str, str]:
    match, rows = found.match, f"the latest {len(found.match.current):,} rows"
    if found.has_skill:
        if lead(match.challenger, match.current) >= 0:
            return "replaced", f"A new fit was no worse on {rows}, and beat a constant prediction."
        return "kept", f"A new fit was worse on {rows}."
    if found.had_skill:
        return "kept", f"A new fit did not clearly beat a constant prediction on {rows}."
    if match.current.max() <= _ROUNDING * abs(match.truth.actual).max():
        return "kept", f"It made no errors on {rows}."
    reason = f"Neither it nor a new fit clearly beat a constant prediction on {rows}"
    ratio = (standing.expected or {}).get("ratio")
    if ratio is not None and lead(match.truth.baseline() * ratio**0.5, match.current) < SURE:
        return "kept", f"{reason}, which may be too few to show what validation claimed."
    return "degraded", f"{reason}; check their targets."


def _draft(context: Context, stored: StoredModel, found: Challenge) -> StoredModel:
    """The challenger that has passed learns from the test rows too."""
    goal = fields_of(context, stored).goal
    binding = found.best.learn(context.part(0, 2) if goal else context)
    if found.is_at_last_level:
        binding = binding.with_spec(binding.spec.at_last_level())
    assert binding.spec.learned is not None
    defaults = {name: value for name, value in stored.defaults.items() if name != "since"}
    defaults |= {"since": binding.since} if binding.since else {}
    defaults |= {"threshold": threshold_for(context.part(1, 2), binding, goal)} if goal else {}
    fit = write_fit(binding.spec.learned)
    return replace(stored, defaults=defaults, saved_on=binding.dataset.version, fit=fit)


def _commit(
    context: Context, standing: Standing, draft: StoredModel | None, shown: Reply
) -> Reply | None:
    stored, dataset = standing.stored, standing.binding.dataset

    def note(connection: sa.Connection) -> None:
        latest = outcomes.list_refits(connection, stored.name, stored.origin)
        is_first = latest[:1] == standing.refits[:1]
        is_intact = history.last_purge(connection, dataset.name) == dataset.purged
        if not (is_first and is_intact) or history.was_restored(
            connection, dataset.name, dataset.version
        ):
            raise _Overtaken
        until = standing.record.n_pairs - 1
        error = standing.error_until(until, shown["n"])
        counts = {"n_changed": standing.n_changed, "until": until, "error": error}
        own = {"shown": shown, "dataset": dataset.name, "origin": stored.origin}
        outcomes.add_decision(connection, stored.name, own | counts)

    def within(write: Write, new: StoredModel) -> None:
        shown["new_version"] = new.version
        note(write.connection)

    context.work.check()
    if draft is None:
        with context.write("refit") as write:
            if (
                now := write.state.models.get(stored.name)
            ) is None or now.version != stored.version:
                raise _Overtaken
            note(write.connection)
        return registry.describe_bound(stored, standing.binding) | {"decision": shown}
    try:
        saved = registry.save(
            context, draft, dataset, Preconditions(str(stored.version)), "refit", within=within
        )
    except VersionMismatchError:
        return None
    return saved[0] | {"decision": shown} if saved else None
