"""CSV rows that end early because their last cells are empty, as Excel and banks write them."""

import csv
import io

from nearkin.formats.dialect import Dialect


def filled_up(body: memoryview, dialect: Dialect) -> memoryview | None:
    """Return the rows with empty cells added, or None if the short ones look like damage."""
    marks = {"delimiter": dialect.delimiter, "quotechar": dialect.quote}
    lines = io.TextIOWrapper(io.BytesIO(body), "utf-8", newline="")
    writer = csv.writer(text := io.StringIO(), **marks)  # type: ignore[arg-type]
    widths = []
    for row in csv.reader(lines, **marks):  # type: ignore[arg-type]
        is_blank = len(row) < 2 and not "".join(row).strip()
        widths.append(0 if is_blank else len(row))
        writer.writerow([] if is_blank else row + [""] * (dialect.width - len(row)))
    if _is_damaged(widths, dialect.width):
        return None
    return memoryview(text.getvalue().encode())[:-2]


def _is_damaged(widths: list[int], width: int) -> bool:
    """Look for a last row that is cut off, text under a blank line, stray words and broken rows."""
    short = [row for row, own in enumerate(widths) if 0 < own < width]
    if all(widths[row] == 1 < width - 1 for row in short):
        return True
    first = short[0]
    if width in widths[:first] and width not in widths[first:]:
        return len(short) == 1 or not widths[first - 1]
    pairs = zip(short[::2], short[1::2], strict=False)
    halves = (b == a + 1 and widths[a] + widths[b] == width + 1 for a, b in pairs)
    return len(short) % 2 == 0 and len(short) < widths.count(width) and all(halves)
