"""The background work that looks after the stored models."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from nearkin.core.work import CancelToken, Work, working_as
from nearkin.errors import CancelledError, InvalidInputError, NotFoundError, ServiceError
from nearkin.operations.context import Context
from nearkin.operations.drift import Tallies
from nearkin.operations.prediction.record import catch_up, save_record
from nearkin.operations.upkeep.queries import Sample, keep_queries
from nearkin.operations.upkeep.refit import refit, with_expected
from nearkin.operations.upkeep.standing import bind_newest, standing_of, summary_of
from nearkin.operations.warm_up import warm_up_model
from nearkin.store import outcomes
from nearkin.store.catalog import Catalog
from nearkin.store.leases import Leases
from nearkin.store.outcomes import Json

Task = Callable[[Context], None]

# A model's turn, in which its waiting outcomes are tested.
_TURN_SECONDS = 3
# While writes keep coming, it rests this many times as long as it has worked.
_REST = 3
_QUERIES_SECONDS, _RETRY_SECONDS = 5, 15
_RECORDS = "records"

_log = logging.getLogger("nearkin")


class Keeper:
    """Each of its three tasks is called again and again, on a thread of its own.

    `summaries` has what `/metrics` shows of each model, whichever server found it.
    """

    def __init__(
        self,
        catalog: Catalog,
        leases: Leases,
        tallies: Tallies,
        run: Callable[[Task, CancelToken], None],
    ) -> None:
        self._catalog, self._leases, self._tallies, self._run = catalog, leases, tallies, run
        self._token, self._counted_at = CancelToken(), time.monotonic()
        self._failed_at: dict[tuple[str, str], float] = {}
        self._due: list[str] = []
        self._warm: set[tuple[str, int]] = set()
        self.summaries: dict[str, Json] = {}

    def warm_up_models(self) -> None:
        """Make each new revision ready to serve, whichever server saved it."""
        models = self._catalog.state.models
        self._warm &= {(name, stored.version) for name, stored in models.items()}
        for name, stored in models.items():
            if (name, stored.version) not in self._warm:
                self._warm.add((name, stored.version))
                self._attempt("warm up", name, partial(warm_up_model, name))

    def test_outcomes(self) -> None:
        state = self._catalog.state
        self._catalog.memory.drop_idle()
        if time.monotonic() > self._counted_at + _QUERIES_SECONDS:
            self._counted_at = time.monotonic()
            for (name, _), tally in self._tallies.copy().items():
                if sample := tally.take_queries():
                    self._attempt("queries", name, partial(_count_queries, name, sample))
        found, waiting = self._catalog.read(outcomes.overview) if state.models else {}, []
        for name, (version, summary) in found.items():
            stored = state.models.get(name)
            dataset = stored and state.datasets.get(stored.fields["dataset"])
            is_summed = stored and summary and summary["version"] == stored.version
            waiting += [(name, version)] * bool(
                dataset and (version < dataset.version or not is_summed)
            )
        known = {name: own or self.summaries.get(name) for name, (_, own) in found.items()}
        self.summaries = {name: own for name, own in known.items() if own and "status" in own}
        self._due = [name for name, (_, own) in found.items() if own and own.get("is_due")]
        if not waiting:
            self._leases.release(_RECORDS)
        elif self._leases.take(_RECORDS):
            for name, version in waiting:
                self._attempt(_RECORDS, name, partial(self._test, name, version))

    def _test(self, name: str, saved: int, context: Context) -> None:
        state, began = context.catalog.state, time.monotonic()
        resumed = began

        def goes_on() -> bool:
            nonlocal state, resumed
            context.work.check()
            if state is not (state := context.catalog.state):
                time.sleep(min(_REST * (time.monotonic() - resumed), _TURN_SECONDS))
            resumed = time.monotonic()
            return resumed < began + _TURN_SECONDS

        if (stored := state.models.get(name)) is None:
            return
        if (tested := catch_up(context, name, goes_on)) is None:
            return
        if tested.record.version > saved:
            save_record(context, name, tested.record)
        try:
            standing = standing_of(context, name, lambda: False)
            summary, stamp = summary_of(context, standing), standing.record.stamp
        except (InvalidInputError, NotFoundError):  # It is broken, until some write mends it.
            summary, stamp = {"version": stored.version}, None
        context.catalog.keep(outcomes.put_note, name, "summary", summary, stamp)
        self._due = [*dict.fromkeys([*self._due, name])] if summary.get("is_due") else self._due

    def refit_models(self) -> None:
        for name in self._due:
            if self._may_try("refit", name) and self._leases.take(lease := f"refit/{name}"):
                try:
                    self._attempt("refit", name, partial(_refit, name))
                finally:
                    self._due = [own for own in self._due if own != name]
                    self._leases.release(lease)

    def _may_try(self, kind: str, name: str) -> bool:
        return (
            time.monotonic() > self._failed_at.get((kind, name), -_RETRY_SECONDS) + _RETRY_SECONDS
        )

    def _attempt(self, kind: str, name: str, task: Task) -> None:
        """One model's failure holds up no other. It takes one thread, and requests the rest."""
        if not self._may_try(kind, name):
            return

        def alone(context: Context) -> None:
            with working_as(work := Work(token=self._token)):
                task(replace(context, work=work))

        try:
            self._run(alone, self._token)
            self._failed_at.pop((kind, name), None)
        except CancelledError:
            raise
        except Exception as error:
            if (kind, name) not in self._failed_at and not self._token.cancelled:
                is_bug = not isinstance(error, ServiceError)
                _log.error("Looking after the model %r failed: %s", name, error, exc_info=is_bug)
            self._failed_at[kind, name] = time.monotonic()

    def stop(self) -> None:
        self._token.cancelled = True


def _count_queries(name: str, sample: Sample, context: Context) -> None:
    with suppress(InvalidInputError, NotFoundError):
        keep_queries(context, bind_newest(context, name), sample)


def _refit(name: str, context: Context) -> None:
    with suppress(InvalidInputError, NotFoundError):
        standing = standing_of(context, name)
        if standing.needs_expected():
            standing = with_expected(context, standing)
        if trigger := standing.trigger():
            refit(context, standing, trigger)
    context.catalog.keep(outcomes.put_note, name, "summary", None)
