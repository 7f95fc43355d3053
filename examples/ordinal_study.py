"""A simulation study: does the usual interval for a correlation hold on skewed five-point items?

Each replication has a population matrix of its own, which holds the Pearson correlations of the
items themselves, and not those of some normals behind them.
"""

import elliptope as el
import numpy as np

#: The chances of the five answers to each item.
ITEMS = [
    [0.10, 0.20, 0.40, 0.20, 0.10],
    [0.20, 0.20, 0.20, 0.20, 0.20],
    [0.05, 0.10, 0.20, 0.35, 0.30],
    [0.60, 0.20, 0.10, 0.06, 0.04],
    [0.70, 0.15, 0.08, 0.04, 0.03],
]


def simulate(populations, people, rng):
    """The answers, by person, population and item."""
    items = [el.Categorical(chances) for chances in ITEMS]
    return el.Copula(items, pearson=populations).sample(people, rng=rng)


def main(replications=10_000, people=200, seed=7, simulate=simulate):
    """Print the bias and the coverage of two pairs of items, and return those of all pairs."""
    rng = np.random.default_rng(seed)
    populations = el.ConditionalLKJ(len(ITEMS), lower=0.2, upper=0.4).sample(replications, rng=rng)
    answers = simulate(populations, people, rng).swapaxes(0, 1)

    centred = answers - answers.mean(axis=1, keepdims=True)
    _, estimates = el.split_covariance(centred.swapaxes(1, 2) @ centred)
    below = np.tril_indices(len(ITEMS), -1)
    estimate, truth = estimates[:, *below], populations[:, *below]
    is_covered = abs(np.arctanh(estimate) - np.arctanh(truth)) < 1.96 / np.sqrt(people - 3)

    bias, coverage = (estimate - truth).mean(axis=0), is_covered.mean(axis=0)
    print(f"{'Fisher’s 95% interval':24}{'bias':>7}{'coverage':>10}")
    for name, pair in (("two symmetric items", 0), ("two skewed items", -1)):
        print(f"{name:24}{bias[pair]:7.3f}{coverage[pair]:10.1%}")
    return bias, coverage


if __name__ == "__main__":
    main()
