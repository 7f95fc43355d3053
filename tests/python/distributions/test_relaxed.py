"""The Concrete distribution, on the simplex and in log space."""

import elliptope as el
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

Relaxed, ExpRelaxed = el.RelaxedOneHotCategorical, el.ExpRelaxedCategorical
TOLERANCE = {"float32": 1e-5, "float64": 1e-12}

each_class = pytest.mark.parametrize("cls", [Relaxed, ExpRelaxed])
each_dtype = pytest.mark.parametrize("dtype", list(TOLERANCE))


def exact_terms(dist, value):
    """The terms of the log-density of Maddison, Mnih and Teh (2017), over the unmasked face."""
    possible, tau = np.isfinite(dist.logits), mp.mpf(float(dist.temperature))
    ys = [mp.log(y) if isinstance(dist, Relaxed) else mp.mpf(y) for y in value[possible].tolist()]
    logits = [mp.mpf(x) - float(dist.logits.max()) for x in dist.logits[possible].tolist()]
    scores, n = [x - tau * y for x, y in zip(logits, ys, strict=True)], len(ys)
    terms = [mp.loggamma(n), (n - 1) * mp.log(tau), *scores]
    terms.append(-n * mp.log(mp.fsum(mp.exp(score) for score in scores)))
    return terms + [-y for y in ys if isinstance(dist, Relaxed)]


@each_dtype
@pytest.mark.parametrize(
    ("cls", "temperature"),
    [(Relaxed, t) for t in (0.5, 1.0, 30.0)] + [(ExpRelaxed, t) for t in (1e-20, 1e-3, 1.0, 30.0)],
)
@pytest.mark.parametrize(
    "logits",
    [
        [0.3, -1.0],
        [1e6, 1e6 + 1, 1e6 - 2],
        [-np.inf, 0.0, -9.0, -np.inf, 2.0],
        np.where(np.arange(37) % 5, np.sin(np.arange(37)), -np.inf),
        np.cos(np.arange(300)),
    ],
    ids=len,
)
def test_density_against_exact_arithmetic(library, dtype, cls, temperature, logits):
    dist = cls(temperature, logits=logits, dtype=dtype)
    draws = dist.sample(3, rng=1)
    scorer = getattr(library, cls.__name__)(temperature, logits=logits, dtype=dtype)
    for draw, found in zip(draws, scorer.log_prob(draws), strict=True):
        with mp.workdps(50):
            terms = exact_terms(dist, draw)
            error = abs(float(found) - mp.fsum(terms))
            assert error <= TOLERANCE[dtype] * max(1, mp.fsum(terms, absolute=True))


@pytest.mark.parametrize("temperature", [0.7, 1.0, 3.0])
def test_density_integrates_to_one_and_to_the_mean_of_the_draws(temperature):
    dist = Relaxed(temperature, [0.2, 0.0, 0.5, 0.3])
    # Over log-ratios to the last entry, the integrand is smooth and dies off exponentially.
    axis = np.linspace(-30, 30, 301) / temperature
    u, v = np.meshgrid(axis, axis)
    points = special.softmax(np.stack([u, np.full_like(u, -np.inf), v, 0 * u], axis=-1), axis=-1)
    density = dist.prob(points) * points[..., [0, 2, 3]].prod(axis=-1)

    def integral(values):
        return integrate.trapezoid(integrate.trapezoid(values, axis, axis=0), axis, axis=0)

    assert_allclose(integral(density), 1, rtol=1e-9)
    draws = dist.sample(50_000, rng=2)
    error = np.abs(draws.mean(axis=0) - integral(density[..., None] * points))
    assert np.all(error <= 5 * draws.std(axis=0) / np.sqrt(len(draws)))


@pytest.mark.parametrize("temperature", [0.3, 4.0])
def test_entropy_is_the_integral_over_log_ratios(temperature):
    dist = ExpRelaxed(temperature, [0.1, 0.0, 0.2, 0.7])
    axis = np.linspace(-35, 35, 351) / temperature
    u, v = np.meshgrid(axis, axis)
    points = special.log_softmax(np.stack([u, np.full_like(u, -np.inf), v, 0 * u], -1), axis=-1)
    integral = integrate.trapezoid(integrate.trapezoid(special.entr(dist.prob(points)), axis), axis)
    assert_allclose(dist.entropy(), integral, rtol=1e-9)


def test_entropy_is_the_mean_surprise_of_the_draws():
    logits = np.random.default_rng(1).normal(0, 3, (4, 70))
    logits[np.arange(70) >= [[2], [3], [20], [70]]] = -np.inf
    dist = ExpRelaxed([[[0.1]], [[5.0]]], logits=logits[None, None])
    surprises = -dist.log_prob(dist.sample(5000, rng=2))
    error = np.abs(surprises.mean(axis=0) - dist.entropy())
    assert np.all(error <= 5 * surprises.std(axis=0) / np.sqrt(len(surprises)))


@each_dtype
@pytest.mark.parametrize("temperature", [1e-30, 1.0, 7.0])
def test_entropy_against_exact_arithmetic(dtype, temperature):
    counts = np.array([1, 2, 3, 64, 65, 66, 5000])
    dist = ExpRelaxed(temperature, np.arange(5000) < counts[:, None], dtype=dtype)
    for n, found in zip(counts.tolist(), dist.entropy(), strict=True):
        with mp.workdps(50):
            ln_tau = mp.log(float(dist.temperature))
            terms = [n * mp.harmonic(n - 1), -mp.loggamma(n), (1 - n) * ln_tau]
            error = abs(float(found) - mp.fsum(terms))
            assert error <= TOLERANCE[dtype] * max(1, mp.fsum(terms, absolute=True))


@each_class
@each_dtype
@pytest.mark.parametrize("count", [2, 5, 19])
def test_the_argmax_follows_the_categorical(cls, dtype, count):
    n, probs = 20_000, np.stack([np.arange(1, count + 1), np.arange(count, 0, -1) ** 1.5])
    dist = cls([[1e-3], [1.0], [50.0]], probs, dtype=dtype)
    labels = dist.sample(n, rng=3).argmax(axis=-1)
    for i, j in np.ndindex(3, 2):
        counts = np.bincount(labels[:, i, j], minlength=count)
        assert stats.chisquare(counts, n * probs[j] / probs[j].sum()).pvalue > 1e-5


@each_dtype
@pytest.mark.parametrize("temperature", [1e-3, 0.5, 20.0])
def test_log_ratios_are_logistic(sampler, dtype, temperature):
    logits = np.array([0.5, -30.0, 2.0, 0.0])
    dist = sampler.ExpRelaxedCategorical(temperature, logits=logits, dtype=dtype)
    draws = dist.sample(20_000, rng=4)
    noise = temperature * draws.astype(np.float64) - logits
    for column in np.diff(noise).T:
        assert stats.kstest(column, stats.logistic.cdf).pvalue > 1e-5


@each_dtype
def test_one_seed_gives_a_draw_and_its_logarithm(dtype):
    plain, logarithmic = (
        cls(0.8, [0.1, 0.0, 0.6, 0.3], dtype=dtype) for cls in (Relaxed, ExpRelaxed)
    )
    draws, logarithms = plain.rsample(500, rng=5), logarithmic.rsample(500, rng=5)
    assert_array_equal(draws, plain.sample(500, rng=5))
    assert_allclose(np.exp(logarithms), draws, rtol=TOLERANCE[dtype])
    expected = plain.log_prob(draws) + logarithms[:, [0, 2, 3]].sum(axis=-1)
    assert_allclose(logarithmic.log_prob(logarithms), expected, atol=10 * TOLERANCE[dtype])


@each_dtype
@pytest.mark.parametrize(("cls", "absent"), [(Relaxed, 0.0), (ExpRelaxed, -np.inf)])
@pytest.mark.parametrize("temperature", ["tiny", 1e-3, 10.0, "max"])
@pytest.mark.parametrize("probs", [[0.0, 0.5, 0.5], [0.0, 1.0], [0.0, 1e-30, *[1.0] * 40]], ids=len)
def test_draws_are_in_the_support_with_masks_exact(sampler, dtype, cls, absent, temperature, probs):
    if isinstance(temperature, str):
        temperature = getattr(np.finfo(dtype), temperature)
    dist = cls(temperature, probs, dtype=dtype)
    draws = getattr(sampler, cls.__name__)(temperature, probs, dtype=dtype).sample(2000, rng=6)
    assert np.all(draws[:, 0] == absent)
    assert np.all(draws[:, 1:] > absent)
    assert dist.support.check(draws).all()
    if temperature == 10 or (cls is ExpRelaxed and temperature == 1e-3):
        assert np.isfinite(dist.log_prob(draws)).all()


@each_class
def test_the_density_with_a_mask_is_that_of_the_face(cls):
    masked, face = cls(0.7, [0.2, 0.0, 0.8]), cls(0.7, [0.2, 0.8])
    draws = masked.sample(20, rng=7)
    assert_allclose(masked.log_prob(draws), face.log_prob(draws[:, ::2]), rtol=1e-13, atol=1e-13)
    assert masked.log_prob(cls(0.7, [1, 1, 1]).sample(rng=7)) == -np.inf


@pytest.mark.parametrize("temperature", [1e-2, 1e-3])
def test_cold_float32_draws_keep_their_density_only_in_log_space(temperature):
    logits = np.array([0.0, 1.0, -2.0, 0.5], np.float32)
    plain, logarithmic = (cls(temperature, logits=logits) for cls in (Relaxed, ExpRelaxed))
    draws = logarithmic.sample(5000, rng=8)
    expected = logarithmic.log_prob(draws.astype(np.float64))
    assert_allclose(logarithmic.log_prob(draws), expected, rtol=1e-5)
    assert all(np.isfinite(grad).all() for grad in logarithmic.log_prob_grad(draws).values())
    cold = plain.sample(5000, rng=8)
    for values in (cold, cold.astype(np.float64)):
        with pytest.raises(ValueError, match=r"value\[\d+, \d\].*ExpRelaxedCategorical"):
            plain.log_prob(values)


@each_class
@pytest.mark.parametrize("temperature", [0.0, -1.0, np.inf, np.nan, [1.0, 0.0]])
def test_a_bad_temperature_is_refused(cls, temperature):
    with pytest.raises(ValueError, match=r"temperature.*positive"):
        cls(temperature, [0.5, 0.5])


@pytest.mark.parametrize(
    ("cls", "value", "cause"),
    [
        (Relaxed, [0.5, 0.6], "sums to 1.1"),
        (Relaxed, [1.5, -0.5], r"value\[1\].*at least 0"),
        (Relaxed, [1.0, 0.0], "ExpRelaxedCategorical"),
        (Relaxed, [0.2, 0.3, 0.5], "shape"),
        (ExpRelaxed, [0.5, 0.5], "exponentials"),
        (ExpRelaxed, [0.0, np.nan], r"value\[1\]"),
    ],
)
def test_a_value_is_refused_with_its_cause(cls, value, cause):
    with pytest.raises(ValueError, match=cause):
        cls(1.0, [0.5, 0.5]).log_prob(value)


@each_class
def test_what_has_no_closed_form_says_so(cls):
    dist = cls(1.0, [0.5, 0.5])
    entropy = Relaxed(1.0, [0.5, 0.5]).entropy
    for attempt in (entropy, lambda: dist.mean, lambda: el.kl_divergence(dist, dist)):
        with pytest.raises(NotImplementedError, match="closed form"):
            attempt()
