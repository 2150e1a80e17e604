"""A request's model fields, resolved against the dataset and the stored model that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from nearkin.core.learned.serialize import read_fit
from nearkin.core.metrics import METRICS
from nearkin.core.model.columns import check_column, resolve_where
from nearkin.core.model.defaults import resolve
from nearkin.core.model.learning import with_learned_metric
from nearkin.core.model.spec import FIELDS, NEIGHBOR_FIELDS, Fields, ModelSpec
from nearkin.core.model.targets import voting_rows
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.schema import Schema
from nearkin.core.table.table import Table
from nearkin.core.table.views import Recent, recent_rows
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply
from nearkin.schemas.metrics import show_metric
from nearkin.schemas.model import ModelFields
from nearkin.schemas.validation import SplitColumn, ValidationObject
from nearkin.store.records import Dataset, StoredModel

MAX_ECHOED_FEATURES = 100


@dataclass(frozen=True, eq=False)
class Binding:
    """A spec with the names that it came from. If `is_pinned`, the version was asked for.

    `table` has the rows of `dataset` that vote, with the model's target. If the model has
    forgotten older ones, `since` says which are left.
    """

    spec: ModelSpec
    dataset: Dataset
    table: Table
    stored: StoredModel | None = None
    has_stored_fit: bool = False
    is_pinned: bool = False
    since: Fields | None = None

    @property
    def has_stale_fit(self) -> bool:
        learned = self.spec.learned if self.has_stored_fit else None
        return learned is not None and not self.dataset.has_rows_of(learned.dataset_version)

    def with_spec(self, spec: ModelSpec) -> "Binding":
        return replace(self, spec=spec)

    def learn(self, context: Context) -> "Binding":
        """Learn the metric from this version of the dataset, if the spec needs one."""
        if not self.spec.needs_learning:
            return self
        spec = with_learned_metric(self.table, self.spec, context)
        assert spec.learned is not None
        learned = replace(spec.learned, dataset_version=self.dataset.version)
        return self.with_spec(replace(spec, learned=learned))

    def shown(self) -> Reply:
        """Return the `spec` of a reply, which leaves out long lists."""
        shown = self.as_request(in_full=False) | {"dataset_version": self.dataset.version}
        if len(self.spec.features) > MAX_ECHOED_FEATURES:
            del shown["features"]
        if self.spec.learned is not None:
            shown["fit_version"] = self.spec.learned.dataset_version
        if self.stored is not None:
            shown |= {"model": self.stored.name, "model_version": self.stored.version}
        return shown

    def as_request(self, *, in_full: bool = True) -> Reply:
        """Return the fields that give the same neighbors and votes when they are sent."""
        spec, fields = self.spec, dict[str, Any](dataset=self.dataset.name)
        fields |= {"dataset_version": self.dataset.version} if self.is_pinned else {}
        fields |= {name: getattr(spec, name) for name in NEIGHBOR_FIELDS}
        fields |= {"metric": show_metric(spec.metric, in_full=in_full)}
        optional = "where", "row_weights", "target", "task"
        return {name: own for name, own in fields.items() if own or name not in optional}


def sent_fields(request: BaseModel) -> Fields:
    """Return the fields of a spec that a request has set. Matrices are not copied."""
    names = request.model_fields_set.intersection((*FIELDS, "radius"))
    return {name: _plain(getattr(request, name)) for name in names}


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return {name: own for name, own in value if own is not None}
    return list(map(_plain, value)) if isinstance(value, list) else value


def dataset_of(context: Context, request: ModelFields, *, needs_target: bool = True) -> Dataset:
    if request.dataset is None:
        raise InvalidInputError("No `dataset` came; name the training rows, or a stored `model`.")
    dataset = context.dataset(request.dataset, request.dataset_version)
    if needs_target and request.target is None:
        require_target(dataset)
    return dataset


def bind(
    context: Context,
    request: ModelFields,
    validation: ValidationObject | None = None,
    *,
    needs_target: bool = True,
) -> Binding:
    """Resolve a request that `take_snapshot` has returned."""
    dataset = dataset_of(context, request, needs_target=needs_target)
    stored = context.stored_model(request.model, request.model_version)
    set_aside = {_split_column(dataset.table.schema, validation): "validation"}
    if isinstance(weights := vars(request).get("sample_weight"), str):
        set_aside[weights] = "sample_weight"
    binding = bind_fields(context, sent_fields(request), dataset, stored, set_aside)
    return replace(binding, is_pinned=request.dataset_version is not None)


def bind_fields(
    context: Context,
    fields: Fields,
    dataset: Dataset,
    stored: StoredModel | None,
    set_aside: Mapping[str | None, str] | None = None,
) -> Binding:
    """Resolve `fields` under the defaults and the learned fit of a stored model, if one is given.

    Another dataset, target or task, or other features, need a new fit.
    """
    table, defaults, content = dataset.table, None, None
    if stored is not None and stored.fields["dataset"] == dataset.name:
        defaults, content = stored.defaults, stored.fit
    elif stored is not None:
        defaults = {**stored.defaults, "features": None}
    if stored is not None and not _predicts_alike(fields, stored, table.schema):
        defaults, content = {**stored.defaults, "features": None, "task": None}, None
    task = fields.get("task") or (defaults or {}).get("task")
    table = voting_rows(table, fields.get("target"), task, context)
    # The other defaults suit the saved metric, so `resolve` must know it when another is sent.
    if stored is not None and (saved := stored.fields.get("metric")):
        is_needed = fields.get("metric") or METRICS[saved["type"]].is_learned
        defaults = {**(defaults or {}), "metric": saved if is_needed else None}
    spec = resolve(fields, table, defaults, set_aside, context)
    if stored is not None and content is not None and spec.is_learned:
        learned = context.cached(stored, "fit", lambda: read_fit(content))
        if spec.features == learned.score_map.names:
            if not learned.suits(table.schema):
                raise InvalidInputError(
                    f"The metric of {stored.name!r} was learned from other features or another "
                    f"target than {dataset.name!r} now has; save the model again."
                )
            spec = spec.with_fit(learned, table.n_rows)
    binding = Binding(spec, dataset, table, stored, has_stored_fit=spec.learned is not None)
    if stored is None or spec.learned is None:
        return binding
    least = max(spec.learned.n_rows // 2, spec.k + 1)
    return forgetting(context, binding, stored.defaults.get("since"), least)


def forgetting(context: Context, binding: Binding, since: Fields | None, least: int) -> Binding:
    """Let only the rows vote that are no older than `since`: a `time`, or a `row` of one upload.

    All rows vote if a write has left fewer than `least` of those, or none of some class.
    """
    table, dataset = binding.table, binding.dataset
    if since is None or not all(shard.is_open for shard in table.shards):
        return binding
    if "time" in since and since["column"] == table.schema.time:
        where = resolve_where(context, table, {since["column"]: {"gte": since["time"]}})
        recent = Recent(0, RowFilter(where.fixed if where else ()))
    elif since.get("created") == dataset.created:
        recent = Recent(since["row"], RowFilter(()))
    else:
        return binding
    context.leave_event_loop()
    if (rows := recent_rows(table, recent, context.cache)) is None or rows.n_rows < least:
        return binding
    rows.open(context.at(rows).work)
    return replace(binding, table=rows, since=since) if rows.task == table.task else binding


def _predicts_alike(fields: Fields, stored: StoredModel, schema: Schema) -> bool:
    targets = {own.get("target") or schema.target_name for own in (fields, stored.fields)}
    task = stored.aim[1] or schema.task
    return len(targets) == 1 and fields.get("task") in (None, task)


def without_feature(binding: Binding, name: str) -> Binding:
    """Return the same model without one feature, and without a metric's parameters for each."""
    spec = binding.spec
    metric = {key: own for key, own in spec.metric.items() if key not in ("weights", "A")}
    changes = {"features": [own for own in spec.features if own != name], "metric": metric}
    return Binding(resolve(spec.fields() | changes, binding.table), binding.dataset, binding.table)


def require_target(dataset: Dataset) -> None:
    if dataset.table.schema.task == "none":
        raise InvalidInputError(
            f"This needs a target, but {dataset.name!r} has the task none; name a column under "
            "`target`, or search it with /neighbors."
        )


def _split_column(schema: Schema, validation: ValidationObject | None) -> str | None:
    """Check the column that `validation` reads, and return it if it is no feature by default.

    A time stays a feature, because the model will have it when it is used.
    """
    column, group = (getattr(validation, field, None) for field in ("column", "group"))
    for name in filter(None, (column, group)):
        check_column(schema, name, "validation")
    if isinstance(validation, SplitColumn):
        return column
    return None if getattr(validation, "group_is_feature", False) else group
