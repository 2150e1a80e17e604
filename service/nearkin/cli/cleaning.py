"""`nearkin duplicates`, `nearkin outliers` and `nearkin fill`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.options import Fields, request_fields
from nearkin.cli.terminal import note, progress_bar, say, show_reply, show_table, shown

Dataset = Annotated[str, Argument(help="A dataset.")]
Columns = Annotated[list[str] | None, Option("--column", help="Only this column; repeat it.")]
Rows = Annotated[list[str] | None, Option("--row", help="A row as JSON, not a stored one.")]
Limit = Annotated[int, Option(help="The most to list.")]


def duplicates(
    dataset: Dataset,
    against: Annotated[str | None, Option(help="Match the rows of this dataset.")] = None,
    columns: Columns = None,
    limit: Limit = 20,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """List the groups of rows that are probably one thing entered twice."""
    flags = {"dataset": dataset, "against": against, "columns": columns, "limit": limit}
    with connected(url) as client, progress_bar("Comparing") as progress:
        reply = client.duplicates(progress=progress, **request_fields(client, settings, **flags))
    show_reply(reply, as_json, _show_groups)


def _show_groups(reply: Fields) -> None:
    lines = []
    for group in reply["groups"]:
        cells = (f"{c['column']}: {' | '.join(map(shown, c['values']))}" for c in group["cells"])
        lines.append([", ".join(map(_name, group["rows"])), group["score"], "; ".join(cells)])
    show_table(["rows", "score", "differences"], lines)
    say(f"{len(lines):,} of {reply['n_groups']:,} groups are listed.")


def _name(row: Fields) -> str:
    name = f"{row['row']} ({row['id']})" if "id" in row else str(row["row"])
    return f"{row['dataset']} {name}" if "dataset" in row else name


def outliers(
    dataset: Dataset,
    rows: Rows = None,
    columns: Columns = None,
    limit: Limit = 20,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """List the most unusual rows, with the cells that make them so."""
    flags = {"dataset": dataset, "columns": columns, "limit": limit}
    with connected(url) as client, progress_bar("Checking") as progress:
        sent, fields = options.typed_rows(None, rows), request_fields(client, settings, **flags)
        reply = client.outliers(sent or None, progress=progress, **fields)
    show_reply(reply, as_json, _show_outliers)


def _show_outliers(reply: Fields) -> None:
    names = ["column", "value", "expected"]
    cells = [(row, cell) for row in reply["rows"] for cell in row["cells"]]
    lines = [[_name(row), row["score"], *(cell[name] for name in names)] for row, cell in cells]
    show_table(["row", "score", *names], lines)


def fill(
    dataset: Dataset,
    rows: Rows = None,
    columns: Columns = None,
    into: Annotated[str | None, Option(help="Store the completed table as this dataset.")] = None,
    output: Annotated[Path | None, options.output_option("csv", "parquet", "arrow")] = None,
    limit: Limit = 20,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Fill the missing cells, and list them or write the completed table."""
    flags = {"dataset": dataset, "columns": columns, "into": into, "limit": limit}
    with connected(url) as client:
        sent, fields = options.typed_rows(None, rows), request_fields(client, settings, **flags)
        format = output.suffix.lower()[1:] if output else None
        with progress_bar("Filling") as progress:
            reply = client.fill(sent or None, output=format, progress=progress, **fields)
        if output:
            output.write_bytes(reply["content"])
    if not output:
        return show_reply(reply, as_json, _show_cells)
    for code in reply["warning_codes"]:
        note(f"Warning: {code}; leave out --output to read more.", "yellow")
    return note(f"Wrote the completed table to {output}.")


def _show_cells(reply: Fields) -> None:
    names = ["column", "value", "probability", "interval"]
    show_table(["row", *names], [[_name(own), *map(own.get, names)] for own in reply["cells"]])
    stored = f" and stored as {reply['into']['name']}" if "into" in reply else ""
    say(f"{reply['n_filled']:,} cells were filled{stored}.")
    for own in reply["unfilled"]:
        reason = f"explained by {own['by']}" if "by" in own else own["reason"].replace("_", " ")
        say(f"{own['column']} keeps {own['n']:,} gaps: {reason}.")
