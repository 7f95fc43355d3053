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
    from .._types import Array

#: The values of √w where the power laws take over.
_NEAR, _FAR = 2.0**-80, 2.0**40
#: Beyond this, the law is half-normal to the last digit.
_MOST_DF = 1e24


def probability(upper: bool, x: Array, df: Array, scale: Array) -> Array:
    df = np.minimum(df, _MOST_DF)
    root = x / scale / np.sqrt(df)
    p = _beta_tail(upper, np.clip(root, _NEAR, _FAR), df)
    if not upper:
        p = np.where(root < _NEAR, p / _NEAR / np.sqrt(df) * (x / scale), p)
    if (far := root > _FAR).any():
        x, df, scale = x[far], df[far], scale[far]
        exponent = -df * (np.log(x) - np.log(scale) - np.log(_FAR * np.sqrt(df)))
        beyond = _beta_tail(True, np.full_like(df, _FAR), df)
        p[far] = beyond * np.exp(exponent) if upper else p[far] - beyond * np.expm1(exponent)
    return p


def quantile(upper: bool, p: Array, df: Array, scale: Array) -> Array:
    df = np.minimum(df, _MOST_DF)
    # Whichever of the two is below ½ is exact.
    below, above = (1 - p, p) if upper else (p, 1 - p)
    x: Array = _beta_root(below, above, df) * np.sqrt(df) * scale

    slope = _beta_tail(False, np.full_like(df, _NEAR), df) / _NEAR
    x = np.where(below <= slope * _NEAR, below / (slope / np.sqrt(df)) * scale, x)

    within, beyond = (_beta_tail(side, np.full_like(df, _FAR), df) for side in (False, True))
    fall = np.where(below < 0.5, np.log1p((within - below) / beyond), np.log(above / beyond))
    x = np.where(fall < 0, np.exp(np.log(_FAR * np.sqrt(df)) + np.log(scale) - fall / df), x)
    return np.where(above == 0, np.inf, np.where(below == 0, 0.0, x))


def _beta_tail(upper: bool, root: Array, df: Array) -> Array:
    """The probability below or above w = root², by way of the smaller of the share and its rest."""
    w, half = root * root, df / 2
    is_small = w < 1
    a, b = np.where(is_small, 0.5, half), np.where(is_small, half, 0.5)
    share = np.where(is_small, w, 1) / (1 + w)
    p, is_complement = np.empty_like(w), is_small == upper
    for function, where in (
        (special().betainc, ~is_complement),
        (special().betaincc, is_complement),
    ):
        p[where] = function(a[where], b[where], share[where])
    return p


def _beta_root(below: Array, above: Array, df: Array) -> Array:
    """The √w that has these probabilities on its two sides."""
    root, half, inverses = np.empty_like(df), df / 2, (special().betaincinv, special().betainccinv)
    is_lower = below < 0.5
    for where, p, (of_share, of_rest) in (
        (is_lower, below, inverses),
        (~is_lower, above, inverses[::-1]),
    ):
        share, rest = of_share(0.5, half[where], p[where]), of_rest(half[where], 0.5, p[where])
        root[where] = np.sqrt(np.where(share < 0.5, share / (1 - share), (1 - rest) / rest))
    return root
