import numpy as np
import pyarrow as pa
import pytest

from nearkin.core.ingest import Roles, cells_from_arrays, cells_from_records, infer, to_arrow
from nearkin.errors import InvalidInputError, TooLargeError
from tests.core.ingest.samples import spelled, typed

COUNTS = [str(number % 7) for number in range(20)]


def feature(make, cells, **roles):
    """Return the type, the values and the warning codes of a column."""
    table = make(x=cells, other=["k"] * len(cells), y=["a"] * len(cells))
    schema, block, warnings = infer(table, Roles("y", **roles))
    values = to_arrow(schema, block)["x"].to_pylist()
    return schema.columns[0].type, values, [warning.code for warning in warnings]


def target(make, cells, task=None):
    schema, block, warnings = infer(make(x=["k"] * len(cells), y=cells), Roles("y", task))
    return schema.task, block.others["y"].to_pylist(), [warning.code for warning in warnings]


def alike(actual, expected):
    return repr(actual) == repr(expected)  # Tells 1 from 1.0 and from True.


@pytest.mark.parametrize(
    ("make", "cells", "kind", "values"),
    [
        (spelled, ["1", "2.0", "", "1e2", "+4"], "number", [1, 2, None, 100, 4]),
        (spelled, [*COUNTS, "1.5"], "number", [*map(float, COUNTS), 1.5]),
        (spelled, ["yes", "no"], "category", ["yes", "no"]),
        (spelled, ["TRUE", "false", "?"], "category", [True, False, None]),
        (spelled, ["0x1f", "1_0", "INF"], "category", ["0x1f", "1_0", "INF"]),
        (spelled, ["[1, 2.5]", "", "[3,4]"], "vector", [[1.0, 2.5], None, [3.0, 4.0]]),
        (spelled, ["[ 1.  -2.\n 3e-1]"], "vector", [[1.0, -2.0, 0.3]]),
        (spelled, ["[a]", "[b]"], "category", ["[a]", "[b]"]),
        (typed, [1, 2.5, None], "number", [1.0, 2.5, None]),
        (typed, ["NA", " a ", ""], "category", ["NA", "a", None]),
        (typed, [[1, 2], None], "vector", [[1.0, 2.0], None]),
    ],
)
def test_a_column_is_typed_by_all_its_cells(make, cells, kind, values):
    assert alike(feature(make, cells), (kind, values, []))


@pytest.mark.parametrize(
    ("make", "cells", "kind", "code"),
    [
        (spelled, [f"k{n}" for n in range(51)], "ignore", "ignore_inferred"),
        (spelled, [f"k{n}" for n in range(50)], "category", "id_like"),
        (spelled, [f"k{n}" for n in range(51)] * 2, "category", "id_like"),
        (spelled, [f"k{n}" for n in range(51)] * 6, "category", None),
        (spelled, [f"a b c {n}" for n in range(51)], "text", "text_inferred"),
        (spelled, [f"a b {n}" for n in range(51)], "ignore", "ignore_inferred"),
        (spelled, ["3/4/2020"], "ignore", "ignore_inferred"),
        (spelled, [*COUNTS, "007"], "category", None),
        (spelled, ["", "NA"], "ignore", "ignore_inferred"),
        (typed, [{"a": 1}], "ignore", "ignore_inferred"),
        (spelled, [str(n) for n in range(20)], "number", "id_like"),
        (spelled, [str(n * n) for n in range(20)], "number", None),
        (spelled, [str(2**53 + 1), "1"], "category", None),
        (typed, [2**53 + 1, 1], "category", None),
        (typed, [10**30, 0.5], "number", "rounded_integers"),
        (typed, [2**60, 1], "number", None),
        (typed, ["1", 2.5], "number", None),
        (spelled, ["01", "1"], "category", None),
        (spelled, ["1", "2", "3", "none"], "category", None),
        (spelled, ["1", "2", "-"], "number", "read_as_missing"),
        (spelled, ["North", "north"], "category", "similar_levels"),
        (spelled, ["North", "North."], "category", "similar_levels"),
    ],
)
def test_a_doubtful_column_gets_a_warning(make, cells, kind, code):
    assert feature(make, cells)[::2] == (kind, [code] if code else [])


@pytest.mark.parametrize(
    ("make", "cells", "named"),
    [
        (spelled, [*COUNTS, "abc"], "'abc' at row 20.*`category`"),
        (spelled, ["1", "2,5"], "'2,5' at row 1.*`decimal`"),
        (spelled, ["[1,2]", "[1,2]", "[1]"], "row 2.*2 numbers"),
        (spelled, ["[1,2]", "[1,x]"], "'x' at row 1"),
        (typed, [[1], [1, 2], [3, 4]], "row 0.*2 numbers"),
        (typed, [1, "b", 3], "'b' at row 1.*differs in type"),
        (typed, [1, 2, True], "row 2.*differs in type"),
        (typed, [1, float("nan")], "nan at row 1"),
        (typed, [[1], [float("inf")]], "row 1"),
        (typed, [[1], [10**400]], "row 1"),
    ],
)
def test_an_unclear_column_is_refused_with_a_cell(make, cells, named):
    with pytest.raises(InvalidInputError, match=named):
        feature(make, cells)


@pytest.mark.parametrize(
    ("make", "cells", "role", "values"),
    [
        (spelled, ["007", "1"], "number", [7, 1]),
        (typed, ["1.5", "NA"], "number", [1.5, None]),
        (spelled, ["1", "NA"], "category", [1, None]),
        (spelled, ["1.5", "2"], "category", [1.5, 2.0]),
        (spelled, ["1.10", "1.1"], "category", ["1.10", "1.1"]),
        (typed, [1, "a"], "category", ["1", "a"]),
        (spelled, [" 1.50", "NA", ""], "ignore", [" 1.50", "NA", None]),
        (typed, [2**60 + 1, None], "ignore", [2**60 + 1, None]),
        (spelled, ["12", "NA"], "text", ["12", None]),
    ],
)
def test_a_type_can_be_set(make, cells, role, values):
    assert alike(feature(make, cells, **{role: ("x",)}), (role, values, []))


@pytest.mark.parametrize(
    ("make", "cells", "ids"),
    [
        (spelled, ["9007199254740993", "2"], [2**53 + 1, 2]),
        (spelled, ["1" * 20, "1" * 19 + "2"], ["1" * 20, "1" * 19 + "2"]),
        (spelled, ["01", "1", "NA"], ["01", "1", "NA"]),
        (typed, [1.0, 2], [1, 2]),
    ],
)
def test_ids_keep_every_digit(make, cells, ids):
    assert alike(feature(make, cells, id="x"), ("id", ids, []))


@pytest.mark.parametrize(
    ("cells", "named"),
    [(["a", "b", "a"], "'a' at row 2, and also at row 0"), (["1", ""], "no value at row 1")],
)
def test_ids_are_unique_and_present(cells, named):
    with pytest.raises(InvalidInputError, match=named):
        feature(spelled, cells, id="x")


@pytest.mark.parametrize(
    ("make", "cells", "task", "expected"),
    [
        (spelled, ["01", "1"], None, ("classification", ["01", "1"], [])),
        (spelled, ["yes", "no"], None, ("classification", ["yes", "no"], [])),
        (spelled, ["NA", "EU"], None, ("classification", ["NA", "EU"], ["marker_kept"])),
        (spelled, ["True", "false"], None, ("classification", [True, False], [])),
        (spelled, ["1.5", "NA"], None, ("regression", [1.5, None], ["read_as_missing"])),
        (spelled, ["1", "2"], "regression", ("regression", [1.0, 2.0], [])),
        (spelled, ["1.10", "1.1"], "classification", ("classification", ["1.10", "1.1"], [])),
        (spelled, [*COUNTS, "x"], "classification", ("classification", [*COUNTS, "x"], [])),
        (spelled, [str(2**53 + 1)], "classification", ("classification", [2**53 + 1], [])),
        (typed, [1, 1.0], None, ("classification", [1, 1], ["task_inferred"])),
        (typed, ["1", "2"], None, ("classification", ["1", "2"], [])),
        (typed, list(range(20)), None, ("classification", list(range(20)), ["task_inferred"])),
        (typed, list(range(21)), None, ("regression", [*map(float, range(21))], ["task_inferred"])),
    ],
)
def test_labels_keep_their_type(make, cells, task, expected):
    assert alike(target(make, cells, task), expected)


@pytest.mark.parametrize(
    ("make", "cells", "task", "named"),
    [
        (typed, [1, "1"], None, "differs in type"),
        (typed, [1, True], None, "differs in type"),
        (typed, [1, 1.5], "classification", "1.5 at row 1"),
        (typed, ["a"], "regression", "`task`"),
        (typed, [1, -1e151], None, "row 1.*1e150"),
        (typed, [[1]], None, "a target is"),
        (typed, [None], None, "No row"),
        (spelled, [""], None, "No row"),
        (spelled, [*COUNTS, "x"], None, "'x' at row 20.*`task`"),
    ],
)
def test_a_bad_target_is_refused(make, cells, task, named):
    with pytest.raises(InvalidInputError, match=named):
        target(make, cells, task)


def test_rows_without_a_target_are_kept():
    _, block, warnings = infer(spelled(x=["1", "2", "3"], y=["a", "", "b"]), Roles("y"))
    assert (block.others["y"].to_pylist(), warnings) == (["a", None, "b"], [])
    with pytest.raises(InvalidInputError, match="row 2"):
        infer(spelled(x=["1", "2", "inf"], y=["", "a", "b"]), Roles("y"))


@pytest.mark.parametrize(
    ("roles", "named"),
    [
        (Roles(), "`target` is required.*'x', 'y'"),
        (Roles("z"), "'z'.*'x', 'y'"),
        (Roles("y", text=("z",)), "`text` names 'z'"),
        (Roles("y", id="y"), "both `target` and `id`"),
        (Roles("y", ignore=("x",)), "No column is left"),
    ],
)
def test_bad_roles_are_refused(roles, named):
    with pytest.raises(InvalidInputError, match=named):
        infer(typed(x=[1], y=["a"]), roles)


def test_a_wide_table_gives_few_warnings():
    cells = typed(x=[1], y=["a"], **{f"c{n}": [None] for n in range(500)})
    warnings = infer(cells, Roles("y"))[2]
    assert len(warnings) == 21
    assert "480 more" in warnings[-1].message


def test_arrays_give_what_records_give():
    X = np.random.default_rng(0).normal(size=(5000, 2)).round(2).tolist()
    X = [[*row, position % 3] for position, row in enumerate(X)]
    roles = Roles("y", category=("x2",))
    schema, block, _ = infer(cells_from_arrays(X, ["a"] * 5000), roles)
    records = [{"x0": a, "x1": b, "x2": c, "y": "a"} for a, b, c in X]
    assert schema == infer(cells_from_records(records), roles)[0]
    assert schema.by_name["x2"].dtype == pa.int64()
    assert block.numbers.flags.c_contiguous
    assert to_arrow(schema, block).to_pylist() == records


@pytest.mark.parametrize(
    ("X", "y", "named"),
    [
        ([[1], [2]], [1], "2 rows but y has 1"),
        ([[1], [2, 3]], [1, 2], "Row 1 of X has 2"),
        ([[1], [True]], [1, 2], "differs in type"),
        ([[1], ["b"]], [1, 2], "differs in type"),
        ([[1], [float("nan")]], [1, 2], "nan at row 1"),
        ([[]], [1], "No column is left"),
        ([], [], "no rows"),
    ],
)
def test_bad_arrays_are_refused(X, y, named):
    with pytest.raises(InvalidInputError, match=named):
        infer(cells_from_arrays(X, y), Roles("y"))


def test_rows_that_share_no_keys_are_not_expanded():
    with pytest.raises(TooLargeError):
        cells_from_records([{str(n): 1} for n in range(10_000)])


def test_a_target_in_which_most_labels_occur_once_needs_the_task():
    labels = [f"name {n}" for n in range(60)]
    with pytest.raises(InvalidInputError, match="`task`"):
        target(spelled, labels)
    assert target(spelled, labels, "classification")[1] == labels
