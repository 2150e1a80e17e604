"""Reading on several threads, and freeing a file as it is read, change no cell and no error."""

import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from nearkin.core.work import Work
from nearkin.errors import InvalidInputError
from nearkin.formats import delimited
from nearkin.formats.pages import ReadOnce
from nearkin.operations.datasets.upload import Upload
from tests.files import as_file
from tests.formats.samples import ROOMY, load, parquet


@pytest.fixture
def quick():
    with ThreadPoolExecutor(3) as pool:
        yield replace(ROOMY, may_destroy=True, work=Work(pool, 3))


def mixed_table(n_rows):
    random = np.random.default_rng(0)
    columns = {
        "a": pa.array(random.normal(size=n_rows), mask=random.random(n_rows) < 0.1),
        "c": random.choice(["p", "q q", "r"], n_rows),
        "v": pa.FixedSizeListArray.from_arrays(random.random(4 * n_rows, np.float32), 4),
        "y": random.integers(3, size=n_rows),
    }
    return pa.table(columns)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "none", "use_dictionary": False, "data_page_size": 1000},
        {"compression": "zstd", "row_group_size": 1500, "data_page_version": "2.0"},
    ],
)
def test_parquet_is_read_whole_while_its_pages_are_freed(quick, options):
    content = parquet(mixed_table(9000), **options)
    expected, spent = load(content, format="parquet"), bytearray(content)
    assert load(spent, limits=quick, format="parquet") == expected
    if sys.platform == "linux":
        assert spent.count(0) > content.count(0) + mmap.PAGESIZE
    for _ in range(2):  # Immutable bytes may be shared, so they are left alone.
        assert load(content, limits=quick, format="parquet") == expected


def test_a_freed_page_is_never_read_as_zeros():
    size = 5 * mmap.PAGESIZE
    once = ReadOnce(memoryview(bytearray(b"x" * 2 * size)))
    assert once.take(0, size) == once.take(size - 100, 2 * size - 100) == b"x" * size
    with pytest.raises(OSError, match="overlap"):
        once.take(size // 2, size // 2 + 1)


@pytest.mark.parametrize(
    "line", ["", " ", "0.5,p,1\r", '0.5,"two\nlines",1', "n/a,p,1", "0.5,p", "1.5x,p,1"]
)
def test_threads_read_a_late_odd_line_of_csv_as_one_thread_does(quick, monkeypatch, line):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(delimited, "EARLY_NUMBERS_BYTES", 4096)
    lines = as_file(mixed_table(3000).drop_columns("v"), "csv").decode().split("\n")
    text = "\n".join([*lines[:2500], line, *lines[2500:]])

    def outcome(limits):
        try:
            return load(text, limits=limits)
        except InvalidInputError as error:
            assert "line 2501" in str(error)
            return str(error)

    assert outcome(quick) == outcome(ROOMY)


@pytest.mark.parametrize("start", ["", "\ufeff", "\n", "\r\n"])
def test_the_start_of_a_line_is_kept_wherever_csv_is_cut(quick, monkeypatch, start):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    text = "c,y\r\n" + "".join(f"{start}p{i % 7},{i % 2}\r\n" for i in range(500))
    assert load(text, limits=quick) == load(text)


@pytest.mark.parametrize("format", ["csv", "parquet", "arrow"])
@pytest.mark.parametrize("as_form", [False, True])
def test_an_upload_that_frees_its_file_keeps_every_cell(client, format, as_form):
    table = mixed_table(2000).drop_columns("v")
    content = as_file(table, format)
    sent = {"files": {"file": content}} if as_form else {"content": content}
    client.put(f"/datasets/d?target=y&format={format}", **sent).raise_for_status()
    stored = client.get("/datasets/d/rows?limit=2000").json()["rows"]
    assert [row["values"] for row in stored] == table.to_pylist()


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_nothing_keeps_a_file_in_memory_once_it_is_typed(client, monkeypatch, format):
    discard, sizes = Upload.discard, []

    def measured(upload):
        discard(upload)
        sizes.append(len(upload.content))

    monkeypatch.setattr(Upload, "discard", measured)
    monkeypatch.setattr(delimited, "EARLY_NUMBERS_BYTES", 4096)
    client.upload(
        "d", as_file(mixed_table(500).drop_columns("v"), format), target="y", format=format
    )
    assert sizes == [0]
