"""What the tests of the Wishart laws share."""

import elliptope as el
import numpy as np

PAIR = (el.Wishart, el.InverseWishart)


def covariance(dim, seed=0):
    """A well-conditioned matrix with unequal variances and correlations of both signs."""
    rng = np.random.default_rng(seed)
    sigmas, loadings = rng.uniform(0.5, 3, dim), rng.normal(size=(dim, 2 + dim // 2))
    correlations = loadings @ loadings.T / loadings.shape[1] + np.eye(dim)
    return np.outer(sigmas, sigmas) * (correlations + correlations.T) / 2


def parameter(family, dim, seed=0):
    """Such a scale, or its correlation matrix for the class that wants one."""
    scale = covariance(dim, seed)
    return scale if family in PAIR else el.split_covariance(scale)[1]


def just_above(number, dtype):
    return np.nextafter(np.dtype(dtype).type(number), np.dtype(dtype).type(np.inf))
