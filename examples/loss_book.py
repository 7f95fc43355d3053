"""Value at risk and expected shortfall of a book of skewed losses, whose correlations are in doubt.

An expert gives a range for each rank correlation. Each matrix drawn from those ranges gets its own
simulated years, so the spread of the results shows what the ranges leave open. Needs SciPy.
"""

import elliptope as el
import numpy as np
from scipy import stats

#: The yearly loss of each line, in millions. The figures are invented.
LOSSES = {
    "fire": stats.lognorm(0.8, scale=10),
    "motor": stats.gamma(2.5, scale=6),
    "credit": stats.beta(2, 5, scale=60),
    "storm": stats.weibull_min(0.8, scale=8),
}
#: The least and the most that each rank correlation may be. NaN is no bound.
nan = np.nan
LOWER = [[1, nan, nan, nan], [0.1, 1, nan, nan], [0, 0, 1, nan], [0.3, 0.2, 0, 1]]
UPPER = [[1, nan, nan, nan], [0.4, 1, nan, nan], [0.5, 0.5, 1, nan], [0.6, 0.5, 0.3, 1]]


def simulate(matrices, years, rng):
    """The total loss of each year, under each matrix."""
    book = el.Copula(LOSSES, spearman=matrices)
    return np.concatenate([chunk.sum(axis=-1) for chunk in book.iter_samples(years, rng=rng)])


def main(matrices=200, years=50_000, level=0.99, seed=7, simulate=simulate):
    """Print the range of both measures over the matrices, and return them for each."""
    rng = np.random.default_rng(seed)
    plausible = el.ConditionalLKJ(len(LOSSES), lower=LOWER, upper=UPPER)
    totals = simulate(plausible.sample(matrices, rng=rng), years, rng)

    value_at_risk = np.quantile(totals, level, axis=0)
    shortfall = totals.mean(axis=0, where=totals > value_at_risk)
    print(f"{f'At {level:.0%}, in millions':22}{'5%':>6}{'median':>8}{'95%':>6}")
    for name, measure in (("value at risk", value_at_risk), ("expected shortfall", shortfall)):
        print("{:22}{:6.0f}{:8.0f}{:6.0f}".format(name, *np.quantile(measure, [0.05, 0.5, 0.95])))
    return value_at_risk, shortfall


if __name__ == "__main__":
    main()
