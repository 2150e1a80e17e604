"""Validating column names, and matching the names that a user gives to a dataset's."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nearkin.errors import InvalidInputError, quote


def check_names(names: Sequence[str], advice: str = "give each column its own name") -> None:
    """Refuse a name that repeats or cannot be stored."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidInputError(f"{count} columns are named {quote(name)}; {advice}.")
        if not isinstance(name, str) or "\0" in name or _has_surrogate(name):
            raise InvalidInputError(f"The column name {quote(name)} is not valid text; rename it.")


def match_names(given: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each name in `given` to the name in `known` that it matches. Leave out the others.

    An exact match wins. Otherwise letter case, spacing and Unicode form are ignored, provided that
    only one known name then matches.
    """
    exact = set(known)
    alike = defaultdict(list)
    for name in exact:
        alike[_folded(name)].append(name)
    matches = {}
    for name in given:
        fitting = [name] if name in exact else alike.get(_folded(name), [])
        if len(fitting) == 1:
            matches[name] = fitting[0]
    return matches


def _folded(name: str) -> str:
    spaced = re.sub(r"\B_\B", " ", name)  # Only between words, since `_id` is not `id`.
    return " ".join(unicodedata.normalize("NFKC", spaced).casefold().split())


def _has_surrogate(name: str) -> bool:
    return not name.isascii() and any("\ud800" <= letter <= "\udfff" for letter in name)
