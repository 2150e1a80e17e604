"""`nearkin save` and `nearkin models`."""

from typing import Annotated

from typer import Argument, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.groups import Decision, Source, Vote
from nearkin.cli.options import Fields, request_fields
from nearkin.cli.terminal import progress_bar, say, show_reply, show_table, shown


def save(
    name: Annotated[str, Argument(help="The model to create or replace.")],
    source: Source,
    vote: Vote,
    decision: Decision,
    dataset_version: Annotated[
        int | None, Option(help="Pin it to this version of the dataset.")
    ] = None,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Store a model under a name."""
    flags = source.fields() | vote.fields() | decision.fields()
    flags["dataset_version"] = dataset_version
    with connected(url) as client, progress_bar("Saving") as progress:
        fields = request_fields(client, settings, **flags)
        reply = client.save_model(name, progress=progress, **fields)
    show_reply(reply, as_json, lambda _: say(f"Stored {name}: {summary(reply['spec'])}"))


def models(url: options.Url = None, as_json: options.Json = False) -> None:
    """List the stored models."""
    with connected(url) as client:
        reply = client.models()
    rows = [(model["name"], model["dataset"], model["version"]) for model in reply["models"]]
    show_reply(reply, as_json, lambda _: show_table(["model", "dataset", "version"], rows))


def summary(spec: Fields) -> str:
    fields = (f"{name} {shown(spec[name])}" for name in ("k", "metric", "scaling", "weighting"))
    return f"{spec['dataset']} with {', '.join(fields)}"
