"""`nearkin neighbors`."""

import re
from typing import Annotated

from typer import BadParameter, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.groups import Search, Source
from nearkin.cli.options import Fields, request_fields
from nearkin.cli.terminal import progress_bar, show_reply, show_table


def neighbors(
    source: Source,
    search: Search,
    texts: options.Texts = None,
    rows: options.Rows = None,
    ids: Annotated[
        list[str] | None,
        Option("--id", help="A stored row's id, or without ids its number; repeat it."),
    ] = None,
    columns: Annotated[
        list[str] | None, Option("--column", help="Show the neighbors' cells in it; repeat it.")
    ] = None,
    radius: Annotated[float | None, Option(help="Keep only the neighbors this near.")] = None,
    where: options.Where = None,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Find the stored rows nearest to texts, to new rows or to stored rows."""
    queries = options.typed_rows(texts, rows)
    if bool(queries) == bool(ids):
        raise BadParameter("Give either --id, or --text or --row.")
    flags = source.fields() | search.fields() | {"columns": columns, "radius": radius}
    flags["ids"] = list(map(_id_or_number, ids)) if ids else None
    flags["where"] = options.conditions(where)
    with connected(url) as client, progress_bar("Searching") as progress:
        fields = request_fields(client, settings, **flags)
        reply = client.neighbors(queries or None, progress=progress, **fields)
    show_reply(reply, as_json, _show)


def _id_or_number(text: str) -> str | int:
    """A row number must be sent as a number. The server reads an id alike in either type."""
    return int(text) if re.fullmatch("0|[1-9][0-9]{0,17}", text) else text


def _show(reply: Fields) -> None:
    found = [(i, neighbor) for i, own in enumerate(reply["neighbors"], 1) for neighbor in own]
    names = ["row", "id", "distance", "target"]
    names = [name for name in names if any(entry.get(name) is not None for _, entry in found)]
    columns = list(found[0][1].get("values", ())) if found else []
    rows = [
        [query, *map(entry.get, names), *(entry["values"][name] for name in columns)]
        for query, entry in found
    ]
    show_table(["query", *names, *columns], rows)
