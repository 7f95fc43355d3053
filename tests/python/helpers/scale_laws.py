"""Each scale law in exact arithmetic. A new law needs one row of `LAWS`."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import elliptope as el
import numpy as np
import pytest
from accuracy import positive_numbers
from mpmath import mp
from scipy import stats


class Law(NamedTuple):
    family: type
    names: tuple
    #: Some unremarkable sets of parameters, and a function of the dtype that gives hard ones.
    ordinary: list
    extreme: Callable
    #: The same law in SciPy.
    scipy: Callable
    #: The terms of ln h(x), of x and the parameters.
    log_terms: Callable
    #: P(X < x) and P(X > x).
    tails: Callable
    #: E xⁿ, of n and the parameters.
    moment: Callable
    entropy_terms: Callable
    #: The terms of KL, of both sets of parameters, if it has a closed form.
    kl_terms: Callable | None

    def batch(self, rows, dtype="float64"):
        return self.family(*np.array(rows, dtype).T)

    def hard_rows(self, dtype):
        return np.array([*self.ordinary, *self.extreme(dtype)], dtype)


def _singles(dtype):
    return [(number,) for number in positive_numbers(dtype, 8)]


def _student_pairs(dtype):
    dfs = [*positive_numbers(dtype, 4), 1e-4, 2, 2.001, 4, 4.001, 23.9, 24, 1e4, 1e9]
    return [*((df, 1.5) for df in dfs), *itertools.product(dfs[::4], positive_numbers(dtype, 0))]


def _log_normal_pairs(dtype):
    info = np.finfo(dtype)
    narrow = [(0, info.smallest_subnormal), (0, 1e-20), (0, 1e-4)]
    wide = [(info.max, 1), (-info.max, info.max), (-5000, 100.001)]
    return [*itertools.product([-60, 80], [0.05, 30, 1e10]), *narrow, *wide]


@cache
def _student_constant(df):
    """ln h(0) at scale 1. The gamma functions cancel, and its derivatives cancel again."""
    with mp.workprec(300 + 3 * max(mp.mag(df), 0)):
        return mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2) + mp.log(4 / (df * mp.pi)) / 2


def _student_tails(x, df, s):
    w = (x / s) ** 2 / df
    if w < min(1, 30 / df):
        below = mp.betainc(0.5, df / 2, 0, w / (1 + w), regularized=True)
        return below, 1 - below
    above = mp.betainc(df / 2, 0.5, 0, 1 / (1 + w), regularized=True)
    return 1 - above, above


def _student_moment(n, df, s):
    if n >= df:
        return mp.inf
    with mp.extraprec(2 * max(mp.mag(df), 0)):
        gammas = mp.loggamma((n + 1) / 2) + mp.loggamma((df - n) / 2) - mp.loggamma(df / 2)
        return (s * mp.sqrt(df)) ** n * mp.exp(gammas) / mp.sqrt(mp.pi)


def _student_entropy(df, s):
    with mp.extraprec(2 * max(mp.mag(df), 0)):
        digammas = mp.digamma((df + 1) / 2) - mp.digamma(df / 2)
    return [(df + 1) / 2 * digammas, -_student_constant(df), mp.log(s)]


def _normal_kl(s, t):
    return [(s / t) ** 2 / 2, -0.5, -mp.log(s / t)]


def _normal_tail(z):
    return mp.ncdf(-z) if abs(z) < 1e3 else mp.mpf(z < 0)


class _HalfT:
    """SciPy has the whole Student-t only."""

    def __init__(self, df, s):
        self.whole = stats.t(df, scale=s)

    def isf(self, q):
        return self.whole.isf(np.asarray(q) / 2)

    def logpdf(self, x):
        return self.whole.logpdf(x) + np.log(2)


LAWS = [
    Law(
        el.HalfCauchy,
        ("scale",),
        [(2.5,), (0.75,)],
        _singles,
        lambda s: stats.halfcauchy(scale=s),
        lambda x, s: [mp.log(2 / mp.pi), -mp.log(s), -mp.log1p((x / s) ** 2)],
        lambda x, s: (mp.atan(x / s) * 2 / mp.pi, mp.atan(s / x) * 2 / mp.pi),
        lambda n, s: mp.inf,
        lambda s: [mp.log(2 * mp.pi), mp.log(s)],
        lambda s, t: [mp.log((s + t) ** 2 / (4 * s * t))],
    ),
    Law(
        el.HalfNormal,
        ("scale",),
        [(2.5,), (0.75,)],
        _singles,
        lambda s: stats.halfnorm(scale=s),
        lambda x, s: [mp.log(2 / mp.pi) / 2, -mp.log(s), -((x / s) ** 2) / 2],
        lambda x, s: (mp.erf(min(x / s, 1e3) / mp.sqrt(2)), 2 * _normal_tail(x / s)),
        lambda n, s: (s * mp.sqrt(2)) ** n * mp.gamma((n + 1) / 2) / mp.sqrt(mp.pi),
        lambda s: [mp.log(mp.pi * mp.e / 2) / 2, mp.log(s)],
        _normal_kl,
    ),
    Law(
        el.HalfStudentT,
        ("df", "scale"),
        [(7, 2.5), (3, 0.75), (1.5, 2), (0.25, 1), (200, 1)],
        _student_pairs,
        _HalfT,
        lambda x, df, s: [
            _student_constant(df),
            -mp.log(s),
            -(df + 1) / 2 * mp.log1p((x / s) ** 2 / df),
        ],
        _student_tails,
        _student_moment,
        _student_entropy,
        None,
    ),
    Law(
        el.Exponential,
        ("rate",),
        [(2.5,), (0.75,)],
        _singles,
        lambda rate: stats.expon(scale=1 / rate),
        lambda x, rate: [mp.log(rate), -rate * x],
        lambda x, rate: (-mp.expm1(-min(rate * x, 1e4)), mp.exp(-min(rate * x, 1e4))),
        lambda n, rate: mp.factorial(n) / rate**n,
        lambda rate: [1, -mp.log(rate)],
        lambda p, q: [q / p, -1, -mp.log(q / p)],
    ),
    Law(
        el.LogNormal,
        ("loc", "scale"),
        [(0.25, 0.5), (-1, 1.25)],
        _log_normal_pairs,
        lambda loc, s: stats.lognorm(s, scale=np.exp(loc)),
        lambda x, loc, s: [
            -mp.log(2 * mp.pi) / 2,
            -mp.log(s),
            -mp.log(x),
            -(((mp.log(x) - loc) / s) ** 2) / 2,
        ],
        lambda x, loc, s: [_normal_tail(side * (mp.log(x) - loc) / s) for side in (-1, 1)],
        lambda n, loc, s: mp.exp(n * loc + (n * s) ** 2 / 2),
        lambda loc, s: [loc, mp.log(s), mp.log(2 * mp.pi * mp.e) / 2],
        lambda m, s, n, t: [*_normal_kl(s, t), ((m - n) / t) ** 2 / 2],
    ),
]


def laws(where=lambda law: True):
    """Runs a test on each `law` that meets a condition."""
    chosen = list(filter(where, LAWS))
    return pytest.mark.parametrize("law", chosen, ids=lambda law: law.family.__name__)
