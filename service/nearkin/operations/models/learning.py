"""Learning a model's metric, within the limits on time and memory."""

from collections.abc import Hashable
from dataclasses import replace

from nearkin.core.arrays import Ints
from nearkin.core.learned.fit import LearnedFit
from nearkin.core.learned.training import LEAST_ROWS, cost_of, learn
from nearkin.core.warnings import ApiWarning
from nearkin.errors import TooLargeError
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model

# Hashes, targets and their order, from which the sample is drawn.
_BYTES_PER_ROW = 96


def with_learned_metric(context: Context, model: Model) -> Model:
    """Return a model that can predict. If it needs a metric, that is learned from all rows."""
    if not model.is_learned or model.learned is not None:
        return model
    return learn_from(context, model, None, "all rows")


def learn_from(context: Context, model: Model, positions: Ints | None, key: Hashable) -> Model:
    """Learn the metric from some rows of the model's dataset, or from all if `positions` is None.

    The fit is cached with the table under `key`, which must stand for those rows.
    """
    table, features = model.dataset.table, model.features
    n_rows = table.n_rows if positions is None else len(positions)

    def build() -> LearnedFit:
        cost = cost_of(table, features, n_rows)
        if cost.width > (limit := context.settings.max_width):
            raise TooLargeError(
                f"The learned metric would take {cost.width:,} coordinates and the limit is "
                f"{limit:,}; leave some columns out of `features`, or use fewer classes."
            )
        context.expect(cost.seconds)
        purpose = f"Learning a metric from {cost.n_rows:,} rows of {cost.width:,} coordinates"
        with context.cache.reserve(
            cost.n_bytes + _BYTES_PER_ROW * table.n_rows, purpose, "name fewer `features`"
        ):
            learned = learn(table, positions, features, context.cache, context.work)
        return replace(
            learned, dataset_version=model.dataset.version, embedders=table.schema.embedders
        )

    return model.with_fit(context.cached(table, ("learned", features, key), build), n_rows)


def learning_warnings(model: Model) -> list[ApiWarning]:
    learned, warnings = model.learned, []
    if learned is not None and learned.is_fallback:
        message = (
            f"Learning a metric takes at least {LEAST_ROWS} rows with distinct features, and a "
            f"target that varies. The {learned.n_rows:,} rows that it had fell short, so all "
            "columns were scaled to count alike. With more rows, save the model again."
        )
        warnings.append(ApiWarning("too_little_to_learn", message))
    if learned is not None and not model.dataset.has_rows_of(learned.dataset_version):
        message = (
            f"The metric was learned from version {learned.dataset_version} of the dataset, and "
            "rows have been replaced or deleted since. It may not suit the present rows, and it "
            "has seen the labels of the former ones; save the model again."
        )
        warnings.append(ApiWarning("stale_fit", message))
    return warnings
