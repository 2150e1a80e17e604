import datetime
import io
import zipfile

import pytest

from nearkin.core.ingest import Roles
from nearkin.errors import InvalidInputError, TooLargeError
from tests.formats.samples import TIGHT, load, workbook

GRID = [["x", "c", "y"], [0.1234567890123, "p", "NA"], [1e-12, "q", "EU"]]
ROWS = [dict(zip(GRID[0], row, strict=True)) for row in GRID[1:]]


def load_sheet(rows, change=None, **options):
    return load(workbook(rows, change), format="xlsx", **options)


@pytest.mark.parametrize(
    "rows",
    [
        GRID,
        [["Survey"], [], *GRID],
        [[]] * 100 + [[None, *row] for row in GRID],
        [*GRID[:2], [], [" "], GRID[2]],
        [[str(cell) for cell in row] for row in GRID],
    ],
    ids=["clean", "title", "margins", "empty rows", "numbers as text"],
)
def test_a_sheet_as_people_save_it_gives_the_clean_result(rows):
    assert load_sheet(rows)[1] == ROWS


def test_late_text_is_named_with_its_row():
    with pytest.raises(InvalidInputError, match="'oops' at row 1502 of sheet 'Sheet'"):
        load_sheet([["x", "y"], *[[1, "a"]] * 1500, ["oops", "a"]])


def test_decimal_commas_in_text_may_stand_beside_true_numbers():
    rows = load_sheet([["x", "y"], [1.25, "a"], ["2,5", "b"]], decimal=",")[1]
    assert [row["x"] for row in rows] == [1.25, 2.5]


def test_dates_are_dates():
    schema, rows, _ = load_sheet([["x", "day", "y"], [1, datetime.date(2020, 1, 2), "a"]])
    assert rows[0]["day"] == "2020-01-02"
    assert schema.by_name["day"].type == "date"


def test_an_error_cell_is_missing_with_a_warning():
    _, rows, warnings = load_sheet([*GRID, ["#DIV/0!", "p", "EU"]])
    assert (rows[2]["x"], "error_cells" in warnings) == (None, True)


def test_merged_and_hidden_cells_get_a_warning():
    def change(book):
        book.active.merge_cells("B2:B3")
        book.active.row_dimensions[2].hidden = True

    assert {"merged_cells", "hidden_cells"} <= set(load_sheet(GRID, change)[2])


def test_the_first_visible_sheet_is_read_and_the_others_are_named():
    def change(book):
        book.create_sheet("Old", 0).sheet_state = "hidden"
        more = book.create_sheet("More")
        more.append(["x", "y"])
        more.append([1, "a"])

    _, rows, warnings = load_sheet(GRID, change)
    assert rows == ROWS
    assert "'More'" in warnings["other_sheets"]
    assert load_sheet(GRID, change, sheet="more")[1] == [{"x": 1, "y": "a"}]
    with pytest.raises(InvalidInputError, match=r"`sheet`.*'More'"):
        load_sheet(GRID, change, sheet="Less")
    with pytest.raises(InvalidInputError, match="no rows"):
        load_sheet(GRID, change, sheet="Old")


def test_skip_and_header_count_the_rows_of_the_sheet():
    _, rows, _ = load_sheet([[], *GRID], roles=Roles("x2"), skip=2, header=False)
    assert [list(row.values()) for row in rows] == GRID[1:]


def test_one_far_cell_is_refused_but_far_formatting_is_not():
    with pytest.raises(TooLargeError, match="row 1,000,000 and column 5,000"):
        load_sheet(GRID, lambda book: book.active.cell(1_000_000, 5000, 1))

    def format_far(book):
        book.active.cell(1_000_000, 5000).number_format = "0.00"

    assert load_sheet(GRID, format_far)[1] == ROWS


def raw_workbook(rows, strings=""):
    """Return a workbook from the XML of its rows and its shared strings."""
    parts = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst>{strings}</sst>",
    }
    sink = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook([]))) as old, zipfile.ZipFile(sink, "w") as new:
        for name, content in ({n: old.read(n) for n in old.namelist()} | parts).items():
            new.writestr(name, content)
    return sink.getvalue()


def test_a_long_shared_string_is_not_expanded():
    def repeated(text):
        rows = [f'<row><c t="s"><v>{n}</v></c><c t="s"><v>1</v></c></row>' for n in (0, 2)]
        strings = "".join(f"<si><t>{each}</t></si>" for each in ("x", "y", text))
        return raw_workbook(rows[0] + rows[1] * 2000, strings)

    assert load(repeated("short"), limits=TIGHT, format="xlsx")[1][-1] == {"x": "short", "y": "y"}
    with pytest.raises(TooLargeError):
        load(repeated("x" * 30_000), limits=TIGHT, format="xlsx")


def test_a_far_cell_without_an_address_is_refused():
    cell = "<c><v>1</v></c>"
    data = raw_workbook(f'<row>{cell}</row><row r="90000">{"<c/>" * 99}{cell}</row>')
    with pytest.raises(TooLargeError, match="row 90,000 and column 100"):
        load(data, limits=TIGHT, format="xlsx")


def test_another_zip_archive_is_named_as_such():
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr("data.csv", "x,y\n1,a\n")
        archive.writestr("more.csv", "x,y\n1,a\n")
    with pytest.raises(InvalidInputError, match="zip archive holds"):
        load(sink.getvalue(), format="xlsx")


@pytest.mark.parametrize("cover", [[], ["Exported on Monday"], ["Notes", "None"]])
def test_a_cover_sheet_gives_an_error_that_names_the_option(cover):
    def change(book):
        first = book.create_sheet("Cover", 0)
        for line in cover:
            first.append([line])

    with pytest.raises(InvalidInputError, match=r"`sheet`.*'Sheet'"):
        load_sheet(GRID, change)
