"""Guessing which column of a file is the one to predict."""

import re

from nearkin.core.ingest.cells import Cells, RawColumn, count_present
from nearkin.core.ingest.features import TypedColumn, infer_feature
from nearkin.errors import InvalidInputError

_TARGET_NAMES = {"target", "label", "class", "outcome"}
# Such a column may also be a feature, so it counts only at an end of the table.
_OUTCOME = re.compile(
    r"(?i)(^|[\W_])(surviv(ed|al)|churn(ed)?|default(ed)?|fraud|diagnosis|result|response"
    r"|approved|converted|price)$"
)
_BOOKKEEPING_NAMES = {"id", "split", "fold"}
_MOST_TRIED = 10


def likely_target(cells: Cells) -> str | None:
    """Return a column that is named like a target, or else the last or first that could be one."""
    for name in cells.names:
        if name.lower() in _TARGET_NAMES:
            return name
    if not len(cells):
        return None
    last, first = (
        next(filter(None, map(_as_candidate, columns[:_MOST_TRIED])), None)
        for columns in (cells.columns[::-1], cells.columns)
    )
    ends = [end for end in (last, first) if end]
    has_binary = any(len(end.values.unique()) == 2 for end in ends)

    def rank(end: TypedColumn) -> tuple[bool, bool, bool]:
        """A column of two classes beats another with gaps. An outermost one beats the rest."""
        name, values = end.column.name, end.values
        is_likely = count_present(values) == len(values) or len(values.drop_null().unique()) == 2
        is_outermost = name in (cells.names[0], cells.names[-1])
        return bool(_OUTCOME.search(name)), is_likely or not has_binary, is_outermost

    return max(ends, key=rank).column.name if ends else None


def _as_candidate(raw: RawColumn) -> TypedColumn | None:
    if raw.name.lower() in _BOOKKEEPING_NAMES:
        return None
    try:
        typed = infer_feature(raw)
    except InvalidInputError:
        return None
    if any(warning.code == "id_like" for warning in typed.warnings):
        return None
    half = len(typed.values) / 2
    if typed.column.type not in ("number", "category") or count_present(typed.values) <= half:
        return None
    # Classes repeat, and names do not.
    repeats = typed.column.type == "number" or len(typed.values.unique()) <= max(2, half)
    return typed if repeats else None
