"""NVIDIA's client of the protocol against a server process."""

import re
from pathlib import Path

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

PAGE = Path(__file__).parents[3] / "docs" / "client.md"
ROWS = np.array([[5, 3.25, 1.5, 0.25], [6, 2.75, 5, 1.5], [7, 3, 6, 2]], np.float32)


@pytest.fixture(scope="module")
def expected(server):
    """What /predict makes of the rows, by a model that is there for these tests."""
    with httpx.Client(base_url=server, trust_env=False) as http:
        http.delete("/models/flowers")  # The pages' examples leave revisions under this name.
        http.put("/models/flowers", json={"dataset": "iris", "k": 7}).raise_for_status()
        yield http.post("/models/flowers/predict", json=ROWS.tolist()).json()
        http.delete("/models/flowers")


@pytest.fixture
def peer(server, expected):
    with triton.InferenceServerClient(server.removeprefix("http://")) as peer:
        yield peer


def given(name, values, datatype="FP32", **options):
    tensor = triton.InferInput(name, list(values.shape), datatype)
    tensor.set_data_from_numpy(values, **options)
    return tensor


def test_triton_reads_health_and_metadata(peer):
    assert peer.is_server_live() and peer.is_server_ready()
    assert "binary_tensor_data" in peer.get_server_metadata()["extensions"]
    (version,) = peer.get_model_metadata("flowers")["versions"]
    assert peer.get_model_metadata("flowers", version)["name"] == "flowers"
    assert peer.is_model_ready("flowers") and peer.is_model_ready("flowers", version)
    assert not peer.is_model_ready("absent")


@pytest.mark.parametrize("packing", [None, "gzip", "deflate"])
def test_triton_infers_on_its_defaults_and_packed(peer, expected, packing):
    result = peer.infer("flowers", [given("X", ROWS)], request_compression_algorithm=packing)
    assert "binary_data_size" in result.get_output("probabilities")["parameters"]
    assert [label.decode() for label in result.as_numpy("predictions")] == expected["predictions"]
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]


@pytest.mark.parametrize("binary", [True, False])
def test_triton_sends_a_tensor_for_each_column(peer, expected, binary):
    names = [tensor["name"] for tensor in peer.get_model_metadata("flowers")["inputs"]]
    inputs = [given(n, column, binary_data=binary) for n, column in zip(names, ROWS.T, strict=True)]
    wanted = [triton.InferRequestedOutput("probabilities", binary_data=binary)]
    result = peer.infer("flowers", inputs[::-1], outputs=wanted)
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]
    assert result.as_numpy("predictions") is None


def test_triton_shows_the_cause_of_a_refusal(peer):
    with pytest.raises(InferenceServerException, match=r"\[400\].*send \[rows, 4\]"):
        peer.infer("flowers", [given("X", ROWS[:, :3])])


def test_the_pages_example_prints_what_it_shows(server, expected, capsys):
    text = PAGE.read_text(encoding="utf-8").partition("## KServe")[2]
    code, shown = re.search(r"```python\n(.*?)```\s*```text\n(.*?)```", text, re.DOTALL).groups()
    exec(code.replace("127.0.0.1:8000", server.removeprefix("http://")), {})
    assert capsys.readouterr().out == shown


def test_triton_sends_nan_in_json_for_a_missing_value(peer, server):
    rows = np.array([[6, np.nan, 5, 1.5]])
    result = peer.infer("flowers", [given("X", rows, "FP64", binary_data=False)])
    sent = {"json": [[6, None, 5, 1.5]], "trust_env": False}
    expected = httpx.post(f"{server}/models/flowers/predict", **sent).json()
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]
    with pytest.raises(InferenceServerException, match=r"\[400\].*'sepal_length' is infinite"):
        peer.infer("flowers", [given("X", rows * [np.inf, 1, 1, 1], "FP64", binary_data=False)])
