"""How many rows are learned from, and what that takes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from nearkin.core.features.trigrams import TEXT_WIDTH
from nearkin.core.learned import N_FOLDS, calendar
from nearkin.core.learned.boosting import MAX_CLASSES, most_rounds, shapes_for
from nearkin.core.learned.columns import Feature
from nearkin.core.learned.groups import N_PARTS
from nearkin.core.learned.inputs import MAX_CODES
from nearkin.core.learned.network import MAX_RAMPS, sizes_for
from nearkin.core.learned.preparation import MAX_SIGNALS, MAX_SINGLES, most_pairs
from nearkin.core.learned.selection import MAX_QUERIES
from nearkin.core.learned.texts import BUCKET_BITS, MAX_CHARACTERS, N_COMPONENTS
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table

LEAST_ROWS = 50
# A larger table is learned from a sample. The limits do not depend on the machine.
MAX_ROWS, MAX_CELLS = 200_000, 2**24


class Cost(NamedTuple):
    """The sample's size, a point's width, a bound on the memory and one core's likely time."""

    n_rows: int
    width: int
    n_bytes: int
    seconds: float


def cost_of(table: Table, names: Sequence[str], n_rows: int) -> Cost:
    columns = [table.schema.by_name[name] for name in names]
    types, n_outputs = [c.type for c in columns], max(len(table.task.classes), 1)
    n_dates, n_texts = types.count("date"), types.count("text")
    features = (Feature(c.name, c.type, c.width, True, [], True, c.markers) for c in columns)
    width = sum(feature.n_coordinates for feature in features)
    n_direct = width + calendar.N_PARTS * n_dates + len(calendar.gap_pairs(n_dates))
    levels = [len(table.levels(c.name)) for c in columns if c.type == "category"]
    n_signals = 1 if n_outputs == 2 else n_outputs
    n_estimates = n_texts * min(n_signals, MAX_CLASSES)
    # The sample must not depend on the rows, some of which a split holds out.
    n_cells = n_direct + 2 * n_outputs + 64 * n_texts + n_estimates
    n_rows = min(n_rows, MAX_ROWS, max(MAX_CELLS // n_cells, 2 * LEAST_ROWS))

    n_groupings = min(len(types) - types.count("vector"), MAX_SINGLES) * (n_rows > MAX_CODES)
    ranges, spans = table.summary.high - table.summary.low, table.schema.spans
    whole = [
        ranges[spans[c.name].start] for c in columns if c.type == "number" and c.dtype == "int64"
    ]
    paired = levels + [size for size in whole if size >= MAX_CODES]  # These numbers may be codes.
    if max(paired, default=0) >= MAX_CODES:
        n_groupings += min(most_pairs(n_rows, n_signals), len(paired) * (len(paired) - 1) // 2)
    n_statistics = 1 + min(n_signals, MAX_SIGNALS)
    n_derived = n_groupings * n_statistics + n_estimates
    n_inputs = n_direct + n_derived
    n_units = n_inputs + min(MAX_RAMPS, 24 * n_inputs) + sum(min(n, MAX_CODES + 1) for n in levels)
    texts = [c.name for c in columns if c.type == "text"]
    n_letters = sum(table.map(_letters, texts)) * n_rows // table.n_rows if texts else 0

    n_values, seconds, n_scores = 0, 4e-7 * n_letters * (1 + n_estimates / 4), 1 + 2 * bool(n_dates)
    for shape in shapes_for(n_rows) if n_outputs <= MAX_CLASSES else ():
        n_trees = n_scores * N_FOLDS * most_rounds(shape, n_rows, n_direct, n_outputs)
        n_values += n_trees * (20 + min(2 ** (shape.depth + 1), n_rows) * (n_signals + 12))
        # Most boosters stop long before their limit.
        visits = n_rows * (min(n_direct, 60) + 6 * n_signals + 12)
        seconds += n_trees * (3e-5 + 1e-9 * visits) * min(n_rows / 10_000 + 0.05, 0.6)
    sizes = sizes_for(n_rows, n_units, n_outputs)
    n_weights = sum(a * b for a, b in pairwise(sizes.layers))
    n_seen = n_scores * N_FOLDS * sizes.batch_rows * sizes.batches_a_step * sizes.most_steps / 2
    seconds += n_seen * 1e-10 * n_weights

    row_bytes = 4 * table.widened_bytes // table.n_rows + 40 * n_direct + 48 * n_derived
    row_bytes += 220 * n_outputs + 60 * n_groupings + 24 * N_PARTS * n_statistics + 400
    n_bytes = n_rows * row_bytes + 60 * n_letters + 12 * n_values + 200 * n_weights
    n_bytes += 2**BUCKET_BITS * (800 * n_texts + 48 * n_estimates) + min(n_rows, 1024) * 30_000
    n_bytes += min(n_rows, MAX_QUERIES) * 24 * TEXT_WIDTH * n_texts
    return Cost(n_rows, width + (TEXT_WIDTH - N_COMPONENTS) * n_texts + n_outputs, n_bytes, seconds)


def _letters(segment: Segment, names: Sequence[str]) -> int:
    others = segment.block.others
    return sum(min(others[name].nbytes, 4 * MAX_CHARACTERS * len(segment)) for name in names)
