"""Learning a model's metric, within the memory budget."""

from collections.abc import Hashable
from dataclasses import replace

from nearkin.core.arrays import Ints
from nearkin.core.blas import one_blas_thread
from nearkin.core.learned.cost import LEAST_ROWS, cost_of
from nearkin.core.learned.fit import LearnedFit
from nearkin.core.learned.hiding import size_with_copies
from nearkin.core.learned.training import learn
from nearkin.core.model.spec import ModelSpec
from nearkin.core.runtime import Runtime
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import TooLargeError

# Hashes, targets and their order, from which the sample is drawn.
_BYTES_PER_ROW = 96
_SMALLER = "name fewer `features`, or a plain `metric`"


def with_learned_metric(table: Table, spec: ModelSpec, run: Runtime) -> ModelSpec:
    """Return a spec that can search. If it needs a metric, that is learned from all rows."""
    return learn_from(table, spec, None, "all rows", run) if spec.needs_learning else spec


def can_learn(table: Table, features: tuple[str, ...], run: Runtime) -> bool:
    """Return whether the table has a target, and few enough classes and columns."""
    if table.schema.task == "none":
        return False
    return cost_of(table, features, table.n_rows).width <= run.max_width


def learn_from(
    table: Table,
    spec: ModelSpec,
    positions: Ints | None,
    key: Hashable,
    run: Runtime,
    *,
    hides: bool = False,
) -> ModelSpec:
    """Learn the metric from some rows, or from all if `positions` is None.

    The fit is cached with the table under `key`, which must stand for those rows.
    """
    n_rows = table.n_rows if positions is None else len(positions)

    def build() -> LearnedFit:
        cost = cost_of(table, spec.features, size_with_copies(n_rows) if hides else n_rows)
        if cost.width > run.max_width:
            raise TooLargeError(
                f"The learned metric would take {cost.width:,} coordinates and the limit is "
                f"{run.max_width:,}; leave some columns out of `features`, or use fewer classes."
            )
        run.move_for(cost.seconds)  # The sample's size bounds the time.
        purpose = f"Learning a metric from {cost.n_rows:,} rows of {cost.width:,} coordinates"
        n_bytes = cost.n_bytes + _BYTES_PER_ROW * table.n_rows
        with run.cache.reserve(n_bytes, purpose, _SMALLER), one_blas_thread:
            learned = learn(table, positions, spec.features, run.cache, run.work, hides=hides)
        return replace(learned, embedders=table.schema.embedders)

    return spec.with_fit(run.cached(table, ("learned", spec.features, key, hides), build), n_rows)


def learning_warnings(spec: ModelSpec) -> list[ApiWarning]:
    if spec.learned is None or not spec.learned.is_fallback:
        return []
    message = (
        f"Learning a metric takes at least {LEAST_ROWS} rows with distinct features, and a "
        f"target that varies. The {spec.learned.n_rows:,} rows that it had fell short, so all "
        "columns were scaled to count alike until it learns from more."
    )
    return [ApiWarning("too_little_to_learn", message)]
