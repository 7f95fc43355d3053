"""LKJ on tensors: draws on an accelerator, pathwise gradients, and priors other than the core's."""

import math

import elliptope as el
import lkj_checks
import pytest
from torch_cases import MATRICES, OURS, build, et, ignore_pytorchs_own_warnings, td, torch, weights

assert_close = torch.testing.assert_close
COVARIANCES = MATRICES[2:]


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def double(numbers):
    return torch.tensor(numbers, dtype=torch.float64)


def assert_mean(draws, expected):
    """Within five standard errors."""
    error = (draws.mean(0) - expected).abs()
    assert (error <= 5 * draws.std(0) / math.sqrt(len(draws)) + 1e-12 * expected.abs()).all()


@pytest.mark.usefixtures("_as_accelerator")
@pytest.mark.parametrize(("dim", "eta", "dtype"), lkj_checks.CASES)
def test_draws_on_an_accelerator_follow_the_law(dim, eta, dtype):
    dist = et.LKJCholesky(dim, torch.tensor(eta, dtype=getattr(torch, dtype)))
    lkj_checks.assert_lkj_law(lambda n, start: dist.sample(n).numpy(), dim, eta, dtype)


@pytest.mark.usefixtures("_on_either_device")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("dim", [3, 20])
@pytest.mark.parametrize("name", MATRICES)
def test_draws_are_in_the_support_at_any_parameters(name, dim, dtype):
    limits = torch.finfo(dtype)
    eta = torch.tensor([limits.tiny, 0.01, 0.1, 1.0, 1e4], dtype=dtype)
    scale = torch.tensor([limits.tiny, 1.0, limits.max], dtype=dtype).view(3, 1, 1)
    prior = [et.HalfCauchy(scale)] if "Cov" in name else []
    dist = OURS[name](dim, eta, *prior, validate_args=False)
    for draws in (dist.sample(100), dist.rsample(100)):
        assert draws.dtype == dtype
        assert dist.support.check(draws).all()
        # A log-density of −1/η is beyond the range of float16.
        assert dist.log_prob(draws.float() if dtype == torch.float16 else draws).isfinite().all()


@pytest.mark.usefixtures("_on_either_device")
@pytest.mark.parametrize(("dim", "eta"), [(10, 0.5), (50, 0.1)])
@pytest.mark.parametrize("prior", [None, td.HalfNormal(1.0), td.Gamma(2.0, 1.0)], ids=str)
def test_full_float32_draws_have_a_float32_cholesky_factor(prior, dim, eta):
    dist = et.LKJ(dim, eta) if prior is None else et.LKJCov(dim, eta, prior)
    assert not torch.linalg.cholesky_ex(dist.sample(20_000 // dim)).info.any()


def test_variables_that_move_together_keep_the_cores_clearance_in_float32():
    dim, least = 100, 2.0**-19
    cluster = torch.full((dim, dim), 1 - least, dtype=torch.float64).fill_diagonal_(1.0)
    rounded = et._definite.rounded_matrices(cluster, torch.float32)
    assert torch.linalg.eigvalsh(rounded.double())[0] > 32 * 8 * 2.0**-24


def test_a_large_concentration_does_not_change_how_its_neighbours_read_a_factor():
    factors = et.LKJCholesky(6, double(2.0)).sample((50, 1)).round(decimals=6)
    beside_small, beside_large = (et.LKJCholesky(6, double([2.0, eta])) for eta in (3.0, 1e6))
    assert torch.equal(beside_small.log_prob(factors)[:, 0], beside_large.log_prob(factors)[:, 0])


@pytest.mark.usefixtures("_as_accelerator")
@pytest.mark.parametrize("name", MATRICES)
def test_every_form_on_an_accelerator_has_the_entropy_of_its_draws(name):
    dist = build(name)
    assert_mean(-dist.log_prob(dist.sample(20_000)), dist.entropy())


def statistics(name, draws):
    """ln det R, the square of the last correlation, and ln σ of the last variable."""
    factors = draws if "Cholesky" in name else torch.linalg.cholesky(draws)
    sigma = factors.norm(dim=-1)
    rows = factors / sigma[..., None]
    log_det = 2 * rows.diagonal(0, -2, -1).log().sum(-1)
    return log_det, (rows[..., -1, :] * rows[..., -2, :]).sum(-1) ** 2, sigma[..., -1].log()


@pytest.mark.usefixtures("_on_either_device")
@pytest.mark.parametrize(
    ("name", "dim", "eta"),
    [
        *(("LKJCholesky", 3, eta) for eta in (0.005, 0.3, 1.0, 40.0, 1e3, 1e8)),
        *(("LKJCholesky", dim, 1.5) for dim in (2, 12)),
        *((name, 4, 2.0) for name in MATRICES[1:]),
    ],
)
def test_pathwise_gradients_average_to_the_derivatives_of_exact_moments(name, dim, eta):
    # Each draw has parameters of its own, so that its own gradient shows.
    etas, scales = (double(x).repeat(10_000).requires_grad_() for x in ([eta], [3.0]))
    prior = [et.HalfCauchy(scales[:, None])] if "Cov" in name else []
    log_det, square, log_sigma = statistics(name, OURS[name](dim, etas, *prior).rsample())

    def gradients(statistic, by):
        return torch.autograd.grad(statistic.sum(), by, retain_graph=True)[0]

    a, b = eta + (dim - 1) / 2, eta + torch.arange(dim - 1).double() / 2
    assert_mean(gradients(log_det, etas), (b.polygamma(1) - double(a).polygamma(1)).sum())
    assert_mean(gradients(square, etas), double(-0.5 / a**2))
    if prior:
        assert_close(gradients(log_sigma, scales), 1 / scales.detach())


@ignore_pytorchs_own_warnings
@pytest.mark.parametrize("name", MATRICES)
def test_other_derivatives_of_draws_by_the_concentration_raise(name):
    def loss(x):
        return build(name, x).rsample(rng=0)[:, 1, 0].sum() + (x**2).sum()

    with pytest.raises(NotImplementedError, match="only a first derivative"):
        torch.autograd.functional.hessian(loss, weights())
    with pytest.raises(NotImplementedError, match="only a first derivative"):
        torch.func.jacrev(torch.func.grad(loss))(weights())
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(loss, (weights(),), (weights(),))


PRIORS = {
    "HalfNormal": td.HalfNormal,
    "Exponential": td.Exponential,
    "Gamma": lambda x: td.Gamma(2 * x, x),
    "LogNormal": lambda x: td.LogNormal(x, 0.3),
}


@pytest.mark.usefixtures("_on_either_device")
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("name", COVARIANCES)
def test_other_scale_priors(name, prior):
    x = weights()[0].requires_grad_()
    p, q = OURS[name](3, 2.0, PRIORS[prior](x)), OURS[name](3, 1.0, PRIORS[prior](x + 0.5))
    draws = p.rsample(20_000)
    assert_mean(draws, p.mean)
    assert_mean(-p.log_prob(draws), p.entropy())
    assert_mean(p.log_prob(draws) - q.log_prob(draws), et.kl_divergence(p, q))
    if name == "LKJCholeskyCov":
        assert_mean((draws - p.mean) ** 2, p.variance)
    found, expected = (
        torch.autograd.grad(y, x, retain_graph=True)
        for y in (-p.log_prob(draws).mean(), p.entropy())
    )
    assert_close(found, expected, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize(
    ("prior", "parameters"),
    [("HalfNormal", [[1, 2, 3]]), ("Exponential", [2]), ("LogNormal", [[-1, 0, 1], 0.5])],
)
def test_a_scale_prior_of_the_core_gives_its_draws_and_their_gradients(name, prior, parameters):
    def draws(*tensors):
        return OURS[name](3, 2.0, getattr(td, prior)(*tensors)).rsample(4, rng=7)

    tensors = [double(numbers).requires_grad_() for numbers in parameters]
    expected = getattr(el, name)(3, 2.0, getattr(el, prior)(*parameters)).sample(4, rng=7)
    assert torch.equal(draws(*tensors), torch.from_numpy(expected))
    assert torch.autograd.gradcheck(draws, tensors)


@pytest.mark.parametrize("statistic", ["mean", "mode", "variance", "stddev"])
@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize(
    ("prior", "parameters"),
    [
        ("HalfCauchy", [2]),
        ("HalfNormal", [[1, 2, 3]]),
        ("Exponential", [2]),
        ("LogNormal", [[-1, 0, 1], 0.5]),
    ],
)
def test_statistics_are_those_of_the_numpy_classes(name, prior, parameters, statistic):
    eta = double([0.4, 0.7, 2.0])
    ours = OURS[name](3, eta, getattr(td, prior)(*map(double, parameters)))
    plain = getattr(el, name)(3, eta.numpy(), getattr(el, prior)(*parameters))
    assert_close(getattr(ours, statistic).numpy(), getattr(plain, statistic), equal_nan=True)


def test_a_scale_prior_that_the_core_lacks_takes_no_rng():
    with pytest.raises(NotImplementedError, match="the core lacks"):
        et.LKJCov(3, 2.0, td.Gamma(2.0, 1.0)).sample(rng=0)


@pytest.mark.parametrize("name", COVARIANCES)
def test_scale_priors_that_are_bounded_transformed_or_mixed(name):
    shifted = td.TransformedDistribution(td.Exponential(1.0), td.AffineTransform(1.0, 2.0))
    mixture = td.MixtureSameFamily(td.Categorical(torch.ones(2)), td.Gamma(torch.ones(2), 2.0))
    pareto = td.Pareto(2.0, 3.0, validate_args=False)
    for prior in (td.Uniform(2.0, 3.0), shifted, mixture, pareto):
        dist = OURS[name](3, 2.0, prior)
        assert dist.has_rsample == dist.expand((2,)).has_rsample == prior.has_rsample
        assert dist.log_prob(dist.sample(50)).isfinite().all()
    assert dist.log_prob(torch.eye(3)) == -math.inf
    with pytest.raises(NotImplementedError, match="Pareto"):
        dist.entropy()


@pytest.mark.parametrize("base", [td.HalfCauchy, et.HalfCauchy, td.Exponential])
@pytest.mark.parametrize("name", COVARIANCES)
def test_a_subclass_of_a_scale_prior_keeps_a_law_of_its_own(name, base):
    law = td.Uniform(0.0, 2.0)

    class Bounded(base):
        def sample(self, shape=()):
            return law.sample(self._extended_shape(shape))

        def log_prob(self, value):
            return law.log_prob(value)

    dist = OURS[name](3, 2.0, Bounded(1.0))
    draws = dist.sample(200)
    assert statistics(name, draws.double())[2].max() < math.log(2)
    assert_close(dist.log_prob(draws), OURS[name](3, 2.0, law).log_prob(draws))
    with pytest.raises(NotImplementedError, match="Bounded"):
        dist.entropy()
