"""`nearkin performance`, `nearkin refit` and `nearkin promote`."""

from typing import Annotated

from typer import Argument, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.options import Fields
from nearkin.cli.terminal import progress_bar, say, show_reply, show_table, shown

Name = Annotated[str, Argument(help="A stored model.")]


def performance(
    name: Name,
    period: Annotated[str | None, Option(help="day, week, month or year, for example.")] = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Show how a stored model has done on the outcomes since it was saved."""
    with connected(url) as client:
        show_reply(client.performance(name, period=period), as_json, _show_performance)


def _show_performance(reply: Fields) -> None:
    say(f"{reply['model']}: {reply['status']}. {reply['reason']}")
    names = ("error_rate", "brier") if reply["classes"] else ("rmse", "mae")
    parts = [("expected", reply["expected"]), ("all", reply)]
    rows = [
        [
            title,
            own["n"],
            *map(own["metrics"].get, names),
            (own.get("coverage") or {}).get("reached"),
        ]
        for title, own in (*parts, *((own["start"], own) for own in reply["periods"]))
        if own
    ]
    show_table(["", "rows", *names, "coverage"], rows)
    if reply["drift"]:
        fields = ["column", "shift", "missing", "expected_missing"]
        show_table(fields, [[*map(own.get, fields)] for own in reply["drift"]])


def refit(name: Name, url: options.Url = None, as_json: options.Json = False) -> None:
    """Learn a stored model again now, and keep the new fit if it is no worse."""
    with connected(url) as client, progress_bar("Learning") as progress:
        reply = client.refit(name, progress=progress)
    show_reply(reply, as_json, _show_decision)


def promote(
    name: Annotated[str, Argument(help="The live model.")],
    candidate: Annotated[str, Argument(help="The stored model that is to replace it.")],
    force: Annotated[bool, Option("--force", help="Promote it even if it is worse.")] = False,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Put a candidate live, unless it is clearly worse."""
    fields = options.set_fields(settings)
    with connected(url) as client, progress_bar("Comparing") as progress:
        reply = client.promote(name, candidate, force=force, progress=progress, **fields)
    show_reply(reply, as_json, _show_decision)


def _show_decision(reply: Fields) -> None:
    decision = reply["decision"]
    say(f"{reply['name']} is at version {reply['version']}. {decision['reason']}")
    if decision["figure"]:
        names = "current", "challenger", "baseline"
        say(f"{decision['figure']}: {', '.join(f'{n} {shown(decision[n])}' for n in names)}")
