"""The widgets' rendering and redrawing, without a browser."""

import io

import numpy as np
import pytest
from matplotlib import pyplot as plt
from PIL import Image

from d2lmini import widgets

pytestmark = pytest.mark.filterwarnings("error")


def draw_backdrop(*axes):
    for ax in axes:
        ax.plot([0, 10], [1, 2], "k.")
        ax.set(xlabel="step", ylabel="loss")


def draw_descent(ax, rate):
    path = (1 - np.float64(rate)) ** np.arange(400)
    ax.plot(path, ".--")
    ax.plot(path, -path)
    return f"It ends at {path[-1]:.3g}"


def decode_png(png):
    return np.asarray(Image.open(io.BytesIO(png)))


@pytest.fixture
def displayed(monkeypatch):
    """Return the list of displayed outputs. An update replaces the last one."""
    outputs = []

    class Handle:
        def update(self, frame):
            outputs[-1] = frame

    monkeypatch.setattr(widgets, "display", lambda x, **_: outputs.append(x) or Handle())
    return outputs


def test_frame_depends_only_on_its_values():
    renderer = widgets.FigureRenderer(draw_backdrop)
    first, other, again = (renderer.render(draw_descent, rate=rate) for rate in (0.1, 0.2, 0.1))
    assert first == again != other


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("rate", [2.5, 6.8, 1e30, np.inf, np.nan])
def test_diverging_values_do_not_move_the_axes(rate, scale):
    renderer = widgets.FigureRenderer(lambda ax: (draw_backdrop(ax), ax.set_yscale(scale)))
    [ax] = renderer.axes
    limits, converging = ax.axis(), decode_png(renderer.render(draw_descent, rate=0.1))
    diverging = decode_png(renderer.render(draw_descent, rate=rate))
    assert ax.axis() == limits
    assert diverging.shape == converging.shape and not np.array_equal(diverging, converging)
    margin = int(ax.bbox.x0) - 2  # the ticks and the label of the y axis
    assert np.array_equal(diverging[:, :margin], converging[:, :margin])


def test_overflow_error_becomes_the_caption():
    renderer = widgets.FigureRenderer(draw_backdrop)
    renderer.render(lambda ax: str(10.0**400))
    assert "grew past" in renderer.caption.get_text()


def test_dollar_signs_in_a_caption_are_not_parsed_as_math():
    renderer = widgets.FigureRenderer(draw_backdrop)
    assert renderer.render(lambda ax: "from NT$ 5^ to NT$ 6") != renderer.render(lambda ax: None)


def test_artists_are_removed_even_if_draw_raises():
    def draw(left, right, fail):
        left.plot([1, 2], label="line")
        left.legend()
        left.annotate("here", (1, 1))
        right.bar([1, 2], [1, 2])
        right.scatter([1], [1])
        if fail:
            raise KeyError("an error while drawing")

    figures, renderer = plt.get_fignums(), widgets.FigureRenderer(draw_backdrop, panels=2)
    before = [ax.get_children() for ax in renderer.axes]
    first = renderer.render(draw, fail=False)
    with pytest.raises(KeyError):
        renderer.render(draw, fail=True)
    assert renderer.render(draw, fail=False) == first
    assert [ax.get_children() for ax in renderer.axes] == before
    assert not renderer.axes[1].containers and plt.get_fignums() == figures


def test_explore_redraws_in_place_and_displays_a_static_image(displayed):
    calls, rate = [], widgets.slider("rate", 0, 3, 0.1, 0.05)
    name = widgets.steps("method", ["SGD", "Adam"], "SGD")

    def draw(ax, rate, name):
        calls.append((rate, name))
        return draw_descent(ax, rate)

    widgets.explore(draw_backdrop, draw, rate=rate, name=name)
    rate.value, name.value = 3, "Adam"
    assert calls == [(0.1, "SGD"), (3, "SGD"), (3, "Adam")]
    live, static_image = displayed
    assert "application/vnd.jupyter.widget-view+json" in live and "Run this" in live["text/plain"]
    assert static_image.data == widgets.FigureRenderer(draw_backdrop).render(draw_descent, rate=0.1)


def test_slider_type_and_format_follow_its_step():
    assert type(widgets.slider("degree", 1, 9, 3).value) is int
    formats = [widgets.slider("w", 0, 1, 0, step).readout_format for step in (0.5, 0.25, 0.001)]
    assert formats == [".1f", ".2f", ".3f"]


def test_live_figure_keeps_one_output_with_its_last_frame(displayed):
    figure = widgets.LiveFigure(draw_backdrop, draw_descent)
    for rate in (0.1, 0.5, 9):
        figure.update(rate=rate)
    assert [frame.data for frame in displayed] == [
        widgets.FigureRenderer(draw_backdrop).render(draw_descent, rate=9)
    ]
