"""`nearkin call` and `nearkin plot`, which take a route's fields through `--set`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.groups import Source
from nearkin.cli.options import set_fields
from nearkin.cli.terminal import note, progress_bar, show_reply

_PLOT_FORMATS = {".svg": "svg", ".png": "png", ".json": "vega-lite"}


def call(
    route: Annotated[
        Literal["curves", "thresholds", "compare", "bayes-error", "distances"],
        Argument(help="A route that has no command of its own."),
    ],
    source: Source,
    settings: options.Settings = None,
    url: options.Url = None,
) -> None:
    """Call another computing route, and print its reply as JSON."""
    # `distances` is a method that cannot be called without `X`. The server explains its absence.
    fields = {"X": None} if route == "distances" else {}
    fields |= source.fields() | set_fields(settings)
    with connected(url) as client, progress_bar("Computing") as progress:
        reply = getattr(client, route.replace("-", "_"))(progress=progress, **fields)
    show_reply(reply, True, print)


def plot(
    kind: Annotated[str, Argument(help="Such as roc, confusion, segments or abstention.")],
    output: Annotated[Path, options.output_option("svg", "png", "json")],
    source: Source,
    settings: options.Settings = None,
    url: options.Url = None,
) -> None:
    """Draw a chart into a file. A .json file gets its Vega-Lite description."""
    fields = source.fields() | set_fields(settings)
    with connected(url) as client:
        with progress_bar("Drawing") as progress:
            chart = client.plot(
                kind, _PLOT_FORMATS[output.suffix.lower()], progress=progress, **fields
            )
        output.write_bytes(chart)
    note(f"Wrote the chart to {output}.")
