"""The search of a local index: prefilter, rerank and verify.

The prefilter keeps the rows whose value is close to the k-th smallest. Those are reranked by exact
distance. The exact k-th distance then shows whether the prefilter's limit was high enough to keep
every neighbor. The few queries that fail this check are searched again with safer settings.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints, Singles
from nearkin.core.neighbors.exact import rerank
from nearkin.core.neighbors.local.axes_switch import is_time_for_axes, switch_to_axes
from nearkin.core.neighbors.local.few import search_in_one_call
from nearkin.core.neighbors.local.filter_choice import (
    BATCH,
    choose_prefilter,
    is_untried,
    record_search,
)
from nearkin.core.neighbors.local.filtered import FilteredRows
from nearkin.core.neighbors.local.packed import PackedRows
from nearkin.core.neighbors.local.schedule import Schedule, schedule
from nearkin.core.neighbors.prefilter.bounds import Prefilter, check_limits, start_terms
from nearkin.core.neighbors.prefilter.candidates import new_buffer, survivors
from nearkin.core.neighbors.prefilter.frame import place_queries, sketch_queries
from nearkin.core.neighbors.prefilter.pack import Pack, layout_of
from nearkin.core.neighbors.prefilter.scan import scan
from nearkin.core.neighbors.prefilter.tree import leaves_of
from nearkin.core.neighbors.result import Neighbors, Visit, rank
from nearkin.core.neighbors.simd.cpu import PANEL
from nearkin.core.neighbors.simd.steps import AXES, BYTE_STEPS, BYTES, POWER
from nearkin.core.table.filters import NO_RANGES, RowFilter
from nearkin.core.work import Work

T = TypeVar("T")

# The most candidates in one chunk of queries, and the memory that each takes.
_CHUNK_CANDIDATES, _CANDIDATE_BYTES = 2**20, 50
_WEIGHT_BYTES = 16
# The chunks of all threads together take at most this share of the memory budget.
_BUDGET_SHARE = 1 / 8
# The most coordinate pairs in a chunk. That takes about a second, so cancelling stays prompt.
_CHUNK_PRODUCTS = 2**35
# The most query coordinates in a chunk, so that they fit in the L2 cache together with a leaf.
_CHUNK_CELLS = 2**17
_MAX_CHUNK = 2048
# If the table has this many cells, even a single query is split among threads.
SHARED_CELLS = 2**22
_TRIAL_QUERIES = 12
_WIDE, _SECOND_MARGIN = 64, 1.25
# `search_few` takes no more than this, and so needs too little memory to reserve.
FEW_QUERIES, FEW_NEIGHBORS = 16, 512


def search(
    index: PackedRows, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None
) -> None:
    """See `Index.search`."""
    if is_time_for_axes(index, len(queries)):
        switch_to_axes(index, work)
    is_small = len(queries) < BATCH * work.threads and where is None and not _is_shared(index, work)
    if is_small and (neighbors := search_few(index, queries, k)):
        visit(np.arange(len(queries)), neighbors)
        return
    # The cheapest prefilter keeps the most candidates.
    cheapest = index.usable_prefilters()[0]
    capacity = first_capacity(cheapest, k)
    n_at_once = work.threads * _chunk_size(index, cheapest, capacity, work.threads)
    each = _CANDIDATE_BYTES + _WEIGHT_BYTES * bool(len(index.row_weights))
    n_bytes = each * min(capacity, index.n_rows) * min(len(queries), n_at_once)
    with index.cache.reserve(n_bytes, f"Searching with `k` of {k:,}"):
        _search(index, queries, k, work, visit, where)


def search_few(index: PackedRows, queries: Floats, k: int) -> Neighbors | None:
    """Return the neighbors of a few queries, or None unless one scan of ready packs does it."""
    if len(index.segments) == 1:
        return search_few_with(search_in_one_call, index, queries, k)
    if (ready := _ready_for_few(index, queries, k)) is None:
        return None
    (prefilter, packs), found, n = ready, list[Neighbors](), len(queries)

    def keep(_: Ints, neighbors: Neighbors) -> None:
        found.append(neighbors)

    by_layout = {layout_of(prefilter.step): packs}
    once = _Search(index, index.points(), None, by_layout, queries, None, k, Work(), keep)
    capacity = first_capacity(prefilter, k)
    for tried in _with_second_guess(prefilter):
        proven, counts = once.attempt(tried, np.arange(n), np.full(n, np.inf), capacity)
        if proven.all():
            record_search(index, prefilter, n, *counts)
            return found[-1]
    return None  # The full search repeats the attempt, and records it.


def _with_second_guess(prefilter: Prefilter) -> Iterator[Prefilter]:
    """Now and then a limit is guessed too low. A wider margin then spares a full search."""
    yield prefilter
    yield prefilter._replace(margin=_SECOND_MARGIN * prefilter.margin)


def _ready_for_few(
    index: PackedRows, queries: Floats, k: int
) -> tuple[Prefilter, list[Pack]] | None:
    """Return the prefilter and its packs, if the search is small and needs nothing built."""
    is_few = 0 < len(queries) <= FEW_QUERIES and k <= FEW_NEIGHBORS
    if not is_few or is_time_for_axes(index, len(queries)):
        return None
    for n_queries in len(queries), 1:  # Single queries that share a batch have packs of their own.
        prefilter = choose_prefilter(index, n_queries)
        if all(packs := index.cached_packs(prefilter.step)):
            return prefilter, packs
    return None


def search_few_with(
    run: Callable[..., tuple[T | None, int, int, int]], index: PackedRows, queries: Floats, k: int
) -> T | None:
    """Search an index of one segment with `search_in_one_call`, or with a kernel that calls it."""
    if (ready := _ready_for_few(index, queries, k)) is None:
        return None
    prefilter, (pack,) = ready
    labels = index.targets, index.row_weights, index.n_classes
    rows = pack, index.metric, index.points()[0], *labels
    placed = place_queries(index.frame, prefilter.step, queries)
    asked = queries, placed, index.projection_error(queries), k, first_capacity(prefilter, k)
    for tried in _with_second_guess(prefilter):
        found, n_pairs, n_measured, n_extra = run(tried, *rows, *asked)
        if found is not None:
            record_search(index, prefilter, len(queries), n_pairs, n_measured, n_extra, 0)
            return found
    return None  # The full search repeats the attempt, and records it.


def _is_shared(index: PackedRows, work: Work) -> bool:
    """Return whether threads should share the rows for a few queries.

    Only the thread with the query's own leaf can prune, so they do so only if little is pruned.
    """
    is_large = work.threads > 1 and index.n_rows * index.frame.width >= SHARED_CELLS
    return is_large and index.filter_stats.scanned_share > 0.7


def _search(
    index: PackedRows, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None
) -> None:
    filtered = FilteredRows(index, where, len(queries)) if where else None
    has_where = where is not None
    prefilter = choose_prefilter(index, len(queries), has_where)
    whole = _Search(index, index.points(), filtered, {}, queries, None, k, work, visit)
    packs, alone = whole.packs_for(prefilter), Work(token=work.token)
    if len(queries) < BATCH * work.threads:
        n_cells = sum(len(pack.panels) for pack in packs) * PANEL * index.frame.width
        is_shared = _is_shared(index, work) and n_cells >= SHARED_CELLS  # A filter leaves fewer.
        replace(whole, work=work if is_shared else alone).run(prefilter, np.arange(len(queries)))
        return
    largest = max(range(len(packs)), key=lambda i: len(packs[i].panels))

    def leaves(part: slice) -> Ints:
        sketches = sketch_queries(index.frame, prefilter.step, queries[part])
        sketches = filtered.with_groups(sketches, largest, part) if filtered else sketches
        return leaves_of(packs[largest].tree, sketches)

    plan = schedule(queries, where, work.without_progress(), leaves)
    run, groups = replace(whole, plan=plan, work=alone).run, np.arange(len(plan.cuts) - 1)
    while is_untried(index, prefilter, has_where) and len(groups) > 8 * _TRIAL_QUERIES:
        trial = np.linspace(0, len(groups) - 1, _TRIAL_QUERIES).astype(np.int64)
        run(prefilter, groups[trial])
        groups = np.delete(groups, trial)
        prefilter = choose_prefilter(index, len(groups), has_where)
    size = _chunk_size(index, prefilter, first_capacity(prefilter, k), work.threads)
    n_passes = -(-len(groups) // (size * work.threads))
    chunks = np.array_split(groups, min(n_passes * work.threads, len(groups)))
    work.map(lambda chunk: run(choose_prefilter(index, len(chunk), has_where), chunk), chunks)


def first_capacity(prefilter: Prefilter, k: int) -> int:
    return 4 * k + 1024 if prefilter.step in BYTE_STEPS else 2 * k + 256


def _chunk_size(index: PackedRows, prefilter: Prefilter, capacity: int, threads: int = 1) -> int:
    width = index.frame.width
    # With few columns the tree prunes most rows.
    products = min(index.n_rows, 2**width * 64) * width * (20 if prefilter.step == POWER else 1)
    cells = _CHUNK_CELLS * {BYTES: 4, AXES: 8}.get(prefilter.step, 1)
    room = min(_MAX_CHUNK, max(cells // width, 48), max(_CHUNK_PRODUCTS // products, 24))
    affordable = int(_BUDGET_SHARE * index.cache.budget) // (_CANDIDATE_BYTES * threads)
    return max(1, min(room, min(_CHUNK_CANDIDATES, affordable) // capacity))


@dataclass(frozen=True)
class _Search:
    """One search. `plan` groups identical queries. Without it, each query is its own group.

    It keeps references to the points and packs, because the cache may evict them meanwhile.
    `packs` is keyed by their layout.
    """

    index: PackedRows
    points: list[Floats | Singles]
    filtered: FilteredRows | None
    packs: dict[int, list[Pack]]
    queries: Floats
    plan: Schedule | None
    k: int
    work: Work
    visit: Visit

    def packs_for(self, prefilter: Prefilter) -> list[Pack]:
        layout, work = layout_of(prefilter.step), self.work.without_progress()
        if (packs := self.packs.get(layout)) is None:
            if self.filtered:
                packs = [self.filtered.pack(layout, *own, work) for own in enumerate(self.points)]
            else:
                packs = self.index.packs(layout, self.points, work)
            self.packs[layout] = packs
        return packs

    def run(self, prefilter: Prefilter, groups: Ints) -> None:
        bounds = np.full(len(groups), np.inf)
        capacity = first_capacity(prefilter, self.k)
        proven, counts = self.attempt(prefilter, groups, bounds, capacity)
        record_search(self.index, prefilter, len(groups), *counts, self.filtered is not None)
        if proven.all():
            return
        precise, roomy = self.index.prefilters[-1], 8 * self.k + 4096
        # An infinite margin keeps every row that the known bound allows, so with room for all rows
        # it cannot fail. Wide rows get a second try as bytes, which may spare a large float32 pack.
        is_compact = prefilter.step in BYTE_STEPS and self.index.frame.width >= _WIDE
        again = [(prefilter._replace(margin=np.inf), roomy)] * is_compact
        last = precise._replace(margin=np.inf), self.index.n_rows + 1
        for prefilter, capacity in (*again, (precise, roomy), last):
            groups, bounds = groups[~proven], bounds[~proven]
            proven = np.zeros(len(groups), np.bool_)
            size = _chunk_size(self.index, prefilter, capacity)
            for start in range(0, len(groups), size):
                self.work.check()
                own = slice(start, start + size)
                proven[own] = self.attempt(prefilter, groups[own], bounds[own], capacity)[0]
        assert proven.all()

    def attempt(
        self, prefilter: Prefilter, groups: Ints, bounds: Floats, capacity: int
    ) -> tuple[Bools, tuple[int, int, int, int]]:
        """Visit the groups whose neighbors are proven, and lower `bounds`.

        Return the mask of those groups, and the counts that `record_search` takes.
        """
        index, k = self.index, self.k
        which = self.plan.first_queries(groups) if self.plan else groups
        queries = self.queries[which]
        terms, offsets, positions, pairs = self._scan(prefilter, which, queries, bounds, capacity)
        distances = np.empty(len(positions))
        for points, start in zip(self.points, index.starts, strict=False):
            rerank(index.metric, points, start, queries, offsets, positions, distances)
        np.minimum(bounds, rank(offsets, distances, positions, k), out=bounds)
        proven = check_limits(prefilter, terms, bounds)
        counts = *pairs, len(positions) - k * len(groups), len(groups) - int(proven.sum())
        if proven.any():
            found = index.neighbors(offsets, distances, positions, bounds, proven, k)
            members, group = (
                self.plan.members(groups[proven]) if self.plan else (groups[proven], None)
            )
            self.visit(members, found if group is None else found.pick(group))
        return proven, counts

    def _scan(
        self, prefilter: Prefilter, which: Ints, queries: Floats, bounds: Floats, capacity: int
    ) -> tuple[Floats, Ints, Ints, tuple[int, int]]:
        """Return the final terms, the candidates' offsets and positions, and `scan`'s counts."""
        index, n_parts, packs = self.index, self.work.threads, self.packs_for(prefilter)
        placed = place_queries(index.frame, prefilter.step, queries)
        error = max(pack.error for pack in packs)
        terms, operands = start_terms(
            prefilter, placed.scanned, index.projection_error(queries), bounds, error, n_parts
        )
        buffer = new_buffer(terms, self.k, min(capacity, index.n_rows + 1))

        def scan_part(part: int) -> Ints:
            counts, own, ranges = np.zeros(2, np.int64), placed, NO_RANGES
            for i, (pack, start) in enumerate(zip(packs, index.starts, strict=False)):
                if self.filtered and self.filtered.ranges[i].size:
                    sketches = self.filtered.with_groups(placed.sketches, i, which)
                    own, ranges = placed._replace(sketches=sketches), self.filtered.ranges[i][which]
                counts += scan(prefilter, pack, start, own, operands, ranges, buffer, part)
            return counts

        parts = self.work.map(scan_part, range(n_parts)) if n_parts > 1 else [scan_part(0)]
        n_pairs, n_measured = sum(parts[1:], parts[0]).tolist()
        return (terms, *survivors(buffer), (n_pairs, n_measured))
