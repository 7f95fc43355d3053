"""The one table of distributions that drives the tests of what all of them share."""

from typing import NamedTuple

import elliptope as el
import numpy as np
import pytest


class Case(NamedTuple):
    family: type
    #: The array parameters. A covariance's `scale` stands for its HalfCauchy prior.
    parameters: dict
    batch_shape: tuple
    event_shape: tuple
    dtype: str = "float64"

    def arrays(self):
        return {name: np.array(value, self.dtype) for name, value in self.parameters.items()}

    def make(self, **arguments):
        """The distribution, with some arguments added or replaced."""
        arguments = self.arrays() | arguments
        if self.family in LKJ_FORMS:
            arguments.setdefault("dim", self.event_shape[0])
            if "scale" in arguments:
                arguments["scale_prior"] = el.HalfCauchy(arguments.pop("scale"))
        if self.family is el.ConditionalLKJ:
            arguments.setdefault("known", np.array(_KNOWN[self.event_shape[0]], self.dtype))
        if self.family is el.Copula:
            arguments.setdefault("marginals", _MARGINALS)
        return self.family(**arguments)

    def repeated(self, count):
        """A batch of so many of this single distribution, whose parameters take no more memory."""
        name, parameter = next(iter(self.arrays().items()))
        return self.make(**{name: np.broadcast_to(parameter, (count, *parameter.shape))})

    @property
    def draw_dtype(self):
        return "int64" if self.family is el.Categorical else self.dtype

    @property
    def has_entropy(self):
        """Whether its entropy and moments have closed forms."""
        return self.has_density and self.family not in (*RELAXED, el.ConditionalLKJ)

    @property
    def has_density(self):
        return self.family not in (el.WishartCorrelation, el.SpectralCorrelation, el.Copula)

    @property
    def has_gradient(self):
        return self.has_density and self.family is not el.ConditionalLKJ

    @property
    def has_kl(self):
        return self.has_entropy and self.family is not el.MultivariateStudentT

    def __str__(self):
        return f"{self.family.__name__}-{'batch' if self.batch_shape else 'single'}-{self.dtype}"


CORRELATIONS = (el.LKJCholesky, el.LKJ)
COVARIANCES = (el.LKJCholeskyCov, el.LKJCov)
LKJ_FORMS = CORRELATIONS + COVARIANCES
SCALE_LAWS = {family for family in map(vars(el).get, el.__all__) if hasattr(family, "icdf")}
RELAXED = (el.RelaxedOneHotCategorical, el.ExpRelaxedCategorical)
WISHARTS = (el.Wishart, el.InverseWishart, el.WishartCorrelation)

_GRID = [[1.0, 2.0, 4.0], [3.0, 7.0, 5.0]]
# Neither has its variables in a perfect order.
_KNOWN = {
    3: [[1, np.nan, 0.5], [np.nan, 1, -0.25], [0.5, -0.25, 1]],
    5: [[np.nan] * 5] * 4 + [[0.5, -0.25, 0.375, 0.125, 1]],
}
_MARGINALS = [el.LogNormal(0.0, 1.0), el.HalfCauchy(2.0), el.Categorical([1, 2, 3])]
_PROBS = [1.0, 4.0, 0.0, 2.0, 3.0]
_LOGITS = np.arange(24).reshape(2, 3, 4) * 7 % 5 - 2
_LOCS = [[[1, -2]], [[0, 3]]]
_SCALES = [[[[4, 1], [1, 3]], [[2, -2], [-2, 5]], [[1, 0], [0, 6]]]]

# Each class has a single distribution and a batch. Every parameter is a small whole number, which
# any dtype can hold.
_TABLE = [
    ([el.HalfCauchy, el.HalfNormal], {"scale": 3.0}, (), ()),
    ([el.HalfCauchy, el.HalfNormal], {"scale": _GRID}, (2, 3), ()),
    ([el.HalfStudentT], {"df": 5.0, "scale": 2.0}, (), ()),
    ([el.HalfStudentT], {"df": _GRID, "scale": [2.0, 3.0, 1.0]}, (2, 3), ()),
    ([el.Exponential], {"rate": 3.0}, (), ()),
    ([el.Exponential], {"rate": _GRID}, (2, 3), ()),
    ([el.LogNormal], {"loc": -1.0, "scale": 2.0}, (), ()),
    ([el.LogNormal], {"loc": _GRID, "scale": 2.0}, (2, 3), ()),
    (CORRELATIONS, {"concentration": 2.0}, (), (3, 3)),
    (CORRELATIONS, {"concentration": _GRID}, (2, 3), (5, 5)),
    (COVARIANCES, {"concentration": 2.0, "scale": 3.0}, (), (5, 5)),
    (COVARIANCES, {"concentration": [[2.0], [3.0]], "scale": np.transpose(_GRID)}, (2, 3), (2, 2)),
    (WISHARTS[:2], {"df": 7.0, "scale": [[4, 1, -2], [1, 3, 0], [-2, 0, 5]]}, (), (3, 3)),
    (WISHARTS[:2], {"df": [[3.0], [8.0]], "scale": _SCALES}, (2, 3), (2, 2)),
    (WISHARTS[:2], {"df": np.add(_GRID, 4), "scale": [[[[3]]]]}, (2, 3), (1, 1)),
    ([el.WishartCorrelation], {"df": 4.0, "center": np.eye(3)}, (), (3, 3)),
    ([el.WishartCorrelation], {"df": np.add(_GRID, 4), "center": [[np.eye(5)]]}, (2, 3), (5, 5)),
    ([el.SpectralCorrelation], {"eigenvalues": [1.0, 4.0, 2.0]}, (), (3, 3)),
    ([el.SpectralCorrelation], {"eigenvalues": _LOGITS + 3}, (2, 3), (4, 4)),
    ([el.ConditionalLKJ], {"concentration": 2.0}, (), (3, 3)),
    ([el.ConditionalLKJ], {"concentration": _GRID}, (2, 3), (5, 5)),
    ([el.MultivariateNormal], {"loc": _GRID[0], "scale_tril": np.tri(3)}, (), (3,)),
    (
        [el.MultivariateNormal],
        {"loc": _LOCS, "scale_tril": np.tril(_SCALES)},
        (2, 3),
        (2,),
    ),
    ([el.MultivariateStudentT], {"df": 5.0, "loc": _GRID[0], "scale_tril": np.tri(3)}, (), (3,)),
    (
        [el.MultivariateStudentT],
        {"df": [[3.0], [8.0]], "loc": [1, -2], "scale_tril": np.tril(_SCALES)},
        (2, 3),
        (2,),
    ),
    ([el.MultivariateNormal], {"loc": _LOCS, "covariance_matrix": _SCALES}, (2, 3), (2,)),
    ([el.MultivariateNormal], {"loc": _LOCS, "precision_matrix": _SCALES}, (2, 3), (2,)),
    (
        [el.MultivariateStudentT],
        {"df": [[3.0], [8.0]], "loc": [1, -2], "covariance_matrix": _SCALES},
        (2, 3),
        (2,),
    ),
    ([el.Copula], {"latent": np.eye(3)}, (), (3,)),
    ([el.Copula], {"latent": [[np.eye(3), np.ones((3, 3)), np.eye(3)]] * 2}, (2, 3), (3,)),
    ([el.Categorical], {"probs": _PROBS}, (), ()),
    ([el.Categorical], {"logits": _LOGITS}, (2, 3), ()),
    ([el.OneHotCategorical], {"probs": _PROBS}, (), (5,)),
    ([el.OneHotCategorical], {"logits": _LOGITS}, (2, 3), (4,)),
    (RELAXED, {"temperature": 1.0, "probs": _PROBS}, (), (5,)),
    (RELAXED, {"temperature": [[1.0], [2.0]], "logits": _LOGITS[0]}, (2, 3), (4,)),
]


def dtypes_of(family):
    return ("float64",) if family is el.Copula else ("float32", "float64")


CASES = [
    Case(family, *row, dtype)
    for families, *row in _TABLE
    for family in families
    for dtype in dtypes_of(family)
]
#: A case of each class, for tests that take too long to run on all.
SINGLES = {
    case.family.__name__: case
    for case in CASES
    if case.dtype == dtypes_of(case.family)[0] and not case.batch_shape
}


def each_class(where=lambda case: True):
    """Runs a test on the `name` of each of `SINGLES` that meets a condition."""
    return pytest.mark.parametrize("name", [name for name in SINGLES if where(SINGLES[name])])


def cases(where=lambda case: True):
    """Runs a test on each `case` of the table that meets a condition."""
    return pytest.mark.parametrize("case", list(filter(where, CASES)), ids=str)


def statistics(case, dist):
    """Every array that a distribution gives without being asked about a value."""
    if not case.has_density:
        return []
    if case.family is el.ConditionalLKJ:
        return [dist.mean, dist.mode]
    if not case.has_entropy:
        return [dist.probs, dist.normalized_logits]
    return [dist.entropy(), dist.mean, dist.mode, dist.variance, dist.stddev]


def assert_same(actual, expected):
    """The same shape, dtype and numbers."""
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_same_distribution(case, actual, expected):
    assert type(actual) is type(expected)
    assert actual.dtype == expected.dtype
    draws = expected.sample(5, rng=1)
    assert_same(actual.sample(5, rng=1), draws)
    if case.has_density:
        assert_same(actual.log_prob(draws), expected.log_prob(draws))
    for pair in zip(statistics(case, actual), statistics(case, expected), strict=True):
        assert_same(*pair)


def lost_noise(dist, draws):
    """The words with which `ExpRelaxedCategorical` must refuse to score its own draws, if any."""
    if not isinstance(dist, el.ExpRelaxedCategorical):
        return None
    logits, limit = dist.logits, 2.0**14 if dist.dtype == np.float32 else 2.0**43
    if (dist.temperature > limit).any():
        return "temperature.* lower it"
    if (np.isfinite(logits) & (logits < logits.max(axis=-1, keepdims=True) - limit)).any():
        return "mask a category with -inf"
    return "it has overflowed" if (draws == np.finfo(dist.dtype).min).any() else None
