"""The volatility of a 50-asset portfolio whose correlations are unknown, over 10⁷ matrices.

The matrices would fill 200 GB. They are streamed instead, once in a loop and once on Dask, with
the same result. Needs Dask.

LKJ is centred on no correlation, so this models uncertainty about correlations and not a crisis,
in which they all rise together.
"""

import elliptope as el
import numpy as np

ASSETS = 50
PRIOR = el.LKJCholesky(ASSETS, concentration=1.0)
# Equal weights, times yearly volatilities from 10% to 40%.
EXPOSURES = np.linspace(0.10, 0.40, ASSETS) / ASSETS
LEVELS = [0.01, 0.5, 0.95, 0.99, 0.9999]

# No volatility exceeds that of perfect correlation, so fixed bins hold them all. Counts add up
# exactly in any order, and take the same memory for any number of draws.
BINS = {"bins": 25_000, "range": (0.0, EXPOSURES.sum())}


def streamed_counts(draws, seed, chunk):
    counts = 0
    for start in range(0, draws, chunk):
        size = min(chunk, draws - start)
        variances = PRIOR.sample_quadratic_form(EXPOSURES, size, rng=seed, start=start)
        counts += np.histogram(np.sqrt(variances), **BINS)[0]
    return counts


def dask_counts(draws, seed):
    """Runs on Dask's threads, or on a cluster if there is a `distributed.Client`."""
    variances = el.dask.sample_quadratic_form(PRIOR, EXPOSURES, draws, rng=seed)
    return np.histogram(np.sqrt(variances), **BINS)[0].compute()


def quantiles(counts):
    """The upper edge of the bin that each of the `LEVELS` falls in."""
    upper_edges = np.histogram_bin_edges([], **BINS)[1:]
    return upper_edges[np.searchsorted(counts.cumsum() / counts.sum(), LEVELS)]


def main(draws=10_000_000, seed=7, chunk=100_000):
    """Print the quantiles of volatility, and return them: streamed, and from Dask."""
    streamed = quantiles(streamed_counts(draws, seed, chunk))
    on_dask = quantiles(dask_counts(draws, seed))

    print(f"Yearly volatility over {draws:,} correlation matrices")
    print(f"{'quantile':>8} {'streamed':>9} {'Dask':>7}")
    for level, first, second in zip(LEVELS, streamed, on_dask, strict=True):
        print(f"{level:>8} {first:>9.3%} {second:>7.3%}")

    independent, perfect = np.linalg.norm(EXPOSURES), EXPOSURES.sum()
    for correlation in 0.0, 0.5:
        variance = (1 - correlation) * independent**2 + correlation * perfect**2
        print(f"With every correlation at {correlation}: {np.sqrt(variance):.3%}")
    return streamed, on_dask


if __name__ == "__main__":
    main()
