import numpy as np
import pyarrow as pa
import pytest

from nearkin.core.ingest import Roles, conform, conform_queries, infer, to_arrow, widen
from nearkin.errors import InvalidInputError
from tests.core.ingest.samples import spelled, typed

ROW = {"id": 1, "n": 2, "v": [1, 2], "k": 3, "c": "a", "b": True, "t": "hi", "note": 5, "y": "a"}
TEXT = {name: str(cell) for name, cell in ROW.items()}
SCHEMA, BLOCK, _ = infer(
    typed(**{name: [cell] for name, cell in ROW.items()}),
    Roles("y", id="id", category=("k",), text=("t",), ignore=("note",)),
)


def append(make, without=None, **changes):
    row = (ROW if make is typed else TEXT) | changes
    block, _ = conform(make(**{n: [cell] for n, cell in row.items() if n != without}), SCHEMA)
    return to_arrow(SCHEMA, block)


@pytest.mark.parametrize("make", [typed, spelled])
def test_appended_rows_take_the_types_of_the_dataset(make):
    assert append(make).equals(to_arrow(SCHEMA, BLOCK))


def test_text_is_not_typed_again():
    [row] = append(spelled, c="1", t="true", y="2", n="007").to_pylist()
    assert (row["c"], row["t"], row["y"], row["n"]) == ("1", "true", "2", 7)


@pytest.mark.parametrize(("make", "cell"), [(typed, None), (spelled, ""), (spelled, "NA")])
def test_any_feature_may_be_missing(make, cell):
    table = append(make, without="note", **dict.fromkeys("nvkcbt", cell))
    assert table.schema == append(make).schema
    assert table.to_pylist() == [dict.fromkeys(ROW) | {"id": 1, "y": "a"}]


def test_names_match_in_another_case_unless_that_is_ambiguous():
    assert append(typed, without="n", **{" N ": 9})["n"].to_pylist() == [9]
    with pytest.raises(InvalidInputError, match="Both 'n' and 'N'"):
        append(typed, N=9)
    schema = infer(typed(ab=[1], AB=[2], y=["a"]), Roles("y"))[0]
    assert conform(typed(AB=[4], ab=[3], y=["a"]), schema)[0].numbers.tolist() == [[3, 4]]
    with pytest.raises(InvalidInputError, match="'Ab'"):
        conform(typed(Ab=[4], ab=[3], y=["a"]), schema)


@pytest.mark.parametrize(
    ("make", "changes", "named"),
    [
        *[(typed, {"without": name}, f"lack '{name}'") for name in ("id", "n")],
        (typed, {"extra": 1}, "'extra'"),
        (typed, {"n": "two"}, "'n' has 'two'"),
        (typed, {"n": True}, "'n' has True"),
        (typed, {"v": [1]}, "2 numbers"),
        (typed, {"v": 1}, "no list"),
        (typed, {"v": [None]}, "2 numbers"),
        (typed, {"k": 1.5}, "integers"),
        (typed, {"c": [1]}, "one value"),
        (typed, {"b": 1}, "true and false"),
        (typed, {"y": 1}, "labels are strings"),
        (typed, {"id": None}, "needs a key"),
        (typed, {"note": 1.5}, "'note' has 1.5"),
        (spelled, {"note": "x"}, "'note' has 'x'"),
        (spelled, {"n": "2,5"}, "`decimal`"),
        (spelled, {"id": "01"}, "leading zero"),
        (spelled, {"b": "yes"}, "true and false"),
    ],
)
def test_a_row_that_does_not_fit_is_refused(make, changes, named):
    with pytest.raises(InvalidInputError, match=named):
        append(make, **changes)


def test_a_fraction_appended_to_whole_numbers_is_kept():
    block, _ = conform(typed(**{name: [cell] for name, cell in (ROW | {"n": 2.5}).items()}), SCHEMA)
    assert to_arrow(SCHEMA, block)["n"].to_pylist() == [2.5]
    wide = widen(SCHEMA, block)
    assert to_arrow(wide, BLOCK).schema == to_arrow(wide, block).schema
    assert to_arrow(SCHEMA, BLOCK)["n"].type == pa.int64()
    assert widen(SCHEMA, BLOCK) is SCHEMA


def test_queries_need_only_their_features_and_keep_every_row():
    cells = spelled(N=["1", ""], k=["3", "new"], id=["7", "7"], v=["junk", ""], y=["", ""])
    block, _ = conform_queries(cells, SCHEMA, ["n", "k"])
    np.testing.assert_array_equal(block.numbers, [[1, np.nan, np.nan], [np.nan] * 3])
    others = {name: values.to_pylist() for name, values in block.others.items()}
    assert others == {"id": [7, 7], "k": ["3", "new"]}


@pytest.mark.parametrize(("cells", "named"), [(typed(k=[1]), "lack 'n'"), (typed(m=[1]), "'m'")])
def test_queries_with_an_absent_or_misspelled_column_are_refused(cells, named):
    with pytest.raises(InvalidInputError, match=named):
        conform_queries(cells, SCHEMA, ["n"])


def test_one_odd_query_does_not_change_how_the_others_match():
    cells = spelled(k=["3.0", "03", "2.5", "new"], b=["TRUE", "false", "", "maybe"])
    others = conform_queries(cells, SCHEMA, ["k", "b"])[0].others
    assert others["k"].to_pylist() == ["3", "03", "2.5", "new"]
    assert others["b"].to_pylist() == ["true", "false", None, "maybe"]
