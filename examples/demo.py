"""Do each of the library's jobs once, and compare the draws with theory.

It needs only NumPy. With the extra `posterior` it also fits a covariance to data.
"""

import time

import elliptope as el
import numpy as np

# Each job returns rows of a name, one number for each draw, and the exact mean of those numbers.


def covariance_prior(draws, rng):
    """A covariance prior: LKJ correlations and exponential standard deviations."""
    scale_prior = el.Exponential(0.5)
    prior = el.LKJCov(4, 2.0, scale_prior)
    cov = prior.sample(draws, rng=rng)
    sigma, corr = el.split_covariance(cov)
    return [
        ("variance of R[3, 2]", corr[:, 3, 2] ** 2, el.LKJ(4, 2.0).variance[3, 2]),
        ("P(sigma[0] > 5)", sigma[:, 0] > 5, scale_prior.sf(5.0)),
        ("entropy", -prior.log_prob(cov), prior.entropy()),
    ]


def around_an_estimate(draws, rng):
    """A portfolio's variance, under covariances around a repaired estimate."""
    invalid = [[1, 0.9, 0.7], [0.9, 1, -0.4], [0.7, -0.4, 1]]
    estimate = el.nearest_correlation(invalid, min_eigenvalue=0.05)
    weights = np.array([0.5, 0.3, 0.2])
    variances = el.Wishart(60, estimate / 60).sample_quadratic_form(weights, draws, rng=rng)
    return [("mean variance", variances, weights @ estimate @ weights)]


def unknown_entry(draws, rng):
    """The correlation of A and C, if A and B have 0.8 and B and C have 0.5."""
    known = [[1, 0.8, np.nan], [0.8, 1, 0.5], [np.nan, 0.5, 1]]
    unknown = el.ConditionalLKJ(known).sample(draws, rng=rng)[:, 0, 2]
    centre, half_width = 0.8 * 0.5, np.sqrt((1 - 0.8**2) * (1 - 0.5**2))
    return [
        ("mean correlation", unknown, centre),
        ("P(correlation < 0)", unknown < 0, (half_width - centre) / (2 * half_width)),
    ]


def simulated_data(draws, rng):
    """Simulated pairs (x, y), each under a covariance of its own."""
    prior = el.InverseWishart(10, [[7.0, 4.2], [4.2, 7.0]])
    _, data = prior.sample_data(rows=1, sample_shape=draws, rng=rng)
    x, y = data[:, 0].T
    return [("covariance of x and y", x * y, prior.mean[0, 1])]


def within_ranges(draws, rng):
    """Two correlations that are known only to be positive, with a third of 0 between them."""
    known = [[1, 0, np.nan], [0, 1, np.nan], [np.nan, np.nan, 1]]
    drawn = el.ConditionalLKJ(known, lower=0).sample(draws, rng=rng)[:, 2, 0]
    return [("mean, on a quarter disc", drawn, 4 / (3 * np.pi))]


def any_marginals(draws, rng):
    """An exponential loss and a fair coin, with a Pearson correlation of 0.5."""
    marginals = [el.Exponential(1.0), el.Categorical([0.5, 0.5])]
    loss, coin = el.Copula(marginals, pearson=[[1, 0.5], [0.5, 1]]).sample(draws, rng=rng).T
    return [
        ("correlation", (loss - 1) * (2 * coin - 1), 0.5),
        ("P(loss > 3)", loss > 3, np.exp(-3)),
    ]


def choices(draws, rng):
    """A choice among three, and its relaxation at temperature 0.5."""
    probs = [0.2, 0.3, 0.5]
    one_hot = el.OneHotCategorical(probs).sample(draws, rng=rng)
    relaxed = el.RelaxedOneHotCategorical(0.5, probs).sample(draws, rng=rng)
    return [
        ("P(the last is chosen)", one_hot[:, 2], probs[2]),
        ("P(the first is largest)", relaxed.argmax(-1) == 0, probs[0]),
    ]


def main(draws=1_000_000, seed=7):
    """Print the comparison, and return its rows: name, estimate, standard error, exact value."""
    print(f"{draws:,} draws for each job, on {el.get_num_threads()} threads\n")
    print(f"{'':28}{'draws':>10}{'std error':>11}{'theory':>10}")
    rng, rows = np.random.default_rng(seed), []
    matrices = covariance_prior, around_an_estimate, unknown_entry, within_ranges
    for job in (*matrices, simulated_data, any_marginals, choices):
        started = time.perf_counter()
        quantities = job(draws, rng)
        print(f"\n{job.__doc__} ({(time.perf_counter() - started) * 1e3:.0f} ms)")
        for name, numbers, exact in quantities:
            estimate, error = numbers.mean(), numbers.std() / np.sqrt(draws)
            print(f"    {name:24}{estimate:10.4f}{error:11.4f}{exact:10.4f}")
            rows.append((name, estimate, error, exact))
    return rows


def fit(rows=500, seed=7):
    """Learn a covariance back from data that were simulated under it."""
    print(f"\nA covariance learnt from {rows} simulated rows, a tenth of whose cells are missing.")
    prior = el.LKJCov(3, 2.0, el.HalfNormal(1.0))
    rng = np.random.default_rng(seed)
    factor, data = prior.sample_data(rows, rng=rng)
    with_gaps = np.where(rng.random(data.shape) < 0.1, np.nan, data)
    try:
        posterior = el.fit_covariance(with_gaps, rng=rng, progress=False).posterior
    except ImportError as error:
        print(f"    Skipped: {error}")
        return
    sigma, corr = el.split_covariance(factor @ factor.T)
    print(f"{'':28}{'posterior':>10}{'std dev':>11}{'truth':>10}{'data':>10}")
    for name, drawn, truth, observed in [
        ("sigma[0]", posterior["sigma"].values[..., 0], sigma[0], data[:, 0].std()),
        ("R[1, 0]", posterior["corr"].values[..., 1, 0], corr[1, 0], np.corrcoef(data.T)[1, 0]),
    ]:
        print(f"    {name:24}{drawn.mean():10.4f}{drawn.std():11.4f}{truth:10.4f}{observed:10.4f}")


if __name__ == "__main__":
    main()
    fit()
