"""`nearkin evaluate` and `nearkin tune`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.groups import Decision, Source, Validation, Vote
from nearkin.cli.models import summary
from nearkin.cli.options import Fields, check_folder, given, json_or_text, request_fields
from nearkin.cli.terminal import note, progress_bar, say, show_reply, show_table, shown

_WIDEST_MATRIX = 12
_MAX_RESULTS = 10


def evaluate(
    source: Source,
    vote: Vote,
    decision: Decision,
    validation: Validation,
    by: Annotated[str | None, Option(help="Add the figures for each value of this column.")] = None,
    report: Annotated[
        Path | None,
        Option(dir_okay=False, callback=check_folder, help="Also write an HTML report."),
    ] = None,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Measure how well a model predicts rows that it has not seen."""
    flags = source.fields() | vote.fields() | decision.fields() | validation.fields() | {"by": by}
    with connected(url) as client:
        fields = request_fields(client, settings, **flags)
        with progress_bar("Evaluating") as progress:
            reply = client.evaluate(progress=progress, **fields)
        show_reply(reply, as_json, _show_evaluation)
        if report:
            from nearkin.cli.report import write_report

            write_report(client, fields, reply, report)
            note(f"Wrote the report to {report}.")


def _show_evaluation(reply: Fields) -> None:
    say(f"{summary(reply['spec'])}, on {reply['n']:,} test rows")
    say(reply["validation_reason"])
    if reply["answered"] < 1:
        say(f"The figures are for the {reply['answered']:.1%} of them that were answered.")
    if reply["positive_label"] is not None:
        say(f"The positive class is {shown(reply['positive_label'])}.")
    kind = "mean" if reply["task"] == "regression" else "majority"
    baseline, intervals = reply["baselines"].get(kind) or {}, reply["intervals"]
    figures = [
        (name, value, _span(intervals.get(name)), baseline.get(name))
        for name, value in reply["metrics"].items()
        if value is not None
    ]
    show_table(["figure", "value", "interval", f"{kind} baseline"], figures)
    if covered := reply.get("coverage"):
        say(
            f"Coverage {shown(covered['reached'])}, at a mean size of {shown(covered['mean_size'])}"
        )
    if reply.get("segments"):
        name = next(
            n
            for n in ("roc_auc", "accuracy", "rmse")
            if n == "rmse" or reply["metrics"].get(n) is not None
        )
        parts = [
            (own["value"], own["n"], own["metrics"].get(name), _span(own["intervals"].get(name)))
            for own in reply["segments"]
        ]
        show_table(["segment", "rows", name, "interval"], parts)
    if reply["per_class"]:
        names = ["support", "precision", "recall", "f1"]
        rows = [[c["label"], *(c[name] for name in names)] for c in reply["per_class"]]
        show_table(["class", *names], rows)
        classes, matrix = reply["classes"], reply["confusion"]["matrix"]
        if matrix and len(classes) <= _WIDEST_MATRIX:
            rows = [[label, *counts] for label, counts in zip(classes, matrix, strict=True)]
            show_table(["actual \\ predicted", *classes], rows)


def _span(interval: list[float] | None) -> str:
    return " to ".join(map(shown, interval or ()))


def _axis(what: str, *names: str) -> Any:
    return Option(*names, help=f"{what} to try; repeat it.", rich_help_panel="Grid")


def tune(
    source: Source,
    *,
    k: Annotated[list[int] | None, _axis("A number of neighbors", "-k", "--k")] = None,
    metric: Annotated[list[str] | None, _axis("A distance")] = None,
    scaling: Annotated[list[str] | None, _axis("A scaling")] = None,
    weighting: Annotated[list[str] | None, _axis("A weighting")] = None,
    objective: Annotated[
        str | None, Option(help="The figure to make best.", show_default="accuracy or rmse")
    ] = None,
    features: options.Features = None,
    decision: Decision,
    validation: Validation,
    save: Annotated[str | None, Option(help="Store the best model under this name.")] = None,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Find the best k, metric, scaling and weighting."""
    metrics = metric and [json_or_text(text) for text in metric]
    flags = source.fields() | decision.fields() | validation.fields()
    flags |= {"features": features, "objective": objective}
    flags["grid"] = given(k=k, metric=metrics, scaling=scaling, weighting=weighting)
    with connected(url) as client:
        fields = request_fields(client, settings, **flags)
        with progress_bar("Tuning") as progress:
            reply = client.tune(progress=progress, **fields)
        show_reply(reply, as_json, _show_tuning)
        if save is not None:
            with progress_bar("Saving") as progress:
                client.save_model(save, progress=progress, **reply["best"])
            note(f"Stored the best model as {save}.")


def _show_tuning(reply: Fields) -> None:
    axes, objective = ["k", "metric", "scaling", "weighting"], reply["objective"]
    shares = ["answered"] if "answered" in reply["results"][0] else []
    cells = [cell for cell in reply["results"] if cell["score"] is not None]
    # Sort by the gap to the best score, which works whether higher or lower is better.
    cells.sort(key=lambda cell: abs(cell["score"] - reply["score"]))
    rows = [[cell[name] for name in (*axes, "score", *shares)] for cell in cells[:_MAX_RESULTS]]
    say(f"The best {len(rows)} of {len(reply['results']):,} cells, on {reply['n']:,} test rows")
    show_table([*axes, objective, *shares], rows)
    say(f"Best: {summary(reply['spec'])}")
    say(
        f"{objective} {shown(reply['score'])}; expect {shown(reply['corrected_score'])} on new rows"
    )
