"""`nearkin audit`."""

from typing import Annotated

from typer import Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.groups import Search, Source
from nearkin.cli.options import Fields, request_fields
from nearkin.cli.terminal import progress_bar, say, show_reply, show_table


def audit(
    source: Source,
    search: Search,
    limit: Annotated[int, Option(help="The most rows to list.")] = 20,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """List the rows whose targets are most likely wrong."""
    flags = source.fields() | search.fields() | {"limit": limit}
    with connected(url) as client, progress_bar("Auditing") as progress:
        reply = client.audit(progress=progress, **request_fields(client, settings, **flags))
    show_reply(reply, as_json, _show)


def _show(reply: Fields) -> None:
    ids = ["id"] if any("id" in row for row in reply["rows"]) else []
    names = ["row", *ids, "actual", "suggested", "score"]
    show_table(names, [[row[name] for name in names] for row in reply["rows"]])
    if reply["n_conflicts"]:
        say(f"{reply['n_conflicts']:,} sets of equal rows differ in their targets; see --json.")
