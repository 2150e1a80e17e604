"""The adjusted vote and the reasons, as a user checks them by hand."""

import io

import numpy as np
import pytest
from pyarrow import csv

from nearkin import create_app
from tests.checked_client import CheckedClient
from tests.learnable import create, learnable_rows, save

TASKS = ["regression", "binary", "classes"]
QUERIES = learnable_rows(30, 1)
QUERIES = [{name: cell for name, cell in row.items() if name != "y"} for row in QUERIES]


@pytest.fixture(scope="module")
def saved(_no_user_settings):
    """An app with a dataset and a learned model for each task. Not for changing them."""
    with CheckedClient(create_app(threads=1)) as client:
        for task in TASKS:
            rows = learnable_rows(300, 0, task)
            rows = [row | {"w": i % 3, "big": 1000 * (i % 3)} for i, row in enumerate(rows)]
            client.ask("/datasets", name=task, rows=rows, target="y", ignore=["w", "big"])
            save(client, task, dataset=task)
        yield client


def ask(client, model, *include, rows=QUERIES, **fields):
    include = ["probabilities", *include]
    return client.ask("/predict", model=model, rows=rows, include=include, **fields)


def answers(reply):
    return np.array(reply["probabilities"] or reply["predictions"])


def by_hand(reply):
    names = "score_weight", "scores", "unlisted_weight", "unlisted_adjusted", "neighbors"
    return np.array(
        [
            share * np.array(score)
            + unlisted * np.array(rest)
            + sum(own["weight"] * np.array(own["adjusted"]) for own in neighbors)
            for share, score, unlisted, rest, neighbors in zip(*map(reply.get, names), strict=True)
        ]
    )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "fields",
    [{}, {"k": 30}, {"weighting": "uniform"}, {"row_weights": "w"}, {"where": {"w": 1}}],
)
def test_a_prediction_is_the_weighted_sum_of_the_score_and_the_adjusted_targets(
    saved, task, fields
):
    reply = ask(saved, task, "neighbors", **fields)
    np.testing.assert_allclose(by_hand(reply), answers(reply), atol=1e-12)
    assert min(reply["score_weight"]) > 0 and min(reply["score_weight"]) < 1
    assert answers(ask(saved, task, **fields)).tolist() == answers(reply).tolist()
    assert (
        answers(ask(saved, task, rows=QUERIES[:1], **fields))[0].tolist()
        == answers(reply)[0].tolist()
    )
    if task != "regression":
        adjusted = np.array([own["adjusted"] for listed in reply["neighbors"] for own in listed])
        assert adjusted.min() >= 0 and answers(reply).min() > 0
        np.testing.assert_allclose(adjusted.sum(axis=1), 1)


@pytest.mark.parametrize("task", ["regression", "classes"])
def test_a_neighbor_is_adjusted_by_the_difference_of_the_scores(saved, task):
    reply = ask(saved, task, "neighbors")
    neighbor, wanted = reply["neighbors"][0][0], np.array(reply["scores"][0])
    own = np.array(saved.ask("/neighbors", model=task, ids=[neighbor["row"]])["scores"][0])
    if task == "regression":
        assert neighbor["adjusted"] == pytest.approx(neighbor["target"] + wanted - own)
        return
    label, rise = reply["classes"].index(neighbor["target"]), np.maximum(wanted - own, 0)
    kept = min(1, wanted[label] / own[label])
    expected = kept * np.eye(3)[label] + (1 - kept) * rise / rise.sum()
    assert neighbor["adjusted"] == pytest.approx(expected)


def test_only_the_proportions_of_row_weights_matter_and_class_weights_come_last(saved):
    small, big = (answers(ask(saved, "regression", row_weights=name)) for name in ("w", "big"))
    np.testing.assert_allclose(small, big)
    weighted = answers(ask(saved, "classes")) * [1, 5, 1]
    found = answers(ask(saved, "classes", class_weights=[{"label": "b", "weight": 5}]))
    np.testing.assert_allclose(found, weighted / weighted.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("task", ["regression", "classes"])
def test_a_query_without_neighbors_gets_no_prediction_and_no_reasons(saved, task):
    reply = ask(saved, task, "reasons", "neighbors", rows=QUERIES[:2], where={"w": 7})
    assert reply["predictions"] == reply["reasons"] == [None, None]


@pytest.mark.parametrize("y", [lambda i: float(i * 7 % 11 + i % 2), lambda i: "ab"[i % 7 < 2]])
def test_hundreds_of_tied_rows_all_vote_in_any_order(client, y):
    rows, found = [{"x": i % 2, "y": y(i)} for i in range(600)], []
    task = "regression" if y(0) == 0 else "classification"
    for name, own in ("forward", rows), ("backward", rows[::-1]):
        client.ask("/datasets", name=name, rows=own, target="y", task=task)
        save(client, name, dataset=name)
        found.append(reply := ask(client, name, "neighbors", rows=[[0], [1]]))
        assert min(reply["unlisted_weight"]) > 0 and len(reply["neighbors"][0]) <= 10
        np.testing.assert_allclose(by_hand(reply), answers(reply))
    np.testing.assert_allclose(*map(answers, found))


def test_the_ten_heaviest_neighbors_are_listed_unless_k_is_sent(saved):
    every = ask(saved, "regression", "neighbors", k=20, row_weights="w")
    reply = ask(saved, "regression", "explanation", row_weights="w")
    assert reply["spec"]["k"] == 20 and reply["predictions"] == every["predictions"]
    for listed, voters in zip(reply["neighbors"], every["neighbors"], strict=True):
        heaviest = sorted(voters, key=lambda own: -own["weight"])[:10]
        assert [own["row"] for own in listed] == [own["row"] for own in voters if own in heaviest]
    np.testing.assert_allclose(by_hand(reply), answers(reply))


def test_appended_rows_of_a_new_class_are_found_and_a_class_may_go(client):
    create(client, "d", rows := learnable_rows(300, 0, "classes"))
    save(client, "m", dataset="d")
    new = [QUERIES[0] | {"signal": 9 + i / 10, "y": "aa"} for i in range(40)]
    client.ask("/datasets/d/rows", rows=new)
    reply = ask(client, "m", "reasons", "neighbors", rows=new[:1] + QUERIES[1:4])
    assert reply["predictions"][0] == "aa" and "aa" not in reply["predictions"][1:]
    np.testing.assert_allclose(by_hand(reply), answers(reply))
    gone = [i for i, row in enumerate(rows) if row["y"] == "a"]
    assert client.delete("/datasets/d/rows", params={"row": gone, "force": True}).is_success
    reply = ask(client, "m")
    assert reply["classes"] == ["aa", "b", "c"] and answers(reply).min() > 0
    np.testing.assert_allclose(answers(reply).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("task", "fields"), [*((task, {}) for task in TASKS), ("binary", {"positive_label": "True"})]
)
def test_reasons_add_up_to_the_answer(saved, task, fields):
    reply = ask(saved, task, "reasons", "neighbors", **fields)
    for i, own in enumerate(reply["reasons"]):
        answer, score = answers(reply)[i], reply["scores"][i]
        if task != "regression":
            assert own["label"] == fields.get("positive_label", reply["predictions"][i])
            answer, score = (x[reply["classes"].index(own["label"])] for x in (answer, score))
        effects = [effect["effect"] for effect in own["effects"]]
        assert own["base"] + sum(effects) + own["other"] == pytest.approx(answer)
        assert own["base"] + sum(effects) == pytest.approx(score, abs=2e-3)
        assert effects == sorted(effects, key=abs, reverse=True)
        for effect in own["effects"]:
            cell = QUERIES[i][effect["column"]]
            assert effect["value"] == (None if effect["column"] == "vector" else cell)
    assert (
        ask(saved, task, "reasons", rows=QUERIES[3:4], **fields)["reasons"] == reply["reasons"][3:4]
    )


def test_reasons_are_the_five_largest_true_effects_also_in_a_file(client):
    x = np.random.default_rng(0).uniform(-1, 1, (600, 7))
    slopes = np.array([0, 8, -6, 1, 4, 3, -2])
    client.ask("/datasets", name="d", X=x.tolist(), y=(50 + x @ slopes).tolist())
    save(client, "m", dataset="d")
    (reasons,) = ask(client, "m", "reasons", rows=[[0.5] * 7])["reasons"]
    assert reasons["base"] == pytest.approx(50, abs=0.7)
    found = {own["column"]: own["effect"] for own in reasons["effects"]}
    assert found == pytest.approx({f"x{j}": slopes[j] / 2 for j in (1, 2, 4, 5, 6)}, abs=0.5)
    response = client.post(
        "/predict/file",
        params={"fields": '{"model": "m", "include": ["reasons"]}'},
        content="x0,x1,x2,x3,x4,x5,x6\n" + ",".join(["0.5"] * 7),
        headers={"content-type": "text/csv", "accept": "text/csv"},
    )
    assert response.is_success, response.text
    (row,) = csv.read_csv(io.BytesIO(response.content)).to_pylist()
    assert (row["reason_1_column"], row["reason_1_value"]) == ("x1", 0.5)
    parts = [
        row["reason_base"],
        *(row[f"reason_{n}_effect"] for n in range(1, 6)),
        row["reason_other"],
    ]
    assert sum(parts) == pytest.approx(row["prediction"])


def test_a_plain_metric_has_no_reasons_and_its_intervals_stop_at_zero(client):
    client.ask(
        "/datasets", name="d", X=[[i] for i in range(40)], y=[i % 2 * 9.5 for i in range(40)]
    )
    fields = {"dataset": "d", "k": 3, "rows": [[7]]}
    assert "learned" in client.refusal("/predict", **fields, include=["reasons"])
    assert client.ask("/predict", **fields, coverage=0.9)["intervals"][0][0] == 0
