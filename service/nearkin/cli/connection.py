"""Connecting to the server, and turning failures into exit codes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from nearkin.cli.terminal import note

if TYPE_CHECKING:
    from nearkin.client import Client

_REFUSED, _UNAVAILABLE = 1, 3


@contextmanager
def connected(url: str | None) -> Iterator["Client"]:
    from nearkin.client import Client, NearkinError, RequestError

    try:
        with Client(url) as client:
            yield client
    except NearkinError as error:
        note(f"Error: {error}", "red")
        if error.code == "unauthorized":
            note("This command takes the key from NEARKIN_API_KEY.")
        raise typer.Exit(_REFUSED if isinstance(error, RequestError) else _UNAVAILABLE) from None
    except BrokenPipeError:  # As from `| head`, which typer ends quietly.
        raise
    except OSError as error:
        note(f"Error: {error}", "red")
        raise typer.Exit(_REFUSED) from None
