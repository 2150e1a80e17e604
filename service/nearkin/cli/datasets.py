"""`nearkin columns`, `nearkin upload`, `nearkin retype` and `nearkin datasets`."""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.groups import Group, Reading
from nearkin.cli.options import Fields
from nearkin.cli.terminal import progress_bar, say, show_reply, show_table, shown

_MAX_CLASSES = 20

Columns = list[str] | None
Force = Annotated[
    bool, Option("--force", help="Even if it harms a stored model, or erases more than its rows.")
]


@dataclass
class Types(Group):
    target: Annotated[str | None, Option(help="The column to predict.")] = None
    task: Annotated[str | None, Option(help="classification, regression or none.")] = None
    id: Annotated[str | None, Option(help="A column of unique keys.")] = None
    ignore: Annotated[Columns, Option(help="A column not to use; repeat it.")] = None
    number: Annotated[Columns, Option(help="A column of numbers; repeat it.")] = None
    category: Annotated[Columns, Option(help="A column of categories; repeat it.")] = None
    text: Annotated[Columns, Option(help="A column of free text; repeat it.")] = None
    date: Annotated[Columns, Option(help="A column of dates; repeat it.")] = None
    time: Annotated[str | None, Option(help="The column that says when a row came.")] = None
    group: Annotated[str | None, Option(help="The column of recurring customers.")] = None
    embedding: Annotated[
        str | None,
        Option(help="A sentence model for the text columns, or `none` for the built-in one."),
    ] = None
    missing: Annotated[list[str] | None, Option(help="A marker of a missing cell; repeat it.")] = (
        None
    )
    force: Force = False


def columns(
    file: options.File, reading: Reading, url: options.Url = None, as_json: options.Json = False
) -> None:
    """List a file's columns and sheets, and its likely target. Nothing is stored."""
    with connected(url) as client:
        reply = client.columns(file, **reading.fields())
    show_reply(reply, as_json, _show_columns)


def _show_columns(reply: Fields) -> None:
    show_table(["column"], [[name] for name in reply["columns"]])
    if reply.get("sheets"):
        show_table(["sheet"], [[name] for name in reply["sheets"]])
    if reply.get("target") is not None:
        say(f"The likely target is {reply['target']}.")


def upload(
    name: Annotated[str, Argument(help="The dataset to create or replace.")],
    file: options.File,
    types: Types,
    reading: Reading,
    append: Annotated[bool, Option("--append", help="Add the rows to the dataset.")] = False,
    idempotency_key: Annotated[
        str | None,
        Option(help="Write only once, however often this is run with this key in a day."),
    ] = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Create or replace a dataset from a file, or append to one."""
    fields = types.fields() | reading.fields()
    with connected(url) as client, progress_bar("Uploading") as progress:
        reply = (client.append if append else client.upload)(
            name, file, idempotency_key=idempotency_key, progress=progress, **fields
        )
    show_reply(reply, as_json, show_dataset)


def retype(
    name: Annotated[str, Argument(help="The dataset to change.")],
    types: Types,
    day_first: options.DayFirst = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Change a dataset's target, task or column types."""
    fields = types.fields() | options.given(day_first=day_first)
    with connected(url) as client, progress_bar("Embedding") as progress:
        reply = client.retype(name, progress=progress if types.embedding else None, **fields)
    show_reply(reply, as_json, show_dataset)


def datasets(
    name: Annotated[str | None, Argument(help="A dataset to describe.")] = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """List the datasets, or describe one."""
    with connected(url) as client:
        reply = client.datasets() if name is None else client.dataset(name)
    show_reply(reply, as_json, _show_list if name is None else show_dataset)


def _show_list(reply: Fields) -> None:
    rows = [(d["name"], d["task"], d["n_rows"], d["version"]) for d in reply["datasets"]]
    show_table(["dataset", "task", "rows", "version"], rows)


def show_dataset(reply: Fields) -> None:
    say(
        f"{reply['name']}, version {reply['version']}: {reply['n_rows']:,} rows, "
        + (f"{reply['task']} of {reply['target']}" if reply["target"] else "no target")
    )
    rows = [(c["name"], c["type"], c["missing"], _summary(c)) for c in reply["columns"]]
    show_table(["column", "type", "missing", "values"], rows)
    if classes := reply["classes"]:
        counts = sorted(zip(classes, reply["class_counts"], strict=True), key=lambda pair: -pair[1])
        show_table(["class", "rows"], counts[:_MAX_CLASSES])
        if len(counts) > _MAX_CLASSES:
            say(f"--json lists all {len(counts):,} classes.")


def _summary(column: Fields) -> str:
    if embedding := column.get("embedding"):
        return f"embedded by {embedding['model']}"
    if column["type"] == "vector":
        return f"{column['width']} numbers each"
    if column.get("min") is not None:
        return f"{column['min']:g} to {column['max']:g}, mean {column['mean']:.4g}"
    if column.get("first"):
        return f"{column['first']} to {column['last']}"
    if column.get("levels"):
        commonest = ", ".join(shown(entry["level"])[:30] for entry in column["levels"][:3])
        return f"{column['n_levels']:,} levels: {commonest}{', …' * (column['n_levels'] > 3)}"
    return ""
