"""`/evaluate`: how good a model is, and how sure that is."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.operations.context import Context
from nearkin.operations.report import report_labels, report_numbers
from nearkin.operations.scored import Scored, ScoredLabels, ScoredNumbers
from nearkin.operations.sources import score_source
from nearkin.schemas.base import Reply
from nearkin.schemas.evaluate import EvaluateRequest

_BYTES_A_LISTED_ROW = 500


def evaluate(context: Context, request: EvaluateRequest) -> Reply:
    """Measure a k-NN model on rows it did not train on, or any model's output, with intervals."""
    scored = score_source(context, request, request)
    n_rows = len(scored.actual)
    if "rows" in request.include:
        width = 0 if isinstance(scored, ScoredNumbers) else len(scored.classes)
        context.check_reply_size(n_rows * (4 + width), "leave `rows` out of `include`")
        context.cache.require(n_rows * (_BYTES_A_LISTED_ROW + 16 * width), "Listing the rows")
    if isinstance(scored, ScoredNumbers):
        reply = report_numbers(context, scored, request.confidence)
        if "rows" in request.include:
            columns = scored.actual.tolist(), scored.predicted.tolist(), repeat(None)
            reply["rows"] = _rows(scored, n_rows, *columns)
        return reply
    predicted = scored.decisions()
    reply = report_labels(context, scored, predicted, request.confidence)
    if "rows" in request.include:
        reply["rows"] = _label_rows(scored, predicted)
    return reply


def _label_rows(scored: ScoredLabels, predicted: Ints) -> list[Reply]:
    labels = np.array(scored.classes, object)
    probabilities = scored.score_table() if scored.are_probabilities else repeat(None)
    return _rows(scored, len(predicted), labels[scored.actual], labels[predicted], probabilities)


def _rows(scored: Scored, n_rows: int, *columns: Iterable[object]) -> list[Reply]:
    """Return the rows, with `columns` as their `actual`, `predicted` and `probabilities`."""
    fields: dict[str, Iterable[object]] = {
        "row": range(n_rows) if scored.rows is None else scored.rows.tolist()
    }
    if scored.ids is not None:
        fields["id"] = scored.ids.to_pylist()
    fields |= zip(("actual", "predicted", "probabilities"), columns, strict=True)
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=False)]
