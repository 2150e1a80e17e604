"""Public datasets, uploaded untouched to a real server, give their known figures."""

import httpx
import pytest


@pytest.fixture
def evaluate(server, reference_data):
    with httpx.Client(base_url=server, timeout=300, trust_env=False) as http:

        def upload(name, **options):
            content = (reference_data / f"{name}.csv").read_bytes()
            return (
                http.put(f"/datasets/{name}", content=content, params=options)
                .raise_for_status()
                .json()
            )

        def run(dataset, **fields):
            body = {"dataset": dataset, "validation": "leave_one_out", **fields}
            return http.post("/evaluate", json=body).raise_for_status().json()

        yield upload, run


@pytest.mark.slow
def test_optdigits(evaluate):
    upload, run = evaluate
    upload("optdigits_train", target="digit")
    upload("optdigits_test", target="digit")
    fields = {"ties": "first", "validation": {"type": "dataset", "name": "optdigits_test"}}
    matrices = [run("optdigits_train", k=k, **fields)["confusion"]["matrix"] for k in range(1, 12)]
    correct = [sum(row[i] for i, row in enumerate(matrix)) for matrix in matrices]
    assert correct == [1761, 1750, 1758, 1754, 1759, 1757, 1755, 1755, 1756, 1753, 1759]


@pytest.mark.parametrize(
    ("k", "cells"), [(5, [61, 0, 2, 37]), (11, [61, 0, 3, 36]), (21, [61, 0, 2, 37])]
)
def test_wdbc(evaluate, k, cells):
    upload, run = evaluate
    upload("wdbc", target="diagnosis", id="id")
    validation = {"type": "column", "column": "split", "test": "test"}
    reply = run(
        "wdbc", k=k, scaling="minmax", ties="first", positive_label="M", validation=validation
    )
    assert [reply["confusion"][cell] for cell in ("tn", "fp", "fn", "tp")] == cells


def test_penguins(evaluate):
    upload, run = evaluate
    columns = upload("penguins_raw", target="Species", ignore="Individual ID")["columns"]
    assert [c["name"] for c in columns if c["type"] == "date"] == ["Date Egg"]
    assert round(run("penguins_raw", scaling="standard")["metrics"]["accuracy"], 3) == 0.997
    assert round(run("penguins_raw", metric="euclidean")["metrics"]["accuracy"], 3) == 0.735


def test_german_credit(evaluate):
    upload, run = evaluate
    upload("german_credit", target="risk")
    replies = [run("german_credit", scaling=s, positive_label="bad") for s in ("none", "standard")]
    assert [round(reply["metrics"]["roc_auc"], 3) for reply in replies] == [0.568, 0.715]


def test_sms_spam(evaluate):
    upload, run = evaluate
    description = upload("sms_spam", target="label")
    assert description["n_rows"] == 5574
    assert any(w["message"].startswith("403 rows repeat") for w in description["warnings"])
    metrics = run("sms_spam", metric="cosine", positive_label="spam")["metrics"]
    assert (round(metrics["accuracy"], 3), round(metrics["roc_auc"], 3)) == (0.982, 0.982)
