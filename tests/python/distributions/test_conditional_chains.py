"""ConditionalLKJ under bounds, and for patterns that are not chordal."""

import pickle
import re

import elliptope as el
import numpy as np
import pytest
from cases import assert_same
from chain_checks import (
    NEVER,
    around,
    assert_same_distribution,
    blocks,
    ring,
    with_sweeps,
)
from numpy.testing import assert_allclose
from optional import require

nan = np.nan


def by_rejection(dist, proposals):
    """Uniform draws within the bounds, kept with a chance of det(R)^(η − 1)."""
    rng, dim, free = np.random.default_rng(0), dist.dim, np.isnan(dist.known)
    lower, upper = np.nan_to_num(dist.lower, nan=-1), np.nan_to_num(dist.upper, nan=1)
    triangles = np.triu(rng.uniform(lower, upper, (proposals, dim, dim)), 1)
    matrices = np.where(free, triangles + triangles.swapaxes(1, 2), dist.known)
    matrices = matrices[el.constraints.corr_matrix.check(matrices)]
    weights = np.linalg.det(matrices) ** (dist.concentration - 1)
    return matrices[rng.random(len(matrices)) * weights.max() <= weights]


@pytest.mark.parametrize(
    "arguments",
    [
        {"known": 5, "lower": 0},
        {"known": 4, "concentration": 3.0, "lower": -0.3, "upper": 0.6},
        {"known": ring(5, 0.6)},
        {"known": ring(4, 0.3), "concentration": 1.5, "upper": 0.5},
        around(5, 0.3),
    ],
    ids=["positive", "a range", "a ring", "a ring and a bound", "around an estimate"],
)
def test_chains_agree_with_rejection(arguments):
    dist = el.ConditionalLKJ(**arguments)
    reference = by_rejection(dist, 400_000)[:20_000]
    assert len(reference) > 5000
    assert_same_distribution(dist, dist.sample(len(reference), rng=1), reference)


@pytest.mark.parametrize(
    ("known", "eta", "count"),
    [
        (2, 1.0, 20_000),
        (30, 1.0, 2000),
        (12, 50.0, 4000),
        (blocks(20, [2]), 1.0, 1000),
        (blocks(20, [5]), 1.0, 1000),
        (blocks(8, [3, 3], 0.9), 2.0, 2000),
    ],
    ids=["one entry", "many", "concentrated", "a tight pair", "a tight block", "two blocks"],
)
@pytest.mark.binary
def test_a_bound_that_never_binds_changes_nothing_unless_sweeps_are_too_few(known, eta, count):
    dist, exact = el.ConditionalLKJ(known, eta, lower=NEVER), el.ConditionalLKJ(known, eta)
    assert exact.sweeps == 0 < dist.sweeps
    reference = exact.sample(count, rng=1)
    assert_same_distribution(dist, dist.sample(count, rng=2), reference)
    with pytest.raises(AssertionError):
        assert_same_distribution(dist, with_sweeps(dist, 1).sample(count, rng=2), reference)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_draws_keep_to_everything_exactly(dtype):
    known, lower, upper = ring(9, 0.4).astype(dtype), 0.1, 0.45
    dist = el.ConditionalLKJ(known, lower=lower, upper=upper)
    draws, free = dist.sample(3000, rng=1), np.isnan(known)
    assert draws.dtype == dtype
    assert (draws[:, ~free] == known[~free]).all()
    assert lower <= draws[:, free].astype(float).min() < draws[:, free].astype(float).max() <= upper
    assert dist.support.check(draws).all()


def test_draw_i_depends_only_on_the_seed_and_i():
    dist = el.ConditionalLKJ(6, lower=0)
    draws = dist.sample(50, rng=1)
    el.set_num_threads(3)
    assert_same(dist.sample(21, rng=1, start=13), draws[13:34])
    factors, _ = dist.sample_data(2, 21, rng=1, start=13)
    assert_same(factors, dist.sample_cholesky(50, rng=1)[13:34])
    assert_allclose(factors @ factors.swapaxes(1, 2), draws[13:34], atol=1e-15)
    assert_allclose(dist.sample_quadratic_form(np.ones(6), 50, rng=1), draws.sum((1, 2)))
    assert abs(np.corrcoef(dist.sample((20_000, 2), rng=1)[..., 0, 1].T)[0, 1]) < 0.03


def test_a_pickle_carries_the_start_and_the_sweeps():
    dist = el.ConditionalLKJ(ring(6, 0.5), 2.0, upper=0.7, sweeps=777)
    copy = pickle.loads(pickle.dumps(dist))
    assert (copy.sweeps, repr(copy)) == (777, repr(dist))
    assert_same(copy.sample(9, rng=1), dist.sample(9, rng=1))
    assert el.ConditionalLKJ(6, lower=0, sweeps=1).sweeps == el.ConditionalLKJ(6, lower=0).sweeps


def test_equal_bounds_make_an_entry_known():
    bound = [[nan, 0.5, nan], [nan] * 3, [nan] * 3]
    dist = el.ConditionalLKJ(3, lower=bound, upper=bound)
    assert dist.sweeps == 0
    assert_same(dist.sample(5, rng=1), el.ConditionalLKJ(bound).sample(5, rng=1))


def test_only_the_mode_has_a_closed_form():
    dist = el.ConditionalLKJ(4, 2.0, lower=0.2)
    assert_allclose(dist.mode, np.where(np.eye(4), 1, 0.2))
    assert np.isnan(el.ConditionalLKJ(4, lower=0.2).mode).all()
    with pytest.raises(NotImplementedError, match="normalising constant"):
        dist.log_prob(dist.mode)
    with pytest.raises(NotImplementedError, match="average some draws"):
        _ = dist.mean


def test_bounds_are_aligned_and_name_the_variables():
    pd, names = require("pandas"), ["oil", "gas", "tin"]
    lower = pd.DataFrame([[nan, 0.8, 0.7], [nan] * 3, [nan] * 3], names, names)
    upper = pd.DataFrame([[nan, 0.6, nan], [nan] * 3, [nan] * 3], names[::-1], names[::-1])
    dist = el.ConditionalLKJ(3, lower=lower, upper=upper)
    assert dist.labels == tuple(names)
    assert dist.sample(200, rng=1)[:, 1, 2].max() <= 0.6
    with pytest.raises(ValueError, match="among the variables 'oil', 'gas' and 'tin'"):
        el.ConditionalLKJ(3, lower=lower, upper=upper - 0.9)


def test_entries_too_tight_to_mix_are_refused_with_advice_that_works():
    known = blocks(5, [3], 1 - 1e-11)
    with pytest.raises(ValueError, match="tie the variables 0, 1 and 2 so tightly") as caught:
        el.ConditionalLKJ(known, lower=NEVER)
    floor = float(re.search(r"min_eigenvalue=([\d.]+) or more", str(caught.value))[1])
    known[:3, :3] = el.nearest_correlation(known[:3, :3], min_eigenvalue=floor)
    assert el.ConditionalLKJ(known, lower=NEVER).sweeps


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"known": 101, "lower": 0}, "dim is 101"),
        ({"known": 4, "lower": 0, "concentration": 0.5}, "concentration is 0.5: .* at least 1"),
        ({"known": 4, "lower": 0, "concentration": [1, 2]}, "must be one number"),
        ({"known": ring(4, 0.3), "lower": 0.4}, r"known\[0, 1\] is 0.3, but its lower bound is"),
        ({"known": 4, "upper": -0.4}, "leave no positive definite correlation matrix"),
        (
            {"known": ring(4, 0.9) * np.where(np.eye(4)[::-1] * [1, 0, 0, 1], -1, 1)},
            "0, 1, 2 and 3",
        ),
        ({"known": 4, "lower": np.zeros((3, 3))}, r"lower has shape \(3, 3\)"),
        ({"known": 4, "lower": 0, "sweeps": -1}, "sweeps is -1"),
    ],
)
def test_refusals_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        el.ConditionalLKJ(**arguments)
