"""Checks of a posterior's draws that know nothing of the sampler's coordinates.

The tests run a few cases. `python posterior_checks.py` runs them all, which takes some minutes.
"""

import itertools
import warnings

import elliptope as el
import numpy as np
from scipy import stats


def equicorrelated(rows, dim, rho=0.5, units=1.0):
    """Normal rows with one correlation, whose standard deviations span a ratio of `units`."""
    factor = np.linalg.cholesky(np.where(np.eye(dim), 1.0, rho))
    normals = np.random.default_rng([rows, dim]).normal(size=(rows, dim))
    return normals @ factor.T * np.geomspace(units**-0.5, units**0.5, dim)


def quantities(sigma, corr):
    """Each σ and each correlation, along the last axis."""
    sigma, corr = np.asarray(sigma), np.asarray(corr)
    return np.concatenate([sigma, corr[..., *np.tril_indices(corr.shape[-1], -1)]], axis=-1)


def as_dataset(chains):
    """Shape (chains, draws, quantities), as the variable x of what every ArviZ reads."""
    import xarray

    return xarray.Dataset({"x": (("chain", "draw", "quantity"), chains)})


def log_likelihood(cov, data, loc):
    centred = data - (data.mean(axis=0) if loc is None else loc)
    squares = (
        centred.T * np.linalg.solve(cov, np.broadcast_to(centred.T, (*cov.shape[:-1], len(data))))
    ).sum(axis=(-1, -2))
    return -((len(data) - (loc is None)) * np.linalg.slogdet(cov)[1] + squares) / 2


def calibration(prior, rows, loc, replications, seed=0):
    """Simulation-based calibration (Talts and others, 2018): a p-value for each quantity.

    If Σ comes from the prior and the data from Σ, the rank of Σ among the posterior's draws is
    uniform. The last two quantities are ln det Σ and the log-likelihood, which notices a posterior
    that ignores its data.
    """
    rng, ranks, kept = np.random.default_rng(seed), [], 19

    def summaries(cov, data):
        extra = np.stack([np.linalg.slogdet(cov)[1], log_likelihood(cov, data, loc)], axis=-1)
        return np.concatenate([quantities(*el.split_covariance(cov)), extra], axis=-1)

    for factor in prior.sample_cholesky(replications, rng=rng):
        data = rng.normal(size=(rows, prior.dim)) @ factor.T + (3.0 if loc is None else loc)
        with warnings.catch_warnings():
            # So short a chain has a noisy R-hat.
            warnings.simplefilter("ignore", RuntimeWarning)
            draws = el.CovariancePosterior(prior, data, loc=loc).sample(5 * kept, chains=1, rng=rng)
        drawn = summaries(draws.posterior["cov"].values[0, ::5], data)
        ranks.append((drawn < summaries(factor @ factor.T, data)).sum(axis=0))
    counts = [np.bincount(rank // 4, minlength=(kept + 1) // 4) for rank in np.transpose(ranks)]
    return stats.chisquare(counts, axis=1).pvalue


def convergence(dim, rows, rho, units, seed=1):
    """A default run's divergences, and by ArviZ its largest R-hat and least effective draws."""
    prior = el.LKJCov(dim, 1.0, el.HalfCauchy(1.0))
    draws = el.CovariancePosterior(prior, equicorrelated(rows, dim, rho, units)).sample(rng=seed)
    import arviz

    drawn = as_dataset(quantities(draws.posterior["sigma"], draws.posterior["corr"]))
    diverged = int(draws.sample_stats["diverging"].sum())
    return diverged, float(arviz.rhat(drawn).x.max()), float(arviz.ess(drawn).x.min())


def main():
    for dim in (2, 3, 5, 10, 20, 50):
        sizes = sorted({2, max(dim // 2, 2), dim + 1, 2 * dim, 5 * dim + 20, 10**6})
        data = [(0.0, 1.0), (0.999, 1e8)] + [(0.999, 1.0), (0.0, 1e8)] * (dim < 50)
        for rows, (rho, units) in itertools.product(sizes, data):
            result = "{} divergent, R-hat {:.4f}, {:.0f} effective draws"
            case = f"d = {dim}, n = {rows}, rho = {rho}, units {units:g}:"
            print(case, result.format(*convergence(dim, rows, rho, units)), flush=True)
    cases = [
        (el.LKJCov(2, 1.0, el.HalfCauchy(1.0)), 1, 0.0),
        (el.LKJCov(3, 0.5, el.HalfNormal([0.01, 1.0, 100.0])), 5, None),
        (el.LKJCov(4, 3.0, el.LogNormal(0.0, 0.3)), 50, 1.0),
        (el.LKJCov(5, 2.0, el.Exponential(2.0)), 3, None),
        (el.LKJCov(8, 1.0, el.HalfStudentT(4.0, 1.0)), 6, None),
    ]
    for case in cases:
        p_values = calibration(*case, replications=1000)
        print(*case, f"least of {len(p_values)} p-values: {p_values.min():.4f}", flush=True)


if __name__ == "__main__":
    main()
