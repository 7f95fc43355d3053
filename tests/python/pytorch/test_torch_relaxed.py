"""The relaxed classes of elliptope.torch: temperatures, masks and entropy."""

import pytest
from torch_cases import (
    NUMPY,
    OURS,
    RELAXED,
    et,
    torch,
)

assert_close = torch.testing.assert_close


@pytest.mark.parametrize("name", RELAXED)
def test_the_argmax_of_relaxed_draws_follows_the_categorical(name):
    probs, n = torch.tensor([0.1, 0.0, 0.6, 0.3]), 40_000
    winners = OURS[name](torch.tensor([0.01, 10.0]), probs).rsample(n, rng=0).argmax(-1)
    shares = torch.nn.functional.one_hot(winners, 4).float().mean(0)
    assert ((shares - probs).abs() <= 5 * (probs * (1 - probs) / n).sqrt()).all()


def test_relaxed_masks_and_cold_draws():
    assert not et.RelaxedOneHotCategorical(10.0, [0, 0.5, 0.5]).rsample(99, rng=0)[:, 0].any()
    cold = et.RelaxedOneHotCategorical(0.01, [0.2, 0.3, 0.5])
    with pytest.raises(ValueError, match="ExpRelaxedCategorical"):
        cold.log_prob(cold.sample(99, rng=0))
    assert cold.base_dist.log_prob(cold.base_dist.sample(99, rng=0)).isfinite().all()


def test_the_temperature_can_be_annealed_and_may_have_shape_one():
    dist = et.RelaxedOneHotCategorical(torch.tensor([2.2]), [0.2, 0.8])
    assert dist.sample().shape == (2,)
    dist.temperature = 0.5
    assert torch.equal(dist.sample(rng=0), type(dist)(0.5, [0.2, 0.8]).sample(rng=0))


@pytest.mark.parametrize("name", RELAXED)
@pytest.mark.parametrize(
    ("shape", "batch_shape", "rows"),
    [
        ((2, 1), (2,), (2,)),
        ((2,), (2,), (2,)),
        ((2, 1, 1), (2, 4), (2, 1)),
        ((2, 1), (4, 2), (1, 2)),
        ((2, 1), (2, 4), (2, 1)),
    ],
)
def test_a_temperature_for_each_row(name, shape, batch_shape, rows):
    tau, logits = torch.tensor([0.5, 2.0]), torch.arange(3.0).expand(*batch_shape, 3)
    dist = OURS[name](tau.view(shape), logits=logits)
    plain = NUMPY[name](tau.view(rows).expand(batch_shape).numpy(), logits=logits.numpy())
    draws = dist.rsample(rng=0)
    assert_close(draws.numpy(), plain.sample(rng=0))
    for same in (dist, dist.expand((2, *batch_shape))):
        assert_close(
            same.log_prob(draws), torch.tensor(plain.log_prob(draws)).expand(same.batch_shape)
        )


def test_the_entropy_in_log_space_is_the_mean_surprise():
    assert et.ExpRelaxedCategorical(0.3, [0.1, 0.2, 0.7]).entropy() == pytest.approx(
        6.2148, abs=1e-4
    )
    dist = et.ExpRelaxedCategorical(0.7, [[1, 2, 3, 4], [0, 5, 0, 1], [0, 0, 1, 0]])
    surprise = -dist.log_prob(dist.sample(40_000, rng=0))
    assert ((surprise.mean(0) - dist.entropy()).abs() <= surprise.std(0) / 40 + 1e-6).all()


def test_a_relaxed_density_refuses_a_mask_that_is_only_huge():
    dist = et.ExpRelaxedCategorical(2 / 3, logits=[1.0, 2.0, -1e9])
    with pytest.raises(ValueError, match="mask a category with -inf"):
        dist.log_prob(dist.sample(rng=0))
