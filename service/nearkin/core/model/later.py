"""Queries after the last training time, whose errors are those of later rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.core.arrays import Bools
from nearkin.core.evaluation.conformal import Calibration
from nearkin.core.model.columns import cells_of
from nearkin.core.runtime import Runtime
from nearkin.core.table.block import Block
from nearkin.core.table.ordering import Ordering, rank_cells
from nearkin.core.table.schema import Schema


class Later(NamedTuple):
    """`measure` calibrates on later rows, or returns None if they are too few. It may be slow."""

    ordering: Ordering
    last: Any
    measure: Callable[[Runtime], Calibration | None]

    def among(self, queries: Block, schema: Schema) -> Bools:
        """Return which queries are later. One without a time is taken to be of today."""
        cells = cells_of(queries, schema, self.ordering.column)
        values, ranks = rank_cells(cells, self.ordering, "A query's time")
        return np.asarray(np.append(values > self.last, True)[ranks.astype(np.int64)])
