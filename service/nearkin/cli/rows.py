"""`nearkin rows`, `nearkin edit` and `nearkin delete`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.datasets import Force, show_dataset
from nearkin.cli.history import IsModel, Name
from nearkin.cli.options import Fields, given
from nearkin.cli.terminal import note, progress_bar, say, show_reply, show_table

Dataset = Annotated[str, Argument(help="The dataset.")]
Numbers = Annotated[list[int] | None, Option("--row", help="A row's number; repeat it.")]
Ids = Annotated[list[str] | None, Option("--id", help="A row's id; repeat it.")]


def _selection(numbers: list[int] | None, ids: list[str] | None, where: str | None) -> Fields:
    return given(row=numbers or None, id=ids or None, where=options.conditions(where))


def rows(
    name: Dataset,
    numbers: Numbers = None,
    ids: Ids = None,
    where: options.Where = None,
    version: Annotated[int | None, Option(help="Read this earlier version.")] = None,
    offset: Annotated[int | None, Option(help="Skip this many rows.")] = None,
    limit: Annotated[int | None, Option(help="The most rows to give.")] = None,
    output: Annotated[Path | None, options.output_option("csv", "parquet", "arrow")] = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Show a page of a dataset's rows, or write all of them to a file."""
    if output and as_json:
        raise BadParameter("Give only one of --output and --json.")
    fields = _selection(numbers, ids, where) | given(version=version, offset=offset, limit=limit)
    with connected(url) as client:
        if output:
            output.write_bytes(client.export(name, output.suffix.lower()[1:], **fields))
            note(f"Wrote the rows to {output}.")
        else:
            show_reply(client.rows(name, **fields), as_json, _show_rows)


def _show_rows(reply: Fields) -> None:
    found = reply["rows"]
    header = ["row", *(found[0]["values"] if found else ())]
    show_table(header, [[row["row"], *row["values"].values()] for row in found])


def edit(
    name: Dataset,
    changes: Annotated[
        list[str],
        Argument(help="JSON objects, each with the id column or `row`, and the new cells."),
    ],
    force: Force = False,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Change some cells of stored rows."""
    edits = [options.json_value(change, "CHANGES") for change in changes]
    with connected(url) as client, progress_bar("Editing") as progress:
        reply = client.patch_rows(name, edits, force=force, progress=progress)
    show_reply(reply, as_json, show_dataset)


def delete(
    name: Name,
    is_model: IsModel = False,
    numbers: Numbers = None,
    ids: Ids = None,
    where: options.Where = None,
    purge: Annotated[
        bool, Option("--purge", help="Erase the rows from every earlier version too.")
    ] = False,
    everything: Annotated[
        bool, Option("--all", help="Delete the dataset itself, with its history.")
    ] = False,
    force: Force = False,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Delete some rows of a dataset, a whole dataset, or a stored model."""
    selection = _selection(numbers, ids, where)
    if bool(selection) + everything + is_model != 1:
        raise BadParameter("Select rows with --row, --id or --where, or give --all or --model.")
    with connected(url) as client:
        if selection:
            with progress_bar("Deleting") as progress:
                own = progress if purge else None
                reply = client.delete_rows(
                    name, force=force, purge=purge, progress=own, **selection
                )
            show_reply(reply, as_json, show_dataset)
            return
        if is_model:
            client.delete_model(name)
        else:
            client.delete_dataset(name, force=force)
    show_reply({}, as_json, lambda _: say(f"Deleted {name}."))
