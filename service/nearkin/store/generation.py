"""The stored rows of one upload of a dataset, through all the edits that followed it.

The chunks hold the generation's newest version. An edit first saves the rows that it changes as an
*undo record* of the version before it. An earlier version is read by applying the undo records from
the newest back to its own. Appended rows need no record, since their numbers set them apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from nearkin.core.arrays import Ints
from nearkin.core.table.segment import Segment, join_segments
from nearkin.store.chunks import Header, from_bytes, read_header, to_bytes
from nearkin.store.engines import read_blobs
from nearkin.store.tables import chunks, fits, generations, overflow, undo, versions

# A write may run these thousands of times, and building them takes longer than running them.
_DELETE_CHUNK = chunks.delete().filter_by(
    dataset=sa.bindparam("dataset"), chunk=sa.bindparam("chunk")
)
_INSERT_CHUNK = chunks.insert()
_DELETE_OVERFLOW = overflow.delete().filter_by(
    **{name: sa.bindparam(name) for name in ("created", "version", "chunk")}
)
# Both databases limit a value to about 10⁹ bytes. A chunk spans a fixed number of rows, which can
# hold more than that, so what is beyond this size goes to the table `overflow`.
PART_BYTES = 2**26


class Undo(NamedTuple):
    """The `numbers` of the rows that a later write changed, and those `rows` that existed."""

    numbers: Ints
    rows: Segment | None

    def applied_to(self, later: Segment | None) -> Segment | None:
        unchanged = later and subset(later, ~np.isin(later.rows, self.numbers))
        if not (unchanged and self.rows):
            return unchanged or self.rows
        joined = join_segments([unchanged, self.rows])
        return joined.take(np.argsort(joined.rows))


def subset(rows: Segment, kept: Any) -> Segment | None:
    """Return the rows that are set in the mask `kept`, or None if there are none."""
    if kept.all():
        return rows
    return rows.take(np.flatnonzero(kept)) if kept.any() else None


class Mark(NamedTuple):
    """A version, and the first row number that it had not given out."""

    version: int
    next_row: int


@dataclass(frozen=True, eq=False)
class Generation:
    """`created` is the version that began it, and `place` its key in the table of chunks.

    Generations with the same `numbering` give a row the same number.
    """

    connection: sa.Connection
    created: int
    place: str
    numbering: int
    header: Header

    @classmethod
    def open(cls, connection: sa.Connection, created: int) -> "Generation":
        row = connection.execute(generations.select().where(generations.c.created == created)).one()
        return cls(
            connection, created, row.place, row.numbering, read_header(row.header, row.types)
        )

    def marks(self, *conditions: Any, limit: int | None = None) -> list[Mark]:
        """Return its kept versions, newest first."""
        query = sa.select(versions.c.version, versions.c.next_row)
        query = query.where(versions.c.created == self.created, *conditions)
        found = self.connection.execute(query.order_by(versions.c.version.desc()).limit(limit))
        return [Mark(*row) for row in found]

    def next_row(self) -> int:
        """Return the first row number that no kept version with this numbering has given out."""
        query = sa.select(sa.func.max(versions.c.next_row)).where(
            versions.c.created == generations.c.created, generations.c.numbering == self.numbering
        )
        return int(self.connection.execute(query).scalar_one())

    def read(self, version: int, first: int, last: int) -> Iterator[Segment]:
        """Yield the chunks of `version` that cover its row numbers `first` to `last`.

        The last chunk may also have rows that were appended later.
        """
        start, stop = first // self.header.chunk_rows, last // self.header.chunk_rows
        for chunk in self._undone(undo.c.version >= version, undo.c.chunk.between(start, stop)):
            yield from self._newest(start, chunk - 1)
            if rows := self._undo_since(version, chunk).applied_to(self.chunk(chunk)):
                yield rows
            start = chunk + 1
        yield from self._newest(start, stop)

    def _newest(self, start: int, stop: int) -> Iterator[Segment]:
        if start <= stop:
            query = sa.select(chunks.c.content).where(chunks.c.dataset == self.place)
            long = sa.select(overflow.c.chunk).filter_by(version=0)
            key = chunks.c.chunk
            for content in self._contents(query, key, start, stop, long):
                yield from_bytes(self.header.schema, content)

    def _contents(
        self,
        query: sa.Select[Any],
        key: sa.Column[int],
        start: int,
        stop: int,
        long: sa.Select[Any],
    ) -> Iterator[bytes]:
        """Yield the records whose `key` is from `start` to `stop`, each with its overflow.

        `long` selects that key of the parts that continue these records.
        """
        own = overflow.c[key.name]
        long = long.where(overflow.c.created == self.created, own.between(start, stop))
        for number in self.connection.scalars(long.distinct().order_by(own)).all():
            yield from self._between(query, key, start, number - 1)
            rest = long.with_only_columns(overflow.c.content).where(own == number)
            parts = chain(
                self._between(query, key, number, number),
                read_blobs(self.connection, rest.order_by(overflow.c.part)),
            )
            yield b"".join(parts)
            start = number + 1
        yield from self._between(query, key, start, stop)

    def _between(
        self, query: sa.Select[Any], key: sa.Column[int], start: int, stop: int
    ) -> Iterator[bytes]:
        return read_blobs(self.connection, query.where(key.between(start, stop)).order_by(key))

    def _first_part(self, version: int, chunk: int, content: memoryview) -> memoryview:
        """Store the overflow of a record, and return what comes before it."""
        key = {"created": self.created, "version": version, "chunk": chunk}
        for part, start in enumerate(range(PART_BYTES, len(content), PART_BYTES)):
            fields = {"part": part, "content": content[start : start + PART_BYTES]}
            self.connection.execute(overflow.insert(), key | fields)
        return content[:PART_BYTES]

    def chunk(self, chunk: int) -> Segment | None:
        found = list(self._newest(chunk, chunk))
        return found[0] if found else None

    def chunk_numbers(self, start: int = 0) -> list[int]:
        own = chunks.c.dataset == self.place, chunks.c.chunk >= start
        return list(self.connection.scalars(sa.select(chunks.c.chunk).where(*own)))

    def put_chunk(self, chunk: int, rows: Segment | None) -> None:
        self.connection.execute(_DELETE_CHUNK, {"dataset": self.place, "chunk": chunk})
        self.connection.execute(
            _DELETE_OVERFLOW, {"created": self.created, "version": 0, "chunk": chunk}
        )
        self.add_chunk(chunk, rows)

    def add_chunk(self, chunk: int, rows: Segment | None) -> None:
        """Like `put_chunk`, for a chunk that is not stored."""
        if rows:
            content = self._first_part(0, chunk, to_bytes(rows))
            fields = {"dataset": self.place, "chunk": chunk, "content": content}
            self.connection.execute(_INSERT_CHUNK, fields)

    def _undone(self, *conditions: Any) -> list[int]:
        query = sa.select(undo.c.chunk).where(undo.c.created == self.created, *conditions)
        return list(self.connection.scalars(query.distinct().order_by(undo.c.chunk)))

    def undo_keys(self) -> list[tuple[int, int]]:
        """Return the version and the chunk of every undo record."""
        query = sa.select(undo.c.version, undo.c.chunk).where(undo.c.created == self.created)
        return [(version, chunk) for version, chunk in self.connection.execute(query)]

    def undo_of(self, version: int, chunk: int) -> Undo:
        return self._merged(chunk, version, version)

    def _undo_since(self, version: int, chunk: int) -> Undo:
        return self._merged(chunk, version, 2**63 - 1)

    def _merged(self, chunk: int, first: int, last: int) -> Undo:
        query = sa.select(undo.c.content).filter_by(created=self.created, chunk=chunk)
        long = sa.select(overflow.c.version).filter_by(chunk=chunk)
        merged = Undo(np.zeros(0, np.int64), None)
        for content in self._contents(query, undo.c.version, first, last, long):
            end = 8 + 8 * int.from_bytes(content[:8], "little")
            rows = from_bytes(self.header.schema, content[end:]) if len(content) > end else None
            merged = _merge(merged, Undo(np.frombuffer(content[8:end], "<i8"), rows))
        return merged

    def put_undo(self, version: int, chunk: int, record: Undo) -> None:
        key = {"created": self.created, "version": version, "chunk": chunk}
        self.connection.execute(undo.delete().filter_by(**key))
        self.connection.execute(_DELETE_OVERFLOW, key)
        numbers = np.append(len(record.numbers), record.numbers).astype("<i8").tobytes()
        content = numbers + (to_bytes(record.rows) if record.rows else b"")
        first = self._first_part(version, chunk, memoryview(content))
        self.connection.execute(undo.insert(), key | {"content": first})

    def remember(self, mark: Mark, chunk: int, numbers: Ints, rows: Segment | None) -> None:
        """Record that at `mark`, the rows with `numbers` were as in `rows`, if not yet known."""
        if len(numbers := numbers[numbers < mark.next_row]):
            later = Undo(numbers, rows and subset(rows, np.isin(rows.rows, numbers)))
            self.put_undo(mark.version, chunk, _merge(self.undo_of(mark.version, chunk), later))

    def rewind(self, to: Mark, newest: Mark | None) -> None:
        """Make the chunks hold the rows of `to`. The version `newest` stays readable, if given."""
        appended = self.chunk_numbers(to.next_row // self.header.chunk_rows)
        for chunk in sorted({*self._undone(undo.c.version >= to.version), *appended}):
            stored, record = self.chunk(chunk), self._undo_since(to.version, chunk)
            added = stored.rows[stored.rows >= to.next_row] if stored else record.numbers[:0]
            if len(numbers := np.union1d(record.numbers, added)):
                if newest is not None:
                    self.remember(newest, chunk, numbers, stored)
                rows = record.applied_to(stored)
                self.put_chunk(chunk, rows and subset(rows, rows.rows < to.next_row))

    def drop(self, version: int) -> None:
        """Delete a version, and every row that no other version has."""
        before = self.marks(versions.c.version < version, limit=1)
        is_newest, done = not self.marks(versions.c.version > version, limit=1), version
        if is_newest and not before:
            return self.erase()
        if is_newest:
            self.rewind(before[0], None)
            done = before[0].version
        elif before:
            for chunk in self._undone(undo.c.version == version):
                self.remember(before[0], chunk, *self.undo_of(version, chunk))
        for table in (undo, overflow):
            self.connection.execute(table.delete().filter_by(created=self.created, version=done))
        self.connection.execute(versions.delete().filter_by(version=version))
        return None

    def erase(self) -> None:
        erase_generation(self.connection, self.created, self.place)


def erase_generation(connection: sa.Connection, created: int, place: str) -> None:
    connection.execute(chunks.delete().filter_by(dataset=place))
    for table in (undo, overflow, fits, versions, generations):
        connection.execute(table.delete().filter_by(created=created))


def _merge(earlier: Undo, later: Undo) -> Undo:
    return Undo(np.union1d(earlier.numbers, later.numbers), earlier.applied_to(later.rows))
