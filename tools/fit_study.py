"""Measures how well `fit_covariance` does. docs/posterior.md has the results.

    python tools/fit_study.py [coverage] [held_out] [warnings] [calibration] [large]

It needs pandas, scikit-learn and statsmodels, for their data and for Ledoit and Wolf's estimate.
"""

import resource
import sys
import time
from itertools import product
from pathlib import Path

import elliptope as el
import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "python" / "helpers"))
import posterior_checks as checks

KINDS = ("independent", "one factor", "blocks", "autoregressive", "a total")


def coverage(dim=24, replications=40):
    """The share of central 90% intervals that hold the truth, under the default prior."""
    rng = np.random.default_rng(0)
    print("Of σ, of correlations, and of the spreads of: the sum, and random combinations")
    for kind, rows in product(KINDS, (16, 60, 300)):
        hits = []
        for _ in range(replications):
            cov = checks.true_matrix(kind, dim, rng)
            weights = np.vstack([np.ones(dim), rng.normal(size=(20, dim))])
            fit, _ = checks.quiet_fit(checks.simulate(cov, rows, rng), draws=250, rng=rng)
            both = np.concatenate([[cov], fit.posterior["cov"].values.reshape(-1, dim, dim)])
            spreads = ((weights @ both) * weights).sum(-1)
            values = np.hstack([checks.quantities(*el.split_covariance(both)), spreads])
            low, high = np.quantile(values[1:], [0.05, 0.95], axis=0)
            hits.append((low < values[0]) & (values[0] < high))
        shares = np.split(np.mean(hits, axis=0), [dim, -21, -20])
        print(f"{kind:15}{rows:4} rows:", *(f"{it.mean():5.0%}" for it in shares), flush=True)


def real_tables():
    from sklearn import datasets
    from statsmodels.datasets import macrodata

    yield "wine", datasets.load_wine().data
    yield "breast cancer", datasets.load_breast_cancer().data
    yield "diabetes", datasets.load_diabetes(scaled=False).data
    yield "US economy, changes", macrodata.load().data.iloc[:, 2:].diff().dropna().to_numpy()


def held_out(splits=40):
    """The normal log-density of a held-out row, above that under Ledoit and Wolf's estimate.

    Theirs depends on the units, so it is given standardised columns.
    """
    from sklearn.covariance import ledoit_wolf

    rng = np.random.default_rng(0)
    for (name, table), multiple in product(real_tables(), (0.75, 2, 5)):
        rows, gains = round(multiple * table.shape[1]), []
        while len(gains) < splits:
            train, test = np.split(rng.permutation(table), [rows])
            if not np.ptp(train, axis=0).all():
                continue
            train, test = ((it - train.mean(0)) / train.std(0) for it in (train, test))
            fit, _ = checks.quiet_fit(train, draws=250, rng=rng)
            ours, theirs = (
                stats.multivariate_normal(cov=cov).logpdf(test).mean()
                for cov in (fit.posterior["cov"].values.mean((0, 1)), ledoit_wolf(train)[0])
            )
            gains.append(ours - theirs)
        gain, wins = np.median(gains), np.mean(np.greater(gains, 0))
        print(f"{name:20} d = {table.shape[1]}, {rows:3} rows: {gain:+6.2f}, {wins:4.0%} won")


def warnings(replications=100):
    """The share of fits that warn although their model is true."""
    rng = np.random.default_rng(0)
    settings = [{}, {"draws": 500}, {"chains": 1}, {"gaps": 0.1}, {"df": 5}]
    for (dim, rows), name, setting in product([(4, 30), (20, 100)], ("default", "LKJ"), settings):
        prior = el.LKJCov(dim, 2.0, el.HalfNormal(1.0)) if name == "LKJ" else None
        options, count = dict(setting), 0
        gaps = options.pop("gaps", 0)
        for _ in range(runs := replications // (5 if prior and dim > 4 else 1)):
            cov = checks.from_the_prior(prior or "shrink", dim, rng)
            data = checks.simulate(cov, rows, rng, options.get("df"), gaps)
            count += bool(checks.quiet_fit(data, prior, rng=rng, **options)[1])
        print(f"d = {dim:2}, {name:7} {setting!s:15} {count} of {runs}", flush=True)


def calibration(dim=6, replications=1000):
    """Simulation-based calibration: the least p-value times the number of quantities."""
    proper = el.LKJCov(dim, 2.0, el.HalfNormal(1.0)), el.InverseWishart(dim + 2, np.eye(dim))
    for prior, options in product(("shrink", *proper), ({}, {"gaps": 0.15, "df": "learn"})):
        chances = checks.calibration(prior, dim, 30, replications, **options)
        print(f"{prior!r:.14} {options}: {chances.min() * len(chances):.3f}", flush=True)


def large(dim=10):
    """Whole fits of many rows. The memory is the process's peak so far."""
    rng = np.random.default_rng(0)
    cov = checks.true_matrix("autoregressive", dim, rng)
    for rows, (gaps, df) in product((10_000, 100_000), [(0, None), (0.1, None), (0.1, "learn")]):
        data, began = checks.simulate(cov, rows, rng, df and 6, gaps), time.perf_counter()
        el.fit_covariance(data, df=df, rng=rng)
        seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
        print(f"{rows} rows, gaps {gaps}, df {df}: {seconds:.2f} s, {peak.ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    for study in (large, coverage, held_out, warnings, calibration):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
