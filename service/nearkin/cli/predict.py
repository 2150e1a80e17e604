"""`nearkin predict`."""

import sys
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.groups import Decision, Reading, Vote
from nearkin.cli.options import Fields, given, request_fields
from nearkin.cli.terminal import note, progress_bar, say, show_reply, show_table

_MAX_ROWS, _MAX_COLUMNS, _MAX_OWN_COLUMNS = 30, 8, 3


def predict(
    name: Annotated[str, Argument(help="A stored model, or with --dataset a dataset.")],
    file: Annotated[
        Path | None,
        Argument(exists=True, dir_okay=False, help="A table, unless you give --text or --row."),
    ] = None,
    *,
    is_dataset: Annotated[
        bool, Option("--dataset", help="The name is that of a dataset, so no model is needed.")
    ] = False,
    texts: options.Texts = None,
    rows: options.Rows = None,
    output: Annotated[Path | None, options.output_option("csv", "parquet", "arrow")] = None,
    keep_columns: Annotated[
        bool, Option("--keep-columns", help="Start with all the columns of the file.")
    ] = False,
    vote: Vote,
    decision: Decision,
    top: Annotated[
        int | None, Option(help="Give this many of the likeliest labels, not every probability.")
    ] = None,
    novelty: Annotated[bool, Option("--novelty", help="Add how unusual each row is.")] = False,
    reasons: Annotated[
        bool, Option("--reasons", help="Add the columns that moved each answer most.")
    ] = False,
    flag_cells: Annotated[
        bool, Option("--flags", help="Add each row's missing, unseen and far cells.")
    ] = False,
    reading: Reading,
    settings: options.Settings = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Predict a file's rows, or texts: a table on a terminal, and else CSV."""
    queries = options.typed_rows(texts, rows)
    if (file is None) == (not queries):
        raise BadParameter("Give either a file, or --text or --row.")
    if keep_columns and (as_json or not file):
        raise BadParameter("--keep-columns needs a file, and does not go with --json.")
    if file and output and output.exists() and output.samefile(file):
        raise BadParameter("This would overwrite the rows to predict.", param_hint="--output")
    flags = vote.fields() | decision.fields()
    flags |= {"dataset" if is_dataset else "model": name, "top": top}
    if extras := ["novelty"] * novelty + ["reasons"] * reasons + ["flags"] * flag_cells:
        flags["include"] = extras if top else ["probabilities", *extras]
    if file:
        flags |= reading.fields()
    with connected(url) as client:
        fields = request_fields(client, settings, **flags)
        with progress_bar("Predicting") as progress:
            if keep_columns:
                fields["keep_columns"] = True
                reply = _with_table(client.predict_file(file, "arrow", progress=progress, **fields))
            else:
                reply = client.predict(file or queries, progress=progress, **fields)
        if output:
            output.write_bytes(b"".join(_as_file(_table(reply), output.suffix.lower()[1:])))
            note(f"Wrote the predictions to {output}.")
    show_reply(reply, as_json, (lambda _: None) if output else _show)


def _with_table(scored: Fields) -> Fields:
    """Return a file reply as a `table` and `warnings`. Only the warnings' codes come with it."""
    import pyarrow as pa

    messages = (
        f"{code}; leave out --keep-columns to read more." for code in scored["warning_codes"]
    )
    table = pa.ipc.open_stream(scored["content"]).read_all()
    return {"table": table, "warnings": [{"message": message} for message in messages]}


def _table(reply: Fields) -> Any:
    import pyarrow as pa

    return reply["table"] if "table" in reply else pa.table(_columns(reply))


def _columns(reply: Fields) -> Fields:
    """Return the columns that the server gives when it is asked for a file."""
    columns = given(id=reply.get("ids"), prediction=reply["predictions"], set=reply.get("sets"))
    columns |= given(abstained=reply.get("abstained"), novelty=reply.get("novelty"))
    absent: Fields = {"label": None, "probability": 0.0}
    for rank, entries in enumerate(zip_longest(*reply.get("top", ()), fillvalue=absent), 1):
        columns[f"top_{rank}"] = [entry["label"] for entry in entries]
        columns[f"top_{rank}_probability"] = [entry["probability"] for entry in entries]
    if intervals := reply.get("intervals"):
        columns |= zip(("low", "high"), zip(*intervals, strict=True), strict=True)
    if shares := reply["probabilities"]:
        labels = (str(c).lower() if isinstance(c, bool) else c for c in reply["classes"])
        names = (f"probability_{label}" for label in labels)
        columns |= zip(names, zip(*shares, strict=True), strict=True)
    columns |= _reason_columns(reply["reasons"]) if "reasons" in reply else {}
    if "flags" in reply:
        columns["flags"] = [
            "; ".join(f"{flag}: {', '.join(names)}" for flag, names in own.items())
            for own in reply["flags"]
        ]
    return columns


def _reason_columns(reasons: list[Fields | None]) -> Fields:
    rows = [own or {"effects": []} for own in reasons]
    labels = [own.get("label") for own in rows]
    columns: Fields = {"reason_label": labels} if set(labels) != {None} else {}
    columns["reason_base"] = [own.get("base") for own in rows]
    absent: Fields = dict.fromkeys(("column", "value", "effect"))
    effects = zip_longest(*(own["effects"] for own in rows), fillvalue=absent)
    for rank, entries in enumerate(effects, 1):
        names, values, sizes = ([own[part] for own in entries] for part in absent)
        columns[f"reason_{rank}_column"] = names
        columns[f"reason_{rank}_value"] = [None if own is None else str(own) for own in values]
        columns[f"reason_{rank}_effect"] = sizes
    return columns | {"reason_other": [own.get("other") for own in rows]}


def _as_file(table: Any, format: Any) -> Iterator[bytes]:
    from nearkin.formats import write_file

    return write_file([table], format)


def _show(reply: Fields) -> None:
    table = _table(reply)
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(_as_file(table, "csv"))
        sys.stdout.buffer.flush()
        return
    names = table.column_names
    # The prediction comes after any kept columns, and must be among those that are shown.
    at = max(j for j, name in enumerate(names) if name.replace("new_", "") == "prediction")
    names = [*names[: min(at, _MAX_OWN_COLUMNS)], *names[at:]][:_MAX_COLUMNS]
    rows = table.select(names).slice(0, _MAX_ROWS).to_pylist()
    show_table(names, [list(row.values()) for row in rows])
    if table.num_rows > _MAX_ROWS or table.num_columns > len(names):
        say(f"--output writes all {table.num_rows:,} rows and {table.num_columns:,} columns.")
