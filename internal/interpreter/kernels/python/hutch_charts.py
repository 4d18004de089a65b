"""Reads the data back out of a matplotlib figure, in the shapes of the SDKs' chart types.

It goes by what was drawn, not by which function drew it, so that pandas and seaborn work too.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.category import StrCategoryFormatter
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import PathPatch, Wedge

Chart = dict[str, Any]

# A unit stands in brackets in an axis label: "Time (s)", "Mass [kg]".
UNIT = re.compile(r"\s\(([^()]*)\)|\[([^\[\]]*)\]")


def describe(figure: Any, max_points: int) -> Chart | None:
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>" and axes.has_data()]
    series = [line.get_xydata() for axes in plots for line in axes.lines]
    series += [collection.get_offsets() for axes in plots for collection in axes.collections]
    if not plots or sum(map(len, series)) > max_points:
        return None
    charts = [describe_axes(axes) for axes in plots]
    title = figure.get_suptitle() or None
    if len(charts) == 1:
        return charts[0] | {"title": charts[0]["title"] or title}
    return {"type": "superchart", "title": title, "elements": charts}


def describe_axes(axes: Any) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    # Polar and 3D axes hold the same artists, whose coordinates mean something else.
    readers = (read_pie, read_bars, read_boxes, read_points) if axes.name == "rectilinear" else ()
    chart = next(filter(None, (read(axes) for read in readers)), {"type": "unknown", "elements": []})
    return chart | {"title": title}


def axis_labels(x_axis: Any, y_axis: Any) -> Chart:
    chart: Chart = {}
    for name, axis in (("x", x_axis), ("y", y_axis)):
        label = axis.get_label_text()
        unit = UNIT.search(label)
        chart[f"{name}_label"] = label or None
        chart[f"{name}_unit"] = (unit[1] or unit[2]) if unit else None
    return chart


def series_names(axes: Any, artists: list[Any], noun: str) -> list[str]:
    """Name each artist by its label, or else by the legend's text in its place, or else by number."""
    legend = [text.get_text() for text in axes.get_legend().get_texts()] if axes.get_legend() else []
    fallbacks = legend if len(legend) == len(artists) else [f"{noun} {i}" for i in range(len(artists))]
    labels = [str(artist.get_label() or "_") for artist in artists]
    return [fallback if label.startswith("_") else label for label, fallback in zip(labels, fallbacks, strict=True)]


def tick_labels(axis: Any) -> list[str]:
    return [label.get_text() for label in axis.get_ticklabels()]


def position_namer(axis: Any) -> Callable[[float], str]:
    """Return a function that names the category, date or number at a position of the axis."""
    ticks, labels = np.asarray(axis.get_ticklocs()), tick_labels(axis)
    scale, value_at = read_scale(axis)
    ticks_are_names = len(ticks) == len(labels) > 0 and type(axis.get_major_locator()).__name__ == "FixedLocator"

    def name(position: float) -> str:
        if ticks_are_names:
            return labels[int(np.abs(ticks - position).argmin())]
        value = value_at(round(position) if scale == "categorical" else position)
        return value if isinstance(value, str) else f"{value:.12g}"

    return name


def read_scale(axis: Any) -> tuple[str, Callable[[float], Any]]:
    """Return the axis's scale, and a function from a position on it to the value that was plotted."""
    formatter = axis.get_major_formatter()
    if isinstance(formatter, StrCategoryFormatter):
        names = {position: name for name, position in axis.units._mapping.items()}
        return "categorical", lambda position: names.get(position, position)
    if type(formatter).__name__ == "TimeSeries_DateFormatter":  # pandas counts in periods
        from pandas import Period

        return "datetime", lambda position: Period(ordinal=round(position), freq=formatter.freq).start_time.isoformat()
    if "Date" in type(axis.get_converter()).__name__:
        return "datetime", lambda position: dates.num2date(position).replace(tzinfo=None).isoformat()
    return axis.get_scale(), float


def read_pie(axes: Any) -> Chart | None:
    wedges = [patch for patch in axes.patches if isinstance(patch, Wedge)]
    if not wedges:
        return None
    elements = [
        {"label": label, "angle": round(abs(float(wedge.theta2 - wedge.theta1)), 4), "radius": wedge.r}
        for wedge, label in zip(wedges, series_names(axes, wedges, "Slice"), strict=True)
    ]
    return {"type": "pie", "elements": elements}


def read_bars(axes: Any) -> Chart | None:
    groups = [group for group in axes.containers if isinstance(group, BarContainer) and len(group) > 0]
    if not groups:
        return None
    # The SDKs take x for the categories, whichever way the bars lie.
    horizontal = groups[0].orientation == "horizontal"
    categories, values = (axes.yaxis, axes.xaxis) if horizontal else (axes.xaxis, axes.yaxis)
    name_at = position_namer(categories)
    # A histogram puts its label on its first bar.
    labelled = [group[0] if str(group.get_label()).startswith("_") else group for group in groups]
    elements = [
        {
            "label": name_at(bar.get_center()[1 if horizontal else 0]),
            "group": name,
            "value": bar.get_width() if horizontal else bar.get_height(),
        }
        for group, name in zip(groups, series_names(axes, labelled, "Group"), strict=True)
        for bar in group
    ]
    return {"type": "bar", "elements": elements} | axis_labels(categories, values)


def read_boxes(axes: Any) -> Chart | None:
    outlines = [patch.get_path().vertices for patch in axes.patches if isinstance(patch, PathPatch)]
    outlines += [line.get_xydata() for line in axes.lines]
    # A box has four corners, or ten with notches, and ends where it began.
    outlines = [points for points in outlines if len(points) in (5, 6, 11, 12) and (points[0] == points[-1]).all()]
    for order, categories, values in (([0, 1], axes.xaxis, axes.yaxis), ([1, 0], axes.yaxis, axes.xaxis)):
        strokes = [line.get_xydata()[:, order] for line in axes.lines if line.get_linestyle() != "None"]
        strokes = [points for points in strokes if len(points) == 2]
        # The mean's marker comes before the outliers' and is a triangle.
        dots = [line for line in axes.lines if line.get_linestyle() == "None" and line.get_marker() != "^"]
        outliers = np.concatenate([np.empty((0, 2)), *(line.get_xydata()[:, order] for line in dots)])
        boxes = [read_box(outline[:, order], strokes, outliers) for outline in outlines]
        if found := [box for box in boxes if box]:
            name_at = position_namer(categories)
            elements = [box | {"label": name_at(box["label"])} for box in found]
            return {"type": "box_and_whisker", "elements": elements} | axis_labels(categories, values)
    return None


def read_box(outline: Any, strokes: list[Any], outliers: Any) -> Chart | None:
    """Read an upright box, whose label is for now its position."""
    centre = (outline[:, 0].min() + outline[:, 0].max()) / 2
    own = [points for points in strokes if np.isclose(points[:, 0].mean(), centre)]
    whiskers = [points[:, 1] for points in own if points[0, 0] == points[1, 0]]
    # The median is drawn after the caps, which may lie on the box's edge, and a mean after it.
    crossbars = [points[0, 1] for points in own if points[0, 0] != points[1, 0] and points[0, 1] == points[1, 1]]
    if len(whiskers) != 2 or not crossbars:
        return None
    (low, lowest), (high, highest) = whiskers
    return {
        "label": centre,
        "min": lowest,
        "first_quartile": low,
        "median": crossbars[2 if len(crossbars) > 2 else 0],
        "third_quartile": high,
        "max": highest,
        "outliers": outliers[np.isclose(outliers[:, 0], centre), 1],
    }


def read_points(axes: Any) -> Chart | None:
    # A line in other coordinates, such as axhline's, is a guide and not data.
    lines = [line for line in axes.lines if len(line.get_xydata()) > 0 and line.get_transform() == axes.transData]
    clouds = [collection for collection in axes.collections if isinstance(collection, PathCollection)]
    if not lines and not clouds:
        return None
    is_line = not clouds and any(line.get_linestyle() != "None" for line in lines)
    chart = {"type": "line" if is_line else "scatter"} | axis_labels(axes.xaxis, axes.yaxis)
    value_at = {}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{name}_scale"], value_at[name] = read_scale(axis)
        chart[f"{name}_ticks"] = [
            value_at[name](tick) if chart[f"{name}_scale"] == "datetime" else tick for tick in axis.get_ticklocs()
        ]
        chart[f"{name}_tick_labels"] = tick_labels(axis)
    series = [np.ma.filled(cloud.get_offsets(), np.nan) for cloud in clouds] + [line.get_xydata() for line in lines]
    names = series_names(axes, clouds + lines, "Line" if is_line else "Dataset")
    x_at, y_at = value_at["x"], value_at["y"]
    chart["elements"] = [
        {"label": name, "points": [(x_at(x), y_at(y)) for x, y in points[np.isfinite(points).all(axis=1)].tolist()]}
        for name, points in zip(names, series, strict=True)
    ]
    return chart
