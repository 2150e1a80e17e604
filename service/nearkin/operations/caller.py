"""Who sent a request, and which datasets and models it may reach."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar

from nearkin.errors import ForbiddenError, listing, quote
from nearkin.store.records import Dataset, StoredModel

T = TypeVar("T")


@dataclass(frozen=True)
class Caller:
    """Who sent a request. `name` is that of its key, or None on a server without keys.

    With `patterns`, it reaches only the names that match one. `identity` is set for a named key,
    and changes with the key's secret, scope or patterns.
    """

    name: str | None = None
    may_write: bool = True
    only_predicts: bool = False
    patterns: tuple[str, ...] | None = None
    identity: str | None = None

    def matches(self, name: str) -> bool:
        return self.patterns is None or any(fnmatchcase(name, own) for own in self.patterns)

    def sees(self, name: str, record: object) -> bool:
        """A model gives its rows away to a key that can read, so its dataset must match too."""
        if isinstance(record, StoredModel) and not self.only_predicts:
            return self.matches(name) and self.matches(record.fields["dataset"])
        return self.matches(name)


class Access:
    """One request's caller, and the (kind, name) of each dataset and model that it has asked for.

    `has_found` is true once it has found one, after which an error may describe stored data.
    """

    __slots__ = ("caller", "has_found", "reached")

    def __init__(self, caller: Caller) -> None:
        self.caller, self.has_found = caller, False
        self.reached: dict[tuple[str, str], None] = {}

    @property
    def datasets(self) -> list[str]:
        return [name for kind, name in self.reached if kind == "dataset"]

    def copy(self) -> "Access":
        twin = Access(self.caller)
        twin.reached |= self.reached
        return twin

    def found(self, model: StoredModel | None, dataset: Dataset) -> None:
        """Note the names that an equal request of this caller was allowed to use."""
        if model is not None:
            self.reached["model", model.name] = None
        self.reached["dataset", dataset.name], self.has_found = None, True

    def reach(self, kind: str, name: str, record: object = None) -> None:
        """Note a name for the log, and refuse it unless the caller may use it."""
        self.reached[kind, name], caller = None, self.caller
        # A key that only predicts cannot name a dataset, so this one is its model's.
        if caller.patterns is None or (caller.only_predicts and kind == "dataset"):
            return
        if not caller.sees(name, record):
            whose = "the dataset of " if caller.matches(name) else ""
            raise ForbiddenError(
                f"The key may not use {whose}the {kind} {quote(name)}; it is for names that match "
                f"{listing(caller.patterns)}."
            )


# A context variable, so that no look-up by name can leave the check out. It is None outside a
# request, as when the server loads its samples.
current_access: ContextVar[Access | None] = ContextVar("access", default=None)


def own_access() -> Access:
    access = current_access.get()
    assert access is not None, "only the work of a request has a caller"
    return access


@contextmanager
def accessing(access: Access) -> Iterator[None]:
    """Do a request's work on this thread."""
    token = current_access.set(access)
    try:
        yield
    finally:
        current_access.reset(token)


def reach(kind: str, name: str, record: object = None) -> None:
    """Refuse a dataset or model that the current request may not use, whether or not it exists."""
    if access := current_access.get():
        access.reach(kind, name, record)
        access.has_found |= record is not None


def known_models(names: Iterable[str]) -> tuple[str, ...]:
    """Return the names that the current request may know, for a warning's or error's `models`."""
    access = current_access.get()
    return tuple(name for name in names if access is None or access.caller.matches(name))


def name_models(names: Iterable[str]) -> str:
    """List models for a message, without the names that the current request may not know."""
    shown = known_models(every := tuple(names))
    hidden = f"({len(every) - len(shown)} outside this key's patterns)" * (shown != every)
    return f"{listing(shown)} {hidden}".strip()


def visible(named: Mapping[str, T]) -> Mapping[str, T]:
    """Return the datasets or models that the current request may know of."""
    access = current_access.get()
    if access is None or access.caller.patterns is None:
        return named
    return {name: record for name, record in named.items() if access.caller.sees(name, record)}
