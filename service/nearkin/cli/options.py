"""The flags that several commands share, and the request fields that they make."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from nearkin.client import Client

Fields = dict[str, Any]

# The client's methods would take these for themselves.
_CLIENT_ARGUMENTS = ("name", "rows", "kind", "format", "output", "progress", "if_match", "replace")

Url = Annotated[
    str | None,
    Option(help="The server.", show_default="NEARKIN_URL, else http://127.0.0.1:8000"),
]
Json = Annotated[bool, Option("--json", help="Print the server's reply as JSON.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="FIELD=VALUE", help="Any other field of the route, as JSON or text."),
]

File = Annotated[
    Path,
    Argument(exists=True, dir_okay=False, help="A table, such as CSV, Parquet or xlsx."),
]

Dataset = Annotated[str | None, Argument(help="The training rows. Not needed with --model.")]
Model = Annotated[str | None, Option(help="A stored model, whose fields are the defaults.")]
K = Annotated[
    int | None, Option("-k", "--k", help="How many neighbors vote.", show_default="learned, or 5")
]
Metric = Annotated[
    str | None, Option(help="A distance's name, such as learned, or its JSON object.")
]
Scaling = Annotated[str | None, Option(help="none, standard or minmax.")]
Weighting = Annotated[str | None, Option(help="uniform, distance, triangular or gaussian.")]
DayFirst = Annotated[
    bool | None,
    Option("--day-first/--month-first", help="How to read 3/4/2020, if no date shows it."),
]
Features = Annotated[
    list[str] | None, Option("--feature", help="A column to use; repeat it. All by default.")
]
Where = Annotated[
    str | None, Option(help='Only the rows that match this JSON, as in {"age": {"gte": 18}}.')
]
Texts = Annotated[
    list[str] | None, Option("--text", help="A query for a model of one text column; repeat it.")
]
Rows = Annotated[list[str] | None, Option("--row", help="A query as JSON; repeat it.")]


def given(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def json_or_text(text: str | None) -> Any:
    try:
        return text and json.loads(text)
    except ValueError:
        return text


def request_fields(client: "Client", settings: list[str] | None, **flags: Any) -> Fields:
    """Return the fields of the flags that were given, and of each `--set`."""
    fields = given(**flags)
    if not fields.keys() & {"dataset", "model"}:
        raise typer.BadParameter("Name a dataset, or a stored model with --model.")
    if (text := fields.get("positive_label")) is not None:
        # On a command line, the labels 1 and "1" look alike.
        kind = "dataset" if "dataset" in fields else "model"
        classes = getattr(client, kind)(fields[kind])["classes"] or ()
        fields["positive_label"] = text if text in classes else json_or_text(text)
    return fields | set_fields(settings)


def set_fields(settings: list[str] | None) -> Fields:
    fields = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals or name in _CLIENT_ARGUMENTS:
            raise typer.BadParameter(f"{setting!r} is not a field=value.", param_hint="--set")
        fields[name] = json_or_text(value)
    return fields


def json_value(text: str, flag: str) -> Any:
    if not isinstance(value := json_or_text(text), dict | list):
        raise typer.BadParameter(f"{text!r} is not a JSON object or array.", param_hint=flag)
    return value


def conditions(where: str | None) -> Any:
    value = json_or_text(where)
    if where is not None and not isinstance(value, dict):
        raise typer.BadParameter(f"{where!r} is not a JSON object.", param_hint="--where")
    return value


def typed_rows(texts: list[str] | None, rows: list[str] | None) -> list[Any]:
    """Return the rows of each `--text`, and then of each `--row`."""
    return [*([text] for text in texts or ()), *(json_value(row, "--row") for row in rows or ())]


def check_folder(path: Path | None) -> Path | None:
    """Refuse an output path whose folder does not exist, before any work is done."""
    if path is not None and not path.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {str(path.parent)!r}.")
    return path


def output_option(*formats: str) -> Any:
    """Return the flag `--output`, for a file whose name ends in one of `formats`."""
    endings = f"{', '.join(f'.{format}' for format in formats[:-1])} or .{formats[-1]}"

    def check(path: Path | None) -> Path | None:
        if path is not None and path.suffix.lower()[1:] not in formats:
            raise typer.BadParameter(f"The name must end in {endings}.")
        return check_folder(path)

    return Option("-o", "--output", dir_okay=False, callback=check, help=f"A {endings} file.")
