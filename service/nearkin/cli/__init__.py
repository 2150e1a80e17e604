"""The `nearkin` command."""

from importlib.metadata import version
from typing import Annotated

import typer

from nearkin.cli import (
    audit,
    call,
    datasets,
    evaluate,
    history,
    keys,
    models,
    neighbors,
    predict,
    rows,
    store,
)
from nearkin.cli.serve import serve

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(datasets.columns)
app.command()(datasets.upload)
app.command()(datasets.retype)
app.command()(datasets.datasets)
app.command()(rows.rows)
app.command()(rows.edit)
app.command()(rows.delete)
app.command()(evaluate.evaluate)
app.command()(evaluate.tune)
app.command()(audit.audit)
app.command()(models.save)
app.command()(models.models)
app.command()(predict.predict)
app.command()(neighbors.neighbors)
app.command()(call.plot)
app.command()(call.call)
app.add_typer(keys.app, name="keys")
app.command()(history.versions)
app.command()(history.restore)
app.add_typer(store.app, name="store")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"nearkin {version('nearkin')}")
        raise typer.Exit


@app.callback()
def _nearkin(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version and exit."),
    ] = False,
) -> None:
    """Exact k-nearest-neighbor prediction and evaluation."""


def main() -> None:
    app(prog_name="nearkin")
