"""`include: ["flags"]` names each row's missing, unseen and far cells."""

import pytest

HEADER = "size,kind,day,note"
USUAL = {"size": 3, "kind": "k1", "day": "2020-01-05", "note": "call me"}


@pytest.fixture
def stored(client):
    lines = [f"{i},k{i % 3},2020-01-{i + 1:02},call {i},{'ab'[i > 14]}" for i in range(30)]
    client.upload("d", "\n".join([f"{HEADER},y", *lines]), target="y", text="note", date="day")
    return client


@pytest.mark.parametrize("metric", ["learned", "euclidean"])
def test_each_odd_cell_is_flagged_in_its_own_row(stored, metric):
    rows = [USUAL, dict.fromkeys(USUAL), USUAL | {"size": 900, "kind": "new"}]
    fields = {"dataset": "d", "metric": metric, "features": list(USUAL), "include": ["flags"]}
    assert stored.ask("/predict", **fields, rows=rows)["flags"] == [
        {},
        {"missing": list(USUAL)},
        {"out_of_range": ["size"], "unseen": ["kind"]},
    ]
    assert stored.ask("/predict", **fields, ids=[0])["flags"] == [{}]


def test_a_file_gets_a_column_of_flags_and_their_counts(stored):
    stored.put("/models/m", json={"dataset": "d", "k": 1, "features": ["size", "kind"]})
    content, headers = "size,kind\n1,k1\n,new\n,k2\n", {"accept": "text/csv"}
    reply = stored.post("/models/m/predict?include=flags", content=content, headers=headers)
    flags = [line.partition(",")[2].strip('"') for line in reply.text.splitlines()]
    assert flags == ["flags", "", "missing: size; unseen: kind", "missing: size"]
    assert reply.headers["nearkin-flagged-rows"] == "missing=2, unseen=1"
