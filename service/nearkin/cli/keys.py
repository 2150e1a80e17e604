"""`nearkin keys`: the commands that edit a keys file. They need no server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from nearkin.cli import options
from nearkin.cli.terminal import note, show_reply, show_table
from nearkin.errors import ConflictError, NotFoundError, ServiceError, quote

app = typer.Typer(no_args_is_help=True, help="Make, list and remove named keys.")

File = Annotated[
    Path,
    typer.Option("--file", envvar="NEARKIN_KEYS_FILE", dir_okay=False, help="The keys file."),
]


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (ServiceError, OSError) as error:
        note(f"Error: {error}", "red")
        raise typer.Exit(1) from None


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="The name that logs and history will show.")],
    file: File,
    scope: Annotated[
        Literal["predict", "read", "write"], typer.Option(help="What the key may do.")
    ],
    patterns: Annotated[
        list[str] | None,
        typer.Option(
            "--pattern",
            help="Reach only datasets and models named like this: 'shop-*'. Repeatable.",
        ),
    ] = None,
) -> None:
    """Make a key and print it. Only its hash is stored, so it cannot be shown again."""
    from nearkin.store.keys import editing, new_key

    with _reporting():
        key, entry = new_key(name, scope, patterns or None)
        with editing(file) as keys:
            if name in keys:
                raise ConflictError(f"There is a key {name!r}; remove it, or choose another name.")
            keys[name] = entry
    print(key)
    note(f"Added {name} to {file}. Keep the key now, since it cannot be shown again.")


@app.command("list")
def list_keys(file: File, as_json: options.Json = False) -> None:
    """List the keys' names, scopes and patterns."""
    from nearkin.store.keys import parse_keys, read_content

    with _reporting():
        keys = parse_keys(read_content(file), file).values()
    reply = {"keys": [key.model_dump(exclude={"sha256"}) for key in keys]}
    rows = [(key.name, key.scope, " ".join(key.patterns or "*")) for key in keys]
    show_reply(reply, as_json, lambda _: show_table(["key", "scope", "patterns"], rows))


@app.command()
def remove(name: Annotated[str, typer.Argument(help="The key to revoke.")], file: File) -> None:
    """Revoke a key. Servers that read the file refuse it within a second."""
    from nearkin.store.keys import editing

    with _reporting(), editing(file) as keys:
        if keys.pop(name, None) is None:
            raise NotFoundError(f"There is no key {quote(name)}; `nearkin keys list` shows them.")
    note(f"Removed {name} from {file}.")
