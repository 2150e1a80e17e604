"""The plot of decision regions: a model's predictions over the plane of two features."""

import numpy as np

from nearkin.charts import plane as charts
from nearkin.charts.style import MAX_SERIES, plain
from nearkin.core.arrays import Floats
from nearkin.core.model.targets import voting_rows
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.models.binding import dataset_of
from nearkin.operations.plots.plot import (
    Plot,
    commonest,
    messages,
    padded,
    sample,
    source_line,
    thinned,
)
from nearkin.operations.prediction.predict import Prepared, answer, prepare
from nearkin.schemas.plots import RegionsRequest
from nearkin.schemas.predict import PredictFields


def plot_regions(context: Context, request: RegionsRequest) -> Plot:
    """Fit on two number features, and draw the predictions over their plane with the rows.

    This is no slice through a model with more features. It is blank where the model abstains.
    """
    prepared = _prepare(context, request)
    table, names = prepared.model.table, prepared.model.spec.features
    if extra := prepared.model.spec.inputs[len(names) :]:
        raise InvalidInputError(
            f"`where` reads {listing(extra)} from each query, but a point of the plot has only its "
            "two features; compare with a value instead."
        )
    context.require_for_each_row(table, 80, "Drawing")
    targets = table.targets
    points = np.column_stack([table.column(name).to_numpy() for name in names])
    complete = np.flatnonzero(~np.isnan(points).any(axis=1))
    if not len(complete):
        raise InvalidInputError(f"No row has both of {listing(names)}; choose other `features`.")
    plane = charts.Plane(names, padded(points[complete, 0]), padded(points[complete, 1]))
    queries = prepared.model.read(_centers(plane, request.resolution))
    reply = answer(context, prepared, queries, as_json=False)
    picked, left_out = sample(len(complete), request.max_rows)
    if n_missing := table.n_rows - len(complete):
        left_out.append(thinned(f"{n_missing:,} rows with a missing value are not shown."))
    rows = np.column_stack([points, targets])[complete[picked]]
    notes = [source_line(reply["spec"], table.n_rows, "training rows")]
    if "abstained" in reply:
        notes.append("Blank where the model abstains")
    shape = (request.resolution, request.resolution)
    if not table.task.is_classification:
        ends = float(targets.min()), float(targets.max())
        notes = [f"Colour is {plain(table.schema.target.name)}", *notes, *messages(left_out)]
        chart = charts.number_regions(plane, reply["predictions"].reshape(shape), rows, ends, notes)
    else:
        labels, series, merged = _series(table)
        left_out += merged
        place = dict(zip(table.task.classes, series.tolist(), strict=True))
        grid = np.array([place.get(label, np.nan) for label in reply["predictions"]]).reshape(shape)
        rows[:, 2] = series[rows[:, 2].astype(np.int64)]
        chart = charts.class_regions(plane, grid, rows, labels, [*notes, *messages(left_out)])
    # A warning that lists rows is about the grid's cells, which the caller did not send.
    warnings = [warning for warning in reply["warnings"] if not warning.rows]
    return Plot(chart, {"spec": reply["spec"]}, [*warnings, *left_out])


def _prepare(context: Context, request: RegionsRequest) -> Prepared:
    table = voting_rows(dataset_of(context, request).table, request.target, request.task, context)
    fields = {name: value for name, value in request if name in PredictFields.model_fields}
    fields |= {"features": _two_features(table, request.features), "include": []}
    return prepare(
        context, PredictFields.model_construct(request.model_fields_set | {"features"}, **fields)
    )


def _two_features(table: Table, asked: list[str] | None) -> list[str]:
    numbers = [column.name for column in table.schema.features if column.type == "number"]
    if len(numbers) < 2:
        raise InvalidInputError(
            f"Regions need two number columns, but the dataset has {len(numbers)}; "
            "use another plot."
        )
    if asked is not None and (len(asked) != 2 or not set(asked) <= set(numbers)):
        raise InvalidInputError(
            f"`features` is {quote(asked)}, but regions are drawn over two number columns; choose "
            f"two of {listing(numbers)}."
        )
    return asked or numbers[:2]


def _centers(plane: charts.Plane, side: int) -> list[list[float]]:
    xs, ys = (np.linspace(*ends, 2 * side + 1)[1::2].tolist() for ends in (plane.x, plane.y))
    return [[x, y] for y in ys for x in xs]


def _series(table: Table) -> tuple[list[object], Floats, list[ApiWarning]]:
    """Return the legend's entries and each class's index in them. Rare classes share an entry."""
    kept, merged = commonest(table.class_counts, MAX_SERIES)
    series = np.full(len(table.task.classes), float(len(kept)))
    series[kept] = range(len(kept))
    return [*(table.task.classes[i] for i in kept), *["(the others)"] * len(merged)], series, merged
