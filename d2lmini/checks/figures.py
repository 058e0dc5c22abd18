"""Check a matplotlib figure by the data that it shows, however it was drawn."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from d2lmini.arrays import Array, to_numpy
from d2lmini.checks.mistakes import ADVICE, Mistake

MAX_LINE_POINTS = 1000  # a longer line is subsampled
# Distances between curves, as fractions of the expected curve's width and height:
MIN_POINT_DISTANCE, MAX_POINT_DISTANCE = 0.001, 0.02  # bounds of the limit for a drawn point
MAX_SEGMENT_DISTANCE = 0.05  # for the straight segments between the drawn points
MAX_END_DISTANCE = 0.025  # for the ends of the x range


@dataclass(frozen=True)
class Series:
    """A line, a scatter or a set of bars."""

    points: Array  # shape (n, 2), in the order of drawing
    is_line: bool  # whether segments join the points
    log_axes: tuple[bool, bool] = (False, False)

    def transpose(self) -> "Series":
        return Series(self.points[:, ::-1], self.is_line, self.log_axes)


@dataclass(frozen=True)
class Plot:
    """What a figure shows. `serialization` reads a figure as this."""

    series: list[Series]
    labels: dict[str, list[str]]  # the texts, by their role in the figure


def is_figure(value: Any) -> bool:
    """Return whether `value` is a matplotlib figure or axes. This never imports matplotlib."""
    is_artist = any(base.__module__ == "matplotlib.artist" for base in type(value).__mro__)
    return is_artist and (hasattr(value, "get_lines") or hasattr(value, "get_axes"))


def read_plot(figure: Any) -> Plot:
    """Return the content of `figure` or axes, without guide lines such as those of `axhline`."""
    axes = _get_axes(figure)
    series = []
    for each in (each for ax in axes for each in _iter_series(ax, with_guides=False)):
        points = each.points[np.isfinite(each.points).all(axis=1)]
        if each.is_line and len(points) > MAX_LINE_POINTS:
            points = points[np.linspace(0, len(points) - 1, MAX_LINE_POINTS).round().astype(int)]
        if len(points):
            series.append(Series(points, each.is_line, each.log_axes))
    roots = list(dict.fromkeys(ax.figure for ax in axes))
    legends = [ax.get_legend() for ax in axes] + [x for root in roots for x in root.legends]
    titles = [ax.get_title(side) for ax in axes for side in ("left", "center", "right")]
    labels = {
        "x label": [ax.get_xlabel() for ax in axes] + [root.get_supxlabel() for root in roots],
        "y label": [ax.get_ylabel() for ax in axes] + [root.get_supylabel() for root in roots],
        "title": titles + [root.get_suptitle() for root in roots],
        "legend": [text.get_text() for each in legends if each for text in each.get_texts()],
    }
    return Plot(series, {role: list(filter(str.strip, texts)) for role, texts in labels.items()})


def plotted(figure: Any) -> list[Array]:
    """Return each line, scatter and set of bars in `figure` or axes, as points of shape (n, 2).

    The points are sorted. A bar's point is the centre of its base, and its height.
    """
    series = (each for ax in _get_axes(figure) for each in _iter_series(ax, with_guides=True))
    return [_sort_points(each.points) for each in series if len(each.points)]


def shows(
    figure: Any, x: Any, y: Any, *, labelled: bool = False, rtol: float = 1e-4, atol: float = 1e-6
) -> None:
    """Raise a `Mistake` unless `figure` has the points (x, y), or a line along their curve.

    With `labelled`, both axes need a label too.
    """
    plot, series = read_plot(figure), plotted(figure)
    expected = _sort_points(np.column_stack([to_numpy(x).ravel(), to_numpy(y).ravel()]))

    def is_shown(points: Array) -> bool:
        lines = (each for each in plot.series if each.is_line)
        return any(_are_close(each, _sort_points(points), rtol, atol) for each in series) or any(
            is_same_series(line, Series(points, True, line.log_axes), rtol, atol) for line in lines
        )

    if not is_shown(expected):
        if is_shown(expected[:, ::-1]):
            raise Mistake("", ADVICE["axes swapped"])
        sizes = ", ".join(str(len(points)) for points in series) or "no"
        raise Mistake(f"The figure has {sizes} points; expected {len(expected)}.", ADVICE["figure"])
    if labelled and not (plot.labels["x label"] and plot.labels["y label"]):
        raise Mistake("", ADVICE["no labels"])


def is_same_series(actual: Series, expected: Series, rtol: float, atol: float) -> bool:
    """Return whether `actual` has the points of `expected`, or else follows that line's curve."""
    points, expected_points = _sort_points(actual.points), _sort_points(expected.points)
    if _are_close(points, expected_points, rtol, atol):
        return True
    if not expected.is_line or len(expected_points) < 2:
        return False
    if _are_close(points[:, 0], expected_points[:, 0], rtol, atol):
        return False  # at the same x values, `rtol` and `atol` decide
    if actual.is_line:
        points = actual.points
    with np.errstate(all="ignore"):
        paths = [
            np.where(expected.log_axes, np.log10(each), each) for each in (points, expected.points)
        ]
        paths = [path[np.isfinite(path).all(axis=1)] for path in paths]
        return min(map(len, paths)) > 1 and _is_same_curve(paths[0], paths[1], rtol, atol)


def _is_same_curve(actual: Array, expected: Array, rtol: float, atol: float) -> bool:
    """Return whether two polylines can be samples of one curve, over the same x range."""
    # For a nearly horizontal line, `rtol` and `atol` set the scale.
    min_height = (atol + rtol * np.abs(expected[:, 1]).max()) / MIN_POINT_DISTANCE
    extent = np.array([np.ptp(expected[:, 0]) or 1, max(np.ptp(expected[:, 1]), min_height) or 1])
    actual, expected = ((path - expected.min(axis=0)) / extent for path in (actual, expected))
    # The true curve leaves the expected segments by up to twice their bend, at a corner.
    bends = _measure_distances(expected[1:-1], expected[:-2], expected[2:])
    max_distance = np.clip(2 * bends.max(initial=0), MIN_POINT_DISTANCE, MAX_POINT_DISTANCE)
    end_distances = [abs(end(actual[:, 0]) - end(expected[:, 0])) for end in (np.min, np.max)]
    return (
        max(end_distances) <= MAX_END_DISTANCE
        and _is_near_path(actual, expected, max_distance)
        and _is_near_path((actual[:-1] + actual[1:]) / 2, expected, MAX_SEGMENT_DISTANCE)
        and _is_near_path(expected, actual, MAX_SEGMENT_DISTANCE)
    )


def _is_near_path(points: Array, path: Array, max_distance: float) -> bool:
    batches = np.array_split(points[:, None], max(1, len(points) * len(path) // 100_000))
    distances = (_measure_distances(batch, path[:-1], path[1:]).min(axis=1) for batch in batches)
    return all((each <= max_distance).all() for each in distances)


def _measure_distances(points: Array, starts: Array, ends: Array) -> Array:
    """Return the distances from `points` to the segments from `starts` to `ends`, broadcast."""
    steps, offsets = ends - starts, points - starts
    fractions = np.nan_to_num((offsets * steps).sum(axis=-1) / (steps**2).sum(axis=-1)).clip(0, 1)
    return np.asarray(np.linalg.norm(offsets - fractions[..., None] * steps, axis=-1))


@contextmanager
def close_new_figures() -> Iterator[None]:
    """Close the figures that the block opens with pyplot, or the next case would draw on them."""
    plt = sys.modules.get("matplotlib.pyplot")
    old_numbers = set(plt.get_fignums()) if plt else set()
    try:
        yield
    finally:
        if plt := sys.modules.get("matplotlib.pyplot"):
            for number in set(plt.get_fignums()) - old_numbers:
                plt.close(number)


def _iter_series(ax: Any, with_guides: bool) -> Iterator[Series]:
    def make_series(points: Any, is_line: bool = False) -> Series:
        log_axes = ax.get_xscale() == "log", ax.get_yscale() == "log"
        return Series(np.asarray(points, dtype=float).reshape(-1, 2), is_line, log_axes)

    for line in ax.get_lines():
        if with_guides or line.get_transform() is ax.transData:
            yield make_series(line.get_xydata(), line.get_linestyle() != "None")
    yield from (make_series(x.get_offsets()) for x in ax.collections if hasattr(x, "get_sizes"))
    for bars in (each for each in ax.containers if hasattr(each, "datavalues")):
        axis = 1 if bars.orientation == "horizontal" else 0
        centres = [bar.get_center()[axis] for bar in bars]
        yield make_series(np.column_stack([centres, bars.datavalues]))


def _get_axes(figure: Any) -> list[Any]:
    if hasattr(figure, "get_lines"):
        return [figure]
    if not hasattr(figure, "get_axes"):
        raise Mistake("", ADVICE["no figure"])
    return list(figure.get_axes())


def _are_close(a: Array, b: Array, rtol: float, atol: float) -> bool:
    with np.errstate(all="ignore"):
        return a.shape == b.shape and np.allclose(a, b, rtol, atol, equal_nan=True)


def _sort_points(points: Array) -> Array:
    array = np.asarray(points, dtype=float)
    return np.asarray(array[np.lexsort(array.T[::-1])])
