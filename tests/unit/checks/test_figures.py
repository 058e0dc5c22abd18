"""Checks of a figure by its data."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from d2lmini import checks
from d2lmini.checks import Mistake, evaluation, spec
from d2lmini.checks.comparison import Tolerance, find_difference
from d2lmini.checks.figures import Series, is_same_series
from d2lmini.checks.mistakes import ADVICE
from d2lmini.checks.serialization import decode_value, encode_value

QUICK_SETTINGS = settings(max_examples=60, derandomize=True, deadline=None)
CURVES = st.sampled_from([np.sin, np.tanh, np.square, np.abs, np.exp, np.negative])
COUNTS, SCALES = st.integers(25, 300), st.integers(-2, 6).map(lambda power: 10.0**power)


@pytest.mark.parametrize("method", ["plot", "scatter", "bar", "barh"])
def test_shows_compares_the_plotted_data(method):
    x, y, figure = [3, 1, 2], [0.5, 4, -2], Figure()
    getattr(figure.subplots(), method)(x, y)
    checks.shows(figure, x[::-1], y[::-1])
    for points, options, kind in [
        ((y, x), {}, "axes swapped"),
        ((x, y[::-1]), {}, "figure"),
        ((x, y), {"labelled": True}, "no labels"),
    ]:
        with pytest.raises(Mistake) as caught:
            checks.shows(figure.axes[0], *points, **options)
        assert caught.value.advice == ADVICE[kind]


def sample_curve(function, count, scale=1.0, end=3.0):
    x = np.linspace(-3, end, count)
    return Series(np.column_stack([x, scale * function(x)]), is_line=True)


@QUICK_SETTINGS
@given(CURVES, COUNTS, st.integers(100, 300), SCALES, st.sampled_from([1, -1]))
def test_samples_of_one_curve_match(function, count, expected_count, scale, direction):
    actual = Series(sample_curve(function, count, scale).points[::direction], is_line=True)
    assert is_same_series(actual, sample_curve(function, expected_count, scale), 1e-4, 1e-6)


@QUICK_SETTINGS
@given(CURVES, COUNTS, st.integers(100, 300), SCALES)
def test_scaled_shifted_or_shortened_curve_differs(function, count, expected_count, scale):
    expected = sample_curve(function, expected_count, scale)
    for actual in [
        sample_curve(function, count, 1.1 * scale),
        sample_curve(lambda x: function(x + 0.2), count, scale),
        sample_curve(function, count, scale, end=2.7),
        sample_curve(function, count, scale, end=3.3),
    ]:
        assert not is_same_series(actual, expected, 1e-4, 1e-6)


def draw_figure(function=np.tanh, count=100, method="plot", start=-3, **options):
    ax, x = Figure().subplots(), np.linspace(start, 3, count)
    getattr(ax, method)(x, function(x))
    ax.set(**options)
    return ax


def compare_figures(actual, expected, labels=""):
    plots = (decode_value(json.loads(json.dumps(encode_value(x)))) for x in (actual, expected))
    difference = find_difference(*plots, Tolerance(labels=labels))
    return difference and difference.kind


def test_figure_is_compared_by_its_curves():
    expected, guided, swapped = draw_figure(), draw_figure(count=5000), Figure().subplots()
    guided.axhline(0)
    swapped.plot(*expected.lines[0].get_xydata().T[::-1])
    assert compare_figures(guided.figure, expected) is None
    assert compare_figures(draw_figure(count=30, method="scatter"), expected) is None
    assert compare_figures(swapped, expected) == "axes swapped"
    assert compare_figures(draw_figure(count=3), expected) == "figure"
    assert compare_figures(draw_figure(lambda x: 1.001 * np.tanh(x)), expected) == "figure"
    assert compare_figures([1, 2], expected) == "no figure"
    guided.plot([0, 1], [1, 0])
    assert compare_figures(guided, expected) == "extra series"
    checks.shows(guided, *expected.lines[0].get_data())
    assert compare_figures(draw_figure(count=99), draw_figure(method="scatter")) == "figure"


def test_logarithmic_axis_shows_a_difference_in_small_values():
    expected = draw_figure(lambda x: np.exp(-5 * x), yscale="log")
    assert compare_figures(draw_figure(lambda x: np.exp(-5 * x), 40), expected) is None
    assert compare_figures(draw_figure(lambda x: np.exp(-5 * x) + 1e-4, 40), expected) == "figure"


def test_labels_are_compared_on_request():
    expected = draw_figure(xlabel="Time (s)")
    for label, passing_modes in [
        ("", [""]),
        ("t", ["", "present"]),
        ("time(s)", ["", "present", "exact"]),
    ]:
        for mode in ("", "present", "exact"):
            kind = compare_figures(draw_figure(xlabel=label), expected, mode)
            assert kind == (None if mode in passing_modes else "figure labels")


def test_each_case_draws_on_a_new_pyplot_figure():
    def draw_line(slope):
        return plt.plot([0, 1], [0, slope])[0].axes

    plt.close("all")
    check = spec.Check("1", "draw_line", ["slope"], [[1], [2]])
    records = evaluation.observe_answer(check, locals(), check.cases).records
    assert [len(each["value"]["plot"]) for each in records] == [1, 1] and not plt.get_fignums()
