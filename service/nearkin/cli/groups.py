"""Groups of flags that several commands take, and the request fields that each group makes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any

from typer import BadParameter, Option

from nearkin.cli import options
from nearkin.cli.options import Fields, given, json_or_text


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command as typer needs it: each parameter that is a group becomes its flags."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flags = [flag for name in own for flag in members.get(name, {name: own[name]}).values()]

    def run(**values: Any) -> None:
        filled = {
            name: group(**{flag: values.pop(flag) for flag in members[name]})
            for name, group in groups.items()
        }
        command(**values, **filled)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    keywords = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return run


class Group:
    def fields(self) -> Fields:
        return given(**vars(self))


def _in_panel(panel: str) -> Callable[..., Any]:
    return lambda help, *names: Option(*names, help=help, rich_help_panel=panel)


_reading, _abstaining = _in_panel("Reading the file"), _in_panel("Abstaining")
_testing = _in_panel("Test rows (chosen for you by default)")


@dataclass
class Reading(Group):
    format: Annotated[str | None, _reading("By default from the file's name.")] = None
    encoding: Annotated[str | None, _reading("Such as cp1252. UTF-8 by default.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark.")] = None
    delimiter: Annotated[str | None, _reading("The separator of a CSV file.")] = None
    skip: Annotated[int | None, _reading("The lines above the header.")] = None
    header: Annotated[bool | None, _reading("Whether the first row names the columns.")] = None
    sheet: Annotated[str | None, _reading("The sheet of a workbook.")] = None
    day_first: options.DayFirst = None


@dataclass
class Source(Group):
    dataset: options.Dataset = None
    model: options.Model = None


@dataclass
class Search(Group):
    target: Annotated[
        str | None, Option(help="The column to predict.", show_default="the dataset's target")
    ] = None
    task: Annotated[str | None, Option(help="classification or regression.")] = None
    k: options.K = None
    metric: options.Metric = None
    scaling: options.Scaling = None
    features: options.Features = None

    def fields(self) -> Fields:
        return super().fields() | {"metric": json_or_text(self.metric)}


@dataclass
class Vote(Search):
    weighting: options.Weighting = None
    coverage: Annotated[
        float | None, Option(help="Add label sets or intervals at this level, such as 0.9.")
    ] = None
    adaptive: Annotated[
        bool | None,
        Option(help="Fit the coverage to each row or class.", show_default="if learned"),
    ] = None


@dataclass
class Decision(Group):
    positive_label: Annotated[str | None, Option(help="The positive class.")] = None
    threshold: Annotated[float | None, Option(help="The least score of the positive class.")] = None
    max_distance: Annotated[
        float | None, _abstaining("Refuse a row with no neighbor this near.")
    ] = None
    min_probability: Annotated[
        float | None, _abstaining("Refuse a row with no class this likely.")
    ] = None
    farthest: Annotated[
        float | None, _abstaining("Refuse rows as remote as this share of the training rows.")
    ] = None

    def fields(self) -> Fields:
        fields = super().fields()
        names = fields.keys() & {"max_distance", "min_probability", "farthest"}
        limits = {name: fields.pop(name) for name in sorted(names)}
        return fields | given(abstain=limits or None)


@dataclass
class Validation(Group):
    folds: Annotated[int | None, _testing("Test each of this many folds.")] = None
    holdout: Annotated[float | None, _testing("Test this share of the rows.")] = None
    test: Annotated[str | None, _testing("Test this other dataset.")] = None
    group: Annotated[
        str | None, _testing("A column whose equal values never train each other.")
    ] = None
    seed: Annotated[int | None, _testing("Seeds --folds or --holdout.")] = None
    time: Annotated[str | None, _testing("Test later rows on earlier ones, by this column.")] = None
    start: Annotated[
        str | None, _testing("With --time: test the rows from this time on.", "--from")
    ] = None

    def fields(self) -> Fields:
        flags = super().fields()
        if "time" in flags:
            if flags.keys() - {"time", "folds", "start"}:
                raise BadParameter("--time goes only with --folds or --from.")
            periods = given(folds=self.folds, **{"from": self.start})
            return {"validation": {"type": "time", "column": self.time, **periods}}
        if "start" in flags:
            raise BadParameter("--from needs --time.")
        chosen = given(folds=self.folds, test_fraction=self.holdout, name=self.test)
        if len(chosen) > 1:
            raise BadParameter("Give only one of --folds, --holdout and --test.")
        if "group" in flags and "test" in flags:
            raise BadParameter("--group does not go with --test.")
        if "seed" in flags and not flags.keys() & {"folds", "holdout"}:
            raise BadParameter("--seed needs --folds or --holdout.")
        kind = "kfold" if "folds" in flags else "holdout" if "holdout" in flags else "dataset"
        fields = chosen | given(group=self.group, seed=self.seed)
        validation = {"type": kind if chosen else "leave_one_out", **fields}
        return {"validation": validation} if fields else {}
