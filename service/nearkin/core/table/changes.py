"""What became of the rows and their targets between two versions of a table."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Hashes, Ints
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table

# Without ids, an upload's rows count as new only if it still has this share of the former ones.
# Otherwise they may be the same rows, with a column computed anew. If it has hardly any of the
# former ids, those may have been given anew.
_LEAST_KEPT, _LEAST_IDS = 0.9, 0.1


class Changes(NamedTuple):
    """All of these are row numbers, or masks of them, and −1 stands for no row.

    The rows `new` have got a target, and were the rows `waited` until then. The labelled rows
    `old`, which ascend, are the rows `now`. Other labelled rows have stayed as they were.
    """

    new: Ints
    waited: Ints
    old: Ints
    now: Ints
    is_changed: Bools
    is_emptied: Bools
    n_unsure: int

    @property
    def n_changed(self) -> int:
        return len(self.new) + self.n_unsure + int(np.sum(self.is_changed | (self.now < 0)))


class _Rows(NamedTuple):
    numbers: Ints
    is_labelled: Bools
    hashes: Hashes


def _rows_of(segment: Segment, target: str) -> _Rows:
    return _Rows(segment.rows, np.asarray(segment.unmarked(target).is_valid()), segment.hashes)


def _read(table: Table | None, target: str) -> _Rows:
    none = _Rows(np.zeros(0, np.int64), np.zeros(0, np.bool_), np.zeros(0, np.uint64))
    parts = [none, *(table.map(_rows_of, target) if table else ())]
    return _Rows(*map(np.concatenate, zip(*parts, strict=True)))


def find_changes(
    before: Table | None, after: Table | None, target: str, *, keeps_numbers: bool
) -> Changes:
    """Compare the segments that differ. Rows are traced by number, or else by id or by features."""
    old, new, n_unsure = _read(before, target), _read(after, target), 0
    if keeps_numbers or not (before and after):
        places, is_traced = _places(pa.array(old.numbers), pa.array(new.numbers)), True
    else:
        places, is_traced = _trace(before, after, target)
    is_kept, was = places >= 0, np.full(len(new.numbers), -1)
    was[places[is_kept]] = np.flatnonzero(is_kept)
    is_new = new.is_labelled & ~np.append(old.is_labelled, False)[was]
    if not is_traced and is_kept[old.is_labelled].sum() < _LEAST_KEPT * old.is_labelled.sum():
        n_unsure, is_new = int(is_new.sum()), is_new & (was >= 0)
    own, places = old.is_labelled, places[old.is_labelled]
    is_changed = (places >= 0) & (np.append(new.hashes, np.uint64(0))[places] != old.hashes[own])
    is_emptied = ~np.append(new.is_labelled, True)[places]
    waited, now = np.append(old.numbers, -1)[was[is_new]], np.append(new.numbers, -1)[places]
    return Changes(
        new.numbers[is_new], waited, old.numbers[own], now, is_changed, is_emptied, n_unsure
    )


def _places(old: pa.Array, new: pa.Array) -> Ints:
    return np.asarray(pc.index_in(old, new).fill_null(-1), np.int64)


def _trace(before: Table, after: Table, target: str) -> tuple[Ints, bool]:
    """Return where each former row is now, and whether ids say so."""
    old, new = before.schema, after.schema
    by_id = np.full(before.n_rows, -1)
    if old.id and new.id and old.id.name == new.id.name:
        ids = (own.column(old.id.name).cast(pa.large_string()) for own in (before, after))
        by_id = _places(*(own.combine_chunks() for own in ids))
    if (share := np.mean(by_id >= 0)) >= _LEAST_KEPT:
        return by_id, True
    names = [c.name for c in new.features if c.name != target and old.by_name.get(c.name) == c]
    if share < _LEAST_IDS:
        return _places(_numbered_copies(before, names), _numbered_copies(after, names)), False
    alike = _places(*(_numbered_copies(own, [*names, target]) for own in (before, after)))
    is_renamed = (by_id < 0) & ~np.isin(alike, by_id)
    are_renamed = is_renamed.sum() >= _LEAST_KEPT * np.sum(by_id < 0)
    return np.where(is_renamed & are_renamed, alike, by_id), True


def _numbered_copies(table: Table, names: list[str]) -> pa.Array:
    """Hash each row's features, and tell equal rows apart by their order."""
    hashes = np.concatenate(table.map(Segment.hash_columns, names))
    ordered = hashes[order := hashes.argsort(kind="stable")]
    hashes[order] += (np.arange(len(order)) - ordered.searchsorted(ordered)).astype(np.uint64)
    return pa.array(hashes)
