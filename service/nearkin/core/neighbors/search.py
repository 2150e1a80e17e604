"""The search of a local index: prefilter, rerank and verify.

The prefilter keeps the rows whose value is close to the k-th smallest. Those are reranked by exact
distance. The exact k-th distance then shows whether the prefilter's limit was high enough to keep
every neighbor. The few queries that fail this check are searched again with safer settings.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.neighbors.bounds import Prefilter, check_limits, start_terms
from nearkin.core.neighbors.candidates import new_buffer, survivors
from nearkin.core.neighbors.cpu import PANEL
from nearkin.core.neighbors.exact import rerank
from nearkin.core.neighbors.filter_choice import BATCH, choose_prefilter, is_untried, record_search
from nearkin.core.neighbors.filtered import FilteredRows
from nearkin.core.neighbors.frame import to_frame
from nearkin.core.neighbors.pack import Pack
from nearkin.core.neighbors.result import Visit, rank
from nearkin.core.neighbors.scan import scan
from nearkin.core.neighbors.schedule import Schedule, schedule
from nearkin.core.neighbors.steps import BYTES, POWER
from nearkin.core.neighbors.tree import leaves_of
from nearkin.core.table.filters import NO_RANGES, RowFilter
from nearkin.core.work import Work

if TYPE_CHECKING:
    from nearkin.core.neighbors.local import LocalIndex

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
_SHARED_CELLS = 2**22
_TRIAL_QUERIES = 12


def search(
    index: "LocalIndex", queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None
) -> None:
    """See `Index.search`."""
    # The cheapest prefilter keeps the most candidates.
    capacity = first_capacity(index.prefilters[0], k)
    n_at_once = work.threads * _chunk_size(index, index.prefilters[0], capacity, work.threads)
    each = _CANDIDATE_BYTES + _WEIGHT_BYTES * bool(len(index.row_weights))
    n_bytes = each * min(capacity, index.n_rows) * min(len(queries), n_at_once)
    with index.cache.reserve(n_bytes, f"Searching with `k` of {k:,}"):
        _search(index, queries, k, work, visit, where)


def _search(
    index: "LocalIndex", queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None
) -> None:
    filtered = FilteredRows(index, where, len(queries)) if where else None
    has_where = where is not None
    prefilter = choose_prefilter(index, len(queries), has_where)
    whole = _Search(index, index.points(), filtered, {}, queries, None, k, work, visit)
    packs, alone = whole.packs_for(prefilter), Work(token=work.token)
    if len(queries) < BATCH * work.threads:
        # Only the thread with the query's own leaf can prune. So split only if little is pruned.
        n_cells = sum(len(pack.panels) for pack in packs) * PANEL * index.frame.width
        is_shared = index.filter_stats.scanned_share > 0.7 and n_cells >= _SHARED_CELLS
        replace(whole, work=work if is_shared else alone).run(prefilter, np.arange(len(queries)))
        return
    largest = max(range(len(packs)), key=lambda i: len(packs[i].panels))

    def leaves(part: slice) -> Ints:
        placed = to_frame(index.frame, queries[part], index.frame.width)
        placed = filtered.place(placed, largest, part) if filtered else placed
        return leaves_of(packs[largest].tree, placed.sketches)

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
    return 4 * k + 1024 if prefilter.step == BYTES else 2 * k + 256


def _chunk_size(index: "LocalIndex", prefilter: Prefilter, capacity: int, threads: int = 1) -> int:
    width = index.frame.width
    # With few columns the tree prunes most rows.
    products = min(index.n_rows, 2**width * 64) * width * (20 if prefilter.step == POWER else 1)
    cells = _CHUNK_CELLS * (4 if prefilter.step == BYTES else 1)
    room = min(_MAX_CHUNK, max(cells // width, 48), max(_CHUNK_PRODUCTS // products, 24))
    affordable = int(_BUDGET_SHARE * index.cache.budget) // (_CANDIDATE_BYTES * threads)
    return max(1, min(room, min(_CHUNK_CANDIDATES, affordable) // capacity))


@dataclass(frozen=True)
class _Search:
    """One search. `plan` groups identical queries. Without it, each query is its own group.

    It keeps references to the points and packs, because the cache may evict them meanwhile.
    `packs` is keyed by whether they hold bytes.
    """

    index: "LocalIndex"
    points: list[Floats]
    filtered: FilteredRows | None
    packs: dict[bool, list[Pack]]
    queries: Floats
    plan: Schedule | None
    k: int
    work: Work
    visit: Visit

    def packs_for(self, prefilter: Prefilter) -> list[Pack]:
        step = prefilter.step
        if (packs := self.packs.get(step == BYTES)) is None:
            if self.filtered:
                packs = [self.filtered.pack(step, *own) for own in enumerate(self.points)]
            else:
                packs = self.index.packs(step, self.points, self.work)
            self.packs[step == BYTES] = packs
        return packs

    def run(self, prefilter: Prefilter, groups: Ints) -> None:
        bounds = np.full(len(groups), np.inf)
        capacity = first_capacity(prefilter, self.k)
        proven = self._attempt(prefilter, groups, bounds, capacity, is_first=True)
        if proven.all():
            return
        precise = self.index.prefilters[-1]
        # The last attempt keeps every row that the known bound allows, so it cannot fail.
        for prefilter, capacity in (
            (precise, 8 * self.k + 4096),
            (precise._replace(margin=np.inf), self.index.n_rows + 1),
        ):
            groups, bounds = groups[~proven], bounds[~proven]
            proven = np.zeros(len(groups), np.bool_)
            size = _chunk_size(self.index, prefilter, capacity)
            for start in range(0, len(groups), size):
                self.work.check()
                own = slice(start, start + size)
                proven[own] = self._attempt(prefilter, groups[own], bounds[own], capacity)
        assert proven.all()

    def _attempt(
        self,
        prefilter: Prefilter,
        groups: Ints,
        bounds: Floats,
        capacity: int,
        is_first: bool = False,
    ) -> Bools:
        """Visit the groups whose neighbors are proven, and return their mask. Lower `bounds`."""
        index, k = self.index, self.k
        which = self.plan.first_queries(groups) if self.plan else groups
        queries = self.queries[which]
        terms, offsets, positions, n_pairs = self._scan(prefilter, which, queries, bounds, capacity)
        distances = np.empty(len(positions))
        for points, start in zip(self.points, index.starts, strict=False):
            rerank(index.metric, points, start, queries, offsets, positions, distances)
        np.minimum(bounds, rank(offsets, distances, positions, k), out=bounds)
        proven = check_limits(prefilter, terms, bounds)
        if is_first:
            counts = n_pairs, len(positions) - k * len(groups), len(groups) - int(proven.sum())
            record_search(index, prefilter, len(groups), *counts, self.filtered is not None)
        if proven.any():
            found = index.neighbors(offsets, distances, positions, bounds, proven, k)
            members, group = (
                self.plan.members(groups[proven]) if self.plan else (groups[proven], None)
            )
            self.visit(members, found if group is None else found.pick(group))
        return proven

    def _scan(
        self, prefilter: Prefilter, which: Ints, queries: Floats, bounds: Floats, capacity: int
    ) -> tuple[Floats, Ints, Ints, int]:
        """Return the final terms, the candidates' offsets and positions, and the pairs compared."""
        index, n_parts, packs = self.index, self.work.threads, self.packs_for(prefilter)
        placed = to_frame(index.frame, queries, index.frame.padded_width)
        error = max(pack.error for pack in packs)
        terms, quantized = start_terms(
            prefilter, placed.coords, index.projection_error(queries), bounds, error, n_parts
        )
        buffer = new_buffer(terms, self.k, min(capacity, index.n_rows + 1))
        operands = quantized if prefilter.step == BYTES else placed.coords

        def scan_part(part: int) -> int:
            n_pairs, own, ranges = 0, placed, NO_RANGES
            for i, (pack, start) in enumerate(zip(packs, index.starts, strict=False)):
                if self.filtered and self.filtered.ranges[i].size:
                    own, ranges = (
                        self.filtered.place(placed, i, which),
                        self.filtered.ranges[i][which],
                    )
                n_pairs += scan(prefilter, pack, start, own, operands, ranges, buffer, part)
            return n_pairs

        n_pairs = sum(self.work.map(scan_part, range(n_parts))) if n_parts > 1 else scan_part(0)
        return (terms, *survivors(buffer), n_pairs)
