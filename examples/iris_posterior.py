"""The posterior of a covariance matrix: its mode by SciPy, and draws by nutpie's NUTS.

The data are four measurements, in centimetres, of 50 flowers of Iris setosa. Edgar Anderson took
them, R. A. Fisher published them in "The use of multiple measurements in taxonomic problems"
(1936), and scikit-learn ships them. The model is

    flower ~ Normal(μ, Σ),        Σ = L Lᵀ,        L ~ LKJCholeskyCov,        μ flat

Needs SciPy, scikit-learn and nutpie.
"""

import elliptope as el
import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc
from scipy import linalg, optimize
from sklearn.datasets import load_iris


def log_posterior(prior, data, jacobian):
    """The function from an unconstrained x to its log-density and gradient."""
    bijector, centred = prior.bijector, data - data.mean(axis=0)
    # Integrating μ out costs one degree of freedom.
    freedom, identity = len(data) - 1, np.eye(prior.dim)

    # A sampler's first steps may go far enough to overflow, and it rejects those.
    @np.errstate(over="ignore", invalid="ignore")
    def evaluate(x):
        factor = bijector.forward(x)
        inverse = linalg.solve_triangular(factor, identity, lower=True)
        white = inverse @ centred.T
        log_likelihood = -freedom * np.log(np.diag(factor)).sum() - (white**2).sum() / 2
        by_factor = inverse.T @ (white @ white.T - freedom * identity)
        log_prior, by_x = prior.unconstrained_log_prob_and_grad(x, jacobian=jacobian)
        return log_prior + log_likelihood, by_x + bijector.vjp(x, by_factor)

    return evaluate


def maximize(log_density, size):
    result = optimize.minimize(
        lambda x: tuple(-part for part in log_density(x)),
        np.zeros(size),
        jac=True,
        method="L-BFGS-B",
    )
    if not result.success:
        raise RuntimeError(result.message)
    return result.x


def nuts(log_density, size, draws, seed):
    """Draws of x with shape (chains, draws, size), and how many transitions diverged."""
    model = from_pyfunc(
        size,
        make_logp_fn=lambda: log_density,
        make_expand_fn=lambda *seeds: lambda x: {"x": x},
        expanded_dtypes=[np.dtype(np.float64)],
        expanded_shapes=[(size,)],
        expanded_names=["x"],
    )
    # Python callbacks hold the GIL, so more cores would only take turns.
    trace = nutpie.sample(model, draws=draws, chains=2, cores=1, seed=seed, progress_bar=False)
    return trace.posterior["x"].values, int(trace.sample_stats["diverging"].sum())


def main(draws=2000, seed=1):
    """Print a summary, and return Σ at the mode and its draws."""
    iris = load_iris()
    data = iris.data[iris.target == 0]
    names = [name.removesuffix(" (cm)") for name in iris.feature_names]
    # With 90% certainty, each measurement varies by under 2 cm.
    prior = el.LKJCholeskyCov(len(names), 2.0, el.HalfCauchy.from_quantile(2.0, 0.9))
    bijector = prior.bijector

    def covariance(x):
        factor = bijector.forward(x)
        return factor @ factor.swapaxes(-1, -2)

    mode = covariance(maximize(log_posterior(prior, data, jacobian=False), bijector.size))
    x, divergences = nuts(log_posterior(prior, data, jacobian=True), bijector.size, draws, seed)
    posterior = covariance(x.reshape(-1, bijector.size))

    sigmas, corrs = zip(*map(el.split_covariance, (np.cov(data.T), mode, posterior)), strict=True)
    rows = {f"sd of {name}": [s[..., i] for s in sigmas] for i, name in enumerate(names)}
    for i, j in zip(*np.triu_indices(len(names), 1), strict=True):
        rows[f"{names[i]} with {names[j]}"] = [r[..., i, j] for r in corrs]
    print(f"{len(posterior):,} draws, {divergences} divergent\n")
    print(f"{'':32}{'data':>7}{'mode':>7}{'median':>8}   90% interval")
    for name, (observed, at_mode, drawn) in rows.items():
        low, median, high = np.quantile(drawn, [0.05, 0.5, 0.95])
        print(f"{name:32}{observed:7.3f}{at_mode:7.3f}{median:8.3f}  {low:6.3f} {high:6.3f}")
    return mode, posterior


if __name__ == "__main__":
    main()
