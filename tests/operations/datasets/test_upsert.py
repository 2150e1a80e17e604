"""A row with a known id keeps every cell that it does not send."""

import json

import pyarrow as pa
import pytest

from nearkin import Client
from nearkin.operations.datasets import write
from tests.formats.samples import parquet

FIRST = {"k": 1, "n": 1.5, "v": [1, 2], "c": "red", "t": "a b", "d": "2020-01-31", "i": "z", "y": 4}
ROWS = [FIRST, FIRST | {"k": 2, "y": 5}]
PATH = "/datasets/d/rows"


@pytest.fixture(params=["classification", "regression"])
def client(client, request):
    types = {"category": ["c"], "text": ["t"], "date": ["d"], "ignore": ["i"]}
    client.ask("/datasets", name="d", rows=ROWS, target="y", id="k", task=request.param, **types)
    return client


def stored(client):
    return [row["values"] for row in client.get(PATH).json()["rows"]]


SENDERS = {
    "body": lambda client, rows: client.ask(PATH, rows=rows),
    "client": lambda client, rows: Client(http=client).append("d", rows),
    "jsonl": lambda client, rows: Client(http=client).append(
        "d", "\n".join(map(json.dumps, rows)).encode(), format="jsonl"
    ),
    "parquet": lambda client, rows: Client(http=client).append(
        "d", parquet(pa.Table.from_pylist(rows)), format="parquet"
    ),
}


@pytest.mark.parametrize("send", SENDERS.values(), ids=SENDERS)
def test_one_cell_of_any_column_is_changed_or_emptied_alone(client, send):
    expected = dict(FIRST)
    changes = {"n": 7, "v": [3, 4], "c": "blue", "t": "c d", "d": "2021-02-03", "i": "w", "y": 5}
    for name, cell in (*changes.items(), *dict.fromkeys(changes).items()):
        send(client, [{"k": 1, name: cell}])
        expected[name] = 5 if name == "y" else cell
        assert stored(client) == [expected, ROWS[1]]


@pytest.mark.parametrize("how", ["body", "client", "jsonl"])
def test_each_json_row_has_its_own_cells(client, how):
    new = FIRST | {"k": 3}
    rows = [
        new | {"k": 9, "y": None},
        {"k": 2, "n": None, "i": "new"},
        new,
        {"k": 1, "c": None, "y": 5},
    ]
    assert SENDERS[how](client, rows)["n_unlabelled"] == 1
    assert stored(client) == [FIRST | rows[3], ROWS[1] | rows[1], rows[0], new]


def test_an_empty_cell_of_a_file_empties_any_cell_but_the_target(client):
    reply = client.post(PATH, content="k,n,y\n2,,\n1,8,5\n").json()
    assert reply["n_unlabelled"] == 0
    assert stored(client) == [FIRST | {"n": 8, "y": 5}, ROWS[1] | {"n": None}]


def test_a_new_id_needs_every_column(client):
    reply = client.post(PATH, content="k,n,y\n1,8,5\n7,8,5\n")
    assert (reply.status_code, stored(client)) == (422, ROWS)
    assert "line 3, which is a new id, and the rows lack 'v', 'c'" in reply.json()["detail"]


def test_a_row_that_is_deleted_meanwhile_does_not_come_back_in_part(client, monkeypatch):
    def delete_first(*arguments):
        monkeypatch.undo()
        client.delete(f"{PATH}?id=1").raise_for_status()
        return write.embed_rows(*arguments)

    monkeypatch.setattr(write, "embed_rows", delete_first)
    assert "new id" in client.refusal(PATH, rows=[{"k": 1, "n": 3}])
    assert stored(client) == ROWS[1:]
