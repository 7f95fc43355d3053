"""The mode of a posterior, by SciPy's L-BFGS."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .._extras import needs

if TYPE_CHECKING:
    from .._core import Posterior
    from .._distributions.lkj import LKJCholeskyCov
    from .._types import Array

#: Distances, in about the standard deviations of the posterior.
_NUDGE = 1e-2
_TOLERANCE = 1e-2
_MOST_SEARCHES = 20


def likeliest(prior: LKJCholeskyCov, posterior: Posterior, freedom: int, factor: Array) -> Array:
    """Σ at the greatest density of its factor, searching from this ``factor``.

    A search moves over ``factor @ step``, for a triangular step near the identity. The density is
    about as curved in every such direction, whatever the units and the correlations are.
    """
    with needs("mode", "scipy"):
        from scipy.optimize import minimize

    lower = np.tril_indices(prior.dim)
    on_diagonal = lower[0] == lower[1]
    unit = 1 / math.sqrt(freedom + 2 * float(prior.concentration))

    def step_at(y: Array) -> Array:
        step = np.zeros_like(factor)
        step[lower] = np.where(on_diagonal, np.exp(unit * y), unit * y)
        return step

    def loss(y: Array) -> tuple[float, Array]:
        step = step_at(y)
        moved = factor @ step
        log_likelihood, by_moved = posterior.log_likelihood(moved)
        by_step = factor.T @ (by_moved + prior.log_prob_grad(moved)["value"])
        by_y = unit * np.where(on_diagonal, (by_step * step)[lower], by_step[lower])
        return -(log_likelihood + float(prior.log_prob(moved))), -by_y

    # Data with no correlation at all can put a saddle at the start itself.
    start = np.full(len(on_diagonal), _NUDGE)
    # The bounds keep a trial step from overflowing. Each search starts where the last one ended.
    bounds = [(-2 / unit, 2 / unit)] * len(start)
    for _ in range(_MOST_SEARCHES):
        result = minimize(
            loss,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": 0, "gtol": 1e-9},
        )
        factor = factor @ step_at(result.x)
        start = np.zeros_like(start)
        if np.abs(result.jac).max() < _TOLERANCE:
            cov: Array = factor @ factor.T
            return cov
    raise RuntimeError(
        "the search for the mode did not converge: check that the prior suits the data's units"
    )
