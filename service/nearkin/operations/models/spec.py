"""A request's model fields, resolved against one version of a dataset."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.core.features.metric import MetricSpec
from nearkin.core.learned.fit import LearnedFit
from nearkin.core.learned.serialize import read_fit
from nearkin.core.predict.decisions import DecisionRule, class_index, make_rule
from nearkin.core.predict.voting import VoteConfig
from nearkin.core.table.schema import FEATURE_TYPES, Schema, Task
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.models.metric import resolve_metric
from nearkin.operations.models.where import check_column, query_columns
from nearkin.schemas.base import Reply
from nearkin.schemas.metrics import Cosine, Gower, Learned, NamedMinkowski, show_metric
from nearkin.schemas.model import MODEL_FIELDS, ModelFields, ScoreFields
from nearkin.schemas.validation import InTime, ValidationObject
from nearkin.store.records import Dataset, StoredModel

MAX_ECHOED_FEATURES = 100

_EUCLIDEAN, _COSINE = NamedMinkowski(type="euclidean", weights=None), Cosine(type="cosine")


@dataclass(frozen=True, eq=False)
class Model:
    """A model before it is fitted. In `fields`, the defaults are filled in.

    If the metric `is_learned`, the model can predict only once `with_fit` has set `learned`.
    """

    fields: ModelFields
    dataset: Dataset
    metric_spec: MetricSpec
    learned: LearnedFit | None = None

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a query has: the features, and then any others that `where` reads."""
        read = query_columns(self.fields.where, self.dataset.table.schema)
        return (*self.features, *(name for name in read if name not in self.features))

    @property
    def is_learned(self) -> bool:
        return isinstance(self.fields.metric, Learned)

    def with_fit(self, learned: LearnedFit, n_rows: int) -> "Model":
        """Return the model under a learned metric, which chooses k and weighting unless sent.

        A chosen k stays below the `n_rows` training rows, so that one can be left out.
        """
        fields, sent = self.fields, self.fields.model_fields_set
        k, weighting = learned.best_votes(
            fields.k if "k" in sent else None, fields.weighting if "weighting" in sent else None
        )
        k = k if "k" in sent else max(1, min(k, n_rows - 1))
        chosen: dict[str, Any] = {"k": k, "weighting": weighting}
        fields = ModelFields.model_construct(sent, **vars(fields) | chosen)
        return Model(fields, self.dataset, learned.metric_spec, learned)

    def importance(self) -> dict[str, float] | None:
        if self.learned is None:
            return None
        shares = zip(self.features, self.learned.importance.tolist(), strict=True)
        return dict(sorted(shares, key=lambda entry: -entry[1]))

    @property
    def features(self) -> tuple[str, ...]:
        return self.metric_spec.features

    @property
    def key(self) -> tuple[bytes, str]:
        """A cache key, equal for models that make the same predictions from the same table."""
        fields = self.fields
        voting = fields.k, fields.weighting, fields.class_weights, fields.ties, fields.vote_ties
        # Under validation, each split chooses the fields that were not sent.
        sent = self.is_learned and [name in fields.model_fields_set for name in ("k", "weighting")]
        rows = fields.where, fields.row_weights
        return self.metric_spec.key, repr((self.is_learned, sent, voting, rows))

    def spec(self) -> Reply:
        """Return the `spec` of a reply, which leaves out long lists."""
        spec = self._shown(in_full=False)
        if len(self.features) > MAX_ECHOED_FEATURES:
            del spec["features"]
        spec["dataset_version"] = self.dataset.version
        return spec

    def complete_fields(self) -> Reply:
        """Return the fields that reproduce this model exactly when they are sent in a request."""
        return self._shown(in_full=True)

    def _shown(self, *, in_full: bool) -> Reply:
        fields, weights = self.fields, self.fields.class_weights
        assert fields.metric is not None
        return {
            "dataset": self.dataset.name,
            **({"dataset_version": fields.dataset_version} if fields.dataset_version else {}),
            "k": fields.k,
            "metric": show_metric(fields.metric, in_full=in_full),
            "scaling": fields.scaling,
            "features": fields.features,
            **({"where": fields.where} if fields.where else {}),
            **({"row_weights": fields.row_weights} if fields.row_weights is not None else {}),
            "weighting": fields.weighting,
            "class_weights": list(map(dict, weights)) if isinstance(weights, list) else weights,
            "ties": fields.ties,
            "vote_ties": fields.vote_ties,
        }

    def vary(self, **changes: Any) -> "Model":
        """Return a copy with some fields changed. The new values must already be validated."""
        model = bind_model(self.fields.model_copy(update=changes), self.dataset)
        if self.learned is None or not model.is_learned:
            return model
        return model.with_fit(self.learned, self.dataset.table.n_rows)

    def vote_config(self, training: Table, task: Task) -> VoteConfig:
        """Return how the `training` rows vote. They may lack some of the task's classes."""
        fields, own, classes = self.fields, training.task.classes, task.classes
        columns, weights = np.arange(len(own)), np.ones(len(own))
        if len(own) < len(classes):
            place = {label: i for i, label in enumerate(classes)}
            columns = np.array([place[label] for label in own])
        if fields.class_weights == "balanced":
            weights = training.n_rows / (len(own) * training.class_counts)
        elif isinstance(fields.class_weights, list):
            given = {entry.label: entry.weight for entry in fields.class_weights}
            weights = np.array([given.get(label, 1.0) for label in own])
        tracks_nearest = task.is_classification and fields.vote_ties == "nearest"
        return VoteConfig(columns, weights, len(classes), fields.ties == "share", tracks_nearest)


def resolve_model(
    context: Context,
    fields: ModelFields,
    validation: ValidationObject | None = None,
    *,
    needs_target: bool = True,
) -> Model:
    if fields.dataset is None:
        raise InvalidInputError("No `dataset` came; name the training rows, or a stored `model`.")
    dataset = context.dataset(fields.dataset, fields.dataset_version)
    if needs_target:
        require_target(dataset)
    model = bind_model(fields, dataset, validation)
    stored = context.stored_model(fields.model, fields.model_version)
    if stored is None or stored.fields["dataset"] != fields.dataset:
        return model
    is_as_saved = fields.features == stored.fields.get("features")
    is_as_saved &= fields.row_weights == stored.fields.get("row_weights")
    is_as_saved &= bool(fields.features) or _split_column(dataset.table.schema, validation) is None
    return with_stored_fit(context, model, stored, required=is_as_saved)


def require_target(dataset: Dataset) -> None:
    if dataset.table.schema.task == "none":
        raise InvalidInputError(
            f"This needs a target, but {dataset.name!r} has the task none; search it with "
            f"/neighbors, or give it a `target` with PATCH /datasets/{dataset.name}."
        )


def with_stored_fit(
    context: Context, model: Model, stored: StoredModel, *, required: bool
) -> Model:
    """Give `model` the learned metric that `stored` keeps, if both use one.

    A request that picks other features needs a new fit, so for it this one is not `required`.
    """
    if not model.is_learned or (content := stored.fit) is None:
        return model
    learned, table = context.cached(stored, "fit", lambda: read_fit(content)), model.dataset.table
    if model.features == learned.embedding.names and learned.suits(table.schema):
        return model.with_fit(learned, table.n_rows)
    if required:
        raise InvalidInputError(
            f"The metric of {stored.name!r} was learned from other features or another target than "
            f"{model.dataset.name!r} now has; save the model again."
        )
    return model


def bind_model(
    fields: ModelFields, dataset: Dataset, validation: ValidationObject | None = None
) -> Model:
    """Check `fields` against a dataset's columns and classes, and fill in their defaults."""
    schema = dataset.table.schema
    split = _split_column(schema, validation)
    taken = {None if fields.features else split: "validation", fields.row_weights: "row_weights"}
    if fields.row_weights is not None:
        check_column(schema, fields.row_weights, "row_weights")
    features = _features(schema, fields.features, taken, isinstance(fields.metric, Learned))
    metric = fields.metric
    if metric is None:
        metric = _COSINE if not schema.plain.text_names.isdisjoint(features) else _EUCLIDEAN
    if isinstance(metric, Gower) and metric.missing == "skip":
        raise InvalidInputError(
            '`"missing": "skip"` works in /distances only, because the neighbor search needs the '
            "same columns for every pair of rows; leave it out to impute."
        )
    query_columns(fields.where, schema)
    _check_class_weights(fields, dataset.table.task)
    own = {name: getattr(fields, name) for name in MODEL_FIELDS}
    own |= {"metric": metric, "features": list(features)}
    if isinstance(metric, Learned):  # It scales the columns itself, and k = 1 suits any table.
        own |= {"scaling": "none", "k": fields.k if "k" in fields.model_fields_set else 1}
    resolved = ModelFields.model_construct(set(fields.model_fields_set), **own)
    return Model(resolved, dataset, resolve_metric(metric, fields.scaling, schema, features))


def _split_column(schema: Schema, validation: ValidationObject | None) -> str | None:
    """Check the column that `validation` reads, and return it if it is no feature by default.

    A time stays a feature, because the model will have it when it is used.
    """
    name: str | None = getattr(validation, "column", getattr(validation, "group", None))
    if name is not None:
        check_column(schema, name, "validation")
    return None if isinstance(validation, InTime) else name


def _features(
    schema: Schema, asked: list[str] | None, taken: dict[str | None, str], has_dates: bool
) -> tuple[str, ...]:
    """`taken` has the columns that serve another purpose, each with the field that names it.

    Unless they are `asked` for, dates are features only if the metric `has_dates`.
    """
    usable = schema.feature_names
    if any(name in usable for name in taken):
        usable = tuple(name for name in usable if name not in taken)
    if not usable:
        last = schema.feature_names[-1]
        raise InvalidInputError(
            f"`{taken[last]}` takes {quote(last)}, the only feature; name another column."
        )
    if asked is None:
        if own := tuple(n for n in usable if has_dates or schema.by_name[n].type != "date"):
            return own
        raise InvalidInputError(
            f"The only features are dates; list {listing(usable)} under `features`, or use the "
            "metric learned."
        )
    seen = set()
    for name in asked:
        column = schema.by_name.get(name)
        if column is None:
            fault = "is not a column"
        elif column.type not in FEATURE_TYPES:
            fault = "is ignored" if column.type == "ignore" else f"is the {column.type}"
        elif name in taken or name in seen:
            fault = f"`{taken[name]}` uses" if name in taken else "stands there twice"
        else:
            seen.add(name)
            continue
        raise InvalidInputError(
            f"`features` has {quote(name)}, which {fault}; choose from {listing(usable)}."
        )
    return tuple(asked)


def _check_class_weights(fields: ModelFields, task: Task) -> None:
    if fields.class_weights is not None and not task.is_classification:
        raise InvalidInputError(_only_for_classes("class_weights", task))
    if isinstance(fields.class_weights, list):
        named = [class_index(task.classes, e.label, "class_weights") for e in fields.class_weights]
        if len(set(named)) < len(named):
            raise InvalidInputError("`class_weights` has a label twice; give each class once.")


def resolve_rule(fields: ScoreFields, task: Task) -> DecisionRule:
    """Check the decision fields of a request, and return them as a rule."""
    threshold, costs = getattr(fields, "threshold", None), getattr(fields, "costs", None)
    if task.is_classification:
        strict, table = getattr(fields, "strict", False), costs and (costs.classes, costs.matrix)
        return make_rule(task.classes, fields.positive_label, threshold, strict, table)
    given = {"positive_label": fields.positive_label, "threshold": threshold, "costs": costs}
    given["abstain.min_probability"] = fields.limits.get("min_probability")
    for name, value in given.items():
        if value is not None:
            raise InvalidInputError(_only_for_classes(name, task))
    return DecisionRule()


def _only_for_classes(field: str, task: Task) -> str:
    return (
        f"`{field}` is for classes, but the task is {task.name}; leave it out, or set `task` to "
        "classification."
    )
