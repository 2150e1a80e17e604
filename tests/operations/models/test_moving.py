"""A stored model keeps its answers when it is promoted or restored, or when defaults change."""

import pytest

from tests.learnable import codes, create, learnable_rows, save

QUERIES = learnable_rows(8, 9, "regression")
ASKED = {"rows": QUERIES, "coverage": 0.8, "include": ["neighbors"]}
ROWS = {"X": [[1], [2], [8], [9]], "y": list("SSLL")}


def answers(client, name):
    return client.ask("/predict", model=name, **ASKED) | {"spec": None}


def test_a_promoted_model_gives_the_candidates_answers_and_one_saved_again_learns(client):
    create(client, "d", learnable_rows(100, 0, "regression"))
    candidate = save(client, "candidate", dataset="d")
    appended = client.ask("/datasets/d/rows", rows=learnable_rows(60, 1, "regression"))
    live = client.put("/models/live", json={"model": "candidate"}).json()
    assert (live["fit"], answers(client, "live")) == (
        candidate["fit"],
        answers(client, "candidate"),
    )
    again = client.put("/models/live", json={"model": "live"}).json()
    assert again["fit"]["dataset_version"] == appended["version"]
    assert answers(client, "live") != answers(client, "candidate")


def test_a_copy_with_other_features_learns_its_own_fit(client):
    create(client, "d", learnable_rows(60, 0, "regression"))
    save(client, "candidate", dataset="d")
    copy = client.put("/models/few", json={"model": "candidate", "features": ["signal"]}).json()
    assert list(copy["importance"]) == ["signal"]


def test_a_model_keeps_its_features_when_its_dataset_gains_a_column(client):
    client.upload("d", "x,y\n0,a\n1,a\n9,b\n", target="y")
    client.put("/models/m", json={"dataset": "d", "k": 1})
    client.upload("d", "w,x,y\n50,0,a\n60,1,a\n0,9,b\n", target="y")
    assert client.ask("/predict", model="m", rows=[[1]])["predictions"] == ["a"]
    again = client.put("/models/m", json={"model": "m"}).json()
    assert again["spec"]["features"] == ["w", "x"]


def test_every_reply_from_a_stored_model_names_it(client):
    client.ask("/datasets", name="d", **ROWS)
    version = client.put("/models/m", json={"dataset": "d", "k": 1}).json()["version"]
    asked = {"/predict": {"rows": [[1]]}, "/neighbors": {"ids": [0]}}
    asked |= {path: {} for path in ("/evaluate", "/tune", "/audit", "/bayes-error", "/curves")}
    for path, fields in asked.items():
        spec = client.ask(path, model="m", **fields)["spec"]
        assert (spec["model"], spec["model_version"]) == ("m", version)
    scored = client.post("/models/m/predict", json=[[1]], headers={"accept": "text/csv"})
    assert scored.headers["nearkin-model-version"] == str(version)
    assert "model" not in client.ask("/evaluate", dataset="d", k=1)["spec"]


@pytest.fixture
def rolled(request, make_client):
    """A model `m` with two revisions. Returns the client, the first one and its rows' version."""
    client = make_client(**getattr(request, "param", {}))
    rows = client.ask("/datasets", name="d", **ROWS)["version"]
    first = client.put("/models/m", json={"dataset": "d", "k": 1}).json()["version"]
    client.put("/models/m", json={"dataset": "d", "k": 3})
    return client, first, rows


HARMS = {
    "replaced": lambda c: c.put("/datasets/d?target=y", content="x0,y\n1,L\n2,L\n8,S\n9,S\n"),
    "changed": lambda c: c.patch("/datasets/d/rows", json=[{"row": 0, "y": "L"}]),
    "deleted": lambda c: c.delete("/datasets/d/rows?row=0"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_restored_revision_serves_the_rows_that_it_was_saved_on(rolled, harm):
    client, first, rows = rolled
    HARMS[harm](client).raise_for_status()
    restored = client.ask("/models/m/restore", version=first)
    assert (restored["dataset_version"], codes(restored)) == (rows, {"pinned_on_restore"})
    nearest = client.ask("/predict", model="m", rows=[[1]], include=["neighbors"])["neighbors"]
    assert (nearest[0][0]["distance"], nearest[0][0]["target"]) == (0, "S")
    following = client.ask("/models/m/restore", version=first, pin=False)
    assert ("dataset_version" in following, following["warnings"]) == (False, [])


def test_appended_rows_and_an_undone_write_pin_nothing(rolled):
    client, first, rows = rolled
    client.ask("/datasets/d/rows", X=[[5]], y=["L"])
    assert "dataset_version" not in client.ask("/models/m/restore", version=first)
    HARMS["changed"](client)
    client.ask("/datasets/d/restore", version=rows)
    assert "dataset_version" not in client.ask("/models/m/restore", version=first)


@pytest.mark.parametrize("rolled", [{"history_versions": 2}], indirect=True)
def test_a_revision_whose_version_has_expired_is_pinned_to_the_oldest_kept(rolled):
    client, first, _ = rolled
    oldest = client.ask("/datasets/d/rows", X=[[5]], y=["L"])["version"]
    HARMS["changed"](client)
    restored = client.ask("/models/m/restore", version=first)
    assert restored["dataset_version"] == oldest
    assert "the oldest kept" in restored["warnings"][0]["message"]


@pytest.mark.parametrize(("saved", "sent"), [("learned", "euclidean"), ("euclidean", "learned")])
def test_another_kind_of_metric_brings_its_own_defaults(client, saved, sent):
    create(client, "d", learnable_rows(60, 0, "regression"))
    save(client, "m", dataset="d", metric=saved)
    save(client, "direct", dataset="d", metric=sent)
    client.put("/models/copy", json={"model": "m", "metric": sent}).raise_for_status()
    overridden = client.ask("/predict", model="m", metric=sent, **ASKED) | {"spec": None}
    assert overridden == answers(client, "copy") == answers(client, "direct")


def test_a_null_metric_is_the_default_one(client):
    create(client, "d", learnable_rows(60, 0, "regression"))
    for saved, default in ("manhattan", "euclidean"), ("learned", "learned"):
        save(client, "m", dataset="d", metric=saved)
        assert client.ask("/predict", model="m", metric=None, **ASKED)["spec"]["metric"] == default
