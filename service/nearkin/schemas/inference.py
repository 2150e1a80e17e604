"""The Open Inference Protocol."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nearkin.schemas.base import Request, Response

Datatype = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FP16",
    "FP32",
    "FP64",
    "BYTES",
]


class Parameters(Request, extra="ignore"):
    """The protocol lets clients add parameters of their own, which are skipped."""


class InputParameters(Parameters):
    binary_data_size: int | None = Field(
        None, ge=0, description="The tensor's size in bytes, if it is sent as binary data."
    )


class OutputParameters(Parameters):
    binary_data: bool | None = Field(None, description="Whether to send this output as binary.")
    classification: None = Field(None, description="Not supported; ask for `probabilities`.")
    shared_memory_region: None = Field(None, description="Not supported.")


class InferParameters(Parameters):
    binary_data_output: bool = Field(False, description="Send outputs as binary by default.")


class InputTensor(Request):
    name: str = Field(description="A feature's name. A tensor of all features can have any name.")
    shape: list[Annotated[int, Field(ge=1, lt=2**31)]] = Field(
        min_length=1,
        max_length=6,
        fail_fast=True,
        description="[rows, …]. Axes after the first are flattened.",
    )
    datatype: Datatype = Field(description="`BYTES` is UTF-8 text.")
    parameters: InputParameters = Field(InputParameters(), description="How it is encoded.")
    data: list[Any] | None = Field(
        None, description="The values row by row, flat or nested. `null` or NaN is missing."
    )


class RequestedOutput(Request):
    name: Literal["predictions", "probabilities", "sets", "intervals", "abstained", "novelty"] = (
        Field(description="The output.")
    )
    parameters: OutputParameters = Field(OutputParameters(), description="How to send it.")


class InferRequest(Request):
    model_name: str | None = Field(None, description="Ignored; the path names the model.")
    model_version: str | None = Field(None, description="Ignored; the path names the version.")
    id: str | None = Field(None, max_length=1024, description="Echoed in the reply.")
    parameters: InferParameters = Field(InferParameters(), description="How to send the outputs.")
    inputs: list[InputTensor] = Field(
        min_length=1,
        fail_fast=True,
        description="One tensor of [rows, features], or one tensor for each feature.",
    )
    outputs: list[RequestedOutput] | None = Field(
        None,
        max_length=64,
        fail_fast=True,
        description="The outputs to return. By default, those in the model's metadata.",
    )


class TensorMetadata(Response):
    name: str = Field(description="Its name.")
    datatype: Datatype = Field(description="The type of its values.")
    shape: list[int] = Field(description="Its size along each axis, with -1 for any size.")


class OutputTensor(TensorMetadata):
    data: list[Any] | None = Field(None, description="The values row by row, unless binary.")
    parameters: dict[str, int] | None = Field(None, description="`binary_data_size`, if binary.")


class ReplyParameters(Response):
    """The protocol allows no lists here, so those are strings of JSON."""

    dataset_version: int = Field(description="The version of the dataset that answered.")
    classes: str | None = Field(None, description="The labels, in the order of `probabilities`.")
    warnings: str | None = Field(None, description="The warnings, if there are any.")


class InferResponse(Response):
    model_name: str = Field(description="The stored model.")
    model_version: str = Field(description="Its version.")
    id: str | None = Field(None, description="The request's id, if it had one.")
    parameters: ReplyParameters = Field(description="The dataset version and the classes.")
    outputs: list[OutputTensor] = Field(description="In the order asked for.")


class ModelMetadata(Response):
    name: str = Field(description="The stored model.")
    versions: list[str] = Field(description="The revisions that the caller may use.")
    platform: str = Field(description="Always `nearkin`.")
    inputs: list[TensorMetadata] = Field(description="The features, in order.")
    outputs: list[TensorMetadata] = Field(description="The outputs of a request that names none.")
    parameters: ReplyParameters = Field(description="The dataset version and the classes.")


class ServerMetadata(Response):
    name: str = Field(description="Always `nearkin`.")
    version: str = Field(description="The release.")
    extensions: list[str] = Field(description="The protocol's extensions that are served.")


class ServerLive(Response):
    live: Literal[True] = Field(description="Always true.")


class ServerReady(Response):
    ready: Literal[True] = Field(description="Always true; a failure is an error.")


class ModelReady(ServerReady):
    name: str = Field(description="The stored model.")


class InferenceError(Response):
    """An error, in the format of the Open Inference Protocol."""

    error: str = Field(description="What was wrong and how to fix it.")
