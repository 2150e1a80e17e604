"""The Open Inference Protocol, request by request."""

import gzip
import json
import re
import struct
import tracemalloc
import zlib
from typing import get_args

import numpy as np
import pytest

from nearkin.schemas.inference import Datatype
from tests.checked_client import spec

FRUIT = [
    {"grams": 150, "colour": "red", "size": [7, 7], "kind": "apple"},
    {"grams": 170, "colour": None, "size": [8, 8], "kind": "apple"},
    {"grams": 120, "colour": "yellow", "size": [3, 18], "kind": "banana"},
    {"grams": 149, "colour": "grün", "size": [7, 8], "kind": "banana"},
]
QUERIES = [[149.5, "grün", [7, 7.5]], [None, None, [4, 17]]]
LENGTH = "Inference-Header-Content-Length"
INFER = "/v2/models/m/infer"


@pytest.fixture
def service(make_client):
    client = make_client(max_json_bytes=100_000)
    client.ask("/datasets", name="fruit", target="kind", rows=FRUIT)
    client.put("/models/m", json={"dataset": "fruit", "k": 3, "weighting": "distance"})
    return client


def tensor(name, datatype, shape, data=None, size=None):
    content = {"data": data} if size is None else {"parameters": {"binary_data_size": size}}
    return {"name": name, "datatype": datatype, "shape": shape, **content}


GRAMS = tensor("grams", "FP64", [2], [149.5, None])
COLOUR = tensor("colour", "BYTES", [2, 1], ["grün", None])
SIZE = tensor("size", "FP32", [2, 2], [[7, 7.5], [4, 17]])
BODY = {"inputs": [GRAMS, COLOUR, SIZE]}


def post_binary(service, inputs, binary, **fields):
    start = json.dumps({"inputs": inputs, **fields}).encode()
    return service.post(INFER, content=start + binary, headers={LENGTH: str(len(start))})


def error(response, status=400):
    assert response.status_code == status, response.text
    assert list(response.json()) == ["error"]
    return response.json()["error"]


@pytest.mark.parametrize(
    "inputs",
    [
        [SIZE, GRAMS, COLOUR],
        [GRAMS, COLOUR, SIZE, tensor("kind", "BYTES", [2], ["skipped", "too"])],
        [tensor("X", "BYTES", [2, 4], ["149.5", "grün", "7", "7.5", "", "", "4", "17"])],
    ],
)
def test_tensors_get_the_answer_of_the_same_rows(service, inputs):
    expected = service.ask("/models/m/predict", rows=QUERIES)
    reply = service.ask(INFER, id="r1", inputs=inputs)
    assert reply["outputs"] == [
        tensor("predictions", "BYTES", [2], expected["predictions"]),
        tensor("probabilities", "FP64", [2, 2], np.ravel(expected["probabilities"]).tolist()),
    ]
    assert reply["id"] == "r1"
    assert json.loads(reply["parameters"]["classes"]) == ["apple", "banana"]
    assert json.loads(reply["parameters"]["warnings"]) == expected["warnings"] != []


def test_binary_and_json_tensors_mix_both_ways(service):
    expected = service.ask("/models/m/predict", rows=QUERIES)
    response = post_binary(
        service,
        [tensor("grams", "FP16", [2], size=4), SIZE, tensor("colour", "BYTES", [2], size=13)],
        struct.pack("<2eI5sI", 149.5, np.nan, 5, "grün".encode(), 0),
        parameters={"binary_data_output": True},
        outputs=[
            {"name": "probabilities"},
            {"name": "predictions", "parameters": {"binary_data": False}},
        ],
    )
    end = int(response.headers[LENGTH])
    assert json.loads(response.content[:end])["outputs"] == [
        tensor("probabilities", "FP64", [2, 2], size=32),
        tensor("predictions", "BYTES", [2], expected["predictions"]),
    ]
    assert response.content[end:] == np.array(expected["probabilities"], "<f8").tobytes()


@pytest.mark.parametrize(
    ("y", "datatype"), [([3, 9], "INT64"), ([False, True], "BOOL"), ([0.5, 2.5], "FP64")]
)
def test_predictions_keep_the_type_of_the_target(client, y, datatype):
    client.ask("/datasets", name="d", X=[[0], [10]], y=y)
    client.put("/models/m", json={"dataset": "d", "k": 1})
    inputs = [tensor("any", "INT32", [2], [9, 1])]
    outputs = client.ask(INFER, inputs=inputs)["outputs"]
    assert outputs[0] == tensor("predictions", datatype, [2], y[::-1])
    assert len(outputs) == (1 if datatype == "FP64" else 2)
    if datatype == "FP64":
        body = {"inputs": inputs, "outputs": [{"name": "probabilities"}]}
        assert "regression" in error(client.post(INFER, json=body))


def test_metadata_lists_the_features_and_outputs(service):
    metadata = service.get("/v2/models/m").json()
    assert [tuple(t.values()) for t in metadata["inputs"] + metadata["outputs"]] == [
        ("grams", "FP64", [-1]),
        ("colour", "BYTES", [-1]),
        ("size", "FP64", [-1, 2]),
        ("predictions", "BYTES", [-1]),
        ("probabilities", "FP64", [-1, 2]),
    ]


def test_a_version_answers_until_its_model_is_deleted(service):
    (version,) = service.get("/v2/models/m").json()["versions"]
    path = f"/v2/models/m/versions/{version}"
    assert service.ask(f"{path}/infer", **BODY)["model_version"] == version
    service.put("/models/m", json={"dataset": "fruit", "k": 1})
    assert service.ask(f"{path}/infer", **BODY)["model_version"] == version
    service.delete("/models/m")
    service.put("/models/m", json={"dataset": "fruit", "k": 1})
    assert "no version" in error(service.post(f"{path}/infer", json=BODY), 404)
    assert [service.get(path + end).status_code for end in ("", "/ready")] == [404, 404]


def test_a_broken_model_is_not_ready(service):
    assert service.get("/v2/models/m/ready").json() == {"name": "m", "ready": True}
    service.delete("/datasets/fruit/rows", params={"row": [0, 2], "force": True})
    assert "k is 3" in error(service.get("/v2/models/m/ready"))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([GRAMS, SIZE], "lack 'colour'"),
        ([GRAMS, GRAMS, COLOUR, SIZE], "repeat 'grams'"),
        ([GRAMS | {"name": "gram"}, COLOUR, SIZE], "unknown 'gram'"),
        ([GRAMS, COLOUR, tensor("size", "FP64", [1, 2], [1, 2])], "send [2, 2]"),
        ([tensor("X", "FP64", [4], [1, 2, 3, 4])], "send [rows, 4]"),
        ([tensor("X", "FP64", [2, 4], [[1, 2, 3], [4, 5, 6, 7, 8]])], "not of its shape"),
        ([tensor("X", "FP64", [1, 4], [1, 2, True, 4])], "True, which is not FP64"),
        ([tensor("X", "INT64", [1, 4], [1, 2, 3.5, 4])], "3.5, which is not INT64"),
        ([tensor("X", "BOOL", [1, 4], [True] * 4)], "came as BOOL"),
        ([tensor("X", "BYTES", [1, 4], ["heavy", "red", "1", "2"])], "'heavy'"),
        ([tensor("X", "BYTES", [1, 4], ["1e999", "red", "1", "2"])], "infinite at row 0"),
        ([tensor("X", "FP64", [1, 4])], "either `data` or"),
        ([tensor("X", "FP64", [0, 4], [])], "shape"),
        ([tensor("X", "FP128", [1, 4], [1, 2, 3, 4])], "datatype"),
    ],
)
def test_a_faulty_tensor_is_refused_with_its_cause(service, inputs, cause):
    assert cause in error(service.post(INFER, json={"inputs": inputs}))


@pytest.mark.parametrize(
    ("datatype", "size", "binary", "cause"),
    [
        ("FP64", 32, bytes(31), "declare 32 bytes"),
        ("FP64", 32, bytes(33), "declare 32 bytes"),
        ("FP32", 32, bytes(32), "takes 16"),
        ("FP32", 16, struct.pack("<4f", np.inf, 0, 0, 0), "infinite"),
        ("BYTES", 16, b"\xff" * 4 + bytes(12), "each after its length"),
        ("BYTES", 17, bytes(17), "each after its length"),
        ("BYTES", 17, b"\1\0\0\0\xff" + bytes(12), "not UTF-8"),
    ],
)
def test_faulty_binary_data_is_refused_with_its_cause(service, datatype, size, binary, cause):
    assert cause in error(post_binary(service, [tensor("X", datatype, [1, 4], size=size)], binary))


def test_random_bytes_of_every_datatype_are_predicted_or_refused(service):
    random, answered = np.random.default_rng(0), 0
    for datatype in get_args(Datatype):
        size = 8 * max(1, int(re.sub(r"\D", "", datatype) or 0) // 8)
        for binary in [b"\xff" * size, *(random.bytes(size) for _ in range(8))]:
            response = post_binary(service, [tensor("X", datatype, [2, 4], size=size)], binary)
            assert response.status_code in (200, 400)
            if response.status_code == 200:
                assert sum(response.json()["outputs"][1]["data"]) == pytest.approx(2)
                answered += 1
    assert answered > 80


@pytest.mark.parametrize("length", ["-1", "x", "99999", "9" * 5000], ids=len)
def test_a_wrong_length_of_the_json_is_refused(service, length):
    assert LENGTH in error(service.post(INFER, json=BODY, headers={LENGTH: length}))


def test_declared_shapes_and_packed_bodies_take_no_memory_before_they_are_refused(service):
    bomb, shape = gzip.compress(bytes(50_000_000), 4), [50_000_000, 4]
    error(service.post(INFER, json={}))
    tracemalloc.start()
    try:
        packed = service.post(INFER, content=bomb, headers={"Content-Encoding": "gzip"})
        listed = service.post(INFER, json={"inputs": [tensor("X", "FP64", shape, [1])]})
        binary = post_binary(service, [tensor("X", "BYTES", shape, size=8)], bytes(8))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "unpacks" in error(packed, 413)
    assert "1 values" in error(listed)
    assert "at least 800,000,000" in error(binary)
    assert peak < 10_000_000


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_packed_body_is_read_if_it_is_whole(service, coding, pack):
    body, headers = pack(json.dumps(BODY).encode()), {"Content-Encoding": coding}
    assert service.post(INFER, content=body, headers=headers).json() == service.ask(INFER, **BODY)
    for damaged in (body[:-3], body[1:], body + b"x"):
        assert coding in error(service.post(INFER, content=damaged, headers=headers))
    assert "'br'" in error(
        service.post(INFER, content=body, headers={"Content-Encoding": "br"}), 415
    )


def test_a_job_gives_its_outputs_as_json(service):
    body = BODY | {"parameters": {"binary_data_output": True}}
    location = service.post(INFER, json=body, headers={"Prefer": "respond-async"}).headers[
        "location"
    ]
    while (job := service.get(location).json())["state"] in ("queued", "running"):
        pass
    assert job["result"] == service.ask(INFER, **BODY)


def test_the_spec_gives_the_protocols_error_shape():
    errors = spec()["paths"]["/v2/models/{name}/infer"]["post"]["responses"]["4XX"]["content"]
    assert errors["application/json"]["schema"]["$ref"].endswith("/InferenceError")


@pytest.mark.parametrize(
    "data", [[[[7], [7.5]], [[4], [17]]], [7, 7.5, 4, 17]], ids=["nested", "flat"]
)
def test_axes_after_the_first_are_flattened(service, data):
    inputs = [GRAMS, COLOUR | {"shape": [2, 1, 1]}, tensor("size", "FP64", [2, 2, 1], data)]
    assert service.ask(INFER, inputs=inputs) == service.ask(INFER, **BODY)


def test_a_tensor_of_rank_three_is_not_cut_to_fit(service):
    wide = tensor("grams", "FP64", [2, 1, 2], [1, 2, 3, 4])
    assert "[2, 1, 2]" in error(service.post(INFER, json={"inputs": [wide, COLOUR, SIZE]}))
    ragged = tensor("size", "FP64", [2, 2, 1], [[[7], [7.5]], [[4, 17], []]])
    assert "nested" in error(service.post(INFER, json={"inputs": [GRAMS, COLOUR, ragged]}))


def test_every_output_can_be_asked_for_at_once(service):
    service.put("/models/m", json={"dataset": "fruit", "k": 1, "coverage": 0.5})
    names = ["novelty", "sets", "predictions", "abstained", "probabilities"]
    reply = service.ask(INFER, **BODY, outputs=[{"name": name} for name in names])
    assert [output["name"] for output in reply["outputs"]] == names


@pytest.mark.parametrize(("labels", "shown"), [([0, 1], "0"), ([False, True], "false")])
def test_a_refused_row_is_no_label(client, labels, shown):
    client.ask("/datasets", name="d", X=[[0], [5]], y=labels)
    client.put("/models/m", json={"dataset": "d", "k": 1, "abstain": {"max_distance": 1}})
    inputs = [tensor("X", "FP64", [2, 1], [0, 99])]
    reply = client.ask(INFER, inputs=inputs, outputs=[{"name": "predictions"}])
    assert reply["outputs"] == [tensor("predictions", "BYTES", [2], [shown, ""])]
    assert client.get("/v2/models/m").json()["outputs"][0]["datatype"] == "BYTES"
