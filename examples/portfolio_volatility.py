"""The volatility of eight technology stocks, under four views of their correlations.

The prices are from Yahoo Finance, as Matplotlib ships them in its sample data. Needs Matplotlib and
pandas. Pass a file name, such as ``correlations.png``, to save a picture too.
"""

import sys

import elliptope as el
import numpy as np
import pandas as pd
from matplotlib import cbook

HARDWARE = ["AAPL", "IBM", "XRX", "DELL"]
SOFTWARE = ["MSFT", "ADBE", "AMZN", "GOOGL"]
LEVELS = [0.05, 0.5, 0.95]


def monthly_returns():
    """From October 2016, when all eight have prices, to June 2022."""
    file = cbook.get_sample_data("Stocks.csv", asfileobj=False)
    prices = pd.read_csv(file, comment="#", index_col=0, parse_dates=True)
    return prices.loc[prices.index.day == 1, HARDWARE + SOFTWARE].dropna().pct_change().dropna()


def stressed(estimate, sector, correlation):
    """The nearest valid matrix in which a sector's stocks all have this correlation."""
    members = estimate.index.isin(sector)
    fixed = np.outer(members, members) & ~np.eye(len(estimate), dtype=bool)
    return el.nearest_correlation(estimate.mask(fixed, correlation), fixed=fixed)


def without(estimate, stock, others):
    """The estimate, with the correlations of one stock with some others unknown."""
    known = estimate.copy()
    known.loc[stock, others] = known.loc[others, stock] = np.nan
    return known


def main(draws=100_000, seed=7, picture=None):
    """Print the yearly volatility of equal weights under each view, and return the table."""
    returns = monthly_returns()
    estimate = returns.corr()
    # A weight times its stock's yearly volatility, so that the portfolio's variance is wᵀRw.
    exposures = returns.std() * np.sqrt(12) / len(estimate)

    def of_matrix(matrix):
        return [np.nan, np.sqrt(exposures @ matrix @ exposures), np.nan]

    def of_law(law):
        return np.quantile(np.sqrt(law.sample_quadratic_form(exposures, draws, rng=seed)), LEVELS)

    plausible = el.WishartCorrelation(len(returns) - 1, estimate)
    partly_known = el.ConditionalLKJ(without(estimate, "DELL", SOFTWARE))
    views = {
        "as estimated": of_matrix(estimate),
        "around the estimate": of_law(plausible),
        "hardware at 0.95": of_matrix(stressed(estimate, HARDWARE, 0.95)),
        "Dell and software unknown": of_law(partly_known),
    }
    table = pd.DataFrame(views, ["5%", "median", "95%"]).T
    print(f"Yearly volatility, from {len(returns)} monthly returns")
    print(table.to_string(float_format="{:.1%}".format, na_rep="-"))

    if picture:
        el.plot(partly_known, el.plot(plausible)).figure.savefig(picture)
    return table


if __name__ == "__main__":
    main(picture=sys.argv[1] if len(sys.argv) > 1 else None)
