import random

import pytest

from nearkin.core.ingest import Roles
from nearkin.errors import InvalidInputError, TooLargeError
from nearkin.formats import MEDIA_TYPES, choose_format
from tests.formats.samples import TIGHT, in_every_format, load

RECORDS = [
    {"id": 7, "n": 1, "f": 0.123456789012345, "c": "é", "b": True, "k": 3, "v": [1.5, 2], "y": 1},
    {"id": 8, "n": None, "f": 1e-12, "c": None, "b": None, "k": None, "v": None, "y": 0},
    {"id": 9, "n": -3, "f": 2.0, "c": "01", "b": False, "k": 4, "v": [None, 4], "y": 1},
]
ROLES = Roles("y", id="id", category=("k",))
FILES = in_every_format(RECORDS)


@pytest.mark.parametrize("format", FILES)
def test_the_same_table_gives_the_same_dataset_in_every_format(format):
    schema, rows, warnings = load(FILES[format], ROLES, format=format)
    assert rows == RECORDS
    assert (schema, rows, warnings) == load(FILES["json"], ROLES, format="json")


@pytest.mark.parametrize("kind", [bytearray, memoryview])
@pytest.mark.parametrize("format", FILES)
def test_any_buffer_is_read(format, kind):
    assert load(kind(FILES[format]), ROLES, format=format)[1] == RECORDS


@pytest.mark.parametrize(
    ("actual", "claimed"), [(a, b) for a in FILES for b in MEDIA_TYPES if a != b]
)
def test_a_file_in_another_format_names_the_option(actual, claimed):
    with pytest.raises(InvalidInputError, match="`format`"):
        load(FILES[actual], format=claimed)


@pytest.mark.parametrize("format", FILES)
def test_a_damaged_file_gives_only_the_service_errors(format):
    rng, refused = random.Random(0), 0
    for _ in range(100):
        data = bytearray(FILES[format])
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            load(data[: rng.choice([None, rng.randrange(len(data))])], ROLES, TIGHT, format=format)
        except (InvalidInputError, TooLargeError):
            refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("media_type", "file_name", "format"),
    [
        (None, None, "csv"),
        ("application/x-www-form-urlencoded", None, "csv"),
        ("Application/JSON; charset=utf-8", None, "json"),
        ("application/octet-stream", "DATA.PARQUET", "parquet"),
        ("application/json", "rows.jsonl", "jsonl"),
        ("application/vnd.ms-excel", "data.csv", "csv"),
        (MEDIA_TYPES["xlsx"], "upload", "xlsx"),
    ],
)
def test_the_format_follows_the_name_and_the_media_type(media_type, file_name, format):
    assert choose_format(media_type, file_name) == format


@pytest.mark.parametrize(
    ("format", "text", "named"),
    [
        ("jsonl", '{"x": 1, "y": 1}\n\n{"x": Infinity, "y": 1}', "'x' has inf at line 3"),
        ("jsonl", '{"x": 1, "y": 1}\n{"x": 1,', "line 2"),
        ("jsonl", '{"x": 1, "y": 1}\n[1, 2]', "line 2 is no JSON object"),
        ("json", '[{"x": 1e999, "y": 1}]', "'x' has inf at row 0"),
        ("json", '[{"x": "\\ud800", "y": 1}]', "valid Unicode"),
        ("json", '[{"\\ud800": 1, "y": 1}]', "not valid text"),
        ("json", '[{"x": 1, "x": 2, "y": 1}]', "'x' twice"),
        ("json", '[{"x": ' + "9" * 400 + ', "y": 1}]', "finite"),
        ("json", '[{"x": ' + "9" * 5000 + ', "y": 1}]', "digits"),
        ("json", "[" * 100_000, "nested"),
        ("json", '{"x": [1], "y": [1, 2]}', "records"),
        ("json", "[]", "no rows"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_json_is_refused_with_its_place(format, text, named):
    with pytest.raises(InvalidInputError, match=named):
        load(text, format=format)


def test_json_may_have_an_array_for_each_column_and_nan_for_a_missing_cell():
    assert load('{"x": [NaN, 2], "y": ["a", "b"]}')[1] == [
        {"x": None, "y": "a"},
        {"x": 2, "y": "b"},
    ]


def test_json_rows_may_be_wrapped_and_keep_long_ids():
    text = '{"rows": [{"k": 12345678901234567890123, "x": 1, "y": "a"}]}'
    assert load(text, Roles("y", id="k"), format="json")[1][0]["k"] == "12345678901234567890123"


@pytest.mark.parametrize(
    ("name", "target", "n_rows", "counts", "codes"),
    [
        (
            "penguins_raw",
            "Species",
            344,
            {"number": 7, "category": 8, "date": 1},
            "id_like",
        ),
        ("german_credit", "risk", 1000, {"number": 7, "category": 13}, ""),
        ("sms_spam", "label", 5574, {"text": 1}, "text_inferred"),
        ("wdbc", "diagnosis", 569, {"number": 30, "category": 1, "ignore": 1}, "ignore_inferred"),
    ],
)
def test_public_files_load_untouched(reference_data, name, target, n_rows, counts, codes):
    schema, rows, warnings = load((reference_data / f"{name}.csv").read_bytes(), Roles(target))
    types = [column.type for column in schema.columns if column.type != "target"]
    assert {kind: types.count(kind) for kind in types} == counts
    assert (len(rows), schema.task, list(warnings)) == (n_rows, "classification", codes.split())
