"""A key with the scope `predict` gets its models' answers, and nothing else about the rows."""

import numpy as np
import pandas as pd
import pytest

from nearkin import Client
from nearkin.schemas.predict import PredictRequest
from tests.servers import until

# All that such a key must not learn has the word "secret".
CSV = """secret_id,x,shop,day,secret_note,secret_target
secret1,0,secret-a,2020-01-01,secret-n,no
secret2,1,secret-a,2020-01-02,secret-n,no
secret3,,secret-b,2020-01-03,secret-n,no
secret4,8,secret-b,2020-01-04,secret-n,yes
secret5,9,secret-b,2020-01-05,secret-n,yes
"""
ROW = {"x": 8.5, "shop": "new"}
TENSORS = [
    {"name": "x", "shape": [1], "datatype": "FP64", "data": [8.5]},
    {"name": "shop", "shape": [1], "datatype": "BYTES", "data": ["new"]},
]
MODEL = {"dataset": "secret-rows", "k": 2, "where": {"secret_note": "secret-n"}, "coverage": 0.5}


def upload(client, content, **options):
    roles = {"target": "secret_target", "id": "secret_id", "ignore": ["secret_note", "day"]}
    client.upload("secret-rows", content, **roles, **options)


@pytest.fixture
def key(keyed):
    upload(keyed, CSV)
    keyed.put("/models/m", json=MODEL).raise_for_status()
    return keyed.key("predict", "m")


def calls(client, key, row=ROW):
    """Ask for one row in every way there is, and return the replies and the jobs' endings."""
    file = f"{','.join(row)}\n{','.join(map(str, row.values()))}\n"
    replies = []
    for path, body, headers in (
        ("/predict", {"json": {"model": "m", "rows": [row]}}, {}),
        ("/models/m/predict", {"json": [row]}, {}),
        ("/models/m/predict", {"content": file}, {}),
        ("/models/m/predict", {"content": file}, {"accept": "text/csv"}),
        ("/v2/models/m/infer", {"json": {"inputs": TENSORS}}, {}),
    ):
        replies.append(client.post(path, headers=key | headers, **body))
        job = client.post(path, headers=key | headers | {"prefer": "respond-async"}, **body)

        def ended(place=job.headers["location"]):
            reply = client.get(place, headers=key)
            return reply.json()["state"] in ("done", "failed") and reply

        replies.append(until(ended))
    return replies


def test_it_gets_the_same_answers_and_no_stored_cell_or_name(keyed, key):
    replies = [*calls(keyed, key), keyed.get("/v2/models/m", headers=key)]
    for reply in replies:
        assert reply.is_success and "secret" not in f"{reply.text} {reply.headers}"
        assert "failed" not in reply.text
    full, own = keyed.ask("/predict", model="m", rows=[ROW]), replies[0].json()
    assert "secret" in str(full["spec"]) and full["predictions"] == ["yes"]
    for field in full.keys() - {"spec", "warnings"}:
        assert own[field] == full[field]
    assert own["spec"]["dataset_version"] == full["spec"]["dataset_version"]


def test_it_gets_reasons_which_hold_only_its_own_cells(keyed, key):
    rows = [{"x": i, "shop": f"secret-{i % 3}", "y": i + 50.5 * (i % 3)} for i in range(90)]
    keyed.ask("/datasets", name="more", rows=rows, target="y")
    keyed.put("/models/m", json={"dataset": "more", "metric": "learned"}).raise_for_status()
    body = {"model": "m", "rows": [{"x": 80, "shop": "new"}], "include": ["reasons"]}
    reply = keyed.post("/predict", json=body, headers=key)
    assert reply.json()["reasons"] == keyed.ask("/predict", **body)["reasons"]
    assert reply.json()["reasons"][0]["effects"] and "secret" not in reply.text


def test_its_warnings_are_about_its_own_rows_alone(keyed, key):
    body = {"model": "m", "rows": [ROW | {"x": 1e6}, ROW | {"x": None}]}
    full = [warning["code"] for warning in keyed.ask("/predict", **body)["warnings"]]
    assert sorted(full) == ["imputed", "imputed", "out_of_range", "unseen_category"]
    (own,) = keyed.post("/predict", json=body, headers=key).json()["warnings"]
    assert (own["code"], own["rows"]) == ("imputed", [1])


def test_it_can_send_no_field_but_the_allowed_ones(keyed, key):
    saved = keyed.ask("/predict", model="m", rows=[ROW])["spec"] | {"strict": False}
    allowed = set()
    for field, about in PredictRequest.model_fields.items():
        value = saved.get(field, about.get_default(call_default_factory=True))
        body = {field: value} | {"model": "m", "rows": [ROW]}
        statuses = {
            keyed.post(path, json=body, headers=key).status_code
            for path in ("/predict", "/models/m/predict")
        }
        assert statuses in ({200}, {403}), field
        allowed |= {field} if statuses == {200} else set()
    assert allowed == {"model", "model_version", "rows", "include", "top", "min_version"}
    assert keyed.post("/predict", json={"rows": [ROW]}, headers=key).status_code == 403


@pytest.mark.parametrize(
    "query",
    ["include=neighbors", "include=explanation", "include=novelty", "columns=x", "coverage=0.9"],
)
def test_it_can_ask_for_nothing_about_the_neighbors(keyed, key, query):
    for body in {"json": [ROW]}, {"content": "x,shop\n1,new\n"}:
        assert keyed.post(f"/models/m/predict?{query}", **body).status_code == 200
        assert keyed.post(f"/models/m/predict?{query}", headers=key, **body).status_code == 403


def test_it_gets_neither_novelty_nor_an_old_revision_as_tensors(keyed, key):
    body, old = {"inputs": TENSORS}, keyed.get("/models/m").json()["version"]
    novel = body | {"outputs": [{"name": "novelty"}]}
    assert keyed.post("/v2/models/m/infer", json=novel, headers=key).status_code == 403
    path = f"/v2/models/m/versions/{old}/infer"
    assert keyed.post(path, json=body, headers=key).status_code == 200
    keyed.put("/models/m", json=MODEL).raise_for_status()
    assert keyed.post(path, json=body, headers=key).status_code == 403


def test_it_calls_a_model_that_is_pinned_to_replaced_rows(keyed, key):
    pinned = MODEL | {"dataset_version": keyed.get("/datasets/secret-rows").json()["version"]}
    keyed.put("/models/m", json=pinned).raise_for_status()
    upload(keyed, CSV.replace("yes", "maybe"))
    for reply in calls(keyed, key):
        assert reply.is_success and "secret" not in reply.text and "maybe" not in reply.text
    assert keyed.post("/models/m/predict", json=[ROW], headers=key).json()["predictions"] == ["yes"]


@pytest.mark.parametrize("fault", ["a cell", "a column", "the dataset"])
def test_the_error_of_a_broken_model_quotes_nothing_that_is_stored(keyed, key, fault):
    dated = MODEL | {"where": {"day": {"lt": "2021-01-01"}}, "features": ["x", "shop"]}
    keyed.put("/models/m", json=dated).raise_for_status()
    if fault == "a cell":
        upload(keyed, CSV.replace("2020-01-05", "secret-day"), force=True)
    elif fault == "a column":
        upload(keyed, CSV.replace(",x,", ",secret_x,"), force=True)
    else:
        keyed.delete("/datasets/secret-rows?force=true").raise_for_status()
    full = keyed.post("/predict", json={"model": "m", "rows": [ROW]})
    assert full.is_client_error and "secret" in full.text
    replies = calls(keyed, key)
    assert replies[0].status_code == full.status_code
    for reply in replies:
        assert "not told more" in reply.text and "secret" not in reply.text
    for path in "/v2/models/m", "/v2/models/m/ready":
        assert "secret" not in keyed.get(path, headers=key).text


def test_a_fault_in_its_own_rows_is_still_explained(keyed, key):
    for row, cause in (
        (ROW | {"x": "many"}, "'many'"),
        ({"x": 1, "z": 1}, "'z'"),
        ({"x": 1}, "'shop'"),
    ):
        for reply in calls(keyed, key, row)[:-2]:
            assert cause in reply.text and "secret" not in reply.text, reply.text
    refused = keyed.post("/v2/models/m/infer", json={"inputs": TENSORS[:1]}, headers=key)
    assert "lack 'shop'" in refused.text
    refused = keyed.post("/models/m/predict", files={"other": "x"}, headers=key)
    assert "send one field `file`" in refused.text
    late = keyed.post("/models/m/predict?min_version=99", json=[ROW], headers=key)
    assert (late.status_code, "secret" in late.text) == (412, False)


def test_the_python_client_predicts_with_it(keyed, key):
    del keyed.headers["authorization"]
    client = Client(http=keyed, key=key["authorization"].split()[1])
    for rows in [ROW], pd.DataFrame([ROW]), b"x,shop\n8.5,new\n", np.array([[8.5, "new"]], object):
        for progress in None, lambda _: None:
            assert list(client.predict(rows, model="m", progress=progress)["predictions"]) == [
                "yes"
            ]
