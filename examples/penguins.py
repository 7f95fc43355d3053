"""The covariance of six measurements of penguins, from a table with gaps and three species.

The data's credit is at the top of data/penguins.csv. Needs pandas, ArviZ, and the extras
`posterior` and `plot`.
"""

from itertools import combinations
from pathlib import Path

import arviz as az
import elliptope as el
import numpy as np
import pandas as pd
import xarray as xr


def for_arviz(fit):
    """ArviZ reads a fit as it is from version 1.0, which needs Python 3.12."""
    return az.from_datatree(fit) if az.__version__.startswith("0.") else fit


def distinct_correlations(fit):
    """The draws of each pair, once."""
    corr = fit.posterior["corr"]
    pairs = combinations(corr["variate"].values, 2)
    return xr.Dataset(
        {f"{a}, {b}": corr.sel(variate=a, other_variate=b, drop=True) for a, b in pairs}
    )


def predictive(fit, species, rng):
    """A new penguin under each draw, so that the doubt about its mean and Σ is carried along."""
    loc, cov = fit.posterior["loc"].sel(group=species), fit.posterior["cov"]
    drawn = el.MultivariateNormal(loc.values, covariance_matrix=cov.values).sample(rng=rng)
    return pd.DataFrame(drawn.reshape(-1, drawn.shape[-1]), columns=loc["variate"].values)


def main(picture="penguins.png", seed=1):
    """Print the summaries and save the picture. Return the table, the fit and new penguins."""
    rng = np.random.default_rng(seed)
    table = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv", comment="#")
    print(f"{len(table)} penguins, {table.isna().any(axis=1).sum()} of them with gaps\n")

    fit = el.fit_covariance(table, groups="species", log_likelihood=True, rng=rng)
    print(az.summary(distinct_correlations(fit), kind="stats", round_to=2), "\n")
    el.plot(fit).figure.savefig(picture, dpi=90)

    heavy = el.fit_covariance(table, groups="species", df="learn", log_likelihood=True, rng=rng)
    fits = {"normal rows": fit, "Student-t rows": heavy}
    print(az.compare({name: az.loo(for_arviz(it), pointwise=True) for name, it in fits.items()}))

    gentoos = predictive(fit, "Gentoo", rng)
    print("\nThe next Gentoo penguin", gentoos.quantile([0.05, 0.5, 0.95]).round(1), sep="\n")
    return table, fit, gentoos


if __name__ == "__main__":
    main()
