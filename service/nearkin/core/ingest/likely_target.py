"""Guessing which column of a file is the one to predict."""

from nearkin.core.ingest.cells import Cells, RawColumn, count_present
from nearkin.core.ingest.features import infer_feature
from nearkin.errors import InvalidInputError

_TARGET_NAMES = {"target", "label", "class", "outcome"}
_BOOKKEEPING_NAMES = {"id", "split", "fold"}
_MOST_TRIED = 20


def likely_target(cells: Cells) -> str | None:
    """Return a column that is named like a target, or else the outermost that could be one."""
    for name in cells.names:
        if name.lower() in _TARGET_NAMES:
            return name
    if not len(cells):
        return None
    last_first_rest = [cells.columns[-1], cells.columns[0], *cells.columns[-2:0:-1]]
    return next((raw.name for raw in last_first_rest[:_MOST_TRIED] if _could_be_target(raw)), None)


def _could_be_target(raw: RawColumn) -> bool:
    if raw.name.lower() in _BOOKKEEPING_NAMES:
        return False
    try:
        typed = infer_feature(raw)
    except InvalidInputError:
        return False
    if any(warning.code == "id_like" for warning in typed.warnings):
        return False
    half = len(typed.values) / 2
    if typed.column.type not in ("number", "category") or count_present(typed.values) <= half:
        return False
    # Classes repeat, and names do not.
    return typed.column.type == "number" or len(typed.values.unique()) <= max(2, half)
