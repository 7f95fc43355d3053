"""A distribution of every class and a seed of every kind, for tests of how calls are run."""

import elliptope as el
import numpy as np

PROBS = [[0.2, 0.0, 0.8], [0.5, 0.25, 0.25]]
FACTOR = [[2.0, 0.0], [0.6, 0.8]]

DISTRIBUTIONS = {
    type(dist).__name__: dist
    for dist in [
        el.HalfCauchy(2.0),
        el.LKJCholesky(5, [0.3, 2.0]),
        el.LKJ(4, 1.5, dtype="float32"),
        el.LKJCholeskyCov(3, 2.0, el.HalfCauchy([1.0, 2.0, 3.0])),
        el.LKJCov(3, 2.0, el.HalfCauchy(1.0)),
        el.Wishart([2.5, 9.0], [[2.0, 0.5], [0.5, 1.0]]),
        el.InverseWishart(4.0, np.eye(3) + 1, dtype="float32"),
        el.ConditionalLKJ([[1, np.nan, 0.5], [np.nan, 1, -0.3], [0.5, -0.3, 1]], [0.3, 2.0]),
        el.MultivariateNormal([1.0, -1.0], scale_tril=FACTOR),
        el.MultivariateStudentT([0.7, 5.0], 0.0, scale_tril=FACTOR, dtype="float32"),
        el.Categorical(np.arange(100)),
        el.OneHotCategorical(PROBS),
        el.RelaxedOneHotCategorical(2.0, PROBS),
        el.ExpRelaxedCategorical(0.1, PROBS, dtype="float32"),
    ]
}

# Generators advance, so each use makes its own.
SEEDS = {
    "int": lambda: 7,
    "large int": lambda: 7**40,
    "SeedSequence": lambda: np.random.SeedSequence(7),
    "BitGenerator": lambda: np.random.MT19937(7),
    "Generator": lambda: np.random.default_rng(7),
}


def repeated(value, *shape):
    """Many of a value, in no more memory than one."""
    return np.broadcast_to(value, shape + np.shape(value))
