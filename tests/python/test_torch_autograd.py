"""Gradients of elliptope.torch: against finite differences, and how autograd sees them."""

import gc
import math
import weakref

import pytest
from optional import require

torch = require("torch")
et = require("elliptope.torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.distributions import biject_to  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402


def positive(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return 0.4 + 2 * torch.rand(shape, generator=generator, dtype=torch.float64)


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def gradcheck(function, *inputs):
    inputs = [tensor.detach().clone().requires_grad_() for tensor in inputs]
    assert torch.autograd.gradcheck(function, inputs, atol=1e-6, rtol=1e-5)


def finite(tensor):
    """Masked entries are −inf, which has no finite differences."""
    return tensor[tensor.isfinite()]


def over_categories(cls, given, masked):
    def build(weights, *temperature, **options):
        if masked:
            mask = torch.arange(weights.shape[-1]) % 3 == 1
            weights = weights.masked_fill(mask, 0.0 if given == "probs" else -math.inf)
        return cls(*temperature, **{given: weights}, **options)

    return build


def covariance(cls):
    return lambda eta, scale, **options: cls(3, eta, et.HalfCauchy(scale), **options)


def cases():
    """A name, a constructor, and the shapes of its parameters."""
    for shape in [(), (3,), (2, 1)]:
        yield "HalfCauchy", et.HalfCauchy, [shape]
    for cls in (et.LKJCholesky, et.LKJ):
        for dim, shape in [(2, ()), (4, (2,))]:
            yield cls.__name__, lambda eta, c=cls, d=dim, **o: c(d, eta, **o), [shape]
    for cls in (et.LKJCholeskyCov, et.LKJCov):
        for shapes in [[(), ()], [(2,), (3,)], [(), (2, 3)], [(2, 1), (2, 1)]]:
            yield cls.__name__, covariance(cls), shapes
    for given in ("probs", "logits"):
        for masked in (False, True):
            suffix = f"-{given}{'-masked' * masked}"
            for cls in (et.Categorical, et.OneHotCategorical):
                for shape in [(3,), (2, 1, 4), (19,)]:
                    yield cls.__name__ + suffix, over_categories(cls, given, masked), [shape]
            for cls in (et.RelaxedOneHotCategorical, et.ExpRelaxedCategorical):
                for shapes in [[(19,), ()], [(2, 1, 4), (2,)]]:
                    yield cls.__name__ + suffix, over_categories(cls, given, masked), shapes


def each(keep=lambda name: True):
    chosen = [
        pytest.param(build, shapes, id=f"{name}{shapes}".replace(" ", ""))
        for name, build, shapes in cases()
        if keep(name)
    ]
    return pytest.mark.parametrize(("build", "shapes"), chosen)


def parameters(shapes, seed=0):
    return [positive(*shape, seed=seed + i) for i, shape in enumerate(shapes)]


@each()
@pytest.mark.parametrize("broadcast", ["parameters", "value"])
def test_log_prob(build, shapes, broadcast):
    tensors = parameters(shapes)
    dist = build(*tensors)
    value = dist.sample(2, rng=1)
    if broadcast == "value":
        value = value[(0,) * (1 + len(dist.batch_shape))]
    if not value.is_floating_point():
        gradcheck(lambda *tensors: build(*tensors).log_prob(value), *tensors)
        return

    def log_prob(step, *tensors):
        if isinstance(dist, et.LKJ | et.LKJCov):
            step = step + step.mT
        if isinstance(dist, et.LKJ):
            step = step * (1 - torch.eye(dist.dim))
        # Entries that are 0 by a mask, or above the diagonal, have no room to move.
        return build(*tensors, validate_args=False).log_prob(value + step * value.clamp(-1, 1))

    gradcheck(log_prob, torch.zeros_like(value), *tensors)


@each(lambda name: "Relaxed" not in name)
def test_entropy(build, shapes):
    gradcheck(lambda *tensors: build(*tensors).entropy(), *parameters(shapes))


@each(lambda name: "Relaxed" not in name)
def test_kl(build, shapes):
    def kl(*tensors):
        p, q = build(*tensors[: len(shapes)]), build(*tensors[len(shapes) :])
        return et.kl_divergence(p, q), et.kl_divergence(q, p)

    wider = [(2, 1, 1, *shapes[0][-1:]), *shapes[1:]]
    gradcheck(kl, *parameters(shapes), *parameters(wider, seed=9))


@each(lambda name: "Relaxed" in name or name == "HalfCauchy")
def test_rsample(build, shapes):
    gradcheck(lambda *tensors: finite(build(*tensors).rsample(2, rng=3)), *parameters(shapes))


@each(lambda name: "Categorical" in name)
def test_probs_and_logits(build, shapes):
    def tables(*tensors):
        dist = build(*tensors)
        return dist.probs, finite(dist.logits)

    gradcheck(tables, *parameters(shapes))


@each(lambda name: name.startswith("OneHot"))
def test_one_hot_moments(build, shapes):
    def moments(*tensors):
        dist = build(*tensors)
        return dist.mean, dist.variance, dist.stddev

    gradcheck(moments, *parameters(shapes))


@each()
def test_expanded_log_prob(build, shapes):
    tensors = parameters(shapes)
    batch = (2, *build(*tensors).batch_shape)
    value = build(*tensors).expand(batch).sample(rng=2)
    gradcheck(lambda *tensors: build(*tensors).expand(batch).log_prob(value), *tensors)


@pytest.mark.parametrize("method", ["cdf", "sf", "icdf", "isf", "prob"])
@pytest.mark.parametrize(("scale", "value"), [((), ()), ((3,), (2, 1)), ((2, 1), (2, 3))])
def test_half_cauchy_curves(method, scale, value):
    gradcheck(
        lambda scale, value: getattr(et.HalfCauchy(scale), method)(value),
        positive(*scale),
        positive(*value, seed=5) / 3,
    )


@pytest.mark.parametrize("given", ["probs", "logits"])
def test_straight_through_has_the_gradient_of_probs(given):
    weights, cotangent = positive(2, 4).requires_grad_(), positive(5, 2, 4)
    dist = et.OneHotCategoricalStraightThrough(**{given: weights})
    draws = dist.rsample(5, rng=0)
    theirs = torch.distributions.OneHotCategoricalStraightThrough(**{given: weights}).rsample((5,))
    assert torch.equal(draws, et.OneHotCategorical(**{given: weights}).sample(5, rng=0))
    torch.testing.assert_close(
        *(torch.autograd.grad(x, weights, cotangent) for x in (draws, theirs))
    )


@each(lambda name: "LKJ" in name)
def test_log_prob_through_the_bijection(build, shapes):
    tensors = parameters(shapes)
    dist = build(*tensors)
    transform = biject_to(dist.support)
    x = transform.inv(dist.sample(rng=4))
    gradcheck(lambda x, *tensors: build(*tensors).log_prob(transform(x)), x, *tensors)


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
@pytest.mark.parametrize("name", MASKED)
def test_a_masked_logit_gets_zero_and_spreads_no_nan(name, dtype):
    logits = leaf([0.3, -math.inf, -0.5], dtype)
    MASKED[name](logits).sum().backward()
    assert logits.grad[1] == 0
    assert logits.grad[0] != 0
    assert logits.grad[0].item() == pytest.approx(-logits.grad[2].item(), rel=1e-4)


@pytest.mark.parametrize("temperature", [1e-2, 1e-3])
def test_cold_draws_in_log_space_have_the_gradients_of_float64(temperature):
    logits, tau = leaf([0.3, -math.inf, -0.5, 1.0], torch.float32), leaf(temperature, torch.float32)
    dist = et.ExpRelaxedCategorical(tau, logits=logits)
    draws = dist.rsample(200, rng=0)
    through_draws = torch.autograd.grad(dist.log_prob(draws).mean(), (logits, tau))
    assert all(gradient.isfinite().all() for gradient in through_draws)
    wide = et.ExpRelaxedCategorical(tau.double(), logits=logits.double())
    found, expected = (
        torch.autograd.grad(d.log_prob(draws.detach()).mean(), (logits, tau)) for d in (dist, wide)
    )
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)


UNSUPPORTED = {
    "label": lambda x: et.Categorical([1.0, 2.0, 3.0]).log_prob(x),
    "lkj_mean": lambda x: et.LKJCholesky(3, x).mean,
    "lkj_variance": lambda x: et.LKJ(3, x).variance,
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_unsupported_derivatives_raise(name):
    result = UNSUPPORTED[name](leaf([1.0, 2.0, 1.0]))
    with pytest.raises(NotImplementedError, match="derivative"):
        result.sum().backward()


def test_the_gradient_of_a_certain_categorys_stddev_keeps_its_digits():
    """With σ² = p(1 − p), its derivative by the category's own logit is σ(1 − 2p) / 2."""
    logits = torch.tensor([0.0, -40.0, -41.0], dtype=torch.float64, requires_grad=True)
    stddev = et.OneHotCategorical(logits=logits).stddev[0]
    torch.testing.assert_close(
        torch.autograd.grad(stddev, logits)[0][0], -stddev / 2, atol=0, rtol=1e-12
    )


def test_second_derivatives_raise():
    scale = leaf(2.0)

    def loss(scale):
        return et.HalfCauchy(scale).log_prob(1.0) + scale**2

    [first] = torch.autograd.grad(loss(scale), scale, create_graph=True)
    assert first.item() == pytest.approx(3.7)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        torch.autograd.grad(first, scale)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        torch.autograd.functional.hessian(loss, scale)


# PyTorch scripts some of its own functions when forward mode is first used.
@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*:DeprecationWarning")
def test_forward_mode_and_function_transforms_raise():
    def entropy(scale):
        return et.HalfCauchy(scale, validate_args=False).entropy()

    one = torch.tensor(1.0)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        entropy(forward_ad.make_dual(one, one))
    with pytest.raises(RuntimeError):
        torch.func.grad(entropy)(one)
    with pytest.raises(RuntimeError):
        torch.func.vmap(entropy)(torch.ones(2))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_trace_holds_no_stale_result():
    def log_prob(scale, value):
        return et.HalfCauchy(scale).log_prob(value)

    traced = torch.jit.trace(log_prob, (positive(2), positive(2, seed=1)))
    others = positive(2, seed=2), positive(2, seed=3)
    assert torch.equal(traced(*others), log_prob(*others))


@pytest.mark.parametrize("changed", ["scale", "value", "draws"])
def test_a_change_in_place_before_backward_raises(changed):
    scale, value = leaf([1.0, 2.0]), positive(2)
    dist = et.HalfCauchy(scale)
    result = dist.rsample() if changed == "draws" else dist.log_prob(value)
    with torch.no_grad():
        {"scale": scale, "value": value, "draws": result}[changed].mul_(2)
    with pytest.raises(RuntimeError, match="inplace operation"):
        result.sum().backward()


def test_a_log_prob_may_be_changed_in_place():
    scale = leaf(2.0)
    et.HalfCauchy(scale).log_prob(1.0).mul_(10).backward()
    assert scale.grad.item() == pytest.approx(-3.0)


def test_backward_lets_go_of_its_arrays_unless_the_graph_is_retained():
    scale = leaf([1.0, 2.0])
    draws = et.HalfCauchy(scale).rsample(rng=0)
    storage, loss, once = weakref.ref(draws.untyped_storage()), draws.sum(), draws.detach() / 1
    pullback = weakref.ref(draws.grad_fn.pullback)
    del draws
    loss.backward(retain_graph=True)
    loss.backward()
    gc.collect()
    assert storage() is None
    assert pullback() is None
    torch.testing.assert_close(scale.grad, 2 * once / scale.detach())


def test_no_graph_is_made_where_no_gradient_is_wanted():
    dist = et.HalfCauchy(leaf(2.0))
    with torch.no_grad():
        results = [dist.rsample(), dist.entropy()]
    with torch.inference_mode():
        results.append(dist.log_prob(torch.ones(2)))
    results += [dist.sample(), dist.mean, dist.mode, et.HalfCauchy(2.0).entropy()]
    assert not any(result.requires_grad for result in results)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_replays_the_same_draws(reentrant):
    scale = leaf([1.0, 2.0])
    draws = checkpoint(lambda s: et.HalfCauchy(2 * s).rsample(), scale, use_reentrant=reentrant)
    draws.sum().backward()
    torch.testing.assert_close(scale.grad, draws / scale)
