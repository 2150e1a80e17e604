"""Printing. What users and servers wrote is shown as text, never as markup or control codes."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

# The width for output to a pipe or a file, large enough that no line wraps.
_UNWRAPPED = 10_000


def shown(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1e9 or not value else f"{value:.3e}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, width=None if stream.isatty() else _UNWRAPPED)


def say(line: str) -> None:
    _console().print(Text(shown(line)), soft_wrap=True)


def note(line: str, style: str = "") -> None:
    _console(stderr=True).print(Text(shown(line), style), soft_wrap=True)


def show_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    rows, table = list(rows), Table(box=box.SIMPLE_HEAD)
    for j, name in enumerate(header):
        is_numeric = all(type(row[j]) in (int, float, type(None)) for row in rows)
        table.add_column(
            Text(shown(name)), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(shown(cell)) for cell in row))
    _console().print(table)


def show_reply(
    reply: dict[str, Any], as_json: bool, show: Callable[[dict[str, Any]], None]
) -> None:
    if as_json:
        print(json.dumps(reply))
    else:
        show(reply)
    for warning in reply.get("warnings", ()):
        note(f"Warning: {warning['message']}", "yellow")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """Yield a function that moves a bar, or None if standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    with Progress(console=_console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)
