"""Figures that follow a slider, or a training run.

The fixed part of a figure is drawn once. Each redraw paints only the moving part over a copy of
it, and replaces the image in place: that is fast, does not flicker, and keeps the axes fixed
when the values diverge.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ipywidgets
import numpy as np
from IPython.display import Image, display
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image as Bitmap

# A static image follows each widget, for GitHub, feedback pages and a notebook opened anew.
# This rule exists only while the widget is alive, and hides the static image meanwhile.
OUTPUT_SELECTOR = ":is(.jp-OutputArea-child, .display_data)"  # in JupyterLab, and in Colab
HIDE_STATIC_IMAGE_CSS = (
    f"<style>{OUTPUT_SELECTOR}:has(.d2l-live) + * {{display: none !important}}</style>"
)

SLIDER_STYLE = {
    "style": {"description_width": "9em"},
    "layout": {"width": "32em", "max_width": "95%"},
}


class FigureRenderer:
    """A figure with a fixed backdrop, drawn by `backdrop(ax)` or `backdrop(left, right)`."""

    def __init__(self, backdrop: Callable[..., object], panels: int = 1) -> None:
        self.figure = Figure(figsize=(6.4 if panels == 1 else 4.2 * panels, 3.9), dpi=100)
        self.canvas: Any = FigureCanvasAgg(self.figure)
        self.axes = list(self.figure.subplots(1, panels, squeeze=False)[0])
        backdrop(*self.axes)
        self.figure.tight_layout(rect=(0, 0, 1, 0.93))
        self.caption = self.figure.text(0.5, 0.95, "", ha="center", parse_math=False)
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(self.figure.bbox)
        for ax in self.axes:
            ax.set_autoscale_on(False)

    def render(self, draw: Callable[..., str | None], **values: Any) -> bytes:
        """Return a PNG of what `draw(*axes, **values)` adds, under the caption that it returns."""
        self.canvas.restore_region(self.background)
        # A rate that diverges is something to look at, so overflow is no fault here.
        with np.errstate(all="ignore"), self._remove_added_artists() as list_added:
            try:
                caption = draw(*self.axes, **values)
            except (OverflowError, FloatingPointError):
                caption = "The numbers grew past what a float can hold."
            for artist in sorted(list_added(), key=lambda artist: artist.get_zorder()):
                self.figure.draw_artist(artist)
        self.caption.set_text(caption or "")
        self.figure.draw_artist(self.caption)
        png = io.BytesIO()
        pixels = Bitmap.fromarray(np.asarray(self.canvas.buffer_rgba()))
        pixels.convert("RGB").save(png, "png", compress_level=1)
        return png.getvalue()

    @contextmanager
    def _remove_added_artists(self) -> Iterator[Callable[[], list[Artist]]]:
        """Remove the artists that the block adds, even if it fails. Yield their getter."""
        fixed = {artist for ax in self.axes for artist in ax.get_children()}

        def list_added() -> list[Artist]:
            return [a for ax in self.axes for a in ax.get_children() if a not in fixed]

        try:
            yield list_added
        finally:
            for artist in list_added():
                artist.remove()
            for ax in self.axes:
                ax.containers.clear()  # bars and error bars are listed here as well
                ax.set_prop_cycle(None)


def slider(label: str, low: float, high: float, start: float, step: float = 1) -> Any:
    """Return a slider from `low` to `high`. It gives integers if all four numbers are integers."""
    limits = {"min": low, "max": high, "value": start, "step": step}
    if all(isinstance(number, int) for number in limits.values()):
        return ipywidgets.IntSlider(description=label, **limits, **SLIDER_STYLE)
    digits = len(f"{step:f}".rstrip("0").partition(".")[2])
    return ipywidgets.FloatSlider(
        description=label, readout_format=f".{digits}f", **limits, **SLIDER_STYLE
    )


def steps(label: str, options: Sequence[Any], start: Any) -> Any:
    """Return a slider over `options`, such as learning rates that grow tenfold, or names."""
    return ipywidgets.SelectionSlider(
        description=label, options=options, value=start, **SLIDER_STYLE
    )


def explore(
    backdrop: Callable[..., object],
    draw: Callable[..., str | None],
    *,
    panels: int = 1,
    **controls: Any,
) -> None:
    """Show a figure that is redrawn whenever one of its controls moves.

    `backdrop(ax)` runs once, and sets the labels, the limits and whatever never moves.
    `draw(ax, **values)` adds what does move, and may return a caption. With `panels=2`, both
    get two axes. Each control comes from `slider` or `steps`, and is named as `draw` names it.
    """
    renderer = FigureRenderer(backdrop, panels)
    layout = {"max_width": "100%", "align_self": "flex-start"}
    image = ipywidgets.Image(format="png", layout=layout)
    variables = getattr(draw, "__globals__", {})
    initial_variables = {name: value for name, value in variables.items() if name[0] != "_"}

    def redraw(_change: object = None) -> None:
        with _override_variables(variables, initial_variables):
            image.value = renderer.render(draw, **{name: c.value for name, c in controls.items()})

    redraw()
    for control in controls.values():
        control.observe(redraw, "value")
    box = ipywidgets.VBox([*controls.values(), image, ipywidgets.HTML(HIDE_STATIC_IMAGE_CSS)])
    box.add_class("d2l-live")
    # Written out, since ipywidgets 7, which Colab has, has no method that returns it.
    view = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
    text = "Run this cell in JupyterLab to move the controls."
    display({"application/vnd.jupyter.widget-view+json": view, "text/plain": text}, raw=True)
    display(Image(bytes(image.value), format="png"))


@contextmanager
def _override_variables(variables: dict[str, Any], overrides: dict[str, Any]) -> Iterator[None]:
    """Apply `overrides` to `variables` for the block. A later cell may have reused their names."""
    current = {name: variables[name] for name in overrides.keys() & variables.keys()}
    variables.update(overrides)
    try:
        yield
    finally:
        for name in overrides.keys() - current.keys():
            del variables[name]
        variables.update(current)


class LiveFigure:
    """A figure that code redraws in place, as in a training callback. Its last frame stays."""

    def __init__(
        self, backdrop: Callable[..., object], draw: Callable[..., str | None], panels: int = 1
    ) -> None:
        self.renderer, self.draw = FigureRenderer(backdrop, panels), draw
        self.output: Any = None

    def update(self, **values: Any) -> None:
        """Show `draw(ax, **values)` over the backdrop, in place of the frame before."""
        width, height = self.renderer.canvas.get_width_height()
        png = self.renderer.render(self.draw, **values)
        frame = Image(png, format="png", width=width, height=height)
        if self.output is None:
            self.output = display(frame, display_id=True)
        else:
            self.output.update(frame)
