"""The PyTorch examples, run small, and Pyro's other ways of using a distribution."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from optional import require

torch = require("torch")
et = require("elliptope.torch")


def example(name):
    path = Path(__file__).parents[2] / "examples" / f"{name}.py"
    return SimpleNamespace(**runpy.run_path(str(path)))


def test_the_bandit_learns_the_order_of_its_arms():
    bandit = example("masked_bandit")
    preferences, before, after = bandit.main(steps=200)
    # The two worst arms are never the best of three, so their order is not learnt.
    assert torch.equal(preferences.topk(4).indices, bandit.PAYOFFS.topk(4).indices)
    assert after < before / 10


def test_the_pyro_model_recovers_the_covariance():
    require("pyro")
    script = example("pyro_model")
    sigma, correlation = script.main(steps=400)
    torch.testing.assert_close(sigma, script.SIGMA, rtol=0.15, atol=0)
    torch.testing.assert_close(correlation, script.CORRELATION, rtol=0, atol=0.15)


@pytest.mark.parametrize("name", ["LKJCholesky", "LKJ", "LKJCholeskyCov", "LKJCov"])
def test_pyros_nuts_runs_on_matrices_in_a_plate(name):
    pyro = require("pyro")
    cls = type(name, (getattr(et, name), pyro.distributions.torch.TorchDistributionMixin), {})
    one = torch.tensor(1.0, dtype=torch.float64)
    prior = cls(3, 4 * one, *([et.HalfCauchy(one)] if "Cov" in name else []))

    def model():
        with pyro.plate("groups", 2):
            pyro.sample("matrix", prior)

    pyro.set_rng_seed(0)
    kernel = pyro.infer.NUTS(model, step_size=0.1, adapt_step_size=False, max_tree_depth=3)
    mcmc = pyro.infer.MCMC(kernel, num_samples=15, warmup_steps=0, disable_progbar=True)
    mcmc.run()
    draws = mcmc.get_samples()["matrix"]
    assert draws.shape == (15, 2, 3, 3)
    assert prior.support.check(draws).all()
    assert len(draws[:, 0, 1, 0].unique()) > 10
