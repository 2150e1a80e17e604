"""Charts of a plane of two features: decision regions, and the level sets of a metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.charts import style
from nearkin.charts.style import Spec, by_series, layer, plain, position
from nearkin.core.arrays import Floats

_SHADES = 24


@dataclass(frozen=True)
class Plane:
    """The names and ranges of the two axes."""

    names: Sequence[str]
    x: tuple[float, float]
    y: tuple[float, float]

    def axes(self, **axis: object) -> Spec:
        return {
            "x": position("x", self.x, **style.ticks(self.x), **axis),
            "y": position("y", self.y, **style.ticks(self.y), **axis),
        }

    def titles(self) -> dict[str, str]:
        return {"x": plain(self.names[0], 48), "y": plain(self.names[1], 48)}


@dataclass(frozen=True)
class Contour:
    """The points, (n, 2), at distance `level` under the metric with the index `series`."""

    series: int
    level: float
    points: Floats


def class_regions(
    plane: Plane, grid: Floats, rows: Floats, labels: Sequence[object], notes: Sequence[str]
) -> Spec:
    """`grid` is indexed [y, x] and `rows` has (x, y, class). A class is an index into `labels`."""
    colours = [*style.COLOURS, style.FAINT]
    tints = by_series(len(labels), [_tint(colour) for colour in colours], legend=False)
    dots = {"type": "point", "filled": True, "stroke": "white", "strokeWidth": 0.4, "opacity": 0.9}
    channels = {
        "color": by_series(len(labels), colours),
        "shape": by_series(len(labels), style.SHAPES),
    }
    names = [plain(label, 22) for label in labels]
    return _regions("Decision regions", plane, grid, rows, tints, (dots, channels), notes, names)


def number_regions(
    plane: Plane, grid: Floats, rows: Floats, ends: tuple[float, float], notes: Sequence[str]
) -> Spec:
    """Like `class_regions`, with a number between `ends` in place of a class."""
    step = (ends[1] - ends[0]) / _SHADES or 1
    banded = ends[0] + np.round((grid - ends[0]) / step) * step
    scale = {"domain": list(ends), "scheme": "viridis"}
    shade = {"field": "series", "type": "quantitative", "scale": scale, "legend": None}
    legend = {"title": None, "direction": "horizontal", "gradientLength": style.SIDE}
    dots = {"type": "circle", "stroke": "white", "strokeWidth": 0.7, "opacity": 1}
    channels = {"color": shade | {"legend": legend | style.ticks(ends)}}
    return _regions("Predictions", plane, banded, rows, shade, (dots, channels), notes, [])


def _regions(
    title: str,
    plane: Plane,
    grid: Floats,
    rows: Floats,
    shade: Spec,
    dots: tuple[Spec, Spec],
    notes: Sequence[str],
    names: list[str],
) -> Spec:
    axes = plane.axes(grid=False)
    ends = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    # The stroke closes the hairlines that anti-aliasing leaves between strips.
    strips = layer("strips", {"type": "rect", "strokeWidth": 1}, fill=shade, stroke=shade, **ends)
    strips["encoding"] |= axes
    size = {"size": 46 if len(rows) <= 600 else 20}
    spec = style.chart(
        title,
        notes,
        [strips, layer("rows", dots[0] | size, **axes, **dots[1])],
        {
            "strips": _strips(plane, grid),
            "rows": [{"x": x, "y": y, "series": value} for x, y, value in rows.tolist()],
        },
        series=names,
        **plane.titles(),
    )
    own_scales = dict.fromkeys(("fill", "stroke", "color", "shape"), "independent")
    return spec | {"resolve": {"scale": own_scales}}


def _strips(plane: Plane, grid: Floats) -> list[Spec]:
    """Return a rectangle for each run of equal cells in a line of the grid. NaN stays blank."""
    xs, ys = (np.linspace(*ends, len(grid) + 1).tolist() for ends in (plane.x, plane.y))
    strips = []
    for i, line in enumerate(grid):
        starts = [0, *(np.flatnonzero(np.diff(line)) + 1).tolist()]
        strips += [
            {"x": xs[a], "x2": xs[b], "y": ys[i], "y2": ys[i + 1], "series": float(line[a])}
            for a, b in zip(starts, [*starts[1:], len(line)], strict=True)
            if not np.isnan(line[a])
        ]
    return strips


def _tint(colour: str) -> str:
    return "#" + bytes(round(255 - 0.25 * (255 - c)) for c in bytes.fromhex(colour[1:])).hex()


def level_sets(
    plane: Plane,
    contours: Sequence[Contour],
    metrics: Sequence[str],
    center: Floats,
    rows: Floats,
    notes: Sequence[str],
) -> Spec:
    lines = [
        row | {"line": i, "level": own.level}
        for i, own in enumerate(contours)
        for row in style.line_rows(own.series, *own.points.T.tolist())
    ]
    axes, strokes = plane.axes(), style.strokes(len(metrics), always_named=True)
    line = {"type": "line", "strokeWidth": 2, "strokeJoin": "round", "clip": True}
    dot = {"type": "circle", "size": 18, "color": style.GREY, "opacity": 0.5}
    caption = {"type": "text", "fontSize": 11}
    level = {"field": "level", "type": "quantitative", "format": ".3~g"}
    return style.chart(
        "Level sets",
        notes,
        [
            layer("rows", dot, **axes),
            layer("lines", line, detail={"field": "line", "type": "nominal"}, **axes, **strokes),
            layer("captions", caption | {"stroke": "white", "strokeWidth": 6}, text=level, **axes),
            layer("captions", caption | {"color": style.INK}, text=level, **axes),
            layer("center", dot | {"size": 50, "color": style.INK, "opacity": 1}, **axes),
        ],
        {
            "lines": lines,
            "captions": _captions(plane, contours) if len(metrics) == 1 else [],
            "center": [dict(zip("xy", center.tolist(), strict=True))],
            "rows": [{"x": x, "y": y} for x, y in rows.tolist()],
        },
        series=[plain(name, 60) for name in metrics],
        **plane.titles(),
    )


def _captions(plane: Plane, contours: Sequence[Contour]) -> list[Spec]:
    """Place each contour's label in view, toward the upper right, at alternating angles."""
    low, high = np.array([plane.x, plane.y]).T
    captions = []
    for i, own in enumerate(contours):
        shares = (own.points - low) / (high - low)
        in_view = ((shares > 0.03) & (shares < 0.97)).all(axis=1)
        if in_view.any():
            right, up = (shares[in_view] - 0.5).T
            nearness = np.cos(np.arctan2(up, right) - (1.4 if i % 2 else 0.2))
            x, y = own.points[in_view][nearness.argmax()].tolist()
            captions.append({"x": x, "y": y, "level": own.level})
    return captions
