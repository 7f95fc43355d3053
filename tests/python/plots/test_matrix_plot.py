"""el.plot shows each entry of a matrix law in its own place, under its own names."""

import io

import elliptope as el
import numpy as np
import pytest
from numpy.testing import assert_allclose
from optional import require
from scipy import stats

require("matplotlib").use("agg")
pyplot, patches, pd = require("matplotlib.pyplot"), require("matplotlib.patches"), require("pandas")

NAMES = ["bond", "stock", "$gold$"]
CENTER = pd.DataFrame([[1, -0.6, 0.1], [-0.6, 1, 0.5], [0.1, 0.5, 1]], NAMES, NAMES)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def figures(ax):
    """The numbers that are written in each cell, layer after layer."""
    cells = {}
    for text in ax.texts:
        column, row = np.round(text.get_position()).astype(int)
        numbers = map(float, text.get_text().replace("−", "-").split(" to "))
        cells.setdefault((row, column), []).extend(numbers)
    return cells


def test_a_grid_has_each_correlation_under_its_names():
    ax = el.plot(el.WishartCorrelation(400, CENTER))
    assert texts(ax.get_xticklabels()) == ["bond", "stock"]
    assert texts(ax.get_yticklabels()) == ["stock", r"\$gold\$"]
    histograms = [patch for patch in ax.patches if isinstance(patch, patches.StepPatch)]
    for (i, j), histogram in zip([(1, 0), (2, 0), (2, 1)], histograms, strict=True):
        fisher = stats.norm(np.arctanh(CENTER.iloc[i, j]), 398**-0.5)
        assert_allclose(figures(ax)[i, j], np.tanh(fisher.interval(0.9)), atol=0.011)
        tops, edges, base = histogram.get_data()
        middle = np.average((edges[1:] + edges[:-1]) / 2, weights=base - tops)
        assert_allclose((middle - j) / 0.46, CENTER.iloc[i, j], atol=0.01)
    ax.figure.savefig(io.BytesIO())


def test_a_covariance_has_its_diagonal():
    ax = el.plot(el.Wishart(7, CENTER * 3))
    assert len(figures(ax)) == 6
    assert_allclose(figures(ax)[2, 2], stats.chi2(7, scale=3).interval(0.9), rtol=0.05)
    heavy = el.plot(el.InverseWishart(2.001, CENTER, dtype="float32"))
    heavy.figure.savefig(io.BytesIO())


def test_a_second_law_is_aligned_with_the_first():
    known = CENTER.where(CENTER != 0.1).iloc[[2, 0, 1], [2, 0, 1]]
    ax = el.plot(el.ConditionalLKJ(known), el.plot(el.WishartCorrelation(50, CENTER)))
    assert (figures(ax)[1, 0][2:], figures(ax)[2, 1][2:]) == ([-0.6], [0.5])
    assert texts(ax.get_legend().get_texts()) == ["WishartCorrelation", "ConditionalLKJ"]
    with pytest.raises(ValueError, match="another size or kind"):
        el.plot(el.Wishart(5, CENTER), ax)


def test_a_small_batch_is_layered_and_a_large_one_refused():
    ax = el.plot(el.WishartCorrelation(pd.Series({"year": 12, "decade": 120}), CENTER))
    assert texts(ax.get_legend().get_texts())[1] == "WishartCorrelation[decade]"
    low, high, inner_low, inner_high = figures(ax)[1, 0]
    assert low < inner_low < inner_high < high
    for df in [], [5, 6, 7, 8]:
        with pytest.raises(ValueError, match="dist has batch shape"):
            el.plot(el.Wishart(df, CENTER))


def test_many_variables_get_heat_maps():
    names = [f"x{i}" for i in range(13)]
    center = 0.8 ** abs(np.subtract.outer(range(13), range(13)))
    ax = el.plot(el.WishartCorrelation(1000, pd.DataFrame(center, names, names)))
    median, width = (image.get_array() for image in ax.images)
    assert_allclose(median, center, atol=0.003)
    assert_allclose(width, 3.29 * (1 - center**2) / np.sqrt(1000), rtol=0.05)
    assert texts(ax.get_xticklabels()) == names * 2
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("family", [el.Wishart, el.InverseWishart])
def test_one_variable_has_one_cell(family):
    ax = el.plot(family(5, [[2.0]]))
    assert ax.has_data()
    assert texts(ax.get_yticklabels()) == ["variable 0"]
