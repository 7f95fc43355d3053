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
    below, above = _beta_tails(np.clip(root, _NEAR, _FAR), df)

    below = np.where(root < _NEAR, below / _NEAR / np.sqrt(df) * (x / scale), below)

    fall = np.where(root > _FAR, df * (np.log(scale) + np.log(_FAR * np.sqrt(df)) - np.log(x)), 0)
    below, above = below - above * np.expm1(fall), above * np.exp(fall)

    wanted, other = (above, below) if upper else (below, above)
    return np.where(other < 0.5, 1 - other, wanted)


def quantile(upper: bool, p: Array, df: Array, scale: Array) -> Array:
    df = np.minimum(df, _MOST_DF)
    # Whichever of the two is below ½ is exact.
    below, above = (1 - p, p) if upper else (p, 1 - p)
    x: Array = _beta_root(below, above, df) * np.sqrt(df) * scale

    slope = _beta_tails(np.full_like(df, _NEAR), df)[0] / _NEAR
    x = np.where(below <= slope * _NEAR, below / (slope / np.sqrt(df)) * scale, x)

    within, beyond = _beta_tails(np.full_like(df, _FAR), df)
    fall = np.where(below < 0.5, np.log1p((within - below) / beyond), np.log(above / beyond))
    x = np.where(fall < 0, np.exp(np.log(_FAR * np.sqrt(df)) + np.log(scale) - fall / df), x)
    return np.where(above == 0, np.inf, np.where(below == 0, 0.0, x))


def _beta_tails(root: Array, df: Array) -> tuple[Array, Array]:
    """The probabilities below and above w = root², from the smaller of the share and its rest."""
    w, half = root * root, df / 2
    is_small = w < 1
    a, b = np.where(is_small, 0.5, half), np.where(is_small, half, 0.5)
    share = np.where(is_small, w, 1) / (1 + w)
    own = special().betainc(a, b, share)
    other, cancels = 1 - own, own > 0.5
    other[cancels] = special().betaincc(a[cancels], b[cancels], share[cancels])
    return np.where(is_small, own, other), np.where(is_small, other, own)


def _beta_root(below: Array, above: Array, df: Array) -> Array:
    """The √w that has these probabilities on its two sides."""
    share, rest, half = np.empty_like(df), np.empty_like(df), df / 2
    low, high = below < 0.5, ~(below < 0.5)
    share[low] = special().betaincinv(0.5, half[low], below[low])
    rest[low] = special().betainccinv(half[low], 0.5, below[low])
    share[high] = special().betainccinv(0.5, half[high], above[high])
    rest[high] = special().betaincinv(half[high], 0.5, above[high])
    root: Array = np.sqrt(np.where(share < 0.5, share / (1 - share), (1 - rest) / rest))
    return root
