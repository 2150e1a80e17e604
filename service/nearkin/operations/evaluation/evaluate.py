"""`/evaluate`: how good a model is, and how sure that is."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, EvalSet, RegressionSet
from nearkin.operations.evaluation.inputs import score_source
from nearkin.operations.evaluation.report import report_labels, report_numbers
from nearkin.schemas.base import Reply
from nearkin.schemas.evaluate import EvaluateRequest

_BYTES_A_LISTED_ROW = 500


def evaluate(context: Context, request: EvaluateRequest) -> Reply:
    """Measure a k-NN model on rows it did not train on, or any model's output, with intervals."""
    eval_set = score_source(context, request, request)
    n_rows = len(eval_set.actual)
    if "rows" in request.include:
        width = 0 if isinstance(eval_set, RegressionSet) else len(eval_set.classes)
        context.check_reply_size(n_rows * (4 + width), "leave `rows` out of `include`")
        context.cache.require(n_rows * (_BYTES_A_LISTED_ROW + 16 * width), "Listing the rows")
    if isinstance(eval_set, RegressionSet):
        reply = report_numbers(context, eval_set, request.confidence)
        if "rows" in request.include:
            columns = eval_set.actual.tolist(), eval_set.predicted.tolist(), repeat(None)
            reply["rows"] = _rows(eval_set, n_rows, *columns)
        return reply
    predicted = eval_set.decisions()
    reply = report_labels(context, eval_set, predicted, request.confidence)
    if "rows" in request.include:
        reply["rows"] = _label_rows(eval_set, predicted)
    return reply


def _label_rows(eval_set: ClassificationSet, predicted: Ints) -> list[Reply]:
    labels = np.array(eval_set.classes, object)
    probabilities = eval_set.score_table() if eval_set.are_probabilities else repeat(None)
    return _rows(
        eval_set, len(predicted), labels[eval_set.actual], labels[predicted], probabilities
    )


def _rows(eval_set: EvalSet, n_rows: int, *columns: Iterable[object]) -> list[Reply]:
    """Return the rows, with `columns` as their `actual`, `predicted` and `probabilities`."""
    fields: dict[str, Iterable[object]] = {
        "row": range(n_rows) if eval_set.rows is None else eval_set.rows.tolist()
    }
    if eval_set.ids is not None:
        fields["id"] = eval_set.ids.to_pylist()
    fields |= zip(("actual", "predicted", "probabilities"), columns, strict=True)
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=False)]
