"""Where a stored model stands: its record, its status, and whether it should learn again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Literal

import numpy as np

from nearkin.core.evaluation.sequential import Bar
from nearkin.core.learned.cost import cost_of
from nearkin.core.model.contest import Truth
from nearkin.core.model.pairs import Pairs, covered, pair_errors
from nearkin.errors import NotFoundError
from nearkin.operations.context import Context, find, find_dataset
from nearkin.operations.models.binding import Binding
from nearkin.operations.models.registry import bind_stored
from nearkin.operations.models.versions import dataset_at
from nearkin.operations.prediction.record import catch_up
from nearkin.operations.prediction.testing import aim_of, own_pairs
from nearkin.operations.upkeep.expected import stored_expected
from nearkin.operations.upkeep.queries import find_drift
from nearkin.store import outcomes
from nearkin.store.outcomes import Json, Record
from nearkin.store.records import StoredModel

LEAST_OUTCOMES = 30
# A model learns again once this share of its rows is new or changed, within these limits.
_NEW_SHARE, _LEAST_NEW, _MOST_NEW = 0.05, 100, 50_000
_AS_BAD, _CLEAR_P = 0.9, 0.05
_LATEST, _COLUMNS_SHOWN = 1000, 5

Status = Literal["too_few", "ok", "degraded"]


@dataclass(frozen=True, eq=False)
class Standing:
    """A model that follows its dataset is bound to the version that its record has reached.

    `refits` are the decisions about it since it was saved, newest first.
    """

    stored: StoredModel
    binding: Binding
    record: Record
    expected: Json | None
    refits: list[Json]

    @cached_property
    def pairs(self) -> Pairs:
        """The outcomes that it has answered since it was saved."""
        pairs = own_pairs(self.record, self.binding)
        return np.compress(~np.isnan(pairs["predicted"]), pairs)

    @cached_property
    def risen(self) -> Pairs | None:
        """The outcomes since the errors rose above what was expected, if they are there now."""
        if not (self.expected and self.expected["shown"]):
            return None
        pairs = self.pairs[self.pairs["version"] > self.expected["dataset_version"]]
        if not len(pairs):
            return None
        is_cut = pairs["number"][0] == self.record.pairs["number"][0]
        start = Bar(*self.expected["bar"]).rise(
            pair_errors(pairs), int(pairs["number"][0] * is_cut)
        )
        return None if start is None else pairs[start:]

    def error_until(self, number: int, n_rows: int) -> float:
        """Return the mean error on some outcomes that end with the pair `number`."""
        errors = pair_errors(self.pairs[self.pairs["number"] <= number][-n_rows:])
        return float(errors.mean()) if len(errors) else 0.0

    def status(self) -> tuple[Status, str]:
        # The outcomes that nothing could predict may since have been corrected, or undone.
        if self.refits and (last := self.refits[0])["shown"]["outcome"] == "degraded":
            error = self.error_until(last["until"], last["shown"]["n"])
            if error >= _AS_BAD * last["error"]:
                return "degraded", last["shown"]["reason"]
        if self.risen is not None:
            return "degraded", (
                f"Its errors on the latest {len(self.risen):,} outcomes are clearly larger than "
                "validation claimed."
            )
        if len(self.pairs) < LEAST_OUTCOMES:
            return "too_few", (
                f"It has answered {len(self.pairs)} outcomes since it was saved, and a verdict "
                f"takes {LEAST_OUTCOMES}."
            )
        if not (self.expected and self.expected["shown"]):
            return "too_few", "It has no validation to be held to."
        return "ok", "Its errors are not clearly larger than validation claimed."

    @property
    def n_changed(self) -> int:
        return self.record.n_changed if self.record.origin == self.stored.origin else 0

    def trigger(self) -> Literal["rows", "degraded"] | None:
        """Return why it should learn again now. While that does not help, it tries ever less."""
        if self.stored.refit != "auto":
            return None
        n_new = self.n_changed - (self.refits[0]["n_changed"] if self.refits else 0)
        spec, table = self.binding.spec, self.binding.table
        if not self.refits and spec.learned:  # Its fit may be a copy of an older one.
            n_usable = cost_of(table, spec.features, table.n_rows).n_rows
            n_new = max(n_new, n_usable - spec.learned.n_rows)
        enough = np.clip(_NEW_SHARE * (self.binding.table.n_rows - n_new), _LEAST_NEW, _MOST_NEW)
        if self.status()[0] != "degraded":
            return "rows" if n_new >= enough else None
        tries = takewhile(_was_in_vain, (own["shown"] for own in self.refits))
        return "degraded" if n_new >= min(enough, _LEAST_NEW * 2 ** len(list(tries))) else None

    def needs_expected(self) -> bool:
        """Twice as many rows bring a new validation, if it has learned from them or had none."""
        if self.expected is None:
            return bool(len(self.pairs) or self.trigger())
        if "fault" in self.expected:
            return bool(self.binding.table.n_rows >= 2 * self.expected["n_rows"])
        learned = self.binding.spec.learned
        is_refit = learned is not None and learned.n_rows >= 2 * self.expected["n_rows"]
        is_new = self.stored.saved_on > self.expected["dataset_version"]
        return is_refit and is_new and self.status()[0] != "degraded"


def _was_in_vain(decision: Json) -> bool:
    """Return whether a degraded model tried a refit and got no clearly better fit."""
    has_helped = decision["outcome"] == "replaced" and decision["p_value"] < _CLEAR_P
    return decision["trigger"] == "degraded" and not has_helped


def bind_newest(context: Context, name: str) -> Binding:
    state = context.catalog.state
    stored = find(state.models, name, "model")
    newest = find_dataset(state, stored.fields["dataset"])
    dataset = dataset_at(context, newest, stored.pinned, is_pinned=True)
    return bind_stored(context, stored, context.opened(dataset))


def standing_of(
    context: Context, name: str, goes_on: Callable[[], bool] = lambda: True
) -> Standing:
    """Test the waiting outcomes for as long as it `goes_on`. A broken model raises why it is."""
    find(context.catalog.refresh().models, name, "model")
    tested, binding = catch_up(context, name, goes_on), bind_newest(context, name)
    stored = binding.stored
    if tested is None or stored is None or tested.record.dataset != binding.dataset.name:
        raise NotFoundError(f"The model {name!r} was replaced or deleted meanwhile; try again.")
    reached = tested.dataset
    if (
        reached
        and not stored.pinned
        and stored.saved_on <= reached.version < binding.dataset.version
    ):
        binding = bind_stored(context, stored, context.opened(reached))
    refits = context.catalog.read(outcomes.list_refits, name, stored.origin)
    record = tested.record
    return Standing(stored, binding, record, stored_expected(context, binding), refits)


def summary_of(context: Context, standing: Standing) -> Json:
    """Return what every server shows in `/metrics`, and whether there is slow work to do."""
    binding, pairs = standing.binding, standing.pairs[-_LATEST:]
    served = standing.record.aimed_at(aim_of(binding)).pairs["is_own"]
    summary: Json = {"version": standing.stored.version, "status": standing.status()[0]}
    summary |= {
        "outcomes": int(served.sum()),
        "is_due": standing.needs_expected() or bool(standing.trigger()),
    }
    truth = Truth(pairs["actual"], len(binding.table.task.classes))
    has_positive = binding.spec.rule(binding.table.task).positive is not None
    if len(pairs):
        summary["error"] = truth.figure(pair_errors(pairs), has_positive=has_positive)
    if standing.expected and standing.expected["shown"]:
        summary["expected_error"] = standing.expected["shown"]["metrics"][truth.figure_name]
    if len(calibrated := pairs[~np.isnan(pairs["level"])]):
        summary["coverage"] = float(covered(calibrated)[0].mean())
    shifts = find_drift(context, binding, pairs)[:_COLUMNS_SHOWN]
    return summary | {"drift": [own._asdict() for own in shifts]}
