"""The course's figures: one style, and the few plots that several lessons draw."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes

from d2lmini.arrays import Array, to_numpy

__all__ = ["plot", "plot_loss_surface", "plt", "set_figsize"]

# Okabe and Ito's palette, which colour-blind readers can tell apart: "C0" is blue, "C1"
# vermilion, "C2" green, "C3" purple, "C4" orange and "C5" sky blue.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]

type AxisRange = tuple[float, float]  # lower and upper limit


def set_figsize(figsize: tuple[float, float] = (6, 3.6)) -> None:
    """Use the course's style, and this size in inches, for the figures that follow."""
    plt.rc("figure", figsize=figsize, dpi=100)
    plt.rc("axes", prop_cycle=cycler(color=COLOURS), grid=True, axisbelow=True)
    plt.rc("axes.spines", top=False, right=False)
    plt.rc("grid", color="#e6e6e6")


def plot(
    X: Any,
    Y: Any = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    legend: Sequence[str] | None = None,
    xlim: AxisRange | None = None,
    ylim: AxisRange | None = None,
    xscale: str = "linear",
    yscale: str = "linear",
    fmts: Sequence[str] = ("-", "--", "-.", ":"),
    figsize: tuple[float, float] | None = None,
    axes: Axes | None = None,
) -> None:
    """Draw one curve or several, from lists or any framework's tensors.

    `Y` is one curve, or a list of curves. `X` is shared by all, or a list with one per curve.
    Without `Y`, the curves in `X` are drawn against 0, 1, 2, ...
    """
    ys = _split_curves(X if Y is None else Y)
    xs = [np.arange(len(y)) for y in ys] if Y is None else _split_curves(X)
    if len(xs) == 1:
        xs *= len(ys)
    x_lengths, y_lengths = [len(x) for x in xs], [len(y) for y in ys]
    if x_lengths != y_lengths:
        raise ValueError(f"X and Y must match in length, but have {x_lengths} and {y_lengths}.")
    ax = axes or plt.gca()
    if figsize and not axes:
        plt.gcf().set_size_inches(figsize)
    for x, y, fmt in zip(xs, ys, cycle(fmts), strict=False):
        ax.plot(x, y, fmt)
    settings = {"xlabel": xlabel, "ylabel": ylabel, "xlim": xlim, "ylim": ylim}
    ax.set(xscale=xscale, yscale=yscale)
    ax.set(**{name: value for name, value in settings.items() if value is not None})
    if legend:
        ax.legend(legend)


def plot_loss_surface(ax: Axes, x: Any, y: Any, w_range: AxisRange, b_range: AxisRange) -> None:
    """Draw contours of the mean squared error of `w * x + b`, with a star at its minimum.

    `x` and `y` have shape (n,) or (n, 1). The weight runs across and the bias upwards.
    """
    x, y = (to_numpy(values).astype(float).ravel() for values in (x, y))
    if len(x) != len(y):
        raise ValueError(f"x and y must have the same length, but have {len(x)} and {len(y)}.")
    best_w, best_b = np.polyfit(x, y, 1)
    w, b = np.meshgrid(np.linspace(*w_range, 120), np.linspace(*b_range, 120))
    # The loss is a quadratic bowl, so its height above the minimum needs only two moments.
    dw, db = w - best_w, b - best_b
    excess = dw**2 * np.mean(x**2) + 2 * dw * db * np.mean(x) + db**2
    levels = excess.max() * np.linspace(0.04, 1, 14) ** 3
    ax.contour(w, b, excess, levels=levels, colors="#999999", linewidths=0.8)
    ax.plot(best_w, best_b, "k*", markersize=11, label="minimum", zorder=3)
    ax.set(xlabel="weight $w$", ylabel="bias $b$", xlim=w_range, ylim=b_range)
    ax.grid(False)


def _split_curves(values: Any) -> list[Array]:
    """Return `values` as a list of curves, each of shape (n,)."""
    if isinstance(values, list | tuple) and any(to_numpy(item).size > 1 for item in values):
        return [to_numpy(item).ravel() for item in values]
    return list(np.atleast_2d(to_numpy(values).squeeze()))
