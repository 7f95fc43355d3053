"""A prior predictive check for a varying-slopes model. Needs SciPy and Matplotlib.

People are kept short of sleep, and each day their reaction time is measured in milliseconds:

    time = (300 + a) + (10 + b) · day + noise,        (a, b) ~ Normal(0, Σ) for each person

What does a prior on Σ say about those times, before any are seen? This compares a habitual vague
prior with one made from beliefs. Run it with the path of a picture to write.
"""

import sys

import elliptope as el
import numpy as np
from matplotlib.figure import Figure

DAYS = np.arange(10)
TYPICAL_INTERCEPT_AND_SLOPE = np.array([300.0, 10.0])
NOISE = 20.0
PLAUSIBLE = (100.0, 700.0)


def priors():
    # With 90% certainty: people differ by under 100 ms at the start and by under 15 ms a day,
    # and the correlation of the two is within ±0.6.
    scale_prior = el.HalfCauchy.from_quantile([100.0, 15.0], 0.9)
    eta = el.LKJ.from_interval(2, 0.6, 0.9).concentration
    return {
        "vague": el.LKJCholeskyCov(2, 1.0, el.HalfCauchy(25.0)),
        "from beliefs": el.LKJCholeskyCov(2, eta, scale_prior),
    }


def simulate(prior, people, rng):
    """Times of shape (people, days). Each person comes from a draw of Σ of their own."""
    factors = prior.sample(people, rng=rng)
    effects = (factors @ rng.normal(size=(people, 2, 1)))[..., 0]
    intercept, slope = (TYPICAL_INTERCEPT_AND_SLOPE + effects).T
    return intercept[:, None] + slope[:, None] * DAYS + rng.normal(0, NOISE, (people, len(DAYS)))


def main(path="prior_predictive.png", people=100_000, seed=1):
    """Save the figure, and return each prior's share of people with an implausible time."""
    rng, shares = np.random.default_rng(seed), {}
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    left, *panels = figure.subplots(1, 3)
    for i, (name, prior) in enumerate(priors().items()):
        times = simulate(prior, people, rng)
        shares[name] = ((times < PLAUSIBLE[0]) | (times > PLAUSIBLE[1])).any(axis=1).mean()
        print(f"{name}: {shares[name]:.0%} of people have an implausible time")

        el.plot(prior, left).set_title("intercept with slope")
        panels[i].axhspan(*PLAUSIBLE, color="0.92")
        panels[i].plot(DAYS, times[:150].T, color=f"C{i}", alpha=0.4, linewidth=0.7)
        panels[i].set(
            title=f"{name}: {shares[name]:.0%} implausible",
            xlabel="day",
            ylabel="reaction time (ms)",
            xlim=DAYS[[0, -1]],
            ylim=(-400, 1200),
        )
    figure.savefig(path, dpi=90)
    return shares


if __name__ == "__main__":
    main(*sys.argv[1:2])
