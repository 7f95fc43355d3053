"""Fits of a covariance, timed by the least effective sample size among every σ and correlation."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from itertools import product

import elliptope as el
import numpy as np
from jobs import Job, Jobs, within
from sides import THREADS

#: Each side runs one chain on each thread, and its warm-up is timed too.
DRAWS = 1000
KINDS = ("complete", "10% missing", "learnt df")


def _table(dim, kind):
    """5d rows, and at least 50, whose correlations are 0.5 to the power |i − j|."""
    rng, cov = np.random.default_rng(dim), 0.5 ** abs(np.subtract.outer(range(dim), range(dim)))
    law = el.MultivariateStudentT(
        6 if kind == "learnt df" else np.inf, np.zeros(dim), covariance_matrix=cov
    )
    rows = law.sample(max(5 * dim, 50), rng=rng)
    return np.where((kind == "10% missing") & (rng.random(rows.shape) < 0.1), np.nan, rows)


def _elliptope(dim, kind, prior):
    if prior == "lkj":
        prior = el.LKJCov(dim, 2.0, el.HalfCauchy(1.0))
    options = {"df": "learn" if kind == "learnt df" else None, "draws": DRAWS, "chains": THREADS}
    data = _table(dim, kind)
    return lambda: el.fit_covariance(data, prior, loc=0, rng=1, **options).posterior["cov"].values


def _numpyro(dim, kind):
    """The same model, compiled beforehand. Complete normal rows enter by their scatter matrix."""
    jax, numpyro, dist = map(import_module, ("jax", "numpyro", "numpyro.distributions"))
    jax.config.update("jax_enable_x64", True)
    data, jnp = _table(dim, kind), jax.numpy
    gaps = np.nonzero(np.isnan(data))

    def model():
        sigma = numpyro.sample("sigma", dist.HalfCauchy(np.ones(dim)))
        factor = sigma[:, None] * numpyro.sample("corr", dist.LKJCholesky(dim, 2.0))
        numpyro.deterministic("factor", factor)
        if kind == "learnt df":
            df = 2 + numpyro.sample("excess", dist.Gamma(2.0, 0.1))
            law = dist.MultivariateStudentT(df, np.zeros(dim), factor * jnp.sqrt(1 - 2 / df))
            return numpyro.sample("rows", law, obs=data)
        root = np.linalg.qr(np.nan_to_num(data), mode="r")
        if kind == "10% missing":
            missing = numpyro.sample("gaps", dist.Normal().expand(gaps[0].shape).mask(False))
            root = jnp.asarray(data).at[gaps].set(missing)
        squares = jax.scipy.linalg.solve_triangular(factor, root.T, lower=True) ** 2
        return numpyro.factor(
            "rows", -len(data) * jnp.log(jnp.diag(factor)).sum() - squares.sum() / 2
        )

    def chain(key):
        start = numpyro.infer.init_to_feasible
        nuts = numpyro.infer.NUTS(model, init_strategy=start)
        mcmc = numpyro.infer.MCMC(nuts, num_warmup=500, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        factors = mcmc.get_samples()["factor"]
        return factors @ factors.mT

    keys = list(jax.random.split(jax.random.key(1), THREADS))
    compiled = jax.jit(chain).lower(keys[0]).compile()

    def run():
        with ThreadPoolExecutor(THREADS) as pool:
            return np.array(list(pool.map(lambda key: np.asarray(compiled(key)), keys)))

    return run


def _least_effective_draws(covariances):
    sigma, corr = el.split_covariance(covariances)
    drawn = np.concatenate([sigma, corr[..., *np.tril_indices(corr.shape[-1], -1)]], axis=-1)
    return import_module("numpyro.diagnostics").effective_sample_size(drawn).min()


def _mistake(tolerance, ours, theirs):
    return within(tolerance)(ours.mean(axis=(0, 1)), theirs.mean(axis=(0, 1)))


def fits(sizes) -> Jobs:
    job, is_full = partial(Job, worth=_least_effective_draws), sizes.largest_dim > 512
    for dim, kind in product((4, 20, 50) if is_full else (4,), KINDS):
        lkj = partial(_elliptope, dim, kind, "lkj")
        sides = {"elliptope": lkj, "numpyro": partial(_numpyro, dim, kind)}
        yield "Fits under LKJ", job(f"d = {dim}, {kind}", sides, partial(_mistake, 0.1))
    others = [("shrink", dim, kind) for dim, kind in product((50, 100), KINDS)]
    others += [("vague", dim, "complete") for dim in (20, 50, 100)]
    for prior, dim, kind in others if is_full else ():
        ours, lkj = (partial(_elliptope, dim, kind, it) for it in (prior, "lkj"))
        # Another prior has another answer, so the check is loose.
        each = job(
            f"d = {dim}, {kind}", {"elliptope": ours, "own-lkj": lkj}, partial(_mistake, 0.5)
        )
        yield f"Fits under the {prior} prior, beside our LKJ fit", each
