"""The `nearkin` command."""

from importlib.metadata import version
from typing import Annotated

import typer

from nearkin.cli import (
    audit,
    call,
    cleaning,
    datasets,
    evaluate,
    history,
    keys,
    models,
    neighbors,
    predict,
    rows,
    store,
    upkeep,
)
from nearkin.cli.groups import with_groups
from nearkin.cli.serve import serve

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    serve,
    datasets.columns,
    datasets.upload,
    datasets.retype,
    datasets.datasets,
    rows.rows,
    rows.edit,
    rows.delete,
    evaluate.evaluate,
    evaluate.tune,
    audit.audit,
    cleaning.duplicates,
    cleaning.outliers,
    cleaning.fill,
    models.save,
    models.models,
    upkeep.performance,
    upkeep.refit,
    upkeep.promote,
    predict.predict,
    neighbors.neighbors,
    call.plot,
    call.call,
    history.versions,
    history.restore,
):
    app.command()(with_groups(command))
app.add_typer(keys.app, name="keys")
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
