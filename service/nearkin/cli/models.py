"""`nearkin save` and `nearkin models`."""

from typing import Annotated

from typer import Argument, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.options import Fields, json_or_text, request_fields
from nearkin.cli.terminal import progress_bar, say, show_reply, show_table, shown


def save(
    name: Annotated[str, Argument(help="The model to create or replace.")],
    dataset: options.Dataset = None,
    model: options.Model = None,
    k: options.K = None,
    metric: options.Metric = None,
    scaling: options.Scaling = None,
    weighting: options.Weighting = None,
    features: options.Features = None,
    positive_label: options.Positive = None,
    threshold: options.Threshold = None,
    max_distance: options.MaxDistance = None,
    min_probability: options.MinProbability = None,
    farthest: options.Farthest = None,
    coverage: options.Coverage = None,
    adaptive: options.Adaptive = None,
    dataset_version: Annotated[
        int | None, Option(help="Pin it to this version of the dataset.")
    ] = None,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Store a model under a name."""
    flags: Fields = {"dataset": dataset, "model": model, "k": k, "metric": json_or_text(metric)}
    flags |= {
        "scaling": scaling,
        "weighting": weighting,
        "features": features,
        "adaptive": adaptive,
    }
    flags |= {"positive_label": positive_label, "threshold": threshold, "coverage": coverage}
    flags["dataset_version"] = dataset_version
    flags["abstain"] = options.abstain(max_distance, min_probability, farthest)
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
