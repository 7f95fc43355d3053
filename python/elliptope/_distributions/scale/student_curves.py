"""The half-Student-t's distribution function and its inverse, far into both tails.

With w = (x/s)²/ν, the share w/(1 + w) is Beta(½, ν/2). Since w leaves the range of float64 long
before x does, each tail is continued from a fixed w by the power law that is exact beyond it:
P(X < x) grows as x, and P(X > x) falls as x^−ν. All arrays are float64 vectors of one length.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .base import special

if TYPE_CHECKING:
    from ..._types import Array

#: The values of √w where the power laws take over.
_NEAR, _FAR = 2.0**-80, 2.0**40
#: Beyond this, the law is half-normal to the last digit.
_MOST_DF = 1e24
#: Half of the one smaller number is 0, for which SciPy 1.15 gives NaN.
_LEAST_DF = 2.0**-1073


def probability(upper: bool, x: Array, df: Array, scale: Array) -> Array:
    df = np.clip(df, _LEAST_DF, _MOST_DF)
    root = x / scale / np.sqrt(df)
    result = _beta_tail(upper, np.clip(root, _NEAR, _FAR), df)
    if (near := root < _NEAR).any():
        below = _slope(df[near]) * (x / scale)[near]
        result[near] = 1 - below if upper else below
    if (far := root > _FAR).any():
        x, df, scale = x[far], df[far], scale[far]
        fall = df * (np.log(scale) + np.log(_FAR * np.sqrt(df)) - np.log(x))
        within, beyond = _at_far(df)
        below, above = within - beyond * np.expm1(fall), beyond * np.exp(fall)
        wanted, other = (above, below) if upper else (below, above)
        result[far] = np.where(other < 0.5, 1 - other, wanted)
    return result


def quantile(upper: bool, p: Array, df: Array, scale: Array) -> Array:
    df = np.clip(df, _LEAST_DF, _MOST_DF)
    # Whichever of the two is below ½ is exact.
    below, above = (1 - p, p) if upper else (p, 1 - p)
    root = _beta_root(below, above, df)
    x: Array = root * np.sqrt(df) * scale
    # SciPy's root is rough in the far tails, but it tells which probabilities may be in them.
    if (rare := ~((root > _NEAR**0.5) & (root < _FAR**0.5))).any():
        x[rare] = _continued(x[rare], below[rare], above[rare], df[rare], scale[rare])
    return x


def _continued(x: Array, below: Array, above: Array, df: Array, scale: Array) -> Array:
    """Replaces the quantiles that lie where a power law has taken over."""
    slope = _slope(df)
    x = np.where(below <= slope * np.sqrt(df) * _NEAR, below / slope * scale, x)
    within, beyond = _at_far(df)
    fall = np.where(below < 0.5, np.log1p((within - below) / beyond), np.log(above / beyond))
    x = np.where(fall < 0, np.exp(np.log(_FAR * np.sqrt(df)) + np.log(scale) - fall / df), x)
    return np.where(above == 0, np.inf, np.where(below == 0, 0.0, x))


def _slope(df: Array) -> Array:
    """The density at 0, for a scale of 1."""
    slope: Array = _beta_tail(False, np.full_like(df, _NEAR), df) / _NEAR / np.sqrt(df)
    return slope


def _at_far(df: Array) -> tuple[Array, Array]:
    """The probabilities below and above the place where the upper power law takes over."""
    root = np.full_like(df, _FAR)
    return _beta_tail(False, root, df), _beta_tail(True, root, df)


def _beta_tail(upper: bool, root: Array, df: Array) -> Array:
    """The probability above or below w = root², from the smaller of the share and its rest."""
    w, half = root * root, df / 2
    is_small = w < 1
    a, b = np.where(is_small, 0.5, half), np.where(is_small, half, 0.5)
    share = np.where(is_small, w, 1) / (1 + w)
    own, is_other = special().betainc(a, b, share), is_small == upper
    tail: Array = np.where(is_other, 1 - own, own)
    # SciPy's complement is ten times slower, so it is kept for where 1 − own loses over two bits.
    cancels = is_other & (own > 0.8)
    tail[cancels] = special().betaincc(a[cancels], b[cancels], share[cancels])
    return tail


def _beta_root(below: Array, above: Array, df: Array) -> Array:
    """The √w that has these probabilities on its two sides, from the share or else its rest."""
    share = _invert_beta(np.full_like(df, 0.5), df / 2, below, above)
    w = share / (1 - share)
    large = ~(share < 0.5)
    rest = _invert_beta(df[large] / 2, np.full_like(df[large], 0.5), above[large], below[large])
    w[large] = (1 - rest) / rest
    root: Array = np.sqrt(w)
    return root


def _invert_beta(a: Array, b: Array, below: Array, above: Array) -> Array:
    """The quantile of Beta(a, b), from the smaller of its two probabilities."""
    quantile, low = np.empty_like(a), below < 0.5
    quantile[low] = special().betaincinv(a[low], b[low], below[low])
    quantile[~low] = special().betainccinv(a[~low], b[~low], above[~low])
    return quantile
