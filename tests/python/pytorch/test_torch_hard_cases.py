"""Programs that go wrong, mostly in silence, when PyTorch cannot see a computation."""

import gc
import math
import weakref

import elliptope as el
import pytest
from torch_cases import (
    CHOICES,
    RELAXED,
    build,
    each_parameterization,
    et,
    ignore_pytorchs_own_warnings,
    torch,
    weights,
)

pytestmark = ignore_pytorchs_own_warnings
assert_close = torch.testing.assert_close


def test_an_old_policy_does_not_follow_the_optimiser():
    theta = torch.zeros(2, requires_grad=True)
    old = et.Categorical(logits=theta.detach())
    (-et.Categorical(logits=theta).log_prob(torch.tensor(0))).backward()
    torch.optim.SGD([theta], lr=1.0).step()
    kl = et.kl_divergence(old, et.Categorical(logits=theta))
    assert kl.item() == pytest.approx(0.120114, abs=1e-6)


def test_a_scale_changed_before_backward_gives_the_gradient_at_the_old_one():
    leaf = torch.tensor(2.0, requires_grad=True)
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        scale = leaf.clone()
        log_prob = et.HalfCauchy(scale).log_prob(torch.tensor(1.0))
        scale.mul_(5)
        log_prob.backward()
    assert leaf.grad.item() == pytest.approx(-0.3)


def test_a_temperature_with_a_last_axis_of_one_is_for_each_row():
    dist = et.RelaxedOneHotCategorical(torch.ones(2, 1), logits=torch.zeros(2, 3))
    assert dist.rsample().shape == (2, 3)


@pytest.mark.parametrize("rng", [None, 0])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_actions_masked_in_place_are_not_drawn(rng, dtype):
    dist = et.Categorical(logits=torch.zeros(4, dtype=dtype))
    dist.logits[1:] = -math.inf
    assert not dist.sample(200, rng=rng).any()


def test_an_infinite_scale_gives_nan_as_in_pytorch():
    assert et.HalfCauchy(torch.tensor(100.0).exp()).log_prob(torch.tensor(1.0)).isnan()


def test_a_straight_through_draw_scored_under_a_finite_mask():
    logits = torch.tensor([0.0, torch.finfo().min], requires_grad=True)
    dist = et.OneHotCategoricalStraightThrough(logits=logits)
    (2 * dist.log_prob(dist.rsample())).backward()
    assert logits.grad.tolist() == [0, 0]


@pytest.mark.parametrize(("dtype", "gap"), [(torch.float32, 95.0), (torch.float16, 12.0)])
def test_a_probability_whose_reciprocal_overflows(dtype, gap):
    x = torch.tensor([0.0, -gap], dtype=dtype, requires_grad=True)
    probs = x.softmax(-1)
    log_prob = et.Categorical(probs=probs).log_prob(torch.tensor(1))
    assert_close(log_prob, probs[1].double().log().to(dtype))
    by_probs, by_x = torch.autograd.grad(log_prob, (probs, x))
    assert by_probs[1] == 0
    assert by_x.isfinite().all()


def test_cold_float16_draws_are_refused_and_not_scored_wrongly():
    dist = et.RelaxedOneHotCategorical(0.1, logits=torch.zeros(10, dtype=torch.float16))
    draws = dist.sample(100, rng=0)
    with pytest.raises(ValueError, match="underflowed"):
        dist.log_prob(draws)
    unchecked = et.RelaxedOneHotCategorical(0.1, logits=dist.logits, validate_args=False)
    assert unchecked.log_prob(draws).mean().isnan()


def test_a_float32_draw_that_underflowed_is_refused_in_float64_too():
    draws = et.RelaxedOneHotCategorical(0.1, logits=[0.0, 10.0]).sample(20, rng=0)
    with pytest.raises(ValueError, match="underflowed"):
        et.RelaxedOneHotCategorical(0.1, logits=torch.tensor([0.0, 10.0]).double()).log_prob(draws)


def test_a_mixture_takes_a_categorical():
    mixture = et.MixtureSameFamily(et.Categorical([1.0, 3.0]), et.Normal(torch.tensor([0.0, 8]), 1))
    assert mixture.mean == 6
    assert mixture.log_prob(mixture.sample((5,))).isfinite().all()


def test_the_hessian_of_kl_is_the_fisher_information():
    """Also where rounding leaves the sum below 0, as it does for some of the shifted logits."""
    points = torch.randn(50, 2, generator=torch.Generator().manual_seed(0))
    for x in (torch.zeros(2), *points):
        fixed = et.Categorical(logits=x + 0.7)

        def kl(x, fixed=fixed):
            return et.kl_divergence(fixed, et.Categorical(logits=x))

        p = fixed.probs
        assert_close(torch.autograd.functional.hessian(kl, x), p.diag() - p.outer(p))


def test_a_checkpoint_frees_the_logits():
    from torch.utils.checkpoint import checkpoint

    storages = []

    def entropy(x):
        dist = et.Categorical(logits=(logits := 2 * x))
        storages.extend(weakref.ref(y.untyped_storage()) for y in (logits, dist.logits))
        return dist.entropy()

    result = checkpoint(entropy, torch.ones(5, requires_grad=True), use_reentrant=False)
    gc.collect()
    assert [storage() for storage in storages] == [None, None]
    result.backward()


@pytest.mark.usefixtures("_on_either_device")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_exactly_singular_matrix_is_outside_the_support_and_has_no_density(dtype):
    r = torch.arange(1, 100, dtype=dtype) / 100
    one = torch.ones_like(r)
    matrices = torch.stack([one, r, r, r, one, one, r, one, one], -1).view(-1, 3, 3)
    prior = et.HalfCauchy(1.0)
    for dist, value in [
        (et.LKJ(3, 0.5, validate_args=False), matrices),
        (et.LKJCov(3, 0.5, prior, validate_args=False), 3 * matrices),
        (et.LKJCov(2, 0.5, prior, validate_args=False), r.view(-1, 1, 1).expand(-1, 2, 2)),
    ]:
        assert not dist.support.check(value).any()
        assert dist.log_prob(value).isneginf().all()


@pytest.mark.parametrize("dim", [2, 3, 10, 40])
def test_positive_definiteness_is_decided_as_by_the_numpy_classes(dim):
    smallest = torch.linspace(0, 2, 41, dtype=torch.float64) * dim * (dim + 8) * 2.0**-53
    correlations = ((smallest - 1) / (dim - 1)).view(-1, 1, 1)
    matrices = torch.where(torch.eye(dim, dtype=torch.bool), 1.0, correlations)
    expected = el.constraints.corr_matrix.check(matrices.numpy()).tolist()
    assert 10 < sum(expected) < 30
    dist = et.LKJ(dim, 2.0, validate_args=False)
    assert dist.support.check(matrices).tolist() == expected
    assert dist.log_prob(matrices).isfinite().tolist() == expected


@pytest.mark.usefixtures("_as_accelerator")
@pytest.mark.parametrize("dim", [2, 3, 10])
def test_an_accelerator_accepts_the_draws_that_the_core_barely_does(dim):
    dist = et.LKJ(dim, torch.tensor(0.02, dtype=torch.float64))
    assert dist.log_prob(dist.sample(20_000, rng=0)).isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_results_from_probs_are_the_same_before_and_after_logits_are_read(dtype):
    limits = torch.finfo(dtype)
    probs = torch.tensor([limits.tiny, 0.0, limits.max / 3, limits.max], dtype=dtype).expand(4, 4)
    fresh, read = et.Categorical(probs), et.Categorical(probs)
    assert read.logits[0, 0].item() == pytest.approx(
        math.log(limits.tiny) - math.log(limits.max) - math.log(4 / 3), rel=2 * limits.eps
    )
    assert torch.equal(fresh.log_prob(torch.arange(4)), read.normalized_logits[0])
    assert_close(fresh.entropy(), read.entropy())


@pytest.mark.parametrize("name", ["RelaxedOneHotCategorical", "ExpRelaxedCategorical"])
def test_a_relaxed_value_with_an_infinite_entry_has_no_density(name):
    dist = getattr(et, name)(0.5, [0.2, 0.3, 0.5], validate_args=False)
    assert dist.log_prob([0.5, math.inf, 0.5]) == -math.inf


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("name", CHOICES + RELAXED)
def test_an_entropy_written_by_hand_survives_a_probability_of_0(name, dtype):
    probs = torch.tensor([0.5, 0.0, 0.5], dtype=dtype, requires_grad=True)
    dist = build(name, probs[None], given="probs")
    entropy = -(dist.probs * dist.logits).sum()
    assert entropy.item() == pytest.approx(math.log(2), rel=torch.finfo(dtype).eps)
    assert torch.autograd.grad(entropy, probs)[0].isfinite().all()
    assert dist.normalized_logits[0, 1] == -math.inf
    assert et.Categorical(logits=dist.logits).probs[0, 1] == 0


@pytest.mark.usefixtures("_on_either_device")
@pytest.mark.parametrize("rng", [None, 0])
def test_a_probability_of_0_stays_impossible_once_its_finite_logit_is_read(rng):
    probs = torch.tensor([0.5, 0.0, 0.5])
    choice, hot = et.Categorical(probs), et.ExpRelaxedCategorical(1e4, probs)
    assert torch.cat([choice.logits, hot.logits]).isfinite().all()
    assert choice.expand((2,)).log_prob(torch.tensor(1)).isneginf().all()
    assert et.kl_divergence(et.Categorical(torch.ones(3)), choice) == math.inf
    assert choice.sample(1000, rng=rng).unique().tolist() == [0, 2]
    draws = hot.rsample(100, rng=rng)
    assert draws[:, 1].isneginf().all()
    assert_close(hot.log_prob(draws), et.ExpRelaxedCategorical(1e4, [1, 1]).log_prob(draws[:, ::2]))


@each_parameterization
def test_a_parameter_can_be_resized_after_a_draw_and_so_can_a_clone_of_the_draw(name, given):
    x = weights()
    draws = build(name, x, given=given).sample(2).clone()
    assert len(x.resize_(1000)) == len(draws.resize_(1000)) == 1000
