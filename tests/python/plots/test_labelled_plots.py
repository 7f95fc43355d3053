"""Plots show a distribution's labels, as the text that they are."""

import io
from functools import partial

import elliptope as el
import pytest
from numpy.testing import assert_allclose
from optional import require

pd = require("pandas")

NAMES, MOVED = ("bond", "stock", "gold"), ["stock", "gold", "bond"]
NUMBERS = [0.2, 0.3, 0.5]
SERIES = pd.Series(NUMBERS, NAMES)


@pytest.fixture
def ax():
    return require("matplotlib.figure").Figure().subplots()


def texts(artists):
    """What Matplotlib shows for some texts, none of which may be mathematics."""
    written = [artist.get_text() for artist in artists]
    assert not any(map(require("matplotlib.cbook").is_math_text, written))
    return [text.replace(r"\$", "$") for text in written]


AWKWARD = ["_hidden", r"$\5 to $6"]


def test_bars_are_named(ax):
    el.plot(el.Categorical(pd.DataFrame([[1, 3], [1, 1]], AWKWARD, AWKWARD)), ax)
    assert texts(ax.get_xticklabels()) == AWKWARD
    assert texts(ax.get_legend().get_texts()) == [f"probs[{name}]" for name in AWKWARD]
    ax.figure.savefig(io.BytesIO())


def test_a_heat_map_is_named(ax):
    names = [f"n{i}" for i in range(300)]
    el.plot(el.Categorical(pd.DataFrame(1.0, names[:5], names)), ax)
    assert texts(ax.get_yticklabels()) == names[:5]
    assert texts(ax.get_xticklabels()) == [names[i] for i in ax.get_xticks()] == names[::10]


@pytest.mark.parametrize("make", [el.HalfCauchy, partial(el.LKJ, 3)])
def test_curves_are_named(ax, make):
    el.plot(make(pd.Series([2.0, 1.0, 2.0], [*AWKWARD, "c"])), ax)
    names = [text.partition(" (")[2] for text in texts(ax.get_legend().get_texts())]
    assert names == [f"{AWKWARD[1]})", "_hidden; c)"]
    ax.figure.savefig(io.BytesIO())


def test_a_second_plot_follows_the_categories_of_the_first(ax):
    el.plot(el.Categorical(SERIES), ax)
    el.plot(el.Categorical(SERIES[MOVED]), ax)
    assert texts(ax.get_xticklabels()) == list(NAMES)
    assert_allclose([bar.get_height() for bar in ax.patches], NUMBERS * 2)
    with pytest.raises(ValueError, match="only in the plot"):
        el.plot(el.Categorical(SERIES[:2]), ax)
    ax.clear()
    assert texts(el.plot(el.Categorical(SERIES[MOVED]), ax).get_xticklabels()) == MOVED
