"""Derivatives of elliptope.torch: against finite differences, and under masks."""

import math

import pytest
from torch_cases import (
    MATRICES,
    RELAXED,
    build,
    each_parameterization,
    et,
    flat,
    ignore_pytorchs_own_warnings,
    results,
    td,
    torch,
    transformed,
    weights,
)

pytestmark = ignore_pytorchs_own_warnings


def positive(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return 0.4 + 2 * torch.rand(shape, generator=generator, dtype=torch.float64)


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def check_derivatives(function, *inputs, step=1e-6):
    """First and second, in reverse and forward mode, one at a time and batched."""
    inputs = [tensor.detach().clone().requires_grad_() for tensor in inputs]
    torch.manual_seed(0)  # The second check draws its weights.
    options = {"eps": step, "atol": 1e-6, "rtol": 1e-5, "check_batched_grad": True}
    torch.autograd.gradcheck(
        function, inputs, check_forward_ad=True, check_batched_forward_grad=True, **options
    )
    torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


def finite(tensor):
    """Masked entries are −inf, which has no finite differences."""
    return torch.where(tensor.isneginf(), 0.0, tensor)


def projected(tensors):
    """Three mixtures of all the numbers, so that a check needs few backward passes."""
    numbers = finite(flat(tensors))
    mixtures = torch.arange(3 * len(numbers), dtype=torch.float64).square().cos().view(3, -1)
    return mixtures @ numbers / math.sqrt(len(numbers))


@each_parameterization
def test_every_result_by_the_parameters_and_the_value(name, given):
    value = build(name, given=given).sample(rng=1)
    if name not in ("HalfCauchy", *MATRICES, *RELAXED):
        check_derivatives(lambda x: projected(results(name, x, value, given)), weights())
        return
    # Steps are relative, since entries near 0 have little room to move.
    check_derivatives(
        lambda x, step: projected(results(name, x, value + step * value.clamp(-1, 1), given)),
        weights(),
        torch.zeros_like(value[0]),
    )


@pytest.mark.parametrize("given", ["probs", "logits"])
@pytest.mark.parametrize("name", ["Categorical", "OneHotCategorical", *RELAXED])
@pytest.mark.parametrize("columns", [3, 600], ids=["short", "long"])
def test_every_result_under_a_mask(name, given, columns):
    def masked(x):
        x = torch.cat([x, x.new_ones(2, columns - 3)], -1)
        return x.masked_fill(torch.arange(columns) == 1, 0.0 if given == "probs" else -math.inf)

    value = build(name, masked(weights()), given=given).sample(2, rng=1)

    def function(x):
        found = results(name, masked(x), value, given)
        if name in RELAXED:
            found.append(build(name, masked(x), given=given).rsample(rng=2))
        return projected([found[0], *found[2:]])

    check_derivatives(function, weights())


@pytest.mark.parametrize("name", ["HalfCauchy", *RELAXED])
def test_rsample(name):
    check_derivatives(lambda x: build(name, x).rsample(2, rng=3), weights())


@pytest.mark.parametrize("name", RELAXED)
def test_rsample_and_log_prob_with_a_temperature_for_each_row(name):
    def function(tau, x):
        dist = getattr(et, name)(tau, logits=x).expand((2, 2))
        return dist.log_prob(dist.rsample(rng=3))

    check_derivatives(function, positive(2, 1), weights())


@pytest.mark.parametrize("name", ["LKJCholeskyCov", "LKJCov"])
def test_rsample_by_the_scale(name):
    cls = getattr(et, name)
    check_derivatives(lambda s: cls(3, 2.0, et.HalfCauchy(s)).rsample(rng=3), weights()[0])


@pytest.mark.parametrize("name", MATRICES)
def test_bijections(name):
    check_derivatives(lambda x: projected(transformed(name, x)), weights())


@pytest.mark.parametrize("eta", [0.05, 31.9, 255.7, 3e3])
def test_lkj_on_both_sides_of_its_asymptotic_forms(eta):
    value = et.LKJCholesky(3, eta * torch.ones((), dtype=torch.float64)).sample(rng=0)
    # ln Γ(256) is above 1,000, so a shorter step would see its rounding.
    check_derivatives(
        lambda x: projected(results("LKJCholesky", eta * x, value)), weights() / 2, step=1e-5
    )


def test_a_half_cauchy_at_0_at_its_scale_and_at_its_median():
    def function(scale, value):
        dist = et.HalfCauchy(scale, validate_args=False)
        return torch.stack([dist.log_prob(value), dist.cdf(value), dist.icdf(value / 4)])

    check_derivatives(function, leaf(2.0), leaf(2.0))
    slopes = torch.func.jacrev(function, 1)(leaf(2.0), leaf(0.0))
    assert slopes.tolist() == pytest.approx([0, 1 / math.pi, math.pi / 4])


@pytest.mark.parametrize("validate_args", [False, True])
def test_the_slope_of_a_half_cauchys_curves_at_0_is_its_density(validate_args):
    dist, zero = et.HalfCauchy(2.0, validate_args), leaf(0.0)
    slopes = [torch.autograd.grad(curve(zero), zero)[0].item() for curve in (dist.cdf, dist.sf)]
    assert slopes == pytest.approx([1 / math.pi, -1 / math.pi])


@pytest.mark.parametrize(
    ("scale", "value"), [(1e-30, 1e-30), (1e30, 1e30), (1.0, 1e30), (1e-20, 1e20)]
)
def test_half_cauchy_gradients_in_float32_survive_the_tails(scale, value):
    s, x = leaf(scale, torch.float32), leaf(value, torch.float32)
    by_scale, by_value = torch.autograd.grad(et.HalfCauchy(s).log_prob(x), (s, x))
    squares = scale**2 + value**2
    assert by_scale * scale == pytest.approx((value**2 - scale**2) / squares, abs=1e-6)
    assert by_value * value == pytest.approx(-2 * value**2 / squares)
    [density] = torch.autograd.grad(et.HalfCauchy(s).cdf(x), x)
    assert density == pytest.approx(2 / math.pi * scale / squares, rel=1e-5, abs=1e-44)


@pytest.mark.parametrize("given", ["probs", "logits"])
def test_straight_through_has_the_gradient_of_probs(given):
    x, cotangent = positive(2, 4).requires_grad_(), positive(5, 2, 4)
    draws = et.OneHotCategoricalStraightThrough(**{given: x}).rsample(5, rng=0)
    theirs = td.OneHotCategoricalStraightThrough(**{given: x}).rsample((5,))
    assert torch.equal(draws, et.OneHotCategorical(**{given: x}).sample(5, rng=0))
    torch.testing.assert_close(*(torch.autograd.grad(y, x, cotangent) for y in (draws, theirs)))


def test_a_gradient_summed_over_many_labels_keeps_its_digits():
    logits, labels = leaf([0.0, 0.0], torch.float32), torch.arange(2_000_000) % 4 // 3
    et.Categorical(logits=logits).log_prob(labels).mean().backward()
    assert logits.grad.tolist() == pytest.approx([0.25, -0.25], rel=1e-6)


MASKED = {
    "entropy": lambda x: et.Categorical(logits=x).entropy(),
    "kl_to": lambda x: et.kl_divergence(et.Categorical(logits=x), et.Categorical([1, 2, 3])),
    "kl_from": lambda x: et.kl_divergence(et.Categorical([1, 0, 3]), et.Categorical(logits=x)),
    "log_prob": lambda x: et.Categorical(logits=x).log_prob(torch.tensor([0, 2, 2])),
    "one_hot": lambda x: et.OneHotCategorical(logits=x).log_prob(torch.eye(3)[0]),
    "straight_through": lambda x: et.OneHotCategoricalStraightThrough(logits=x).rsample()[0],
    "relaxed": lambda x: et.RelaxedOneHotCategorical(2.0, logits=x).rsample(rng=0)[0],
    "log_relaxed": lambda x: et.ExpRelaxedCategorical(2.0, logits=x).rsample(rng=0).exp()[0],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("is_finite", [False, True])
@pytest.mark.parametrize("name", MASKED)
def test_a_masked_logit_gets_zero_and_spreads_no_nan(name, is_finite, dtype):
    logits = leaf([0.3, torch.finfo(dtype).min if is_finite else -math.inf, -0.5], dtype)
    (2 * MASKED[name](logits).sum()).backward()
    assert logits.grad[1].abs() <= 2 * torch.finfo(dtype).tiny * is_finite
    assert logits.grad[0] != 0
    assert logits.grad[0].item() == pytest.approx(-logits.grad[2].item(), rel=1e-4)


@pytest.mark.parametrize("temperature", [1e-2, 1e-3])
def test_cold_draws_in_log_space_have_the_gradients_of_float64(temperature):
    logits, tau = leaf([0.3, -math.inf, -0.5, 1.0], torch.float32), leaf(temperature, torch.float32)
    dist = et.ExpRelaxedCategorical(tau, logits=logits)
    draws = dist.rsample(200, rng=0)
    through_draws = torch.autograd.grad(
        dist.log_prob(draws).mean(), (logits, tau), retain_graph=True
    )
    assert all(gradient.isfinite().all() for gradient in through_draws)
    wide = et.ExpRelaxedCategorical(tau.double(), logits=logits.double())
    found, expected = (
        torch.autograd.grad(d.log_prob(draws.detach()).mean(), (logits, tau)) for d in (dist, wide)
    )
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)


def test_an_infinite_divergence_spoils_no_gradient():
    p, q = leaf([[0.0, 1.0], [1.0, 0.0]]), leaf([[0.0, -math.inf], [0.0, 1.0]])
    kl = et.kl_divergence(et.Categorical(logits=p), et.Categorical(logits=q))
    assert kl[0] == math.inf
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(kl[1], (p, q)))


def test_the_gradient_of_a_certain_categorys_stddev_keeps_its_digits():
    """With σ² = p(1 − p), its derivative by the category's own logit is σ(1 − 2p) / 2."""
    logits = torch.tensor([0.0, -40.0, -41.0], dtype=torch.float64, requires_grad=True)
    stddev = et.OneHotCategorical(logits=logits).stddev[0]
    torch.testing.assert_close(
        torch.autograd.grad(stddev, logits)[0][0], -stddev / 2, atol=0, rtol=1e-12
    )


def test_results_and_logits_may_be_changed_in_place():
    scale = leaf(2.0)
    et.HalfCauchy(scale).log_prob(1.0).mul_(10).backward()
    assert scale.grad.item() == pytest.approx(-3.0)

    def gradient(library):
        x = weights().requires_grad_()
        dist = library.Categorical(logits=x)
        dist.logits[:, 0] = -math.inf
        return torch.autograd.grad((dist.entropy() + dist.log_prob(torch.tensor(1))).sum(), x)

    torch.testing.assert_close(gradient(et), gradient(td))


def test_no_graph_is_made_where_no_gradient_is_wanted():
    dist = et.HalfCauchy(leaf(2.0))
    with torch.no_grad():
        results = [dist.rsample(), dist.entropy()]
    with torch.inference_mode():
        results.append(dist.log_prob(torch.ones(2)))
    results += [dist.sample(), dist.mean, dist.mode, et.HalfCauchy(2.0).entropy()]
    assert not any(result.requires_grad for result in results)


@pytest.mark.parametrize("name", RELAXED)
def test_cold_draws_under_a_mask_have_derivatives_by_the_temperature(name):
    def draw(tau):
        logits = torch.tensor([0.3, -math.inf, -0.5], dtype=torch.float64)
        return finite(getattr(et, name)(tau, logits=logits).rsample(rng=0))

    check_derivatives(draw, leaf(0.2))


@pytest.mark.parametrize("given", ["probs", "logits"])
@pytest.mark.parametrize("name", ["Categorical", "OneHotCategorical", *RELAXED])
def test_many_short_rows_give_what_a_few_do(name, given):
    """They are normalised by another formula, which is quicker for them."""

    def first_rows(x, copies):
        x = x.masked_fill(torch.arange(3) == 1, 0.0 if given == "probs" else -math.inf)
        value, x = build(name, x, given=given).sample(rng=1), x.repeat(copies, 1)
        found = results(name, x, torch.cat([value] * copies), given)
        if name in RELAXED:
            found.append(build(name, x, given=given).rsample(rng=2))
        return projected([result[:2] for result in found])

    few, many = (torch.func.jacrev(first_rows)(weights(), copies) for copies in (1, 1000))
    torch.testing.assert_close(many, few)
    torch.testing.assert_close(first_rows(weights(), 1000), first_rows(weights(), 1))
