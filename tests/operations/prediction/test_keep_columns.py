"""Scoring a file, with its own columns kept in the reply."""

import csv
import io

import pytest

PATH, AS_CSV = "/models/sizer/predict?keep_columns=true", {"Accept": "text/csv"}


@pytest.fixture
def sizer(client):
    client.put("/datasets/sizes?target=size&id=code", content="code,cm,size\na,1,S\nb,9,L\n")
    client.put("/models/sizer", json={"dataset": "sizes", "k": 1}).raise_for_status()
    return client


def score(client, content):
    reply = client.post(PATH, content=content, headers=AS_CSV)
    assert reply.status_code == 200, reply.text
    return list(csv.reader(io.StringIO(reply.text)))


def test_the_files_cells_come_first_as_they_were_spelled(sizer):
    assert score(sizer, 'zip,cm,code,note\n007,1.50,x,"a, b"\n010,8,y,=1+1\n') == [
        ["zip", "cm", "code", "note", "prediction", "probability_L", "probability_S"],
        ["007", "1.50", "x", "a, b", "S", "0", "1"],
        ["010", "8", "y", "'=1+1", "L", "1", "0"],
    ]


def test_a_column_named_like_an_added_one_is_not_overwritten(sizer):
    assert score(sizer, "cm,prediction\n2,old\n") == [
        ["cm", "prediction", "new_prediction", "new_probability_L", "new_probability_S"],
        ["2", "old", "S", "0", "1"],
    ]


@pytest.mark.parametrize("sent", [{"content": "cm\n1\n"}, {"json": [[1]], "headers": AS_CSV}])
def test_keeping_columns_needs_a_file_in_and_a_file_out(sizer, sent):
    reply = sizer.post(PATH, **sent)
    assert reply.status_code == 422 and "`keep_columns`" in reply.json()["detail"]
