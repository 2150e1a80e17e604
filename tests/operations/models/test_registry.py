"""Stored models, and scoring files with them."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CSV = "key,x,y\nk0,0,well\nk1,1,well\nk2,2,sick\nk3,9,sick\n"
FIELDS = {"dataset": "d", "k": 3, "positive_label": "sick", "threshold": 0.3}


@pytest.fixture
def client(stored_client):
    return stored_client


@pytest.fixture(autouse=True)
def stored(client):
    client.upload("d", CSV, target="y", id="key")
    response = client.put("/models/m", json=FIELDS)
    assert response.status_code == 201
    return response.json()


def test_a_model_is_listed_described_replaced_and_deleted(client, stored):
    entry = {"name": "m", "version": stored["version"], **FIELDS}
    assert client.get("/models").json()["models"] == [entry]
    assert client.get("/models/m").json() == stored
    assert (stored["classes"], stored["spec"]["features"]) == (["sick", "well"], ["x"])
    headers = {"if-match": f'"{stored["version"]}"'}
    assert [client.put("/models/m", json=FIELDS, headers=headers).status_code for _ in "12"] == [
        200,
        412,
    ]
    assert [client.delete("/models/m").status_code for _ in "12"] == [204, 404]
    assert "no model 'm'" in client.refusal("/predict", 404, model="m", rows=[[0]])


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"k": 5}, 422),
        ({"positive_label": "ill"}, 422),
        ({"dataset": "e"}, 404),
        ({"rows": []}, 422),
    ],
)
def test_a_model_that_cannot_work_is_not_stored(client, stored, fields, status):
    assert client.put("/models/m", json=FIELDS | fields).status_code == status
    assert client.get("/models/m").json() == stored


def test_a_models_fields_are_defaults_that_a_request_overrides(client, stored):
    def predicted(**fields):
        return client.ask("/predict", model="m", rows=[[0]], **fields)["predictions"]

    costs = {"classes": ["sick", "well"], "matrix": [[0, 1], [1, 0]]}
    assert predicted() == client.ask("/models/m/predict", rows=[[0]])["predictions"] == ["sick"]
    assert predicted(k=1) == predicted(threshold=None) == predicted(costs=costs) == ["well"]
    by_fields = client.ask("/evaluate", **FIELDS)
    by_fields["spec"] |= {"model": "m", "model_version": stored["version"]}
    assert client.ask("/evaluate", model="m") == by_fields
    assert client.ask("/curves", model="m")["curves"][0]["label"] == "sick"
    compared = client.ask("/compare", a={"model": "m"}, b={"model": "m", "k": 1})
    assert (
        compared["differences"]["roc_auc"]["a"]
        == client.ask("/evaluate", model="m")["metrics"]["roc_auc"]
    )


def test_the_best_of_a_tuning_can_be_stored_as_it_is(client):
    tuned = client.ask("/tune", dataset="d")
    assert client.put("/models/best", json=tuned["best"]).status_code == 201
    assert client.ask("/evaluate", model="best")["metrics"]["accuracy"] == tuned["score"]


def test_a_model_follows_its_dataset_and_its_own_changes(client):
    def score():
        return client.ask("/models/m/predict", rows=[[0]])["probabilities"][0][0]

    assert score() == score() == 1 / 3
    client.ask("/datasets/d/rows", rows=[{"key": "k1", "x": 1, "y": "sick"}])
    assert score() == 2 / 3
    client.put("/models/m", json=FIELDS | {"k": 2})
    assert score() == 1 / 2


@pytest.mark.parametrize(
    ("method", "path", "content", "cause"),
    [
        ("delete", "/datasets/d?", "", "would be gone"),
        ("delete", "/datasets/d/rows?row=0&row=1", "", "only 2 rows"),
        ("put", "/datasets/d?target=y&id=key", CSV.replace("sick", "ill"), "'sick'"),
        (
            "put",
            "/datasets/d?target=y&id=key",
            CSV.replace(",x,", ",z,"),
            "'x', which is not a column",
        ),
    ],
)
def test_a_write_that_would_break_a_model_needs_force(client, method, path, content, cause):
    before, response = (
        client.get("/datasets/d").json(),
        client.request(method, path, content=content),
    )
    assert (response.status_code, cause in response.json()["detail"]) == (409, True)
    assert client.get("/datasets/d").json() == before
    assert client.request(method, f"{path}&force=true", content=content).is_success
    model = client.get("/models/m").json()
    assert (model["spec"], model["warnings"][0]["code"]) == (None, "broken_model")


def test_a_file_goes_in_and_a_file_comes_out(client):
    def score(accept):
        headers = {"accept": accept}
        return client.post("/models/m/predict", content="X;key\n0;=a\n99;b\n", headers=headers)

    columns = {
        "id": ["=a", "b"],
        "prediction": ["sick", "sick"],
        "probability_sick": [1 / 3, 2 / 3],
        "probability_well": [2 / 3, 1 / 3],
    }
    assert (
        pq.read_table(io.BytesIO(score("application/vnd.apache.parquet").content)).to_pydict()
        == columns
    )
    arrow = score("application/json;q=0.5, application/vnd.apache.arrow.stream")
    assert pa.ipc.open_stream(arrow.content).read_all().to_pydict() == columns
    assert arrow.headers["nearkin-warnings"] == "out_of_range"
    assert score("text/csv").text.splitlines()[1].startswith('"\'=a","sick",0.333')
    assert (score("*/*").json()["ids"], score("image/png").status_code) == (["=a", "b"], 406)


@pytest.mark.parametrize("accept", ["text/csv", "application/vnd.apache.parquet"])
def test_a_scored_file_can_hold_sets_intervals_and_neighbors(client, accept):
    client.ask("/datasets", name="r", X=[[0], [1], [2], [3]], y=[0.5, 1, 2, 3])
    client.put("/models/r", json={"dataset": "r", "k": 1})
    for name, extra in ("m", b"set"), ("r", b"high"):
        path = f"/models/{name}/predict?coverage=0.5&include=neighbors"
        response = client.post(path, json=[[0]], headers={"accept": accept})
        assert (extra in response.content, b"neighbors" in response.content) == (True, True)
