"""Deriving the models' inputs from the training rows, so that no row's inputs know its target."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import softmax

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned import N_FOLDS, calendar
from nearkin.core.learned.boosting import MAX_CLASSES, quick_outputs
from nearkin.core.learned.calendar import day_ranges, gap_pairs, repeating_parts
from nearkin.core.learned.groups import Grouping, tabulate
from nearkin.core.learned.inputs import MAX_CODES, Layout, Recipe
from nearkin.core.learned.problem import CODE, ORDERED, STRAIGHT, UNUSED, WIDE, Problem
from nearkin.core.learned.texts import Texts, fit_ridges, tf_idf
from nearkin.core.table.block import Block
from nearkin.core.work import Work

# Trees do poorly on embeddings, which are left to the network.
WIDEST_VECTOR = 32
# More classes than this are mixed at random into this many signals.
MAX_SIGNALS = 6
MAX_SINGLES, _MAX_PAIRS, _MAX_PAIRED, _MAX_PAIR_STATISTICS = 16, 36, 10, 3_000_000
# The z-score from which the rows of a group count as more alike than other rows.
_CLEAR = 3.0
# A category is expected to matter, and starts with this z-score.
_CATEGORY_START = 1.5
# The limits on the rows with which a group's mean is shrunk.
_PRIOR = (0.1, 3)
# Pairs are kept only if they lower the loss of a few trees to this share.
_PAIRS_PAY = 0.995


@dataclass(frozen=True, eq=False)
class Rows:
    """The training rows. `values` is as in `Layout`, `targets` as in `Problem`.

    A row's fold is its entry in `parts`, modulo the number of folds.
    """

    layout: Layout
    block: Block
    coordinates: Floats
    values: Floats
    targets: Floats
    parts: Ints

    @property
    def folds(self) -> Ints:
        return self.parts % N_FOLDS

    @property
    def days(self) -> Floats:
        return self.values[:, self.layout.dates]

    def direct_problem(self) -> Problem:
        """Return the problem with only the inputs that do not depend on targets."""
        layout, named = self.layout, {"category": CODE, "text": STRAIGHT}
        inputs = layout.direct(self.coordinates, self.values).astype(np.float32)
        own = [
            WIDE if c.width > WIDEST_VECTOR else named.get(c.type, ORDERED) for c in layout.columns
        ]
        parts = np.where(np.arange(calendar.N_PARTS) == calendar.WEEKDAY, CODE, ORDERED)
        parts = np.where(repeating_parts(day_ranges(self.days)), parts, UNUSED).ravel()
        gaps = np.full(len(gap_pairs(len(layout.dates))), ORDERED)
        kinds = np.concatenate([np.repeat(own, np.diff(layout.starts)), parts, gaps])
        problem = Problem([inputs] * N_FOLDS, kinds, self.targets, self.folds)
        return problem.without(np.ptp(inputs, axis=0) == 0)


def _direct_owners(layout: Layout) -> Ints:
    features = np.repeat(np.arange(len(layout.columns)), np.diff(layout.starts))
    singles = np.append(features, np.repeat(layout.dates, calendar.N_PARTS))
    return np.vstack([np.c_[singles, singles], layout.dates[gap_pairs(len(layout.dates))]])


def direct_recipe(rows: Rows, texts: Texts) -> Recipe:
    """Return the recipe that derives nothing from the targets."""
    groups = tabulate([], np.zeros(0), rows.values, rows.folds, rows.targets)
    ridges = np.zeros((len(texts.idf), N_FOLDS, texts.idf.shape[1], 0), np.float32)
    return Recipe(groups, texts._replace(ridges=ridges), _direct_owners(rows.layout))


def most_pairs(n_rows: int, n_signals: int) -> int:
    return min(_MAX_PAIRS, _MAX_PAIR_STATISTICS // (n_rows * (1 + min(n_signals, MAX_SIGNALS))))


def prepare(rows: Rows, texts: Texts, work: Work) -> tuple[Recipe, Problem]:
    """`texts` has no ridges yet."""
    layout, direct, shared = rows.layout, rows.direct_problem(), rows.layout.shared(rows.values)
    n_distinct = np.array([len(np.unique(cells)) for cells in shared.T])
    recurring = _recurring(layout, shared, n_distinct)
    is_many = (direct.kinds == CODE) & (direct.inputs[0].max(axis=0) == MAX_CODES)

    def find_groups(codes: list[int]) -> tuple[Floats, Floats, list[tuple[int, int]]]:
        raw = np.tile(direct.baseline, (len(shared), 1))
        if len(layout.texts) or len(recurring):
            is_code = np.isin(np.arange(len(is_many)), layout.starts[codes])
            raw = quick_outputs(direct.without(is_many | is_code), work.part(bool(codes), 8))
        missed = rows.targets - (softmax(raw, axis=1) if direct.is_classification else raw)
        signals, categories = _as_signals(missed, MAX_SIGNALS), layout.categories.tolist() + codes
        pairs = _groupings(rows, shared, n_distinct, recurring, signals, categories)
        return signals, _as_signals(missed, MAX_CLASSES), pairs

    signals, text_signals, pairs = find_groups([])
    # Where the amount does not explain why rows of one number are alike, the number is a code.
    is_spread = 2 * np.count_nonzero(shared, axis=0) > len(shared)  # Unlike gains, mostly 0.
    if codes := [j for j, k in pairs if j == k and j in layout.numbers and is_spread[j]]:
        signals, text_signals, pairs = find_groups(codes)

    parts, owners, priors = [], _direct_owners(layout).tolist(), np.empty(len(pairs))
    for place, pair in enumerate(pairs):
        work.check()
        grouping = Grouping.of(pair, shared, rows.parts, signals)
        # The ratio of the signals' variance within groups to that between them.
        prior = signals.var(axis=0).sum() / max(grouping.agreement()[0], 1e-12) - 1
        priors[place] = prior = np.clip(prior, *_PRIOR)
        own = [grouping.training_inputs(rows.parts, prior, fold) for fold in range(N_FOLDS)]
        parts.append(np.array(own, np.float32))
        owners += [pair] * parts[-1].shape[2]
    ridges = np.empty((len(layout.texts), N_FOLDS, texts.idf.shape[1], text_signals.shape[1]), "f4")
    for place, j in enumerate(layout.texts):
        grams = tf_idf(rows.block.others[layout.columns[j].name], texts.idf[place])
        ridges[place], estimates = fit_ridges(grams, text_signals, rows.folds, work.part(1, 4))
        parts.append(estimates)
        owners += [(j, j)] * estimates.shape[2]

    recipe = direct_recipe(rows, texts)._replace(texts=texts._replace(ridges=ridges))
    recipe = recipe._replace(owners=np.array(owners, np.int64))
    if not parts:
        return recipe, direct
    inputs = [np.hstack([direct.inputs[0], *(own[f] for own in parts)]) for f in range(N_FOLDS)]
    del parts
    kinds = np.append(direct.kinds, np.full(len(owners) - len(direct.kinds), STRAIGHT))
    problem = replace(direct, inputs=inputs, kinds=kinds).without(np.ptp(inputs[0], axis=0) == 0)
    is_paired = (np.ptp(recipe.owners, axis=1) > 0) & (kinds == STRAIGHT)
    if is_paired.any():
        tried = problem.without(is_paired), problem
        losses = [own.loss(quick_outputs(own, work.part(2 + i, 4))) for i, own in enumerate(tried)]
        if losses[1] > _PAIRS_PAY * losses[0]:
            pairs, kept = [pair for pair in pairs if pair[0] == pair[1]], np.flatnonzero(~is_paired)
            priors, recipe = priors[: len(pairs)], recipe._replace(owners=recipe.owners[kept])
            inputs = [own.take(kept, axis=1) for own in inputs]
            problem = replace(problem, inputs=inputs, kinds=problem.kinds[kept])
    return recipe._replace(groups=tabulate(pairs, priors, shared, rows.folds, signals)), problem


def _as_signals(residuals: Floats, limit: int) -> Floats:
    if (n_outputs := residuals.shape[1]) > limit:
        return residuals @ np.random.default_rng(0).normal(size=(n_outputs, limit))
    return residuals[:, 1:] if n_outputs == 2 else residuals


def _recurring(layout: Layout, shared: Floats, n_distinct: Ints) -> Ints:
    """Return the features with too many values to learn one by one, if those values recur."""
    recurs = n_distinct < 0.5 * len(shared)
    recurs[layout.categories] = True
    cells = np.nan_to_num(shared[:, layout.numbers])
    recurs[layout.numbers] &= (cells == np.round(cells)).all(axis=0)
    return np.flatnonzero(recurs & (n_distinct > MAX_CODES))


def _groupings(
    rows: Rows,
    shared: Floats,
    n_distinct: Ints,
    recurring: Ints,
    signals: Floats,
    categories: list[int],
) -> list[tuple[int, int]]:
    """Return the features, and then the pairs of categories, whose groups' rows are alike."""

    def clarity(pair: tuple[int, int]) -> float:
        grouping = Grouping.of(pair, shared, rows.parts, signals)
        is_finer = pair[0] == pair[1] or len(grouping.sums) > 1.2 * n_distinct[list(pair)].max()
        is_category = pair[0] == pair[1] and pair[0] in categories
        return grouping.agreement()[1] * is_finer + _CATEGORY_START * is_category

    def clearest(pairs: list[tuple[int, int]], limit: int) -> list[tuple[int, int]]:
        found = sorted(zip(map(clarity, pairs), pairs, strict=True), reverse=True)
        return [pair for z, pair in found[:limit] if z > _CLEAR]

    singles = clearest([(j, j) for j in recurring.tolist()], MAX_SINGLES)
    many = [j for j, _ in singles if j in categories]
    few = sorted(set(categories) - set(recurring), key=lambda j: (-n_distinct[j], j))
    pairs = [pair for pair in combinations((many + few)[:_MAX_PAIRED], 2) if pair[0] in many]
    return singles + clearest(pairs, most_pairs(*signals.shape))
