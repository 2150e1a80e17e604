"""The inputs of the score's models: a row's coordinates, and what is derived from its cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned.calendar import date_inputs
from nearkin.core.learned.columns import Feature
from nearkin.core.learned.groups import Groups
from nearkin.core.learned.texts import Grams, Texts, ridge_inputs
from nearkin.core.table.block import Block
from nearkin.core.table.dates import days
from nearkin.core.table.hashes import hash_cells
from nearkin.core.table.schema import Schema

# The models tell this many of a category's commonest levels apart. The others share a code.
MAX_CODES = 32


class Layout:
    """Where the features of each type lie, among the features and in a dataset's blocks."""

    def __init__(self, features: Sequence[Feature], schema: Schema) -> None:
        self.columns = [schema.by_name[feature.name] for feature in features]
        self.starts = np.cumsum([0, *(feature.n_coordinates for feature in features)])
        self.numbers, self.categories, self.dates, self.texts = (
            np.flatnonzero([feature.type == kind for feature in features])
            for kind in ("number", "category", "date", "text")
        )
        places = [schema.spans[f.name].start for f in features if f.type == "number"]
        self._in_block, self._codes = np.array(places, np.int64), self.starts[self.categories]

    def values(self, block: Block, coordinates: Floats | None, hashes_texts: bool = True) -> Floats:
        """Return one number for each cell: itself, its level's code, its day or its text's hash.

        Without `coordinates`, only numbers and dates have one.
        """
        values = np.zeros((len(block), len(self.columns)))
        values[:, self.numbers] = block.numbers[:, self._in_block]
        for j in self.dates.tolist():
            values[:, j] = days(block.others[self.columns[j].name], self.columns[j].day_order)
        if coordinates is not None:
            values[:, self.categories] = coordinates[:, self._codes]
            for j in self.texts.tolist() if hashes_texts else ():
                values[:, j] = hash_cells(block.others[self.columns[j].name])
        return values

    def direct(self, coordinates: Floats, values: Floats) -> Floats:
        """Return the inputs that do not depend on targets: the coordinates and the dates' parts."""
        parts = [date_inputs(values[:, self.dates])] if len(self.dates) else []
        inputs = np.concatenate([coordinates, *parts], axis=1)
        inputs[:, self._codes] = np.minimum(inputs[:, self._codes], MAX_CODES)
        return inputs

    def shared(self, values: Floats) -> Floats:
        """Return the values that rows are grouped by."""
        shared = values.copy()
        shared[:, self.dates] = np.floor(values[:, self.dates])
        return shared


class Recipe(NamedTuple):
    """How a row's inputs are made. They are `Layout.direct`, then the groups', then the texts'.

    `owners` has the two features, or one twice, that each input comes from.
    """

    groups: Groups
    texts: Texts
    owners: Ints

    def inputs(
        self, layout: Layout, block: Block, coordinates: Floats, values: Floats, folds: Ints
    ) -> Floats:
        parts = [layout.direct(coordinates, values)]
        if len(self.groups.pairs):
            parts.append(self.groups.inputs(layout.shared(values), folds))
        for j, idf, ridges in zip(layout.texts, self.texts.idf, self.texts.ridges, strict=True):
            grams = Grams.of(block.others[layout.columns[j].name], idf)
            parts.append(ridge_inputs(grams, ridges, folds))
        return np.concatenate(parts, axis=1)
