"""Warnings about a model, or about queries, that would give misleading answers."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.encoding import Encoding
from nearkin.core.jit import kernel
from nearkin.core.table.block import Block
from nearkin.core.table.precision import for_kernels
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import listing, quote

# A query is flagged if it lies outside the training range by more than this share of the range.
# Kilograms sent for grams land at about 0.75. For 100 normal samples, 0.5 means about 5 σ.
_FAR = 0.5
_DOMINANT_SHARE, _UNLIKE_SCALES = 0.9, 10
_LEARNED = '`metric: "learned"`'

IMPUTED, UNSEEN, FAR, EMPTY = 1, 2, 4, 8
_MAX_LEVELS_NAMED = 5

_QUERY_WARNINGS = {
    IMPUTED: ("imputed", "lack a number in {}, which took the training mean"),
    UNSEEN: (
        "unseen_category",
        "have a level of {} that the model was not fitted on, which differs from every known one",
    ),
    FAR: ("out_of_range", "lie far outside the training range of {}; check their units"),
    EMPTY: ("empty_text", "have no text in {}, which is equally far from every other text"),
}


def encoding_warnings(encoding: Encoding, scaling: str) -> list[ApiWarning]:
    warnings = []
    if scaling != "none" and not has_numbers(encoding):
        message = "`scaling` changes only number columns, and these features have none."
        warnings.append(ApiWarning("nothing_to_scale", message))
    gaps = encoding.n_rows - encoding.from_numbers(encoding.summary.count, encoding.n_rows)
    missing = {name: int(gaps[s.start]) for name, s in encoding.spans.items() if gaps[s.start]}
    if missing:
        message = (
            f"{sum(missing.values()):,} missing training cells in {listing(missing)} "
            "took their column's mean."
        )
        warnings.append(ApiWarning("imputed", message, columns=tuple(missing)))
    return warnings


def has_numbers(encoding: Encoding) -> bool:
    return any(column.type in ("number", "date") for column in encoding.columns)


def mixed_text_warnings(encoding: Encoding) -> list[ApiWarning]:
    if not has_numbers(encoding) or encoding.schema.plain.text_names.isdisjoint(encoding.spans):
        return []
    message = (
        "These features mix text with numbers, and a plain metric cannot tell how much each "
        f"should count; try {_LEARNED}."
    )
    return [ApiWarning("text_with_numbers", message)]


def scale_warnings(encoding: Encoding, factors: Floats | None) -> list[ApiWarning]:
    """Warn if a few unscaled columns, each multiplied by its factor, decide the distance."""
    variances, remedy = _variances(encoding, factors), f'try {_LEARNED} or `scaling: "standard"`'
    top, varying = int(variances.argmax()), np.sort(variances[variances > 0])
    name = encoding.columns[top].name
    if len(variances) >= 3 and variances[top] > _DOMINANT_SHARE * variances.sum():
        message = (
            f"Column {quote(name)} carries {variances[top] / variances.sum():.1%} of the variance, "
            f"so it all but decides the distance; {remedy}."
        )
        return [ApiWarning("dominant_column", message, columns=(name,))]
    if len(varying) and variances[top] > _UNLIKE_SCALES**2 * varying[(len(varying) - 1) // 2]:
        message = (
            f"Column {quote(name)} spreads over {_UNLIKE_SCALES} times as wide as half of the "
            f"columns, which hardly affect the distance; {remedy}."
        )
        return [ApiWarning("unlike_scales", message, columns=(name,))]
    return []


def _variances(encoding: Encoding, factors: Floats | None) -> Floats:
    """Return each column's weighted variance, up to a common factor."""
    deviations = encoding.from_numbers(encoding.summary.deviation, 0)
    for name, encoder in encoding.categories.items():
        shares = np.array([*encoder.counts.values()]) / encoding.n_rows
        deviations[encoding.spans[name]] = np.sqrt(shares @ (1 - shares))  # As if it were one-hot.
    for name in encoding.schema.text_names & encoding.spans.keys():
        deviations[encoding.spans[name].start] = 1  # Unit vectors have a variance of at most 1.
    if factors is not None:
        deviations *= encoding.per_coordinate(factors)
    starts = [span.start for span in encoding.spans.values()]
    return np.add.reduceat((deviations / (deviations.max() or 1)) ** 2, starts)


class QueryProblems(NamedTuple):
    """The bit flags of the queries and of the columns, and a few of the unseen levels."""

    by_row: Ints
    by_column: dict[str, int]
    levels: list[object]


class QueryCheck:
    """Finds missing numbers, unseen categories and out-of-range numbers in queries.

    `limits` has the lowest and the highest usual value of each column of `Block.numbers`.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        summary = encoding.summary
        margin = np.where(summary.high > summary.low, _FAR * (summary.high - summary.low), np.inf)
        for column in encoding.schema.embedded:  # Its coordinates have no units to get wrong.
            margin[encoding.schema.spans[column.name]] = np.inf
        margin[encoding.schema.width :] = np.inf  # Nor has a date, and later ones are usual.
        self.limits = np.array([summary.low - margin, summary.high + margin])
        # The last coordinate of each category, and what it holds for an unseen level.
        own = [(encoding.spans[name], e.unseen) for name, e in encoding.categories.items()]
        self._last_codes = np.array([(s.stop - 1, u) for s, u in own], np.int64).reshape(-1, 2).T
        self._starts = np.array([span.start for span in encoding.spans.values()])

    def problems(self, block: Block, points: Floats) -> QueryProblems | None:
        encoding = self._encoding
        by_row, by_coordinate = np.zeros(len(block), np.int64), np.zeros(encoding.width, np.int64)
        numbers = for_kernels(block.numbers)
        if encoding.dates:
            numbers = np.column_stack([numbers, *(e.days(block) for e in encoding.dates.values())])
        found = _flag_numbers(numbers, *encoding.numeric, self.limits, by_row, by_coordinate)
        levels = []
        for name in encoding.texts:
            if block.others[name].null_count:
                by_row[block.others[name].is_null().to_numpy(zero_copy_only=False)] |= EMPTY
                by_coordinate[encoding.spans[name].start] = EMPTY
                found = True
        has_unseen = (points[:, self._last_codes[0]] == self._last_codes[1]).any()
        for name, encoder in encoding.categories.items() if has_unseen else ():
            unseen = points[:, encoding.spans[name].stop - 1] == encoder.unseen
            if unseen.any():
                by_row[unseen] |= UNSEEN
                by_coordinate[encoding.spans[name].start] = UNSEEN
                levels += block.others[name].filter(unseen).unique()[:_MAX_LEVELS_NAMED].to_pylist()
                found = True
        if not found:
            return None
        bits = np.bitwise_or.reduceat(by_coordinate, self._starts).tolist()
        return QueryProblems(
            by_row, dict(compress(zip(encoding.spans, bits, strict=True), bits)), levels
        )


def query_warnings(
    by_row: Ints, parts: Sequence[QueryProblems], rows: Ints | None = None
) -> list[ApiWarning]:
    """Turn `QueryProblems` into warnings. `rows` gives the queries' numbers: 0, 1, … by default."""
    warnings, found = [], int(np.bitwise_or.reduce(by_row))
    for bit, (code, what) in _QUERY_WARNINGS.items():
        if found & bit:
            hit = (by_row & bit).nonzero()[0]
            names = {name: None for p in parts for name, bits in p.by_column.items() if bits & bit}
            message = f"{len(hit):,} of {len(by_row):,} rows {what.format(listing(names))}."
            if bit == UNSEEN:
                levels = dict.fromkeys(
                    "(missing)" if level is None else level for p in parts for level in p.levels
                )
                message = f"{message[:-1]}: {listing(levels, limit=_MAX_LEVELS_NAMED)}."
            warnings.append(about_rows(code, message, hit if rows is None else rows[hit], names))
    return warnings


@kernel
def _flag_numbers(
    numbers: Floats,
    in_block: Ints,
    in_point: Ints,
    limits: Floats,
    by_row: Ints,
    by_coordinate: Ints,
) -> bool:
    found = False
    for i in range(len(numbers)):
        for j in range(len(in_block)):
            x = numbers[i, in_block[j]]
            if not limits[0, in_block[j]] <= x <= limits[1, in_block[j]]:
                flag = FAR if x == x else IMPUTED
                by_row[i] |= flag
                by_coordinate[in_point[j]] |= flag
                found = True
    return found
