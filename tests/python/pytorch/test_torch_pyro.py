"""Pyro's ways of using a distribution."""

import pytest
from optional import require
from torch_cases import HAS_TORCHSCRIPT, MATRICES, et, torch

#: pytest collects nothing here under a PyTorch that Pyro cannot run on.
__test__ = HAS_TORCHSCRIPT


def for_pyro(name):
    mixin = require("pyro").distributions.torch.TorchDistributionMixin
    return type(name, (getattr(et, name), mixin), {})


def nuts(model, draws, warmup=0, seed=0, **options):
    pyro = require("pyro")
    pyro.set_rng_seed(seed)
    kernel = pyro.infer.NUTS(model, **options)
    mcmc = pyro.infer.MCMC(kernel, draws, warmup_steps=warmup, disable_progbar=True)
    mcmc.run()
    return mcmc.get_samples()


@pytest.mark.parametrize("name", MATRICES)
def test_pyros_nuts_runs_on_matrices_in_a_plate(name):
    pyro = require("pyro")
    one = torch.tensor(1.0, dtype=torch.float64)
    prior = for_pyro(name)(3, 4 * one, *([et.HalfCauchy(one)] if "Cov" in name else []))

    def model():
        with pyro.plate("groups", 2):
            pyro.sample("matrix", prior)

    draws = nuts(model, 15, step_size=0.1, adapt_step_size=False, max_tree_depth=3)["matrix"]
    assert draws.shape == (15, 2, 3, 3)
    assert prior.support.check(draws).all()
    assert len(draws[:, 0, 1, 0].unique()) > 10


@pytest.mark.parametrize(
    ("name", "dim"), [("LKJCholesky", 30), ("LKJCholesky", 100), ("LKJCholeskyCov", 100)]
)
def test_pyros_nuts_starts_on_large_factors_in_float32(name, dim):
    pyro = require("pyro")
    prior = for_pyro(name)(dim, 1.0, *([et.HalfCauchy(1.0)] if "Cov" in name else []))
    options = {"step_size": 1e-3, "adapt_step_size": False, "max_tree_depth": 2}
    draws = nuts(lambda: pyro.sample("factor", prior), 5, **options)["factor"]
    assert prior.log_prob(draws).isfinite().all()
    assert not torch.equal(draws[0], draws[-1])


def test_pyros_nuts_rejects_a_step_that_overflows_the_scale():
    pyro, half_cauchy = require("pyro"), for_pyro("HalfCauchy")
    data, scales = et.HalfCauchy(2.0).sample(50, rng=0), []

    def model():
        scales.append(pyro.sample("scale", half_cauchy(1.0)))
        with pyro.plate("observations", len(data)):
            pyro.sample("data", half_cauchy(scales[-1]), obs=data)

    # So long a first step is sure to leave float32, in one direction or the other.
    draws = nuts(model, 40, warmup=40, step_size=100.0)["scale"]
    assert any(scale.isinf() or scale == 0 for scale in scales)
    assert 1 < draws.median() < 4


@pytest.mark.parametrize("elbo", ["Trace_ELBO", "TraceGraph_ELBO", "TraceEnum_ELBO"])
def test_each_elbo_fits_a_discrete_posterior(elbo):
    pyro = require("pyro")
    categorical, half_cauchy = for_pyro("Categorical"), for_pyro("HalfCauchy")
    scales, datum = torch.tensor([0.1, 10.0]), torch.tensor(20.0)

    def model():
        z = pyro.sample("z", categorical(torch.tensor([0.5, 0.5])))
        pyro.sample("x", half_cauchy(scales[z]), obs=datum)

    def guide():
        infer = {"enumerate": "parallel"} if elbo == "TraceEnum_ELBO" else {}
        pyro.sample("z", categorical(logits=pyro.param("logits", torch.zeros(2))), infer=infer)

    pyro.set_rng_seed(0)
    pyro.clear_param_store()
    loss = getattr(pyro.infer, elbo)(500, max_plate_nesting=0, vectorize_particles=True)
    svi = pyro.infer.SVI(model, guide, pyro.optim.ClippedAdam({"lr": 0.3, "lrd": 0.985}), loss)
    for _ in range(200):
        svi.step()
    posterior = et.HalfCauchy(scales).log_prob(datum).softmax(0)
    assert posterior.tolist() == pytest.approx([0.012, 0.988], abs=5e-4)
    torch.testing.assert_close(pyro.param("logits").softmax(0), posterior, rtol=0, atol=0.01)
