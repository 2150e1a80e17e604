"""Choosing one spelling for levels that differ only in case, spacing, width or a last period."""

import re
from collections import defaultdict
from collections.abc import Collection

import pyarrow as pa

from nearkin.core.table.levels import count_levels, folded
from nearkin.core.table.schema import Column
from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote

# Of the levels with only one spelling, this many of the commonest are remembered.
_MAX_REMEMBERED = 1000
_SHORT_WORDS = {"y", "n", "no", "m", "f"}


def choose_spellings(
    name: str, cells: pa.Array, former: Column | None
) -> tuple[tuple[str, ...], list[ApiWarning]]:
    """Return `Column.spellings`. Those of the `former` column come first, if it had levels too."""
    if former and not former.spellings:
        return (), []
    counts, groups = count_levels(cells), defaultdict[str, list[str]](list)
    for level in sorted(filter(None, counts), key=lambda level: (-counts[level], level)):
        groups[folded(level)].append(level)
    several = [group for group in groups.values() if len(group) > 1]
    if not former and _case_has_meaning(groups.values()):
        return (), []
    kept = [*several, *list(groups.values())[:_MAX_REMEMBERED]]
    spellings = tuple(dict.fromkeys(former.spelled(own[0]) if former else own[0] for own in kept))
    if not several:
        return spellings, []
    message = (
        f"Column {quote(name)} has both {quote(several[0][0])} and {quote(several[0][1])}; to a "
        f"model, such spellings are one value, here {quote(spellings[0])}."
    )
    return spellings, [ApiWarning("similar_levels", message, columns=(name,))]


def _case_has_meaning(groups: Collection[list[str]]) -> bool:
    """Return whether all levels are codes, or two codes such as a and A differ only in case."""
    pairs = (set(filter(_is_code, group)) for group in groups if len(group) > 1)
    differ = (len(codes) > len({code.lower() for code in codes}) for codes in pairs)
    return all(any(map(_is_code, group)) for group in groups) or any(differ)


def _is_code(level: str) -> bool:
    if not level.isascii() or " " in level or level.lower() in _SHORT_WORDS:
        return False
    return len(level) <= 2 or re.search(r"\d|[a-z][A-Z]|[A-Z]{2}[a-z]", level) is not None
