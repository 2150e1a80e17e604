import datetime
import decimal

import numpy as np
import orjson
import pyarrow as pa
import pytest

from nearkin.core.ingest import Roles, conform, infer, to_arrow
from nearkin.errors import InvalidInputError, TooLargeError
from nearkin.formats import FileOptions, read_file, write_file
from tests.formats.samples import ROOMY, TIGHT, arrow, load, parquet

LONG = "x" * 100_000
MANY = 20_000


def table_of(values):
    return pa.table({"x": values, "y": pa.array(np.ones(len(values), bool))})


def runs(value, length):
    return pa.RunEndEncodedArray.from_arrays([length], pa.array([value]))


def repeats(value, length):
    return pa.DictionaryArray.from_arrays(np.zeros(length, np.int32), pa.array([value]))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pa.array([1, None], pa.uint8()), "number", [1, None]),
        (pa.array([0.5, np.nan], pa.float32()), "number", [0.5, None]),
        (pa.array(np.array([0.5, 2], np.float16)), "number", [0.5, 2]),
        (pa.array([decimal.Decimal("0.30"), None]), "number", [0.3, None]),
        (pa.array(["a", None], pa.string_view()), "category", ["a", None]),
        (pa.array(["NA", ""]).dictionary_encode(), "category", ["NA", None]),
        (runs("a", 2), "category", ["a", "a"]),
        (pa.array([[1, 2], None], pa.list_(pa.float32(), 2)), "vector", [[1, 2], None]),
        (pa.array([None, [1, 2]], pa.list_view(pa.int8())), "vector", [None, [1, 2]]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), "vector", [[1, 0], [0, 1]]),
    ],
)
def test_arrow_types_become_plain_columns(values, kind, expected):
    schema, rows, _ = load(arrow(table_of(values)), format="arrow")
    assert (schema.columns[0].type, [row["x"] for row in rows]) == (kind, expected)


@pytest.mark.parametrize(
    ("values", "native"),
    [
        (pa.array([datetime.date(2020, 1, 2), None]), True),
        (pa.array([10**18, None], pa.timestamp("ns", "UTC")), True),
        (pa.array([10**18 + 1, None], pa.timestamp("ns")), False),
        (pa.array([10**12, None], pa.timestamp("s")), False),
        (pa.array([5, None], pa.duration("s")), None),
        (pa.array([5, None], pa.time32("s")), True),
        (pa.array([2**64 - 1, None], pa.uint64()), True),
        (pa.array([decimal.Decimal("0.30"), None]), True),
        (pa.array([b"\xff", None]), False),
        (pa.array([["a"], None], pa.large_list(pa.large_string())), True),
        (pa.array([[1], [1, 2]], pa.large_list(pa.int8())), True),
        (pa.array([{"a": 1}, None]), True),
        (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), False),
        (pa.nulls(2), False),
    ],
)
def test_an_ignored_column_can_be_shown_exported_and_appended_to(values, native):
    data = arrow(table_of([1, 2]).append_column("kept", values))
    cells = read_file(data, FileOptions("arrow"), ROOMY)
    schema, block, _ = infer(cells, Roles("y", ignore=("kept",)))
    table = to_arrow(schema, block)
    assert native is None or block.others["kept"].equals(values) == native
    assert block.others["kept"].null_count == values.null_count
    assert orjson.dumps(table.to_pylist(), default=str)
    assert all(b"".join(write_file([table], format)) for format in ("csv", "parquet", "arrow"))
    assert to_arrow(schema, conform(cells, schema)[0]).equals(table)


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_arrow_streams_and_files_are_read(new, compression):
    data = arrow(table_of(repeats("a", 2)), new, compression=compression)
    assert load(data, format="arrow")[1] == [{"x": "a", "y": True}] * 2


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_strings_are_read_in_any_encoding_and_grouping(encoding):
    table = table_of(["a", None, "b"])
    data = parquet(table, use_dictionary=False, column_encoding={"x": encoding}, row_group_size=2)
    assert load(data, format="parquet")[1] == table.to_pylist()


def views():
    return pa.ListViewArray.from_arrays([0] * MANY, [MANY] * MANY, pa.array([1] * MANY, pa.int8()))


def zeros():
    return table_of(np.zeros(4_000_000))


BOMBS = {
    "parquet runs": lambda: parquet(zeros()),
    "parquet dictionary": lambda: parquet(table_of(repeats(LONG, MANY)), store_schema=False),
    "parquet list": lambda: parquet(
        table_of(pa.ListArray.from_arrays([0, 10**7], np.zeros(10**7, "i1")))
    ),
    "parquet prefixes": lambda: parquet(
        table_of([LONG] * 600), use_dictionary=False, column_encoding={"x": "DELTA_BYTE_ARRAY"}
    ),
    "arrow dictionary": lambda: arrow(table_of(repeats(LONG, MANY))),
    "arrow runs": lambda: arrow(table_of(runs(LONG, MANY))),
    "arrow nulls": lambda: arrow(pa.table({"x": pa.nulls(10**8), "y": runs(1, 10**8)})),
    "arrow views": lambda: arrow(table_of(views())),
    "arrow string views": lambda: arrow(table_of(string_views())),
    "arrow stream": lambda: arrow(zeros(), compression="zstd"),
    "arrow file": lambda: arrow(zeros(), pa.ipc.new_file, compression="lz4"),
}


def string_views():
    one = pa.array([LONG], pa.string_view())
    _, view, text = one.buffers()
    return pa.Array.from_buffers(
        one.type, MANY, [None, pa.py_buffer(view.to_pybytes()[:16] * MANY), text]
    )


@pytest.mark.parametrize("kind", BOMBS)
def test_a_small_file_is_refused_before_it_expands(kind):
    data = BOMBS[kind]()
    assert len(data) < 10**6
    usual = pa.default_memory_pool()
    pa.set_memory_pool(WATCHED[kind])
    try:
        with pytest.raises(TooLargeError):
            read_file(data, FileOptions(kind.split()[0]), TIGHT)
    finally:
        pa.set_memory_pool(usual)
    assert WATCHED[kind].max_memory() < 3 * TIGHT.max_bytes


# A pool has to outlive every buffer that came from it.
WATCHED = {kind: pa.proxy_memory_pool(pa.default_memory_pool()) for kind in BOMBS}


def test_a_repeated_name_or_an_infinity_is_refused():
    with pytest.raises(InvalidInputError, match="named 'x'"):
        load(parquet(table_of([1]).append_column("x", [[2]])), format="parquet")
    with pytest.raises(InvalidInputError, match="'x' has inf at row 1"):
        load(parquet(table_of([[1.0], [np.inf]])), format="parquet")


def test_a_pandas_index_is_no_feature():
    table = table_of([1, 2]).append_column("__index_level_0__", [[5, 9]])
    assert [column.name for column in load(parquet(table), format="parquet")[0].features] == ["x"]


def test_parquet_columns_with_nested_fields_and_dotted_names_stay_apart():
    table = pa.table({"s": [{"a": 1, "b": "p"}], "s.a": [2.5], "y": ["q"]})
    assert load(parquet(table), format="parquet")[1] == table.to_pylist()


@pytest.mark.parametrize("values", [pa.nulls(2, pa.string()), pa.nulls(2, pa.list_(pa.int8()))])
def test_a_column_without_values_is_ignored_and_is_no_target(values):
    data = parquet(table_of(values).append_column("n", [[1, 2]]))
    assert "no values" in load(data, format="parquet")[2]["ignore_inferred"]
    with pytest.raises(InvalidInputError, match="No row has a value"):
        load(data, Roles("x"), format="parquet")


@pytest.mark.parametrize(
    "write",
    [
        lambda table: parquet(table, write_page_checksum=True, compression="none"),
        lambda table: b"".join(write_file([table], "parquet")),
    ],
    ids=["foreign", "export"],
)
def test_a_parquet_page_that_fails_its_checksum_is_refused(write):
    numbers = np.random.default_rng(0).random(50)
    content = bytearray(write(pa.table({"x": numbers, "y": numbers.round()})))
    assert load(bytes(content), format="parquet")[1][7]["x"] == numbers[7]
    content[content.index(numbers[7].tobytes()) + 6] ^= 1
    with pytest.raises(InvalidInputError, match="checksum"):
        load(bytes(content), format="parquet")
