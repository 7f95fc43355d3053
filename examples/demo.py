"""Draw a million covariance matrices, and compare them with theory. Needs only NumPy."""

import time

import elliptope as el
import numpy as np


def main(draws=1_000_000, seed=7):
    """Print the comparison, and return its rows: name, estimate, standard error, exact value."""
    dim, eta, scale_prior = 4, 2.0, el.HalfCauchy(2.5)
    prior = el.LKJCov(dim, eta, scale_prior)

    started = time.perf_counter()
    cov = prior.sample(draws, rng=seed)
    seconds = time.perf_counter() - started

    sigma, corr = el.split_covariance(cov)
    variance = el.LKJ(dim, eta).variance
    quantities = [
        ("mean of R[1, 0]", corr[:, 1, 0], 0.0),
        ("variance of R[1, 0]", corr[:, 1, 0] ** 2, variance[1, 0]),
        ("variance of R[3, 2]", corr[:, 3, 2] ** 2, variance[3, 2]),
        ("P(sigma[0] < 2.5)", sigma[:, 0] < 2.5, scale_prior.cdf(2.5)),
        ("P(sigma[3] > 100)", sigma[:, 3] > 100, scale_prior.sf(100.0)),
        ("entropy", -prior.log_prob(cov), prior.entropy()),
    ]
    rows = [(name, x.mean(), x.std() / np.sqrt(draws), exact) for name, x, exact in quantities]

    print(prior)
    print(f"{draws:,} draws in {seconds * 1e3:.0f} ms (threads: {el.get_num_threads()})\n")
    print(f"{'':20}{'draws':>10}{'std error':>11}{'theory':>10}")
    for name, estimate, error, exact in rows:
        print(f"{name:20}{estimate:10.4f}{error:11.4f}{exact:10.4f}")
    return rows


if __name__ == "__main__":
    main()
