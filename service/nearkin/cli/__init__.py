"""The `nearkin` command."""

import typer

from nearkin.cli import datasets, evaluate, models, predict, tune
from nearkin.cli.serve import serve

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(datasets.upload)
app.command()(datasets.datasets)
app.command()(evaluate.evaluate)
app.command()(tune.tune)
app.command()(models.save)
app.command()(models.models)
app.command()(predict.predict)


@app.callback()
def _nearkin() -> None:
    """Exact k-nearest-neighbor prediction and evaluation."""


def main() -> None:
    app(prog_name="nearkin")
