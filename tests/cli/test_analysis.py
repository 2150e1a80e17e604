"""The commands that look for where a model fails."""

from typer.testing import CliRunner

from nearkin.cli import app


def printed(server, line):
    result = CliRunner().invoke(app, [*line.split(), "--url", server])
    assert result.exit_code == 0, result.output
    return result.output


def test_audit_lists_the_most_suspect_row(server):
    assert "83" in printed(server, "audit iris -k 5 --limit 1")


def test_duplicates_and_outliers_list_their_rows(server):
    assert "101, 142" in printed(server, "duplicates iris")
    output = printed(server, "outliers iris --row [51,3.5,1.4,0.2]")
    assert "sepal_length" in output and "51" in output


def test_fill_lists_cells_or_writes_the_table(server, tmp_path):
    command = "fill iris --row [5,3.4,1.5,null]"
    assert "petal_width" in (output := printed(server, command)) and "1 cells" in output
    printed(server, f"{command} -o {tmp_path}/filled.csv")
    assert (tmp_path / "filled.csv").read_text().splitlines()[1].startswith("5,3.4,1.5,0.")


def test_any_column_can_be_the_target(server):
    assert "rmse" in printed(server, "evaluate iris --target petal_width -k 5")


def test_evaluate_shows_segments_and_coverage_in_time(server):
    output = printed(server, "evaluate diabetes --time age --from 50 --by bmi --coverage 0.8")
    assert "segment" in output and "Coverage 0." in output
