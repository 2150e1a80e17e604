"""The ROC, precision-recall, calibration and abstention charts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nearkin.charts import style
from nearkin.charts.style import Spec, figure, layer, line_rows, plain, position
from nearkin.core.evaluation.curves import Calibration, Curve

_X, _Y = position("x", (0, 1)), position("y", (0, 1))
_DIAGONAL = line_rows(0, (0, 1), (0, 1))
_LINE = {"type": "line", "strokeWidth": 2, "strokeJoin": "round"}


@dataclass(frozen=True)
class Traced:
    """One class against the rest, with the intervals of its areas."""

    label: object
    curve: Curve
    auc_interval: Sequence[float] | None
    average_precision_interval: Sequence[float] | None
    chance: float


@dataclass(frozen=True)
class Point:
    """An operating point. `rule` describes its decision rule in words."""

    rule: str
    fpr: float
    recall: float
    precision: float


def roc(traced: Sequence[Traced], point: Point | None, notes: Sequence[str]) -> Spec:
    """Chart ROC curves. The explorer updates the dataset `point` as the threshold moves."""
    rows = [
        row
        for i, own in enumerate(traced)
        for row in line_rows(i, own.curve.fpr.tolist(), own.curve.tpr.tolist())
    ]
    areas = [_area("AUC", own.curve.auc, own.auc_interval, len(traced)) for own in traced]
    return style.chart(
        "ROC curve",
        [_headline(traced, areas), *notes],
        [
            style.guide("chance", _X, _Y),
            layer("curves", _LINE, x=_X, y=_Y, **style.strokes(len(traced))),
            *_point_layers(turn=0.7),
        ],
        {"curves": rows, "chance": _DIAGONAL, "point": _point_rows(point, "fpr", "recall")},
        x="False-positive rate",
        y="True-positive rate",
        series=_names(traced, areas),
    )


def pr(traced: Sequence[Traced], point: Point | None, notes: Sequence[str]) -> Spec:
    """Chart precision-recall curves as steps, so that the area is the average precision."""
    rows, chance = [], []
    for i, own in enumerate(traced):
        precision = own.curve.precision.tolist()
        rows += line_rows(i, own.curve.tpr.tolist(), [precision[1], *precision[1:]])
        chance += line_rows(i, (0, 1), (own.chance, own.chance))
    areas = [
        _area("AP", own.curve.average_precision, own.average_precision_interval, len(traced))
        for own in traced
    ]
    strokes, guide = style.strokes(len(traced)), style.guide("chance", _X, _Y)
    if len(traced) > 1:
        guide["encoding"] |= {"color": strokes["color"], "opacity": {"value": 0.4}}
    return style.chart(
        "Precision-recall curve",
        [_headline(traced, areas), *notes],
        [
            guide,
            layer("curves", _LINE | {"interpolate": "step-before"}, x=_X, y=_Y, **strokes),
            *_point_layers(turn=0.3),
        ],
        {"curves": rows, "chance": chance, "point": _point_rows(point, "recall", "precision")},
        x="Recall",
        y="Precision",
        series=_names(traced, areas),
    )


def calibration(labels: Sequence[object], bins: Sequence[Calibration], notes: list[str]) -> Spec:
    rows = [
        row | {"count": int(own.count[row["step"]])}
        for i, own in enumerate(bins)
        for row in line_rows(i, own.score.tolist(), own.observed.tolist())
    ]
    strokes = style.strokes(len(labels))
    scale = {"type": "sqrt", "range": [10, 260]}
    size = {"field": "count", "type": "quantitative", "scale": scale, "legend": None}
    about = plain(labels[0]) if len(labels) == 1 else "Each class"
    dot = {"type": "circle", "opacity": 0.9}
    return style.chart(
        "Calibration",
        [f"{about} against the rest; larger dots hold more rows", *notes],
        [
            style.guide("perfect", _X, _Y),
            layer("bins", _LINE | {"strokeWidth": 1.5}, x=_X, y=_Y, **strokes),
            layer("bins", dot, x=_X, y=_Y, size=size, fill=strokes["color"] | {"legend": None}),
        ],
        {"bins": rows, "perfect": _DIAGONAL},
        x="Mean score in the bin",
        y="Share of rows in the class",
        series=[plain(label) for label in labels],
    )


def abstention(
    lines: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    point: tuple[float, float] | None,
    name: str,
    domain: tuple[float, float],
    notes: Sequence[str],
) -> Spec:
    """Chart the figure `name` against the share answered, with a line for each kind of limit."""
    rows = [row for i, line in enumerate(lines.values()) for row in line_rows(i, *line)]
    y, strokes = (
        position("y", domain, **style.ticks(domain)),
        style.strokes(len(lines), always_named=True),
    )
    dot = {"type": "circle", "size": 150, "color": style.INK, "opacity": 1, "stroke": "white"}
    if point:
        notes = [f"At the dot: {point[0]:.1%} answered, {name} {figure(point[1])}", *notes]
    return style.chart(
        "Abstaining",
        notes,
        [layer("curves", _LINE, x=_X, y=y, **strokes), layer("point", dot, x=_X, y=y)],
        {"curves": rows, "point": line_rows(0, point[:1], point[1:]) if point else []},
        x="Share of rows answered",
        y=f"{name} on the answered rows",
        series=list(lines),
    )


def _area(name: str, value: float, interval: Sequence[float] | None, n_curves: int) -> str:
    ends = f" ({figure(interval[0])} to {figure(interval[1])})" if interval else ""
    return f"{name} {figure(value)}{ends if n_curves <= 5 else ''}"


def _headline(traced: Sequence[Traced], areas: Sequence[str]) -> str:
    if len(traced) > 1:
        return "Each class against the rest"
    return f"{plain(traced[0].label)}: {areas[0]}"


def _names(traced: Sequence[Traced], areas: Sequence[str]) -> list[str]:
    return [f"{plain(own.label, 18)}: {area}" for own, area in zip(traced, areas, strict=True)]


def _point_rows(point: Point | None, x: str, y: str) -> list[Spec]:
    if point is None:
        return []
    rows = line_rows(0, [getattr(point, x)], [getattr(point, y)])
    return [row | {"rule": point.rule} for row in rows]


def _point_layers(turn: float) -> list[Spec]:
    """The caption stands to the right of the point until x reaches `turn`, and then to its left."""
    dot = {"type": "circle", "size": 150, "color": style.COLOURS[1], "opacity": 1}
    caption = {
        "type": "text",
        "align": {"expr": f"datum.x > {turn} ? 'right' : 'left'"},
        "dx": {"expr": f"datum.x > {turn} ? -10 : 10"},
        "dy": {"expr": "datum.y > 0.1 ? 16 : -14"},
        "fontSize": 12,
    }
    rule = {"field": "rule", "type": "nominal"}
    return [
        layer("point", caption | {"stroke": "white", "strokeWidth": 4}, x=_X, y=_Y, text=rule),
        layer("point", caption | {"color": style.INK}, x=_X, y=_Y, text=rule),
        layer("point", dot | {"stroke": "white", "strokeWidth": 2}, x=_X, y=_Y),
    ]
