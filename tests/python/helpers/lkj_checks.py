"""Whether Cholesky factors follow the LKJ law, whoever drew them.

Every threshold is an exact binomial quantile or a proven tail bound, shared among its comparisons
by Bonferroni's rule. So a correct sampler fails a check with a chance below `FALSE_ALARM`, and a
thousand checks with a chance below one in a million, whatever the seed.
"""

import numpy as np
from scipy import special, stats

FALSE_ALARM = 1e-9
#: The probabilities at which distribution functions are compared.
LEVELS = np.array([1e-4, 1e-3, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.999, 0.9999])

_ETAS = {"float64": (0.01, 0.3, 1.0, 2.5, 1e6), "float32": (0.1, 0.75, 1.0, 2.5, 1e4)}
CASES = [
    (dim, eta, dtype)
    for dtype, etas in _ETAS.items()
    for dim, chosen in [
        (2, etas),
        (3, etas),
        (4, etas[::3]),
        (5, etas[1::3]),
        (17, etas[::2]),
        (70, etas[::4]),
        (300, etas[2:3]),
    ]
    for eta in chosen
]


def assert_binomial(what, counts, trials, chances):
    """Each count is a plausible number of successes. `chances` broadcasts to `counts`."""
    tail = FALSE_ALARM / (2 * np.size(counts))
    # Both bounds come from the lower tail, where SciPy resolves such small probabilities.
    low = stats.binom.ppf(tail, trials, chances)
    high = trials - stats.binom.ppf(tail, trials, 1 - np.asarray(chances))
    counts, low, high = np.broadcast_arrays(np.atleast_1d(counts), low, high)
    wrong = np.argwhere(~((low <= counts) & (counts <= high)))
    for at in map(tuple, wrong.tolist()):
        raise AssertionError(
            f"{what}: {len(wrong)} counts are implausible; number {at} is {counts[at]} of "
            f"{trials}, outside {low[at]:.0f} to {high[at]:.0f}"
        )


def _count_below(series, edges):
    """For each row of `series` and each edge, how many of its numbers are at most the edge."""
    return np.stack([np.count_nonzero(series <= edge, axis=-1) for edge in edges], axis=-1)


def _shapes(dim, eta):
    """For rows 1 to d − 1, the shapes of the Beta law of the off-diagonal squared length."""
    k = np.arange(1, dim)
    return k / 2, eta + (dim - 1 - k) / 2


def check_support(factors, eta, dtype):
    assert not np.triu(factors, 1).any(), "an entry above the diagonal is not 0"
    assert (np.einsum("nkk->nk", factors) >= np.finfo(dtype).tiny).all(), "a diagonal is too small"
    lengths = np.einsum("nij,nij->ni", factors, factors)
    assert np.abs(lengths - 1).max() < 32 * np.finfo(dtype).eps, "a row is not of unit length"


def check_correlations(factors, eta, dtype):
    """Every position of R has (r + 1)/2 ~ Beta(a − ½, a − ½), so r² ~ Beta(½, a − ½)."""
    n, dim, _ = factors.shape
    rows, columns = np.tril_indices(dim, -1)
    r = np.ascontiguousarray((factors @ factors.transpose(0, 2, 1))[:, rows, columns].T)
    shape = eta + (dim - 2) / 2
    # Correlations that round to ±1 share the outermost bins, whose edges the dtype resolves.
    limit = 1 - 4096 * np.finfo(dtype).eps.item()
    edges = np.unique(np.minimum(np.sqrt(special.betaincinv(0.5, shape, LEVELS)), limit))
    inside = special.betainc(0.5, shape, edges**2)
    below, above = _count_below(r, -edges), n - _count_below(r, edges)
    assert_binomial("a tail of r", np.stack([below, above]), n, (1 - inside) / 2)
    assert_binomial("|r|", n - below - above, n, inside)
    # The first column of R is that of L, whose rows are independent, so it can be pooled.
    pooled = (n - below - above)[columns == 0].sum(axis=0)
    assert_binomial("|r| in the first column", pooled, n * (dim - 1), inside)


def check_row_lengths(factors, eta, dtype):
    """The squared length y of a row's off-diagonal part has its Beta law, in both tails."""
    n, dim, _ = factors.shape
    off = np.tril(factors, -1)[:, 1:]
    # y and 1 − y each keep their digits when small, so their ratio is compared.
    y = np.ascontiguousarray(np.einsum("nij,nij->in", off, off))
    rest = np.ascontiguousarray(np.einsum("nkk->kn", factors)[1:] ** 2)
    first, second = (shape[:, None] for shape in _shapes(dim, eta))
    floor = float(np.finfo(dtype).tiny) * 4
    y_edges = special.betaincinv(first, second, LEVELS)
    rest_edges = special.betaincinv(second, first, 1 - LEVELS)
    chances = np.where(rest_edges > floor, LEVELS, special.betaincc(second, first, floor))
    odds = y_edges / np.maximum(rest_edges, floor)
    counts = np.stack([np.count_nonzero(y <= rest * o[:, None], axis=1) for o in odds.T], axis=1)
    assert_binomial("the length of a row", counts, n, chances)


def _assert_mean_log(what, logs, mean, variance, scale, rounding):
    """Bernstein's bound: −ln Beta(b, ·) is sub-gamma with its own variance and scale 1/b."""
    n, exponent = len(logs), np.log(2 * np.size(mean) / FALSE_ALARM)
    allowed = np.sqrt(2 * variance * exponent / n) + scale * exponent / n + rounding
    excess = np.abs(logs.mean(axis=0) - mean) / allowed
    assert excess.max() <= 1, f"{what} {excess.argmax()} is off by {excess.max():.3g} limits"


def _log_diagonal_moments(dim, eta):
    """The mean, variance and sub-gamma scale of each ln Lₖₖ²."""
    first, second = _shapes(dim, eta)
    mean = special.digamma(second) - special.digamma(first + second)
    variance = special.polygamma(1, second) - special.polygamma(1, first + second)
    return mean, variance, 1 / second


def _log_diagonals(factors):
    return 2 * np.log(np.einsum("nkk->nk", factors)[:, 1:])


def check_log_diagonals(factors, eta, dtype):
    moments = _log_diagonal_moments(factors.shape[-1], eta)
    rounding = 4 * np.finfo(dtype).eps
    _assert_mean_log("the mean log of diagonal entry", _log_diagonals(factors), *moments, rounding)


def check_score(factors, eta, dtype):
    """The derivative of the log-density by η is ln det R minus its mean, and averages to 0."""
    dim = factors.shape[-1]
    mean, variance, scale = _log_diagonal_moments(dim, eta)
    scores = _log_diagonals(factors).sum(axis=1) - mean.sum()
    rounding = 4 * (dim - 1) * np.finfo(dtype).eps
    _assert_mean_log("the mean score", scores, 0.0, variance.sum(), scale.max(), rounding)


CHECKS = [check_support, check_correlations, check_row_lengths, check_log_diagonals, check_score]


def draws_for(dim):
    """Enough draws to see an error of about 1% at small d, within a few million numbers."""
    return min(max(1_000_000 // dim**2, 100), 100_000)


def assert_lkj_law(sample, dim, eta, dtype, draws=None):
    """`sample(n, start)` gives n factors from LKJ(η), as an array of shape (n, dim, dim)."""
    n = draws or draws_for(dim)
    factors = np.concatenate([sample(n // 2, 0), sample(n - n // 2, n // 2)])
    assert factors.shape == (n, dim, dim)
    assert factors.dtype == dtype
    factors, rounded_eta = factors.astype(np.float64), float(np.dtype(dtype).type(eta))
    for check in CHECKS:
        check(factors, rounded_eta, dtype)
