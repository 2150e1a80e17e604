"""How often each 95% interval holds the true figure, over a grid of problems and validations.

Run `python -m benchmarks.intervals [runs]`. It prints the grid as Markdown, with ↓ on a share below
92.5% and ↑ on one above 98.5%. A run in which a figure or its interval is null does not count.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from benchmarks.interval_cases import COSTS, PROBLEMS, SCORES, Sample, samples, score_samples
from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.predict.decisions import DecisionRule
from nearkin.core.predict.scores import ClassScores
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.report import classification_report, regression_report
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog

LEAST, MOST = 0.925, 0.985
Coverage = dict[tuple[int, str], dict[str, float]]


def intervals_of(context: Context, y: Floats, output: Floats, validation: str) -> dict[str, object]:
    """Return the `intervals` that `/evaluate` gives. The last class is the positive one."""
    is_independent = validation == "hold-out"
    if output.ndim == 1:
        numbers = RegressionSet(y, output, independent=is_independent)
        return regression_report(context, numbers, 0.95)["intervals"]
    n, scores = output.shape[1], ClassScores.from_table(output)
    rule = DecisionRule(positive=n - 1, costs=COSTS[:n, :n])
    labels = ClassificationSet(tuple(range(n)), y, scores, rule, independent=is_independent)
    return classification_report(context, labels, output.argmax(axis=1), 0.95)["intervals"]


def coverage(runs: Iterable[Sample]) -> Coverage:
    cache = Cache(2**28)
    context = Context(Settings.model_construct(), Catalog(None, cache), cache=cache)
    held = defaultdict(lambda: defaultdict(list))
    for sample in runs:
        for validation, test in sample.tests.items():
            found = intervals_of(context, *test, validation)
            for name, truth in sample.truth.items():
                own = held[sample.k, validation][name]
                if found[name] and np.isfinite(truth):
                    own.append(found[name][0] <= truth <= found[name][1])
    return {case: {name: np.mean(own) for name, own in row.items()} for case, row in held.items()}


def as_markdown(grid: Iterable[tuple[str, Coverage]]) -> Iterator[str]:
    names, shares = [], []
    for problem, cases in grid:
        for (k, validation), row in cases.items():
            if list(row) != names:
                names = list(row)
                yield f"\n| Problem | k | Validation | {' | '.join(f'`{n}`' for n in names)} |"
                yield "|---|--:|---|" + "--:|" * len(names)
            cells = (
                f"{100 * s:.1f}{'↓' * int(s < LEAST)}{'↑' * int(s > MOST)}" for s in row.values()
            )
            yield f"| {problem} | {k or ''} | {validation} | {' | '.join(cells)} |"
            shares += row.values()
    low, high = sum(s < LEAST for s in shares), sum(s > MOST for s in shares)
    yield f"\nOf {len(shares)} cells, {low} are low and {high} high. Lowest: {min(shares):.1%}."


def cases(runs: int) -> Iterator[tuple[str, Iterable[Sample]]]:
    for case in SCORES:
        name = "Scores: {} positives, {} negatives, AUC {}".format(*case)
        yield name, score_samples(case, runs, 0)
    for name, problem in PROBLEMS.items():
        yield name, samples(problem, runs, 0)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 600
    for line in as_markdown((name, coverage(own)) for name, own in cases(runs)):
        print(line, flush=True)
