"""A Pyro model of a covariance matrix, with LKJ and half-Cauchy priors from elliptope.

Pyro takes any PyTorch distribution that also has its mixin. Needs pyro-ppl.
"""

import elliptope.torch
import pyro
import torch
from pyro.distributions import MultivariateNormal
from pyro.distributions.torch_distribution import TorchDistributionMixin
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

SIGMA = torch.tensor([0.5, 1.0, 3.0])
CORRELATION = torch.tensor([[1.0, 0.7, -0.4], [0.7, 1.0, 0.0], [-0.4, 0.0, 1.0]])


class LKJCholesky(elliptope.torch.LKJCholesky, TorchDistributionMixin):
    pass


class HalfCauchy(elliptope.torch.HalfCauchy, TorchDistributionMixin):
    pass


def model(data):
    count, dim = data.shape
    sigma = pyro.sample("sigma", HalfCauchy(2.5).expand([dim]).to_event(1))
    factor = pyro.sample("factor", LKJCholesky(dim, concentration=2.0))
    likelihood = MultivariateNormal(torch.zeros(dim), scale_tril=sigma[..., None] * factor)
    with pyro.plate("observations", count):
        pyro.sample("data", likelihood, obs=data)


def simulate(count):
    covariance = SIGMA[:, None] * CORRELATION * SIGMA
    return MultivariateNormal(torch.zeros(len(SIGMA)), covariance).sample((count,))


def main(observations=1000, steps=1500, seed=0):
    """Fit by variational inference, and return the posterior means of σ and of the correlations."""
    pyro.set_rng_seed(seed)
    pyro.clear_param_store()
    data, guide = simulate(observations), AutoNormal(model)
    optimizer = pyro.optim.ClippedAdam({"lr": 0.1, "lrd": 0.05 ** (1 / steps)})
    svi = SVI(model, guide, optimizer, Trace_ELBO())
    for _ in range(steps):
        svi.step(data)

    draws = Predictive(guide, num_samples=100)(data)
    sigma = draws["sigma"].mean(0).squeeze()
    correlation = (draws["factor"] @ draws["factor"].mT).mean(0).squeeze()
    print(f"sigma: {sigma}\ntruth: {SIGMA}")
    print(f"correlations:\n{correlation}\ntruth:\n{CORRELATION}")
    return sigma, correlation


if __name__ == "__main__":
    main()
