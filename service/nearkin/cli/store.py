"""`nearkin store`: commands that work on a store directly, with no server."""

from typing import Annotated

import typer
from typer import Argument

from nearkin.cli.terminal import note, say

app = typer.Typer(no_args_is_help=True, help="Work on a store directly.")


@app.command()
def copy(
    source: Annotated[str, Argument(metavar="FROM", help="The URL of a store, which may be live.")],
    target: Annotated[str, Argument(metavar="TO", help="The URL of an empty store.")],
) -> None:
    """Copy a whole store, between SQLite and PostgreSQL or as a backup, and verify the copy."""
    from nearkin.errors import ServiceError
    from nearkin.store.copy import copy_store

    try:
        copied = copy_store(source, target)
    except ServiceError as error:
        note(f"Error: {error}", "red")
        raise typer.Exit(1) from None
    say(
        f"Copied and verified {copied.n_records:,} records ({copied.n_bytes / 1e6:,.1f} MB) in "
        f"format {copied.format}, up to version {copied.version}."
    )
