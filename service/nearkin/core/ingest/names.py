"""Column names: which are allowed, and which mean the same column."""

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
    """Map each of `given` to the name in `known` that it means, leaving out those that mean none.

    An exact match wins. Otherwise letter case, spacing and Unicode form do not count, as long as
    only one known name fits.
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
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _has_surrogate(name: str) -> bool:
    return not name.isascii() and any("\ud800" <= letter <= "\udfff" for letter in name)
