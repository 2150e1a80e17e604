import csv
import io

import pyarrow as pa
import pytest

from nearkin.formats import write_file
from tests.formats.samples import load

TABLE = pa.table(
    {
        "n": [-1, None, 2**53],
        "f": [0.1 + 0.2, -1e-300, None],
        "v": [[1.5, -2.0], None, [None, 1e22]],
        "c": ['say "hi",\nthen go', None, "é"],
        "b": [True, None, False],
        "y": ["a", "b", "a"],
    }
)


def export(tables, format="csv"):
    return b"".join(write_file(tables, format))


@pytest.mark.parametrize("format", ["csv", "parquet", "arrow"])
def test_an_export_reads_back_exactly(format):
    data = export([TABLE[:0], TABLE[:1], TABLE[1:]], format)
    assert load(data, format=format)[1] == TABLE.to_pylist()


def test_formula_like_text_stays_text_and_negative_numbers_stay_numbers():
    risky = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", " =A1"]
    harmless = ["-2", "-1.5e3", "-", "a=b"]
    table = pa.table({"=name": risky + harmless, "n": [-1.5] * 10})
    header, *rows = csv.reader(io.StringIO(export([table]).decode()))
    assert header == ["'=name", "n"]
    assert rows == [[text, "-1.5"] for text in [f"'{text}" for text in risky] + harmless]


@pytest.mark.parametrize("format", ["csv", "parquet", "arrow"])
def test_bytes_flow_before_the_last_table_is_asked_for(format):
    tables = iter([TABLE] * 3)
    assert next(write_file(tables, format))
    assert len(list(tables)) == 2


def test_an_empty_table_keeps_its_header():
    assert export([TABLE[:0]]) == b'"n","f","v","c","b","y"\n'
