"""el.plot shows a plain matrix, what moved in it, and a stack of draws."""

import io

import elliptope as el
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import require

require("matplotlib").use("agg")
pyplot, pd = require("matplotlib.pyplot"), require("pandas")

NAMES = ["fire", "flood", r"$\wind$"]
VIEWS = pd.DataFrame([[1, 0.9, 0.7], [0.9, 1, -0.4], [0.7, -0.4, 1]], NAMES, NAMES)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def maps(ax):
    ax.figure.savefig(io.BytesIO())  # Which fails if a label is taken for mathematics.
    return [image.get_array().filled(np.nan) for image in ax.images]


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_a_triangle_with_blanks_and_shuffled_columns_is_shown_as_it_is_read():
    expected = VIEWS.where(VIEWS != 0.7)
    ax = el.plot(expected.where(np.tri(3, k=-1, dtype=bool)).iloc[:, ::-1])
    assert_array_equal(maps(ax), [expected])
    assert texts(ax.get_yticklabels()) == ["fire", "flood", r"\$\wind\$"]
    assert texts(ax.texts) == ["1.00", "0.90", "0.90", "1.00", "−0.40", "−0.40", "1.00"]
    assert "blank" in ax.get_xlabel()


@pytest.mark.parametrize("matrix", [[[400, -3], [-3, 2]], [[0]], [[1, 0.5], [0.2, 1]], np.eye(61)])
def test_any_square_matrix_keeps_its_numbers(matrix):
    ax = el.plot(matrix)
    assert_array_equal(maps(ax), [matrix])
    assert ax.images[0].get_clim()[1] == max(np.max(matrix), 1)


def test_what_moved_is_aligned_by_label():
    after = VIEWS.replace(0.9, 0.5)
    ax = el.plot(after, before=VIEWS.where(VIEWS != 0.7).iloc[::-1, ::-1])
    assert_allclose(maps(ax), [after, [[0, -0.4, np.nan], [-0.4, 0, 0], [np.nan, 0, 0]]])
    assert texts(ax.texts)[9:] == ["−0.40"] * 2
    assert "from 0.9 to 0.5, for\nfire with flood" in ax.get_xlabel()
    assert el.plot(VIEWS, before=VIEWS.to_numpy()).get_xlabel() == "no entry moved"


def test_a_stack_shows_as_its_distribution_does():
    dist = el.WishartCorrelation(20, el.nearest_correlation(VIEWS, min_eigenvalue=0.1))
    draws = dist.sample(10_000, rng=0)
    assert texts(el.plot(draws * (1 + 2e-16)).texts) == texts(el.plot(dist).texts)
    frames = [pd.DataFrame(draw, NAMES, NAMES) for draw in draws[:3]]
    assert texts(el.plot(frames).get_xticklabels()) == NAMES[:2]


def test_what_cannot_be_shown_is_refused_before_a_figure_is_made():
    factors = el.LKJCholesky(3, 1.0).sample(5, rng=0)
    for matrix, before, words in [
        (factors, None, "For Cholesky factors"),
        (factors * np.nan, None, r"dist\[0, 0, 0\] is NaN"),
        (factors[None], None, "pool the draws"),
        (factors[:0], None, "n above 0"),
        (np.ones((9, 2)), None, "square"),
        (np.broadcast_to(0.0, (30_000, 30_000)), None, "at most 1000"),
        (VIEWS, np.eye(2), "two matrices of one size"),
        (VIEWS, np.full((3, 3), np.inf), r"before\[0, 0\] is infinite"),
        (VIEWS, VIEWS.rename(index=str.upper, columns=str.upper), "different labels"),
    ]:
        with pytest.raises(ValueError, match=words):
            el.plot(matrix, before=before)
    with pytest.raises(TypeError, match="with before must be a matrix"):
        el.plot(el.LKJ(3, 1.0), before=VIEWS)
    assert not pyplot.get_fignums()
    assert el.plot(factors @ factors.swapaxes(1, 2)).has_data()
