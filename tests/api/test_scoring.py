"""`/predict/file`."""

import json

import pytest

from tests.servers import until

FIELDS = {"dataset": "d", "k": 2, "metric": "manhattan", "weighting": "distance"}
NEW = "x,note\n0.2,first\n7,second\n"


@pytest.fixture
def score(keyed):
    for name in "d", "other":
        keyed.upload(name, "x,y\n0,a\n1,a\n8,b\n2,b\n", target="y")

    def score(fields=FIELDS, **headers):
        text = fields if isinstance(fields, str) else json.dumps(fields)
        params = {"fields": text, "keep_columns": True}
        headers = {"accept": "text/csv"} | headers
        return keyed.post("/predict/file", params=params, content=NEW, headers=headers)

    return score


def test_fields_score_a_file_as_their_stored_model_does_also_in_a_job(keyed, score):
    keyed.put("/models/m", json=FIELDS).raise_for_status()
    path = "/models/m/predict?keep_columns=true"
    stored = keyed.post(path, content=NEW, headers={"accept": "text/csv"}).raise_for_status()
    assert score().text == score({"model": "m"}).text == stored.text
    job = f"/jobs/{score(prefer='respond-async').json()['id']}"
    until(lambda: keyed.get(job).json()["state"] == "done")
    assert keyed.get(f"{job}/result").text == stored.text


@pytest.mark.parametrize(
    ("fields", "cause"),
    [("{", "`fields`"), ("[]", "`fields`"), ("{}", "dataset"), (FIELDS | {"rows": []}, "`rows`")],
)
def test_bad_fields_are_named(score, fields, cause):
    refused = score(fields)
    assert refused.status_code == 422 and cause in refused.json()["detail"]


def test_a_keys_patterns_apply_to_the_fields(keyed, score):
    key = keyed.key("read", "d")
    assert score(**key).status_code == 200
    assert score({"dataset": "other", "k": 1}, **key).status_code == 403
