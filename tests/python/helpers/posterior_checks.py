"""Checks of a posterior's draws that know nothing of the sampler."""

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


def quiet_fit(data, *arguments, **options):
    """A fit, and the messages of its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = el.fit_covariance(data, *arguments, **options)
    return fit, [str(it.message) for it in caught]


def true_matrix(kind, dim, rng):
    """A correlation matrix, or for a total beside its parts a covariance."""
    steps = abs(np.subtract.outer(range(dim), range(dim)))
    if kind == "one factor":
        loadings = rng.uniform(0.3, 0.95, dim) * rng.choice([-1, 1], dim)
        return np.where(steps, np.outer(loadings, loadings), 1)
    if kind == "blocks":
        blocks = np.arange(dim) * 4 // dim
        return np.where(steps, np.where(blocks[:, None] == blocks, 0.7, 0.1), 1)
    if kind == "a total":
        root = np.eye(dim)
        root[-1, :5], root[-1, -1] = 1, 0.01 * np.sqrt(5)
        return root @ root.T
    return {"independent": 0.0, "autoregressive": 0.8}[kind] ** steps


def from_the_prior(prior, dim, rng):
    """The shrinking prior is flat in its scales, so a fit is calibrated whatever they are."""
    if prior != "shrink":
        return prior.sample(rng=rng)
    if dim <= 4:
        return el.InverseWishart(dim + 1, np.eye(dim)).sample(rng=rng)
    kappa, a = 2 + dim * rng.lognormal(0, 3), rng.normal(0, rng.lognormal(), dim)
    return el.InverseWishart(kappa + dim - 1, kappa * (np.outer(a, a) + np.eye(dim))).sample(
        rng=rng
    )


def simulate(cov, rows, rng, df=None, gaps=0.0):
    """Rows of mean 0. Gaps are in the rows whose first cell is large, so not by pure chance."""
    data = el.MultivariateStudentT(df or np.inf, np.zeros(len(cov)), covariance_matrix=cov)
    data = data.sample(rows, rng=rng)
    is_large = data[:, :1] > np.median(data[:, 0])
    data[:, 1:][is_large & (rng.random((rows, len(cov) - 1)) < 2 * gaps)] = np.nan
    return data


def calibration(prior, dim, rows, replications, *, gaps=0.0, fitted=None, **options):
    """Simulation-based calibration (Talts and others, 2018): a p-value for each quantity.

    If Σ comes from the prior and the data from Σ, the rank of Σ among the posterior's draws is
    uniform. Besides σ and R it ranks ln det Σ, the means, a learnt df, and the log-likelihood,
    which notices a posterior that ignores its data. The options ``fitted`` replace the true ones.
    """
    rng, ranks, kept, thinning = np.random.default_rng(0), [], 19, 10
    is_learnt = options.get("df") == "learn"

    def summaries(cov, loc, df, data):
        whole = data[~np.isnan(data).any(axis=1)]
        extra = np.stack([np.linalg.slogdet(cov)[1], log_likelihood(cov, whole, 0)], axis=-1)
        return np.concatenate([quantities(*el.split_covariance(cov)), extra, loc, df], axis=-1)

    for _ in range(replications):
        cov, df = from_the_prior(prior, dim, rng), options.get("df")
        df = 2 + rng.gamma(2, 10) if is_learnt else df
        data = simulate(cov, rows, rng, df, gaps)
        posterior = el.CovariancePosterior(prior, data, **options | (fitted or {}))
        # The core's own fields, since labelling them would take most of the time.
        wanted = (kept * thinning, 1, False, False)
        fit = posterior._core.sample(wanted, rng.bytes(32), [""] * dim, el._core.Progress())
        covs, locs, dfs = (fit[name][0, ::thinning] for name in ("cov", "loc", "df"))
        locs = locs[:, : 0 if "loc" in options else None]
        truth = summaries(cov, np.zeros(locs.shape[1]), [df] * is_learnt, data)
        ranks.append((summaries(covs.reshape(kept, dim, dim), locs, dfs, data) < truth).sum(axis=0))
    counts = [np.bincount(rank // 4, minlength=(kept + 1) // 4) for rank in np.transpose(ranks)]
    return stats.chisquare(counts, axis=1).pvalue


def convergence(dim, rows, rho, units, seed=1):
    """A default run's divergences, and by ArviZ its largest R-hat and least effective draws."""
    prior = el.LKJCov(dim, 1.0, el.HalfCauchy(1.0))
    draws, _ = quiet_fit(equicorrelated(rows, dim, rho, units), prior, rng=seed)
    import arviz

    drawn = as_dataset(quantities(draws.posterior["sigma"], draws.posterior["corr"]))
    diverged = int(draws.sample_stats["diverging"].sum())
    return diverged, float(arviz.rhat(drawn).x.max()), float(arviz.ess(drawn).x.min())
