"""Finding the rows of a test dataset that are training rows too."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import bdtrc

from nearkin.core.arrays import Bools, Floats, Hashes
from nearkin.core.ingest.names import match_names
from nearkin.core.learned.copies import feature_hashes
from nearkin.core.model.validation import Plan
from nearkin.core.runtime import Runtime
from nearkin.core.table.hashes import hash_cells, hash_numbers
from nearkin.core.table.segment import Segment

# Test rows were copied if their odds of repeating a training row are this many times those of
# the training rows themselves, and that is this unlikely to be chance.
_LEAST_ODDS_RATIO, _CHANCE = 2, 0.01
_MIX = np.uint64(1_000_003)


def training_rows_among(plan: Plan, features: tuple[str, ...], run: Runtime) -> Bools:
    """Return which test rows have a training row's features and target, other than by chance."""
    training, tested, targets = plan.training, plan.tested, plan.training.targets
    if plan.task.is_classification:
        place = {label: i for i, label in enumerate(plan.task.classes)}
        targets = np.array([place[c] for c in training.task.classes], float)[targets.astype(int)]
    # Embedded texts are compared as texts, or the test rows would be embedded twice.
    texts = [name for name in features if training.schema.by_name[name].embedder]
    others, size = [n for n in features if n not in texts], tested.rows_within(run.piece_bytes)
    known, asked = feature_hashes(training, others), np.zeros(tested.n_rows, np.uint64)
    for part, piece in tested.pieces(plan.splitter.tested, size, whole_segments=False):
        if others:
            block = plan.as_queries(piece.block, others, run)
            asked[part] = Segment(training.schema, piece.rows, block).hash_columns(others)
    for name, own in match_names(texts, tested.schema.by_name).items():
        known = _with_cells(known, training.column(name).combine_chunks())
        asked = _with_cells(asked, tested.column(own).combine_chunks())
    known, asked = _with_targets(known, targets), _with_targets(asked, plan.actual.astype(float))
    has_same_id = np.zeros(len(asked), np.bool_)
    if training.schema.id is not None and plan.ids is not None:
        ids = training.column(training.schema.id.name).combine_chunks()
        has_same_id = np.isin(_with_cells(asked, plan.ids), _with_cells(known, ids))
        # Files that are numbered each on its own share ids, and a few of those match by chance.
        n_shared = np.isin(_with_cells(asked * 0, plan.ids), _with_cells(known * 0, ids)).sum()
        has_same_id &= 2 * has_same_id.sum() > n_shared
    is_equal, counts = np.isin(asked, known) & ~has_same_id, np.unique_counts(known).counts
    usual = (counts[counts > 1].sum() + 1) / (len(known) + 2)
    n_equal, n_others = int(is_equal.sum()), int((~has_same_id).sum())
    is_copied = (
        n_equal * (1 - usual) > _LEAST_ODDS_RATIO * usual * (n_others - n_equal)
        and bdtrc(n_equal - 1, n_others, usual) < _CHANCE
    )
    return np.asarray(has_same_id | (is_equal & is_copied))


def _with_targets(hashes: Hashes, targets: Floats) -> Hashes:
    return hashes * _MIX + hash_numbers(np.array(targets).reshape(-1, 1))


def _with_cells(hashes: Hashes, cells: pa.Array) -> Hashes:
    return hashes * _MIX + hash_cells(pc.cast(cells, pa.large_string()))
