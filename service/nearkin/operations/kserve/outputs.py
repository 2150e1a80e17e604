"""A prediction's reply as output tensors."""

from typing import Any

import numpy as np

from nearkin.core.table.levels import level_of
from nearkin.core.table.schema import Label
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.predict_scope import about_request
from nearkin.schemas.base import Reply
from nearkin.schemas.inference import InferRequest
from nearkin.schemas.predict import PredictFields

_LABEL_TYPES = {str: "BYTES", int: "INT64", bool: "BOOL"}


def describe_outputs(
    fields: PredictFields, classes: tuple[Label, ...], n_rows: int, may_abstain: bool
) -> dict[str, Reply]:
    """Return every output that a request may name."""
    kinds = {"predictions": ("FP64", [n_rows])}
    if classes:
        # An integer or a boolean has no value to spare for a refused row.
        kinds["predictions"] = (
            _LABEL_TYPES[str if may_abstain else type(classes[0])],
            [n_rows],
        )
        kinds["probabilities"] = ("FP64", [n_rows, len(classes)])
    if fields.coverage is not None and classes:
        kinds["sets"] = ("BOOL", [n_rows, len(classes)])
    elif fields.coverage is not None:
        kinds["intervals"] = ("FP64", [n_rows, 2])
    kinds |= {"abstained": ("BOOL", [n_rows]), "novelty": ("FP64", [n_rows])}
    return {n: {"name": n, "datatype": kind, "shape": shape} for n, (kind, shape) in kinds.items()}


def usual_outputs(outputs: dict[str, Reply], may_abstain: bool) -> list[str]:
    """Return the outputs of a request that names none."""
    return [n for n in outputs if n != "novelty" and (n != "abstained" or may_abstain)]


def for_outputs(fields: PredictFields, request: InferRequest) -> PredictFields:
    """Return the fields that compute just the outputs that the request names."""
    if not (names := [output.name for output in request.outputs or ()]):
        return fields
    update: Reply = {"include": [name for name in ("probabilities", "novelty") if name in names]}
    if "sets" not in names and "intervals" not in names:
        update["coverage"] = None
    return fields.model_copy(update=update)


@about_request
def check_outputs(request: InferRequest, outputs: dict[str, Reply]) -> None:
    for output in request.outputs or ():
        if output.name not in outputs:
            reason = {
                "probabilities": "A regression has no `probabilities`",
                "sets": "Only a classifier that is stored with `coverage` has `sets`",
                "intervals": "Only a regression that is stored with `coverage` has `intervals`",
            }[output.name]
            raise InvalidInputError(f"{reason}; ask for {listing(outputs)}.")


def output_values(name: str, reply: Reply, classes: tuple[Label, ...], datatype: str) -> Any:
    """Return an output's values. Tensors have no null, so a refused label is the empty string."""
    n_rows = len(reply["predictions"])
    if name == "abstained":
        return reply.get(name, np.zeros(n_rows, np.bool_))
    if name == "predictions" and datatype == "BYTES":
        return [level_of(label) or "" for label in reply[name]]
    if name == "sets":
        place = {label: i for i, label in enumerate(classes)}
        members = np.zeros((n_rows, len(classes)), np.bool_)
        for row, labels in zip(members, reply[name], strict=True):
            row[[place[label] for label in labels]] = True
        return members
    return reply[name]
