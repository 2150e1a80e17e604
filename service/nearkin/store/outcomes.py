"""Each stored model's record: what it answered for rows just before they got their targets."""

import io
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import orjson
import sqlalchemy as sa

from nearkin.core.arrays import Hashes, Ints
from nearkin.core.model.pairs import Pairs, pair_type, relabelled
from nearkin.core.table.schema import Label
from nearkin.store.engines import read_blobs
from nearkin.store.tables import decisions, outcomes, records, versions

# A record keeps this many of the latest outcomes, and fewer if they would hold more probabilities.
MAX_OUTCOMES, _MAX_PROBABILITIES = 100_000, 2**21
MAX_DECISIONS = 200
# Pairs are stored in parts of this many. One more part has the hashes of the rows that left.
_PART, _LEFT = 256, -1
_HEADER = "aim", "classes", "numbering", "origin", "n_changed", "n_pairs"

# The JSON that is kept beside a record.
Note = Literal["expected", "queries", "summary"]
Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Record:
    """The outcomes up to `version` of a dataset, whose rows have their numbers under `numbering`.

    `aim` is the target and the task. There have been `n_pairs` in all, and `n_changed` labelled
    rows have come, changed or gone since the revision `origin` was saved. `stamp` is that of the
    stored record, from which this one differs in the parts that are `dirty`. The labelled rows that
    have `left` are no news if they come again.
    """

    dataset: str
    version: int
    stamp: int
    aim: tuple[str, ...] = ()
    classes: tuple[Label, ...] = ()
    numbering: int = 0
    origin: int = 0
    n_changed: int = 0
    n_pairs: int = 0
    pairs: Pairs = field(default_factory=lambda: np.zeros(0, pair_type(0)))
    left: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    dirty: frozenset[int] = frozenset()

    @property
    def nbytes(self) -> int:
        return self.pairs.nbytes + self.left.nbytes

    def with_pairs(self, pairs: Pairs, touched: Ints) -> "Record":
        """`touched` has the numbers of the pairs that are new, changed or gone."""
        return replace(self, pairs=pairs, dirty=self.dirty.union((touched // _PART).tolist()))

    def aimed_at(self, aim: tuple[str, ...]) -> "Record":
        """Return a record for a target and a task. Pairs for another are of no more use."""
        return self if aim == self.aim else replace(self.emptied(), aim=aim)

    def emptied(self) -> "Record":
        return replace(self.with_pairs(np.zeros(0, pair_type(0)), self.pairs["number"]), classes=())

    def with_left(self, hashes: Hashes) -> "Record":
        return replace(self, left=hashes[-MAX_OUTCOMES:].copy(), dirty=self.dirty | {_LEFT})

    def with_classes(self, more: Sequence[Label]) -> "Record":
        """This forgets the oldest pairs beyond the limit, or all if the labels were retyped."""
        classes = tuple(dict.fromkeys((*self.classes, *more)))
        if len({type(label) for label in (*self.classes, *more)}) > 1:
            return self.emptied().with_classes(more)
        return self._relabelled(classes)

    def only_classes(self, kept: Collection[Label]) -> "Record":
        """Forget the classes that are neither `kept` nor any pair's actual one."""
        actual = set(np.unique(self.pairs["actual"]).tolist())
        classes = tuple(own for i, own in enumerate(self.classes) if own in kept or i in actual)
        if (record := self._relabelled(classes)) is not self:
            total = record.pairs["output"].sum(axis=1, keepdims=True)
            record.pairs["output"] /= np.where(total > 0, total, 1)
        return record

    def _relabelled(self, classes: tuple[Label, ...]) -> "Record":
        if classes == self.classes:
            return self
        pairs = relabelled(self.pairs[-most_outcomes(len(classes)) :], self.classes, classes)
        return replace(self.with_pairs(pairs, self.pairs["number"]), classes=classes)

    def extended(self, new: Pairs) -> "Record":
        """Add pairs of the record's classes, and forget the oldest beyond the limit."""
        numbers = np.arange(self.n_pairs, self.n_pairs + len(new))
        pairs = np.concatenate([self.pairs, new])
        pairs["number"][len(self.pairs) :] = numbers
        first = max(0, len(pairs) - most_outcomes(len(self.classes)))
        touched = np.append(pairs["number"][:first], numbers)
        return replace(self.with_pairs(pairs[first:], touched), n_pairs=self.n_pairs + len(new))


def most_outcomes(n_classes: int) -> int:
    return min(MAX_OUTCOMES, _MAX_PROBABILITIES // max(n_classes, 1))


def begin(connection: sa.Connection, model: str, dataset: str, version: int) -> None:
    """Give a model an empty record from `version` on, unless it has one on that dataset."""
    if connection.scalar(sa.select(records.c.dataset).filter_by(model=model)) != dataset:
        _delete(connection, model, records, outcomes)
        fields = {"model": model, "dataset": dataset, "version": version, "stamp": _new_stamp()}
        connection.execute(records.insert().values(fields))
    put_note(connection, model, "summary", None)


def _new_stamp() -> int:
    return secrets.randbits(62)


def _delete(connection: sa.Connection, model: str, *tables: sa.Table) -> None:
    for table in tables:
        connection.execute(table.delete().filter_by(model=model))


def erase_model(connection: sa.Connection, model: str) -> None:
    _delete(connection, model, records, outcomes, decisions)


def _models_on(connection: sa.Connection, dataset: str) -> Sequence[str]:
    return connection.scalars(sa.select(records.c.model).filter_by(dataset=dataset)).all()


def erase_dataset(connection: sa.Connection, dataset: str, version: int) -> None:
    for model in _models_on(connection, dataset):
        _delete(connection, model, records)
        begin(connection, model, dataset, version)


def erase_rows(
    connection: sa.Connection,
    dataset: str,
    numbering: int,
    rows: Ints,
    classes_of: Callable[[str], Collection[Label]],
) -> None:
    """Erase the pairs of some rows, those that can no longer be traced, and all counts of cells.

    A label stays if a pair has it, or if it is among the `classes_of` the model on the rows left.
    """
    for model in _models_on(connection, dataset):
        record = read(connection, model, None)
        assert record is not None
        pairs = record.pairs
        is_erased = np.isin(pairs["row"], [-1, *rows]) | (record.numbering != numbering)
        record = record.with_pairs(pairs[~is_erased], pairs["number"][is_erased])
        if record.classes:
            record = record.only_classes(set(classes_of(model)))
        write(connection, model, record.with_left(record.left[:0]))
        put_note(connection, model, "queries", None)


def read(connection: sa.Connection, model: str, known: Record | None) -> Record | None:
    """Return the stored record, or `known` if that is it or has been computed from it."""
    head = records.c.dataset, records.c.version, records.c.stamp, records.c.header
    if (row := connection.execute(sa.select(*head).filter_by(model=model)).one_or_none()) is None:
        return None
    if known is not None and known.stamp == row.stamp:
        return known
    header = orjson.loads(row.header or b"{}")
    header |= {name: tuple(header.get(name, ())) for name in ("aim", "classes")}
    query = sa.select(outcomes.c.content).filter_by(model=model).order_by(outcomes.c.number)
    parts = [np.load(io.BytesIO(content)) for content in read_blobs(connection, query)]
    left = parts.pop(0) if parts and parts[0].dtype == np.uint64 else np.zeros(0, np.uint64)
    pairs = np.concatenate([np.zeros(0, pair_type(len(header["classes"]))), *parts])
    return Record(row.dataset, row.version, row.stamp, **header, pairs=pairs, left=left)


def write(connection: sa.Connection, model: str, record: Record) -> int | None:
    """Store a record and return its new stamp, unless the stored one has changed meanwhile."""
    header = orjson.dumps({name: getattr(record, name) for name in _HEADER})
    fields = {"version": record.version, "stamp": (stamp := _new_stamp()), "header": header}
    update = records.update().filter_by(model=model, stamp=record.stamp)
    if not connection.execute(update.values(summary=None, **fields)).rowcount:
        return None
    numbers = np.ascontiguousarray(record.pairs["number"])
    for part in sorted(record.dirty):
        connection.execute(outcomes.delete().filter_by(model=model, number=part))
        start, stop = numbers.searchsorted([part * _PART, (part + 1) * _PART])
        if len(own := record.left if part == _LEFT else record.pairs[start:stop]):
            np.save(content := io.BytesIO(), own, allow_pickle=False)
            fields = {"model": model, "number": part, "content": content.getvalue()}
            connection.execute(outcomes.insert(), fields)
    return stamp


def count_pending(connection: sa.Connection, record: Record) -> int:
    """Count the versions that are yet to be tested."""
    query = sa.select(sa.func.count()).select_from(versions).filter_by(name=record.dataset)
    return connection.scalar(query.where(versions.c.version > record.version)) or 0


def overview(connection: sa.Connection) -> dict[str, tuple[int, Json | None]]:
    """Return each model's tested version and its summary, which is None if it is out of date."""
    rows = connection.execute(sa.select(records.c.model, records.c.version, records.c.summary))
    return {name: (version, summary and orjson.loads(summary)) for name, version, summary in rows}


def get_note(connection: sa.Connection, model: str, note: Note) -> Json | None:
    content = connection.scalar(sa.select(records.c[note]).filter_by(model=model))
    return orjson.loads(content) if content else None


def put_note(
    connection: sa.Connection, model: str, note: Note, value: Json | None, stamp: int | None = None
) -> None:
    """Store a note, if the record still has `stamp`. Any other note outdates the summary."""
    content = None if value is None else orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    update = records.update().filter_by(model=model, **({} if stamp is None else {"stamp": stamp}))
    connection.execute(update.values({"summary": None, note: content}))


def list_decisions(connection: sa.Connection, model: str, limit: int = MAX_DECISIONS) -> list[Json]:
    """Return a model's latest refits and promotions, newest first, each with its `number`."""
    query = sa.select(decisions.c.number, decisions.c.content).filter_by(model=model)
    rows = connection.execute(query.order_by(decisions.c.number.desc()).limit(limit))
    return [{"number": number} | orjson.loads(content) for number, content in rows]


def list_refits(connection: sa.Connection, model: str, origin: int) -> list[Json]:
    """Return the refits that were tried since the revision `origin` was saved, newest first."""
    return [own for own in list_decisions(connection, model) if own.get("origin") == origin]


def erase_reasons(connection: sa.Connection, dataset: str) -> None:
    """Erase why the refits on a dataset made no test, since an error may quote any cell."""
    for model, number, content in connection.execute(decisions.select()).all():
        shown = (own := orjson.loads(content))["shown"]
        if own["dataset"] == dataset and shown["kind"] == "refit" and shown["figure"] is None:
            shown["reason"] = "Its reason was erased with rows that it may have quoted."
            update = decisions.update().filter_by(model=model, number=number)
            connection.execute(update.values(content=orjson.dumps(own)))


def add_decision(connection: sa.Connection, model: str, decision: Json) -> None:
    number = 1 + sum(own["number"] for own in list_decisions(connection, model, 1))
    connection.execute(
        decisions.insert().values(model=model, number=number, content=orjson.dumps(decision))
    )
    old = decisions.c.number <= number - MAX_DECISIONS
    connection.execute(decisions.delete().filter_by(model=model).where(old))
    put_note(connection, model, "summary", None)
