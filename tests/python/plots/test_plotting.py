"""el.plot draws the right numbers, within view."""

import io

import elliptope as el
import numpy as np
import pytest
from lkj_forms import build, each_form
from numpy.testing import assert_allclose
from optional import require
from scale_laws import laws
from scipy import integrate, stats

require("matplotlib").use("agg")
pyplot = require("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@each_form
def test_lkj_shows_the_density_of_one_correlation(form):
    ax = el.plot(build(form, 4, [3.0, 0.5, 3.0], dtype="float32"))
    assert legend(ax) == ["η = 0.5, d = 4", "η = 3, d = 4"]
    assert ax.get_xlim() == (-1, 1)
    assert ax.get_ylim()[0] == 0
    for line, eta in zip(ax.lines, [0.5, 3.0], strict=True):
        r, density = line.get_data()
        assert_allclose(density, el.LKJ(4, eta).marginal().pdf(r), rtol=1e-10)
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize(("dim", "eta"), [(2, [1.0, 1e6]), (3, 1e30), (32_768, 1.0)])
def test_narrow_densities_are_resolved(dim, eta):
    ax = el.plot(el.LKJ(dim, eta))
    for line in ax.lines:
        r, density = line.get_data()
        assert_allclose(integrate.trapezoid(density, r), 1, rtol=0.01)
    assert np.mean(ax.lines[0].get_ydata() > 0.01 * ax.lines[0].get_ydata().max()) > 0.4


def test_a_density_with_poles_stays_finite():
    assert np.isfinite(el.plot(el.LKJ(2, 0.01)).lines[0].get_ydata()).all()


def test_half_cauchy_shows_its_density():
    ax = el.plot(el.HalfCauchy([2.5, 1.0]))
    assert legend(ax) == ["scale = 1", "scale = 2.5"]
    assert_allclose(ax.get_xlim(), [0, stats.halfcauchy.ppf(0.9, scale=2.5)])
    for line, scale in zip(ax.lines, [1.0, 2.5], strict=True):
        x, density = line.get_data()
        assert_allclose(density, stats.halfcauchy.pdf(x, scale=scale), rtol=1e-12)


@laws()
def test_every_scale_law_shows_its_density(law):
    ax = el.plot(law.batch(law.ordinary * 2))
    for line, row in zip(ax.lines, sorted(law.ordinary), strict=True):
        x, density = line.get_data()
        assert f"{law.names[-1]} = {row[-1]}" in line.get_label()
        assert_allclose(density[1:], np.exp(law.scipy(*row).logpdf(x[1:])), rtol=1e-9, atol=1e-300)
    ax.figure.savefig(io.BytesIO())


def test_a_covariance_shows_its_scales_beside_a_correlation():
    ax = el.plot(el.LKJCov(3, 2.0, el.Exponential([1.0, 2.0, 1.0])))
    assert el.plot(el.LKJCholeskyCov(2, 1.0, [0.5, 9.0]), ax) is ax
    [correlation, scales] = ax.figure.axes
    assert legend(correlation) == ["η = 2, d = 3", "η = 1, d = 2"]
    assert legend(scales) == ["Exponential: rate = 1", "Exponential: rate = 2", "σ = 0.5", "σ = 9"]
    assert scales.get_xlim()[1] > 9
    ax.figure.savefig(io.BytesIO())


def test_a_large_batch_is_spanned_by_ten_curves():
    ax = el.plot(el.HalfCauchy(np.arange(1000, 0, -1).reshape(10, 100)))
    assert legend(ax)[::9] == ["scale = 1", "scale = 1000"]
    assert ax.get_legend().get_title().get_text() == "10 of 1,000"


def test_a_second_plot_joins_the_first():
    ax = el.plot(el.LKJ(3))
    assert el.plot(el.LKJ(3, 50.0), ax) is ax
    assert len(pyplot.get_fignums()) == 1
    assert len(legend(ax)) == 2
    assert ax.get_ylim()[1] > ax.lines[1].get_ydata().max()


@pytest.mark.parametrize(
    "make", [el.Categorical, el.OneHotCategorical, lambda p: el.ExpRelaxedCategorical(0.5, p)]
)
@pytest.mark.parametrize(
    ("shape", "read"),
    [
        ((5,), lambda ax: [bar.get_height() for bar in ax.patches]),
        ((2, 2, 3), lambda ax: [bar.get_height() for bar in ax.patches]),
        ((2, 5000), lambda ax: [line.get_ydata() for line in ax.lines]),
        ((3, 4, 6), lambda ax: ax.images[0].get_array()),
    ],
    ids=["bars", "grouped bars", "steps", "heat map"],
)
def test_categories_show_their_probabilities(make, shape, read):
    dist = make(np.arange(np.prod(shape)).reshape(shape))
    assert_allclose(np.reshape(read(el.plot(dist)), shape), dist.probs)


@pytest.mark.parametrize("family", [el.RelaxedOneHotCategorical, el.ExpRelaxedCategorical])
def test_a_relaxation_shows_what_its_temperature_does(family):
    ax = el.plot(family([0.25, 2.0], [0.5, 0.5]))
    el.plot(family(1.0, [0.5, 0.5]), ax)
    panel = ax.figure.axes[1]
    assert legend(panel) == ["τ = 0.25", "τ = 2", "τ = 1"]
    for line, temperature in zip(panel.lines, [0.25, 2.0, 1.0], strict=True):
        edges, heights = line.get_data()
        # Between two equal categories, τ times the log-ratio of a draw's entries is logistic.
        below = 2 * stats.logistic.cdf(temperature * stats.logistic.ppf(edges.clip(0.5))) - 1
        assert_allclose(heights[:-1] * np.diff(edges), np.diff(below), atol=5 * 0.5 / 1000)


def test_a_pytorch_distribution_is_told_how_to_be_plotted():
    with pytest.raises(TypeError, match="Plot the NumPy class with its parameters"):
        el.plot(require("torch").distributions.HalfCauchy(1.0))


def test_what_cannot_be_drawn_is_refused_before_a_figure_opens():
    with pytest.raises(TypeError, match="MultivariateNormal has no picture"):
        el.plot(el.MultivariateNormal(0.0, scale_tril=np.eye(2)))
    with pytest.raises(TypeError, match="dist is of type object"):
        el.plot(object())
    with pytest.raises(ValueError, match="nothing to plot"):
        el.plot(el.HalfCauchy([]))
    assert not pyplot.get_fignums()
