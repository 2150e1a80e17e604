"""`nearkin predict`."""

import sys
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from nearkin.cli import options
from nearkin.cli.connection import connected
from nearkin.cli.options import Fields, check_folder, given
from nearkin.cli.terminal import note, progress_bar, say, show_reply, show_table

_MAX_ROWS, _MAX_COLUMNS = 30, 8


def _output(path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in (".csv", ".parquet", ".arrow"):
        raise BadParameter("The name must end in .csv, .parquet or .arrow.")
    return check_folder(path)


def predict(
    model: Annotated[str, Argument(help="A model that `save` or `tune --save` has stored.")],
    file: options.File,
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            dir_okay=False,
            callback=_output,
            help="A .csv, .parquet or .arrow file.",
        ),
    ] = None,
    coverage: options.Coverage = None,
    adaptive: options.Adaptive = None,
    top: Annotated[
        int | None, Option(help="Give this many of the likeliest labels, not every probability.")
    ] = None,
    novelty: Annotated[bool, Option("--novelty", help="Add how unusual each row is.")] = False,
    format: options.Format = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    delimiter: options.Delimiter = None,
    skip: options.Skip = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Predict a file's rows with a stored model: a table on a terminal, and else CSV."""
    if output and output.exists() and output.samefile(file):
        raise BadParameter("This would overwrite the rows to predict.", param_hint="--output")
    fields = given(model=model, coverage=coverage, format=format, header=header, sheet=sheet)
    fields |= given(encoding=encoding, decimal=decimal, delimiter=delimiter, skip=skip)
    include = ["novelty"] if top else ["probabilities", "novelty"]
    fields |= given(adaptive=adaptive, top=top, include=include if novelty else None)
    with connected(url) as client:
        with progress_bar("Predicting") as progress:
            reply = client.predict(file, progress=progress, **fields)
        if output:
            output.write_bytes(b"".join(_as_file(reply, output.suffix.lower()[1:])))
            note(f"Wrote the predictions to {output}.")
    show_reply(reply, as_json, (lambda _: None) if output else _show)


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
    return columns


def _as_file(reply: Fields, format: Any) -> Iterator[bytes]:
    import pyarrow as pa

    from nearkin.formats import write_file

    return write_file([pa.table(_columns(reply))], format)


def _show(reply: Fields) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(_as_file(reply, "csv"))
        sys.stdout.buffer.flush()
        return
    columns, n_rows = _columns(reply), len(reply["predictions"])
    rows = zip(*islice(columns.values(), _MAX_COLUMNS), strict=True)
    show_table(list(columns)[:_MAX_COLUMNS], islice(rows, _MAX_ROWS))
    if n_rows > _MAX_ROWS or len(columns) > _MAX_COLUMNS:
        say(f"--output writes all {n_rows:,} rows and {len(columns):,} columns.")
