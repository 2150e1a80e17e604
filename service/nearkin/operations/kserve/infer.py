"""Metadata and inference for stored models, in the Open Inference Protocol's format."""

import math
import re

import orjson

from nearkin.core.model.fitting import check
from nearkin.core.table.schema import NUMERIC_TYPES
from nearkin.core.table.table import Table
from nearkin.errors import TooLargeError
from nearkin.operations.context import Context, find
from nearkin.operations.kserve.codec import split_binary, tensor_bytes
from nearkin.operations.kserve.inputs import match_inputs, read_inputs
from nearkin.operations.kserve.outputs import (
    check_outputs,
    describe_outputs,
    for_outputs,
    output_values,
    usual_outputs,
)
from nearkin.operations.models.binding import Binding, bind
from nearkin.operations.models.snapshot import snapshot_of
from nearkin.operations.models.versions import model_at
from nearkin.operations.prediction.predict import answer, prepare
from nearkin.schemas.base import Reply
from nearkin.schemas.inference import InferRequest
from nearkin.schemas.predict import PredictFields
from nearkin.store import history
from nearkin.store.records import State, StoredModel

LATEST = "latest"
_NUMBER = re.compile("[1-9][0-9]{0,17}")

# The memory that one cell takes as a Python object.
_OBJECT_BYTES = 80
# A boolean in its array, and as JSON.
_MASK_BYTES = 8


def _resolve(
    context: Context, name: str, version: str, request: InferRequest | None = None
) -> tuple[Context, PredictFields, StoredModel]:
    """Like `take_snapshot`, for a model that is named with a version."""

    number = int(version) if _NUMBER.fullmatch(version) else None

    def read(state: State) -> tuple[Context, PredictFields, StoredModel]:
        if number is None and version != LATEST:
            find(state.models, name, "model")
            raise history.no_version("model", name, version)
        fields = (
            PredictFields(model=name)
            if number is None
            else PredictFields(model=name, model_version=number)
        )
        if request and any(output.name == "novelty" for output in request.outputs or ()):
            fields = fields.model_copy(update={"include": ["novelty"]})  # The snapshot checks it.
        return *snapshot_of(context, state, fields), model_at(context, state, name, number)

    return context.look_up(read)


def describe_model(context: Context, name: str, version: str, *, lists_versions: bool) -> Reply:
    """Return a model's inputs and outputs, or raise the reason that it cannot predict."""
    context, fields, stored = _resolve(context, name, version)
    binding = bind(context, fields)
    check(table := binding.table, binding.spec, context)
    inputs = [
        {
            "name": column.name,
            "datatype": "FP64" if column.type in NUMERIC_TYPES else "BYTES",
            "shape": [-1, column.width] if column.type == "vector" else [-1],
        }
        for column in map(table.schema.plain.by_name.__getitem__, binding.spec.inputs)
    ]
    outputs = describe_outputs(fields, table.task.classes, -1, binding.spec.may_abstain)
    kept = [stored.version]
    if lists_versions and context.caller.may_write:
        kept = [row.version for row in context.catalog.read(history.list_revisions, name)]
    return {
        "name": name,
        "versions": [str(own) for own in kept],
        "platform": "nearkin",
        "inputs": inputs,
        "outputs": [outputs[n] for n in usual_outputs(outputs, binding.spec.may_abstain)],
        "parameters": _parameters(binding),
    }


def _parameters(binding: Binding) -> Reply:
    classes = binding.table.task.classes
    listed = {"classes": orjson.dumps(classes).decode()} if classes else {}
    return {"dataset_version": binding.dataset.version, **listed}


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
    context, fields, stored = _resolve(context, name, version, request)
    parts = split_binary(request.inputs, binary)
    prepared = prepare(context, for_outputs(fields, request))
    table = prepared.model.table
    layout = match_inputs(request.inputs, table.schema.plain, prepared.model.spec.inputs)
    classes, n_rows = table.task.classes, request.inputs[layout[0][1]].shape[0]
    outputs = describe_outputs(fields, classes, n_rows, prepared.model.spec.may_abstain)
    check_outputs(request, outputs)
    if "sets" in outputs and prepared.model.spec.coverage is not None:
        context.cache.require(_MASK_BYTES * n_rows * len(classes), "The output `sets`")
    as_binary = _wanted(
        request, usual_outputs(outputs, prepared.model.spec.may_abstain), may_be_binary
    )
    n_bytes = _working_bytes(context, request, table, n_rows)
    with context.cache.reserve(n_bytes, "Reading `inputs`", "send fewer rows at a time"):
        queries = read_inputs(request.inputs, parts, table.schema.plain, layout, table.has_level)
        predicted = answer(context, prepared, queries, as_json=not all(as_binary.values()))
    blobs = []
    for output, is_binary in as_binary.items():
        tensor = outputs[output]
        values = output_values(output, predicted, classes, tensor["datatype"])
        if is_binary:
            blobs.append(tensor_bytes(values, tensor["datatype"]))
            tensor["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            tensor["data"] = values if isinstance(values, list) else values.ravel()
    reply = {
        "model_name": name,
        "model_version": str(stored.version),
        **({} if request.id is None else {"id": request.id}),
        "parameters": _parameters(prepared.binding),
        "outputs": [outputs[output] for output in as_binary],
        "warnings": predicted["warnings"],
    }
    return reply, blobs


def _wanted(request: InferRequest, usual: list[str], may_be_binary: bool) -> dict[str, bool]:
    """Return the outputs to send, each with whether it is to be binary."""
    default = request.parameters.binary_data_output
    own: dict[str, bool | None] = {o.name: o.parameters.binary_data for o in request.outputs or ()}
    wanted = own or dict.fromkeys(usual)
    return {n: may_be_binary and (default if b is None else b) for n, b in wanted.items()}


def _working_bytes(context: Context, request: InferRequest, table: Table, n_rows: int) -> int:
    limit = context.settings.max_rows
    if n_rows > limit:
        raise TooLargeError(f"The inputs have {n_rows:,} rows and the limit is {limit:,}.")
    n_objects = n_rows * (len(table.schema.features) - len(table.schema.spans))
    n_objects += sum(math.prod(t.shape) for t in request.inputs if t.datatype == "BYTES")
    return 24 * n_rows * table.schema.width + _OBJECT_BYTES * (n_objects + n_rows)
