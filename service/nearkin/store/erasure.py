"""Erasing rows from every version of a generation."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import orjson
import sqlalchemy as sa

from nearkin.core.arrays import Bools, Ints
from nearkin.core.table.segment import Segment
from nearkin.store.chunks import read_outline, write_outline
from nearkin.store.generation import Generation, Undo, subset
from nearkin.store.tables import generations, versions

# The only stored warning that later replies repeat. It names a column, and quotes no cell.
KEPT_WARNING = "id_like"
_NONE = np.zeros(0, np.int64)


def generations_of(connection: sa.Connection, name: str) -> list[Generation]:
    found = connection.scalars(sa.select(generations.c.created).filter_by(name=name)).all()
    return [Generation.open(connection, created) for created in sorted(found)]


def every_row(generation: Generation) -> Iterator[Segment]:
    """Yield every state that a row has in any version, a chunk at a time."""
    yield from filter(None, map(generation.chunk, generation.chunk_numbers()))
    yield from filter(None, (generation.undo_of(*key).rows for key in generation.undo_keys()))


def erase_rows(generation: Generation, is_erased: Callable[[Segment], Bools]) -> None:
    """Erase rows wherever they are stored. Drop the versions that have no other rows."""
    lost, undone = [_NONE], defaultdict[int, list[tuple[Ints, Ints]]](list)
    for chunk in generation.chunk_numbers():
        if (rows := generation.chunk(chunk)) and (erased := is_erased(rows)).any():
            generation.put_chunk(chunk, subset(rows, ~erased))
            lost.append(rows.rows[erased])
    for version, chunk in generation.undo_keys():
        (numbers, rows), own = generation.undo_of(version, chunk), _NONE
        if rows and (erased := is_erased(rows)).any():
            generation.put_undo(version, chunk, Undo(numbers, subset(rows, ~erased)))
            own = rows.rows[erased]
        undone[version].append((numbers, own))
    # Going back through the versions, `gone` has the numbers of the rows that each one lost.
    gone, emptied = np.sort(np.concatenate(lost)), []
    for version, _ in generation.marks():
        for numbers, own in undone[version]:
            gone = np.union1d(np.setdiff1d(gone, numbers), own)
        if len(gone) and not _recount(generation.connection, version, gone):
            emptied.append(version)
    _drop_quotes(generation)
    for version in emptied:
        generation.drop(version)


def _recount(connection: sa.Connection, version: int, gone: Ints) -> int:
    """Take the rows numbered `gone` off a version's segments. Return how many rows are left."""
    query = sa.select(versions.c.outline).filter_by(version=version)
    outline, extents = read_outline(connection.execute(query).scalar_one()), []
    for extent in outline.extents:
        start, stop = np.searchsorted(gone, [extent.first, extent.last + 1]).tolist()
        if n_rows := extent.n_rows - (stop - start):
            extents.append(extent._replace(n_rows=n_rows))
    total = sum(extent.n_rows for extent in extents)
    fields = {"n_rows": total, "outline": write_outline(outline._replace(extents=extents))}
    connection.execute(versions.update().filter_by(version=version).values(fields))
    return total


def _drop_quotes(generation: Generation) -> None:
    """Drop the upload's warnings, which may quote any cell, and the levels that no row has."""
    own, connection = generations.c.created == generation.created, generation.connection
    header = orjson.loads(
        connection.execute(sa.select(generations.c.header).where(own)).scalar_one()
    )
    header["warnings"] = [entry for entry in header["warnings"] if entry["code"] == KEPT_WARNING]
    unseen = {name: set(levels) for name, levels in header.get("spellings", {}).items()}
    for rows in every_row(generation):
        unseen = {name: own - rows.levels(name).keys() for name, own in unseen.items() if own}
        if not unseen:
            break
    for name, gone in unseen.items():
        header["spellings"][name] = [own for own in header["spellings"][name] if own not in gone]
    connection.execute(generations.update().where(own).values(header=orjson.dumps(header)))
