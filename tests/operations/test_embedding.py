"""Datasets whose text is encoded by a sentence model."""

import re
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from nearkin import Client, create_app
from tests.checked_client import CheckedClient
from tests.messages import INTENTS, QUERIES, ROLES, ROWS, model_folder
from tests.servers import until

pytestmark = pytest.mark.slow

AS_ROWS = [[text] for text in QUERIES]


@pytest.fixture(scope="module")
def shared(sentence_model, _no_user_settings):
    with CheckedClient(create_app(embedding_models=[sentence_model])) as client:
        yield client


@pytest.fixture
def api(shared, sentence_model):
    """A client of an app that has the dataset `d` and the model `m`."""
    api = Client(http=shared)
    api.upload("d", ROWS, **ROLES, embedding=sentence_model, force=True)
    api.save_model("m", dataset="d", k=1)
    return api


@pytest.fixture
def embedded(monkeypatch, sentence_model):
    """The texts that are embedded from now on. None may be embedded on an event loop."""
    from nearkin.embedding.sentence_model import SentenceModel

    texts, embed = [], SentenceModel.embed

    def recording(model, given, work):
        assert threading.current_thread().name.startswith("nearkin-")
        texts.extend(given.to_pylist())
        return embed(model, given, work)

    monkeypatch.setattr(SentenceModel, "embed", recording)
    return texts


def test_an_old_version_keeps_its_vectors(api, embedded):
    before = api.predict(AS_ROWS, model="m", include=["neighbors"])
    version = before["spec"]["dataset_version"]
    api.retype("d", embedding="none", force=True)
    assert api.predict(AS_ROWS, model="m", dataset_version=version, include=["neighbors"]) == before
    api.restore_dataset("d", version, force=True)
    assert (
        api.predict(AS_ROWS, model="m", include=["neighbors"])["neighbors"] == before["neighbors"]
    )
    assert set(embedded) <= set(QUERIES)


def test_queries_are_plain_text_by_every_way_in(api, shared, embedded):
    reply = api.predict(AS_ROWS, model="m", include=["explanation"])
    assert (reply["predictions"], reply["warnings"]) == (INTENTS, [])
    assert reply["spec"]["metric"] == "cosine"
    assert list(reply["neighbors"][0][0]["contributions"]) == ["message"]
    assert api.predict([{"message": QUERIES[1]}], model="m")["predictions"] == ["login"]
    assert (
        api.predict("\n".join(["message", *QUERIES]).encode(), model="m")["predictions"] == INTENTS
    )
    (declared,) = shared.get("/v2/models/m").json()["inputs"]
    assert declared == {"name": "message", "datatype": "BYTES", "shape": [-1]}
    inputs = [declared | {"shape": [3], "data": QUERIES}]
    assert shared.ask("/v2/models/m/infer", inputs=inputs)["outputs"][0]["data"] == INTENTS
    assert embedded == [*QUERIES, QUERIES[1], *QUERIES, *QUERIES]
    assert "send a string" in shared.refusal("/predict", model="m", rows=[[[0.0] * 384]])


@pytest.mark.parametrize("form", ["category", "text", "embedded"])
def test_a_test_dataset_is_embedded_unless_it_has_the_vectors(api, sentence_model, embedded, form):
    rows = [{"n": 1, "message": q, "intent": i} for q, i in zip(QUERIES, INTENTS, strict=True)]
    options = {"category" if form == "category" else "text": ["message"]}
    api.upload(
        "t",
        rows,
        target="intent",
        embedding=sentence_model if form == "embedded" else None,
        **options,
    )
    reply = api.evaluate(model="m", validation={"type": "dataset", "name": "t"})
    assert (reply["metrics"]["accuracy"], embedded) == (1, QUERIES)


def test_the_text_stays_the_rows_cell(api, sentence_model):
    column = api.dataset("d")["columns"][1]
    assert (column["type"], column["embedding"]["model"]) == ("text", sentence_model)
    assert [row["values"] for row in api.rows("d")["rows"]] == ROWS
    assert api.export("d", "csv").splitlines()[3] == b'"m2","I forgot my passcode","login"'


def test_appends_and_upserts_embed_only_their_own_rows(api, embedded):
    new = [
        {"key": "m0", "message": "Close my account", "intent": "leaving"},
        {"key": "new", "message": "What is the exchange rate?", "intent": "rates"},
        {"key": "empty", "message": None, "intent": "fees"},
    ]
    shares = []
    assert api.append("d", new, progress=shares.append)["columns"][1]["missing"] == 1
    assert (embedded, shares[-1]) == ([row["message"] for row in new[:2]], 1)
    reply = api.predict([["delete my profile"], ["euros to dollars"], [None]], model="m")
    assert reply["predictions"][:2] == ["leaving", "rates"]
    assert [(w["code"], w["rows"]) for w in reply["warnings"]] == [("empty_text", [2])]


def without_version(chart):
    return re.sub(rb"version\W+\d+", b"", chart)


def test_numbers_beside_an_embedded_column_keep_their_place(api, sentence_model):
    rows = [{"a": i, **row, "b": -i} for i, row in enumerate(ROWS)]
    api.upload("mixed", rows, **ROLES, embedding=sentence_model)
    assert [row["values"] for row in api.rows("mixed")["rows"]] == rows
    fields = {"dataset": "mixed", "k": 1, "metric": "euclidean", "include": ["explanation"]}
    reply = api.predict([[2, ROWS[2]["message"], -2.25]], **fields)
    assert reply["neighbors"][0][0]["contributions"] == {"a": 0, "message": 0, "b": 0.25}
    assert "text_with_numbers" in [warning["code"] for warning in reply["warnings"]]
    assert api.predict([[-4]], **fields, features=["b"])["neighbors"][0][0]["row"] == 4
    drawn = api.plot("regions", "vega-lite", dataset="mixed", k=1, resolution=10)
    api.retype("mixed", ignore=["message"])
    assert without_version(
        api.plot("regions", "vega-lite", dataset="mixed", k=1, resolution=10)
    ) == without_version(drawn)
    api.retype("mixed", text=["message"], embedding=sentence_model)
    learned = api.save_model("learned", dataset="mixed", metric="learned")
    assert learned["importance"].keys() == {"a", "message", "b"}


def test_a_long_text_gets_a_warning(api):
    (warning,) = api.predict([["fee " * 600]], model="m")["warnings"]
    assert warning["code"] == "long_text" and "512 tokens" in warning["message"]


def test_a_stored_column_keeps_the_limit_that_it_was_embedded_with(
    make_client, tmp_path, sentence_model
):
    path, options = tmp_path / "store.db", ROLES | {"embedding": sentence_model}
    settings = {"store": f"sqlite:///{path}", "embedding_models": [sentence_model]}
    with CheckedClient(create_app(**settings)) as first:
        Client(http=first).upload("d", ROWS, **options)
        Client(http=first).save_model("m", dataset="d", k=1)
    with closing(sqlite3.connect(path)) as store, store:  # Formats 1 and 2 name no limit.
        (header,) = store.execute("SELECT header FROM nearkin_generations").fetchone()
        assert header.count(b",512]") == 1
        store.execute("UPDATE nearkin_generations SET header = ?", [header.replace(b",512]", b"]")])
    api = Client(http=make_client(**settings))
    for _ in range(2):
        assert "128 tokens" in api.predict([["fee " * 200]], model="m")["warnings"][0]["message"]
        api.upload("d", ROWS, **options)


def test_retyping_keeps_adds_and_removes_the_embedding(api, shared, sentence_model, embedded):
    before = api.predict(AS_ROWS, model="m", include=["neighbors"])["neighbors"]
    embedded.clear()
    api.retype("d", missing=["n/a"], text=["message"])
    assert embedded == []
    assert shared.patch("/datasets/d", json={"embedding": "none"}).status_code == 409
    assert "embedding" not in api.retype("d", embedding="none", force=True)["columns"][1]
    api.retype("d", embedding=sentence_model, force=True)
    assert embedded == [row["message"] for row in ROWS]
    assert api.predict(AS_ROWS, model="m", include=["neighbors"])["neighbors"] == before


def test_a_cancelled_upload_stores_nothing_and_has_not_blocked_other_writes(
    api, shared, sentence_model
):
    rows = [{"text": f"{'word ' * 100}{i}", "y": i % 2} for i in range(3000)]
    body = {"name": "big", "rows": rows, "target": "y", "embedding": sentence_model}
    job = shared.post("/datasets", json=body, headers={"prefer": "respond-async"}).headers[
        "location"
    ]
    until(lambda: shared.get(job).json()["progress"] > 0)
    api.delete_rows("d", id=["m0"])
    assert shared.delete(job).json()["state"] == "cancelled"
    until(lambda: not len(shared.app.state.runner.jobs))
    assert shared.get("/datasets/big").status_code == 404


def test_a_write_that_is_too_long_becomes_a_job(make_client, sentence_model):
    http = make_client(embedding_models=[sentence_model], max_request_seconds=1e-9)
    options = ROLES | {"embedding": sentence_model}
    assert "respond-async" in http.refusal("/datasets", 413, name="d", rows=ROWS, **options)
    assert Client(http=http).upload("d", ROWS, **options)["n_rows"] == 6


def test_a_restart_embeds_nothing_and_a_changed_model_is_an_error(
    make_client, sqlite_url, sentence_model, tmp_path, embedded
):
    folder = model_folder(sentence_model, tmp_path / "my model")
    settings = {"store": sqlite_url, "embedding_models": str(folder)}
    first = Client(http=make_client(**settings))
    first.upload("d", ROWS, **ROLES, embedding=str(folder))
    first.save_model("m", dataset="d", metric="learned", k=1)
    embedded.clear()
    assert (
        make_client(**settings).ask("/predict", model="m", rows=AS_ROWS)["predictions"] == INTENTS
    )
    assert embedded == QUERIES

    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 64}')
    changed, unlisted = make_client(**settings), make_client(store=sqlite_url)
    for http, cause in (changed, "has changed"), (unlisted, "is not allowed"):
        assert cause in http.refusal("/predict", 409, model="m", rows=AS_ROWS)
        assert cause in http.refusal("/datasets/d/rows", 409, rows=ROWS)
        assert http.ask("/evaluate", dataset="d", k=1)["n"] == 6
    Client(http=changed).retype("d", embedding=str(folder), force=True)
    assert changed.ask("/predict", dataset="d", k=1, rows=AS_ROWS)["predictions"] == INTENTS
    assert "save the model again" in changed.refusal("/predict", model="m", rows=AS_ROWS)


def test_refusals_name_their_cause(make_client, sentence_model, tmp_path, monkeypatch):
    def refusal(http, status=422, **options):
        return http.refusal("/datasets", status, name="d", rows=ROWS, **ROLES | options)

    absent = str(tmp_path / "absent")
    http = make_client(embedding_models=[sentence_model, absent], memory_budget="100MB")
    assert "Loading the model" in refusal(http, 413, embedding=sentence_model)
    assert "no such folder" in refusal(http, embedding=absent)
    assert "under `text`" in refusal(http, embedding=sentence_model, text=[])
    # With the libraries gone, a name that reached them would get the last refusal.
    monkeypatch.delitem(sys.modules, "nearkin.embedding.files")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for name in (str(tmp_path), f"{sentence_model}/", ""):
        assert "NEARKIN_EMBEDDING_MODELS" in refusal(http, embedding=name)
    assert "extra `embed`" in refusal(http, embedding=sentence_model)


def test_sent_rows_are_filled_from_the_meaning_of_their_texts(api):
    rows = [{"message": row["message"]} for row in ROWS] + [{}]
    cells = api.fill(dataset="d", rows=rows, columns=["intent"], include=["neighbors"])["cells"]
    assert [cell["neighbors"][0]["row"] for cell in cells[:-1]] == list(range(len(ROWS)))
