"""Small predictions are answered on the event loop, with the bytes of the ordinary path."""

import asyncio

import httpx
import numpy as np
import pytest

from nearkin import create_app
from nearkin.api.state import sharing
from nearkin.api.state.runner import Runner
from nearkin.core.ingest.few_queries import FewQueries
from nearkin.core.model import fitted
from nearkin.core.neighbors.local.dense import LocalIndex
from nearkin.core.neighbors.local.text import TextIndex
from nearkin.core.predict import fused
from nearkin.operations.prediction import neighbors, predict
from tests.checked_client import CheckedClient

ROW = {"a": 0.25, "c": "p", "v": [0.5, -0.5], "n": 1, "b": True, "code": 7}
WRITTEN = ROW | {"t": "red owl", "day": "3/14/2020"}
LEARNED = {"dataset": "written", "metric": "learned"}
MODELS = [
    {},
    {"include": ["probabilities", "neighbors"], "scaling": "standard", "weighting": "distance"},
    {"include": ["explanation"], "metric": "cosine", "top": 2},
    {"columns": ["c", "v"], "metric": "manhattan", "abstain": {"max_distance": 1}},
    {"include": ["neighbors"], "features": ["code", "b", "c"], "row_weights": "n"},
    {"include": ["neighbors"], "features": ["v"], "dataset": "amounts"},
    {"include": ["neighbors"], "features": ["n", "c", "a"], "dataset": "amounts"},
    {
        "include": ["neighbors"],
        "dataset": "written",
        "features": ["t", "n", "c"],
        "metric": "cosine",
    },
    LEARNED | {"include": ["reasons", "neighbors"], "coverage": 0.9},
    LEARNED
    | {"include": ["reasons", "probabilities", "flags"], "coverage": 0.9, "target": "c", "top": 2},
]
ODD_CELLS = [
    *(None, True, 0, 7.0, 7.5, -0.0, 1e9, 1e308, 2**64 - 1, 10**30, {}, [], [[0, 0]], [0.5]),
    *("", "p", " p ", "P", "NA", "7", "7.0", "true", "TRUE", "new", "0.25"),
    *("e\u0301", " ", "2020-03-14", " 3/4/2031 ", "14/3/2020", "31/31/2020", 44000, "-9", -9),
    *([0, 1], [0, None], [0, True], [0, "1"], [0, 1e9], [0, 1, 2]),
]


@pytest.fixture(scope="module")
def client(_no_user_settings):
    random = np.random.default_rng(0)
    rows = [
        {
            "key": f"k{i}",
            "a": None if i % 17 == 0 else random.normal(),
            "c": ["p", "q", "7", None][random.integers(4)],
            "v": random.normal(size=2).tolist(),
            "n": int(random.integers(1, 4)),
            "b": bool(random.integers(2)),
            "code": int(random.integers(5, 9)),
        }
        for i in range(300)
    ]
    with CheckedClient(create_app()) as client:
        roles = {"target": "y", "id": "key", "category": ["code"]}
        for name, targets in (
            ("d", random.choice(list("xyz"), 300)),
            ("amounts", random.random(300)),
        ):
            labelled = [row | {"y": y} for row, y in zip(rows, targets.tolist(), strict=True)]
            client.ask("/datasets", name=name, rows=labelled, **roles)
            client.delete(f"/datasets/{name}/rows?row=0").raise_for_status()
        for i, row in enumerate(rows):
            words = random.choice(["red", "owl", "slow", "fox"], 3)
            row |= {"t": " ".join(words), "day": f"{i % 12 + 1}/{i % 28 + 1}/2020"}
            row["y"] = row["n"] + (words[0] == "red") + i % 12 / 6 + random.normal() / 4
        roles |= {"text": ["t"], "missing": ["-9", "NA"]}
        client.ask("/datasets", name="written", rows=rows[:290], **roles)
        client.ask("/datasets/written/rows", rows=rows[290:])
        yield client


def replies(client, model, batches):
    asked = {"dataset": "d", "k": 6} | model
    sent = [client.post("/predict", json=asked | {"rows": rows}) for rows in batches]
    return [(reply.status_code, reply.content) for reply in sent]


def ordinary_replies(client, model, batches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predict, "without_rows", lambda *_: None)
        patch.setattr(FewQueries, "read", lambda *_: None)
        for index in LocalIndex, TextIndex:
            patch.setattr(index, "search_few", lambda *_: None)
        patch.setattr(fused, "search_and_vote", lambda *_: None)
        patch.setattr(neighbors, "IndexedRows", type(None))
        return replies(client, model, batches)


def usual_row(model):
    row = WRITTEN if model.get("dataset") == "written" else ROW
    return {name: row[name] for name in model.get("features", row) if name != model.get("target")}


def usual_batches(model):
    listed = [*(row := usual_row(model)).values()]
    return [[row], [listed], [row | {"y": "?", "key": []}, listed, row | {"c": None, "n": 2.5}]]


@pytest.mark.parametrize("model", MODELS)
def test_usual_rows_need_no_thread_and_no_typing_of_columns(client, monkeypatch, model):
    expected = ordinary_replies(client, model, usual_batches(model))
    assert {status for status, _ in expected} == {200}
    assert replies(client, model, usual_batches(model)) == expected
    monkeypatch.delattr(predict, "take_snapshot")
    monkeypatch.delattr(Runner, "run")
    monkeypatch.delattr(fitted, "queries_from_json")
    assert replies(client, model, usual_batches(model)) == expected


@pytest.mark.parametrize("model", [MODELS[1], MODELS[5], MODELS[8]])
def test_odd_and_bad_rows_get_the_same_answers_warnings_and_errors(client, model):
    rows = [usual_row(model) | {name: cell} for name in usual_row(model) for cell in ODD_CELLS]
    rows += [*ODD_CELLS, ROW | {"z": 1}, {"a": 1}, [*ROW.values(), 1], [*ROW.values()][::-1]]
    batches = [[row] for row in rows] + [[ROW, row] for row in rows[::7]]
    batches += [[], None, ROW, "rows", 1]
    expected = ordinary_replies(client, model, batches)
    assert {status for status, _ in expected} == {200, 422}
    assert replies(client, model, batches) == expected


@pytest.mark.parametrize("model", MODELS)
def test_requests_that_come_together_share_batches_and_get_their_own_replies(
    client, monkeypatch, model
):
    random, usual, sizes = np.random.default_rng(0), usual_row(model), []
    rows = [usual | {"a": a, "v": [b, 0]} for a, b in random.normal(size=(40, 2)).tolist()]
    rows += [usual | {name: cell} for name in usual for cell in (None, "new", 1e9, 1e308)]
    batches = [[rows[i] for i in own] for own in np.array_split(random.permutation(len(rows)), 45)]
    batches = [[row] for row in rows[:40]] + batches
    expected = ordinary_replies(client, model, batches)
    replies(client, model, batches[:1])

    def counted(context, prepared, blocks):
        found = predict.answer_together(context, prepared, blocks)
        sizes.append(len(found))
        return found

    async def together():
        transport, asked = httpx.ASGITransport(client.app), {"dataset": "d", "k": 6} | model
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
            calls = (http.post("/predict", json=asked | {"rows": rows}) for rows in batches)
            return [(reply.status_code, reply.content) for reply in await asyncio.gather(*calls)]

    monkeypatch.setattr(sharing, "answer_together", counted)
    assert client.portal.call(together) == expected
    assert max(sizes) > 3


def test_fields_that_differ_only_in_type_are_validated_anew(client):
    def status(k):
        body = f'{{"dataset": "d", "features": ["a"], "rows": [[0]], "k": {k}}}'
        headers = {"content-type": "application/json"}
        return client.post("/predict", content=body, headers=headers).status_code

    assert [status(k) for k in ("1", "1", "true", "1.0", "[" * 300 + "]" * 300)] == [200] * 2 + [
        422
    ] * 3


def test_a_level_that_an_append_adds_is_no_longer_unseen(make_client):
    client = make_client()
    client.ask("/datasets", name="d", X=[["p"], ["r"]], y=["x", "z"])

    def asked(level):
        reply = client.ask("/predict", dataset="d", k=1, rows=[[level]])
        return reply["predictions"], [warning["code"] for warning in reply["warnings"]]

    assert (asked("r"), asked("q")[1]) == ((["z"], []), ["unseen_category"])
    client.ask("/datasets/d/rows", X=[["q"]], y=["y"])
    assert [asked("q"), asked("r")] == [(["y"], []), (["z"], [])]


def test_a_models_own_route_answers_alike_with_and_without_the_router(client):
    client.put("/models/own", json={"dataset": "d", "k": 6}).raise_for_status()
    bodies = [[ROW], {"rows": [ROW], "model": "other", "top": 1}, {"rows": [{}]}, {"k": 0}, 1]
    routed, statuses = {"content-type": "application/json; charset=utf-8"}, set()
    for name in "own", "absent", "-bad", "{name}":
        for body in bodies * 2:
            replies = [
                client.post(f"/models/{name}/predict", json=body, headers=own)
                for own in ({}, routed)
            ]
            assert len({(reply.status_code, reply.content) for reply in replies}) == 1
            statuses.add(replies[0].status_code)
    assert statuses == {200, 404, 422}
