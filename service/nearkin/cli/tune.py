"""`nearkin tune`."""

from typing import Annotated, Any

from typer import Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.models import summary
from nearkin.cli.options import Fields, given, json_or_text, request_fields, validation
from nearkin.cli.terminal import note, progress_bar, say, show_reply, show_table, shown

_MOST_CELLS = 10


def _axis(what: str, *names: str) -> Any:
    return Option(*names, help=f"{what} to try; repeat it.", rich_help_panel="Grid")


def tune(
    dataset: options.Dataset = None,
    model: options.Model = None,
    k: Annotated[list[int] | None, _axis("A number of neighbors", "-k", "--k")] = None,
    metric: Annotated[list[str] | None, _axis("A distance")] = None,
    scaling: Annotated[list[str] | None, _axis("A scaling")] = None,
    weighting: Annotated[list[str] | None, _axis("A weighting")] = None,
    objective: Annotated[
        str | None, Option(help="The figure to make best.", show_default="accuracy or rmse")
    ] = None,
    features: options.Features = None,
    positive_label: options.Positive = None,
    threshold: options.Threshold = None,
    folds: options.Folds = None,
    holdout: options.Holdout = None,
    test: options.Test = None,
    group: options.Group = None,
    seed: options.Seed = None,
    save: Annotated[str | None, Option(help="Store the best model under this name.")] = None,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Find the best k, metric, scaling and weighting."""
    metrics = metric and [json_or_text(text) for text in metric]
    flags: Fields = {"dataset": dataset, "model": model, "features": features}
    flags |= {"objective": objective, "positive_label": positive_label, "threshold": threshold}
    flags["grid"] = given(k=k, metric=metrics, scaling=scaling, weighting=weighting)
    flags["validation"] = validation(folds, holdout, test, group, seed)
    with connected(url) as client:
        fields = request_fields(client, settings, **flags)
        with progress_bar("Tuning") as progress:
            reply = client.tune(progress=progress, **fields)
        show_reply(reply, as_json, _show)
        if save is not None:
            client.save_model(save, **reply["best"])
            note(f"Stored the best model as {save}.")


def _show(reply: Fields) -> None:
    axes, objective = ["k", "metric", "scaling", "weighting"], reply["objective"]
    cells = [cell for cell in reply["results"] if cell["score"] is not None]
    # By the gap to the best score, which serves whether high or low is good.
    cells.sort(key=lambda cell: abs(cell["score"] - reply["score"]))
    rows = [[cell[name] for name in (*axes, "score")] for cell in cells[:_MOST_CELLS]]
    say(f"The best {len(rows)} of {len(reply['results']):,} cells, on {reply['n']:,} test rows")
    show_table([*axes, objective], rows)
    say(f"Best: {summary(reply['spec'])}")
    say(
        f"{objective} {shown(reply['score'])}; expect {shown(reply['corrected_score'])} on new rows"
    )
