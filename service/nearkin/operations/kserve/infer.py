"""Metadata and inference for stored models, in the Open Inference Protocol's format."""

import math

import orjson

from nearkin.core.table.schema import NUMERIC_TYPES
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, NotFoundError, TooLargeError, quote
from nearkin.operations.context import Context, find
from nearkin.operations.kserve.codec import split_binary, tensor_bytes
from nearkin.operations.kserve.inputs import match_inputs, read_inputs
from nearkin.operations.models.fit import check_k
from nearkin.operations.models.snapshot import snapshot_of
from nearkin.operations.models.spec import Model, resolve_model, resolve_rule
from nearkin.operations.prediction.predict import answer, prepare
from nearkin.schemas.base import Reply
from nearkin.schemas.inference import InferRequest
from nearkin.schemas.predict import Predictor
from nearkin.store.records import State, StoredModel

LATEST = "latest"

_LABEL_TYPES = {str: "BYTES", int: "INT64", bool: "BOOL"}
# The memory that one cell takes as a Python object.
_OBJECT_BYTES = 80


def _resolve(context: Context, name: str, version: str) -> tuple[Context, Predictor, StoredModel]:
    """Like `take_snapshot`, for a model that is named with a version."""

    def read(state: State) -> tuple[Context, Predictor, StoredModel]:
        stored = find(state.models, name, "model")
        if version not in (LATEST, str(stored.version)):
            raise NotFoundError(
                f"The model {name!r} has no version {quote(version)}; only its latest is kept, so "
                f"use {stored.version}, `{LATEST}` or no version."
            )
        return *snapshot_of(context, state, Predictor(model=name)), stored

    return context.look_up(read)


def describe_model(context: Context, name: str, version: str) -> Reply:
    """Return a model's inputs and outputs, or raise the reason that it cannot predict."""
    context, fields, stored = _resolve(context, name, version)
    model = resolve_model(context, fields)
    table = model.dataset.table
    check_k(model.fields.k, table.n_rows)
    resolve_rule(fields, table.task)
    inputs = [
        {
            "name": column.name,
            "datatype": "FP64" if column.type in NUMERIC_TYPES else "BYTES",
            "shape": [-1, column.width] if column.type == "vector" else [-1],
        }
        for column in map(table.schema.plain.by_name.__getitem__, model.features)
    ]
    return {
        "name": name,
        "versions": [str(stored.version)],
        "platform": "nearkin",
        "inputs": inputs,
        "outputs": list(_outputs(table, -1).values()),
        "parameters": _parameters(model),
    }


def _outputs(table: Table, n_rows: int) -> dict[str, Reply]:
    classes = table.task.classes
    kinds = {"predictions": (_LABEL_TYPES[type(classes[0])] if classes else "FP64", [n_rows])}
    if classes:
        kinds["probabilities"] = ("FP64", [n_rows, len(classes)])
    return {n: {"name": n, "datatype": kind, "shape": shape} for n, (kind, shape) in kinds.items()}


def _parameters(model: Model) -> Reply:
    classes = model.dataset.table.task.classes
    listed = {"classes": orjson.dumps(classes).decode()} if classes else {}
    return {"dataset_version": model.dataset.version, **listed}


def run_inference(
    context: Context,
    name: str,
    version: str,
    request: InferRequest,
    binary: memoryview,
    *,
    may_be_binary: bool,
) -> tuple[Reply, list[bytes]]:
    """Return the reply and its binary outputs. The caller moves `warnings` into `parameters`."""
    context, fields, stored = _resolve(context, name, version)
    parts = split_binary(request.inputs, binary)
    if request.outputs and all(output.name == "predictions" for output in request.outputs):
        fields = fields.model_copy(update={"include": []})
    prepared = prepare(context, fields)
    table, n_rows = prepared.model.dataset.table, request.inputs[0].shape[0]
    layout = match_inputs(request.inputs, table.schema.plain, prepared.model.features)
    outputs = _outputs(table, n_rows)
    as_binary = {n: may_be_binary and b for n, b in _wanted(request, outputs).items()}
    n_bytes = _working_bytes(context, request, table)
    with context.cache.reserve(n_bytes, "Reading `inputs`", "send fewer rows at a time"):
        queries = read_inputs(request.inputs, parts, table.schema.plain, layout, table.has_level)
        predicted = answer(context, prepared, queries, as_json=not all(as_binary.values()))
    blobs = []
    for output, is_binary in as_binary.items():
        tensor, values = outputs[output], predicted[output]
        if is_binary:
            blobs.append(tensor_bytes(values, tensor["datatype"]))
            tensor["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            tensor["data"] = values if isinstance(values, list) else values.ravel()
    reply = {
        "model_name": name,
        "model_version": str(stored.version),
        **({} if request.id is None else {"id": request.id}),
        "parameters": _parameters(prepared.model),
        "outputs": [outputs[output] for output in as_binary],
        "warnings": predicted["warnings"],
    }
    return reply, blobs


def _wanted(request: InferRequest, outputs: dict[str, Reply]) -> dict[str, bool]:
    """Return the outputs to send, each with whether it is to be binary."""
    default = request.parameters.binary_data_output
    own: dict[str, bool | None] = {o.name: o.parameters.binary_data for o in request.outputs or ()}
    if not own.keys() <= outputs.keys():
        raise InvalidInputError("A regression has no `probabilities`; ask for `predictions`.")
    return {n: default if b is None else b for n, b in (own or dict.fromkeys(outputs)).items()}


def _working_bytes(context: Context, request: InferRequest, table: Table) -> int:
    n_rows, limit = request.inputs[0].shape[0], context.settings.max_rows
    if n_rows > limit:
        raise TooLargeError(f"The inputs have {n_rows:,} rows and the limit is {limit:,}.")
    n_objects = n_rows * (len(table.schema.features) - len(table.schema.spans))
    n_objects += sum(math.prod(t.shape) for t in request.inputs if t.datatype == "BYTES")
    return 24 * n_rows * table.schema.width + _OBJECT_BYTES * (n_objects + n_rows)
