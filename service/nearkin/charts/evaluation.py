"""The charts of `/evaluate` and `/tune`: confusion matrix, predicted against actual, score by k."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nearkin.charts import style
from nearkin.charts.style import Spec, layer, line_rows, plain, position
from nearkin.core.arrays import Floats, Ints


def confusion(
    labels: Mapping[int, object], matrix: Ints, support: Ints, notes: Sequence[str]
) -> Spec:
    """Chart a confusion matrix. `labels` maps the index of each class shown to its label."""
    cells = [
        {"actual": a, "predicted": p, "count": int(matrix[i, j]), "support": int(support[i])}
        for i, a in enumerate(labels)
        for j, p in enumerate(labels)
    ]
    names = {str(place): plain(label, 18) for place, label in labels.items()}
    side = max(style.SIDE, 24 * len(labels))
    room = side / len(labels)
    axis = {"labelExpr": "text.classes[datum.value]", "labelFontSize": 12, "ticks": False}
    axis |= {"labelPadding": 6}
    angle = 0 if 7 * max(map(len, names.values())) < room else -40
    x = {"field": "predicted", "type": "ordinal", "title": "Predicted"}
    y = {"field": "actual", "type": "ordinal", "title": "Actual", "axis": axis}
    places: Spec = {"x": x | {"axis": axis | {"labelAngle": angle}}, "y": y}
    scale = {"domain": [0, 1], "range": ["#f4f8fb", "#005a8f"], "interpolate": "lab"}
    shade = {"field": "share", "type": "quantitative", "scale": scale, "legend": None}
    # A mistake is often a tiny share of its class, and must still differ from an empty cell.
    mistake = {"type": "rect", "stroke": "white", "color": "#f08a3c"}
    depth = shade | {"scale": {"type": "sqrt", "domain": [0, 1], "range": [0.25, 1]}}
    count = {"field": "count", "type": "quantitative", "format": ",d"}
    ink = {
        "condition": [
            {"test": "datum.share > 0.7 && datum.actual == datum.predicted", "value": "white"},
            {"test": "datum.count == 0", "value": style.FAINT},
        ],
        "value": style.INK,
    }
    size = min(22, room / 2.2, 1.6 * room / len(f"{support.max():,}"))
    is_mistake = "datum.count > 0 && datum.actual != datum.predicted"
    layers = [
        layer("cells", {"type": "rect", "stroke": "white"}, color=shade, **places)
        | {"transform": [{"filter": f"!({is_mistake})"}]},
        layer("cells", mistake, opacity=depth, **places) | {"transform": [{"filter": is_mistake}]},
        layer("cells", {"type": "text", "fontSize": size}, text=count, color=ink, **places),
    ]
    share = [{"calculate": "datum.count / max(datum.support, 1)", "as": "share"}]
    return style.chart(
        "Confusion matrix",
        ["Shaded by the share of the actual class; mistakes in orange", *notes],
        [own | {"transform": share + own.get("transform", [])} for own in layers],
        {"cells": cells},
        classes=names,
    ) | {"width": side, "height": side}


def predicted(
    actual: Floats, predictions: Floats, domain: tuple[float, float], notes: Sequence[str]
) -> Spec:
    x, y = (position(field, domain, **style.ticks(domain)) for field in "xy")
    x["axis"] |= {"labelOverlap": "parity", "labelSeparation": 8}
    rows = [{"x": a, "y": p} for a, p in zip(actual.tolist(), predictions.tolist(), strict=True)]
    dot = {"type": "circle", "size": 30, "opacity": 0.55, "color": style.COLOURS[0]}
    return style.chart(
        "Predicted against actual",
        notes,
        [style.guide("perfect", x, y), layer("rows", dot, x=x, y=y)],
        {"rows": rows, "perfect": style.line_rows(0, domain, domain)},
        x="Actual",
        y="Predicted",
    )


def segments(
    names: Sequence[str], rows: Sequence[Spec], pooled: float, figure: str, notes: Sequence[str]
) -> Spec:
    """Each of `rows` has a `segment`, which is an index into `names`, `x`, `low` and `high`."""
    axis = {"labelExpr": "text.names[datum.value]", "labelFontSize": 12, "labelLimit": 260}
    y: Spec = {
        "field": "segment",
        "type": "ordinal",
        "title": None,
        "axis": axis | {"ticks": False},
    }
    x, colour = position("x", **style.ticks([pooled or 1])), style.COLOURS[0]
    bar = {"type": "rule", "color": colour, "strokeWidth": 2}
    layers = [
        layer("pooled", {"type": "rule", "color": style.GREY, "strokeDash": [4, 4]}, x=x),
        layer("rows", bar, x=x | {"field": "low"}, x2={"field": "high"}, y=y),
        layer("rows", {"type": "circle", "size": 70, "opacity": 1, "color": colour}, x=x, y=y),
    ]
    data = {"rows": rows, "pooled": [{"x": pooled}]}
    chart = style.chart("Figure by segment", notes, layers, data, x=figure, names=list(names))
    return chart | {"height": 30 * max(len(rows), 2)}


def over_time(
    names: Sequence[str],
    rows: Sequence[Spec],
    expected: float | None,
    figure: str,
    notes: Sequence[str],
) -> Spec:
    """Each of `rows` has a `period`, which is an index into `names`, `y`, `low` and `high`."""
    axis = {"labelExpr": "text.names[datum.value]", "labelAngle": -45, "labelOverlap": "parity"}
    x: Spec = {"field": "period", "type": "ordinal", "title": None, "axis": axis}
    y, colour = position("y", **style.ticks([expected or 1])), style.COLOURS[0]
    bar = {"type": "rule", "color": colour, "strokeWidth": 1.5, "opacity": 0.5}
    layers = [
        layer("expected", {"type": "rule", "color": style.GREY, "strokeDash": [4, 4]}, y=y),
        layer("rows", bar, x=x, y=y | {"field": "low"}, y2={"field": "high"}),
        layer("rows", {"type": "line", "color": colour, "strokeWidth": 1.5}, x=x, y=y),
        layer("rows", {"type": "circle", "size": 50, "opacity": 1, "color": colour}, x=x, y=y),
    ]
    data = {"rows": rows, "expected": [] if expected is None else [{"y": expected}]}
    chart = style.chart("Live performance", notes, layers, data, y=figure, names=list(names))
    return chart | {"width": 1.5 * style.SIDE, "height": 0.75 * style.SIDE}


@dataclass(frozen=True)
class Sweep:
    """One metric's scores at each k. `lines[0]` is its best setting, which `name` describes."""

    name: str
    lines: Sequence[Sequence[float]]


def tuning(
    ks: Sequence[int],
    sweeps: Sequence[Sweep],
    best: tuple[int, float],
    objective: str,
    notes: Sequence[str],
) -> Spec:
    """`ks` ascends, and `best` is the winner's k and score."""
    leading = [row for i, sweep in enumerate(sweeps) for row in line_rows(i, ks, sweep.lines[0])]
    others = [
        row | {"line": j}
        for i, sweep in enumerate(sweeps)
        for j, scores in enumerate(sweep.lines[1:])
        for row in line_rows(i, ks, scores)
    ]
    x = position("x", values=list(ks[:: len(ks) // 20 + 1]), labelOverlap="greedy")
    x["axis"] |= {"labelExpr": "datum.value", "labelSeparation": 3, "tickCount": 20}
    x["scale"] = {"type": "log", "nice": False, "padding": 12}
    y = position("y", **style.ticks([best[1] or 1]))
    y["scale"] |= {"padding": 12}
    strokes = style.strokes(len(sweeps), always_named=True)
    faint = {"type": "line", "strokeWidth": 1, "opacity": 0.22}
    ring = {"type": "point", "size": 240, "color": style.INK, "strokeWidth": 1.5, "opacity": 1}
    dots = {"type": "circle", "size": 28, "opacity": 1}
    detail = {"field": "line", "type": "nominal"}
    return style.chart(
        "Score against k",
        notes,
        [
            layer("others", faint, x=x, y=y, detail=detail, **strokes),
            layer("leading", {"type": "line", "strokeWidth": 2}, x=x, y=y, **strokes),
            layer("leading", dots, x=x, y=y, fill=strokes["color"] | {"legend": None}),
            layer("best", ring, x=x, y=y),
        ],
        {"others": others, "leading": leading, "best": line_rows(0, [best[0]], [best[1]])},
        x="k",
        y=objective,
        series=[plain(sweep.name, 60) for sweep in sweeps],
    )
