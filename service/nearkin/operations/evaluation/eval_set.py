"""Test rows with a model's output, which is what every evaluation route starts from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation.classification import brier_losses
from nearkin.core.evaluation.dependence import AUC_DESIGN_EFFECT, DESIGN_EFFECT, cluster_effect
from nearkin.core.evaluation.ranking import Ranking, rank
from nearkin.core.predict.abstention import Limits, Measures, is_within
from nearkin.core.predict.decisions import DecisionRule, decide
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply


@dataclass(frozen=True, eq=False, kw_only=True)
class EvalSet(ABC):
    """The fields common to both tasks. If `rows` is None, rows are numbered from 0.

    `limits` says when the model abstains, and `measures` has what they apply to, apart from the
    probabilities. `n_left_out` counts the test rows that `answered` has removed.

    `clusters`, `in_time` and `tested` are as in `Plan`. `guesses` has the constant prediction that
    was known for each row, if earlier rows must decide the baseline.
    """

    rows: Ints | None = None
    ids: pa.Array | None = None
    independent: bool = True
    clusters: Ints | None = None
    in_time: bool = False
    guesses: Floats | None = None
    tested: Mapping[str, object] = field(default_factory=dict)
    auc_method: str = "score"
    spec: Reply | None = None
    importance: dict[str, float] | None = None
    warnings: tuple[ApiWarning, ...] = ()
    limits: Limits = field(default_factory=dict)
    measures: Measures = field(default_factory=dict)
    n_left_out: int = 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _columns(self, kept: Bools) -> dict[str, Any]:
        """Return the task's own fields, for some rows."""

    @abstractmethod
    def losses(self) -> Floats:
        """Return each row's squared error, in units of `unit`, or its Brier score."""

    @property
    def unit(self) -> float:
        return 1.0

    @cached_property
    def cluster_effect(self) -> float:
        return 1.0 if self.clusters is None else cluster_effect(self.losses(), self.clusters)

    @property
    def design_effect(self) -> float:
        """The factor by which dependence between the rows raises a figure's variance."""
        return self.cluster_effect * (1 if self.independent else DESIGN_EFFECT)

    @property
    def auc_design_effect(self) -> float:
        return self.cluster_effect * (1 if self.independent else AUC_DESIGN_EFFECT)

    def measure(self, name: str) -> Floats | None:
        """Return what the limit `name` applies to, if this output has it."""
        return self.measures.get(name)

    def has_neighbors(self) -> Bools:
        distances = self.measure("max_distance")
        return np.ones(len(self), np.bool_) if distances is None else np.isfinite(distances)

    def is_answered(self) -> Bools:
        answered = self.has_neighbors()
        for name, limit in self.limits.items():
            if (measures := self.measure(name)) is None:
                needs = "probabilities" if name == "min_probability" else "a k-NN model's distances"
                raise InvalidInputError(
                    f"`abstain.{name}` needs {needs}, which this output lacks; leave it out."
                )
            answered &= is_within(name, limit, measures)
        return answered

    def answered(self, kept: Bools | None = None) -> Self:
        """Return the rows to score: those in `kept`, or else those that the model answers."""
        kept = self.is_answered() if kept is None else kept
        if kept.all():
            return self
        if not kept.any():
            remedy = "loosen `abstain`" if self.has_neighbors().any() else "no row has a neighbor"
            raise InvalidInputError(
                f"None of the {len(self):,} test rows was answered, so there is nothing to score; "
                f"{remedy}."
            )
        return replace(
            self,
            rows=np.flatnonzero(kept) if self.rows is None else self.rows[kept],
            ids=None if self.ids is None else self.ids.filter(kept),
            clusters=None if self.clusters is None else self.clusters[kept],
            guesses=None if self.guesses is None else self.guesses[kept],
            measures={name: values[kept] for name, values in self.measures.items()},
            n_left_out=self.n_left_out + int((~kept).sum()),
            **self._columns(kept),
        )

    def counts(self) -> Reply:
        """Return a reply's `n` and `answered`, and how the rows were tested."""
        n_tested = len(self) + self.n_left_out
        return {"n": n_tested, "answered": len(self) / n_tested, **self.tested}


@dataclass(frozen=True, eq=False)
class RegressionSet(EvalSet):
    actual: Floats
    predicted: Floats

    def __len__(self) -> int:
        return len(self.actual)

    def _columns(self, kept: Bools) -> dict[str, Any]:
        return {"actual": self.actual[kept], "predicted": self.predicted[kept]}

    @cached_property
    def unit(self) -> float:
        """A size by which no square overflows."""
        return float(np.nanmax(np.abs([self.actual, self.predicted]))) or 1.0

    def losses(self) -> Floats:
        return (self.predicted / self.unit - self.actual / self.unit) ** 2


@dataclass(frozen=True, eq=False)
class ClassificationSet(EvalSet):
    """Test rows of a classifier. Classes are given as indices into `classes`.

    `output` is the scores of all classes, the score of the positive class (n,), or the
    predicted classes as integers (n,).
    """

    classes: tuple[Label, ...]
    actual: Ints
    output: ClassScores | Floats | Ints
    rule: DecisionRule
    are_probabilities: bool = True

    def __len__(self) -> int:
        return len(self.actual)

    def _columns(self, kept: Bools) -> dict[str, Any]:
        return {"actual": self.actual[kept], "output": self.output[kept]}

    def losses(self) -> Floats:
        return brier_losses(self.class_scores(), self.actual, None)

    def measure(self, name: str) -> Floats | None:
        has_all_classes = isinstance(self.output, ClassScores) or len(self.classes) == 2
        if name == "min_probability" and self.are_probabilities and has_all_classes:
            return self.class_scores().largest()
        return super().measure(name)

    @property
    def has_scores(self) -> bool:
        return isinstance(self.output, ClassScores) or self.output.dtype.kind == "f"

    @property
    def positive_label(self) -> Label | None:
        return None if self.rule.positive is None else self.classes[self.rule.positive]

    def scores_of(self, label: int) -> Floats:
        if isinstance(self.output, ClassScores):
            return self.output.of(label)
        return np.asarray(self.output, np.float64)

    def class_scores(self) -> ClassScores:
        """Return the scores of all classes. A single score s becomes (1 − s, s)."""
        if isinstance(self.output, ClassScores):
            return self.output
        if len(self.classes) != 2:
            raise InvalidInputError(
                f"One score a row decides between two classes, but the classes are "
                f"{listing(self.classes)}; send two in `classes` and `y_true`, or a score for each."
            )
        pair = [1 - self.output, self.output]
        return ClassScores.from_table(np.stack(pair if self.rule.positive else pair[::-1], 1))

    def why_undecided(self) -> str | None:
        """Return why `rule` cannot decide from this output, or None if it can."""
        if not self.has_scores or self.are_probabilities or self.rule.threshold is not None:
            return None
        if self.rule.costs is not None:
            return "`costs` weighs probabilities, but `y_score` leaves [0, 1]; use `threshold`."
        if not isinstance(self.output, ClassScores):
            return "`y_score` leaves [0, 1], so it holds no probabilities; set `threshold`."
        return None

    def decisions(self) -> Ints:
        """Return each row's predicted class."""
        if not self.has_scores:
            return np.asarray(self.output, np.int64)
        if reason := self.why_undecided():
            raise InvalidInputError(reason)
        return decide(self.rule, self.class_scores())


def ranking_of(context: Context, eval_set: ClassificationSet, label: int) -> Ranking:
    """Return the counts at every threshold for one class against the rest."""
    return context.cache.get(
        eval_set.output,
        ("ranking", label),
        lambda: rank(eval_set.scores_of(label), eval_set.actual == label),
    )


def warnings_of(eval_set: EvalSet) -> list[ApiWarning]:
    """Return the warnings that hold for any interval or test on these rows."""
    if eval_set.independent:
        return list(eval_set.warnings)
    approximate = ApiWarning(
        "approximate_intervals",
        "Under this validation the test rows also train each other's models, so "
        "intervals and p-values are widened by a factor that simulations chose, and bounds are "
        "approximate; a hold-out set gives independent rows.",
    )
    return [*eval_set.warnings, approximate]
