"""The calls that are timed, written once for every library."""

from operator import attrgetter
from typing import Any

import numpy as np
from cell import Array, Method


def _values(subject: Any, rng: np.random.Generator) -> list[Array]:
    return [subject.values(rng)]


def _probabilities(subject: Any, rng: np.random.Generator) -> list[Array]:
    # The peers' plain formulas lose the far tails.
    return [np.asarray(rng.uniform(0.001, 0.999, subject.draws + subject.batch))]


def _unconstrained(subject: Any, rng: np.random.Generator) -> list[Array]:
    return [rng.normal(0, 0.3, (*subject.draws, *subject.batch, subject.free))]


def _with_cotangent(subject: Any, rng: np.random.Generator) -> list[Array]:
    return _unconstrained(subject, rng) + _values(subject, rng)


def _of_draws(subject: Any, draws: Array, inputs: list[Array], side: str) -> list[Array]:
    return subject.statistics(draws, inputs, side)


def _of_quadratic_forms(subject: Any, forms: Array, inputs: list[Array], side: str) -> list[Array]:
    # PyTorch's correlations have the wrong law, but they too give positive forms.
    weights = inputs[-1]
    return [np.sign(forms)] if side == "torch" else [forms, abs(forms - weights @ weights)]


def _method(path: str, arguments: Any = lambda subject, rng: []) -> Method:
    find = attrgetter(path)
    return Method(path, lambda library, subject, dist, *values: find(dist)(*values), arguments)


def _property(name: str) -> Method:
    return Method(name, lambda library, subject, dist: getattr(dist, name))


SAMPLE = Method(
    "sample",
    lambda library, subject, dist: library.sample(dist, subject.draws),
    statistics=_of_draws,
)
RSAMPLE = Method(
    "rsample", lambda library, subject, dist: dist.rsample(subject.draws), statistics=_of_draws
)
DRAW_AND_SCORE = Method(
    "draw_and_score",
    lambda library, subject, dist: dist.log_prob(
        (dist.rsample if dist.has_rsample and "LKJ" not in subject.kind else dist.sample)(
            subject.draws
        )
    ),
    # PyTorch's LKJ draws have the wrong law, and so have their densities.
    statistics=lambda subject, logs, inputs, side: [
        1.0 * np.isfinite(logs) if "LKJ" in subject.kind else logs
    ],
)
QUADRATIC_FORM = Method(
    "sample_quadratic_form",
    lambda library, subject, dist, weights: library.quadratic_form(dist, weights, subject.draws),
    lambda subject, rng: [rng.uniform(0.5, 1.5, subject.dim)],
    _of_quadratic_forms,
)
KL = Method(
    "kl",
    lambda library, subject, dist, *other: library.kl(dist, subject.build(library, *other)),
    lambda subject, rng: subject.parameters(rng),
)
SPLIT_COVARIANCE = Method(
    "split_covariance", lambda library, subject, dist, cov: library.split_covariance(cov), _values
)
UNCONSTRAINED = Method(
    "unconstrained_log_prob_and_grad",
    lambda library, subject, dist, x: library.unconstrained(dist, x),
    _unconstrained,
)

LOG_PROB = _method("log_prob", _values)
PROB = _method("prob", _values)
LOG_PROB_GRAD = _method("log_prob_grad", _values)
CHECK = _method("support.check", _values)
CDF = _method("cdf", _values)
SF = _method("sf", _values)
ICDF = _method("icdf", _probabilities)
ISF = _method("isf", _probabilities)
ENTROPY = _method("entropy")
MEAN = _property("mean")
VARIANCE = _property("variance")
MODE = _property("mode")
PROBS = _property("probs")
FORWARD = _method("bijector.forward", _unconstrained)
INVERSE = _method("bijector.inverse", _values)
LOG_DET_JACOBIAN = _method("bijector.log_det_jacobian", _unconstrained)
VJP = _method("bijector.vjp", _with_cotangent)
