"""From what someone believes about a correlation to a concentration, and back."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _inputs
from ._extras import needs

if TYPE_CHECKING:
    from ._types import Array, ArrayLike

_LN_CONCENTRATION_RANGE = (-700.0, 700.0)


def between(name: str, value: ArrayLike, low: float, high: float) -> Array:
    """The value as float64, if all of it is strictly between the bounds."""
    array = _inputs.real(name, value).astype(np.float64)
    if not (inside := (array > low) & (array < high)).all():
        index = _inputs.first(~inside)
        raise ValueError(
            f"{_inputs.place(name, index)} is {array[index]}, "
            f"but must be above {low} and below {high}"
        )
    return array


def _beta_shape(dim: int, concentration: Any) -> Any:
    """Each correlation r has (r + 1)/2 ~ Beta(shape, shape), and so r² ~ Beta(½, shape)."""
    return concentration + (dim / 2 - 1)


def marginal(dim: int, concentration: Array) -> Any:
    with needs("marginal", "scipy"):
        from scipy import stats
    shape = _beta_shape(dim, concentration.astype(np.float64))
    return stats.beta(shape, shape, loc=-1, scale=2)


def concentration_for(dim: int, bound: ArrayLike, mass: ArrayLike) -> Array:
    """The η that puts ``mass`` on |r| < ``bound``."""
    with needs("from_interval", "scipy"):
        from scipy import optimize, special

    def solve(bound: float, mass: float) -> float:
        def inside(ln_eta: float) -> float:
            return float(special.betainc(0.5, _beta_shape(dim, math.exp(ln_eta)), bound**2))

        def excess(ln_eta: float) -> float:
            if mass < 0.5:
                return inside(ln_eta) - mass
            return (
                1
                - mass
                - float(special.betaincc(0.5, _beta_shape(dim, math.exp(ln_eta)), bound**2))
            )

        low, high = _LN_CONCENTRATION_RANGE
        if excess(low) >= 0:
            least_bound = math.sqrt(special.betaincinv(0.5, _beta_shape(dim, math.exp(low)), mass))
            raise ValueError(
                f"no concentration puts a mass as small as {mass} within ±{bound} at dim={dim}: a "
                f"mass above {inside(low):.6g} is reachable for this bound, and a bound below "
                f"{least_bound:.6g} for this mass"
            )
        if not excess(high) > 0:
            raise ValueError(f"bound is {bound}, which needs a concentration beyond float64")
        return math.exp(optimize.brentq(excess, low, high, xtol=1e-15, maxiter=500))

    bounds, masses = np.broadcast_arrays(between("bound", bound, 0, 1), between("mass", mass, 0, 1))
    return np.reshape(
        [solve(*pair) for pair in zip(bounds.flat, masses.flat, strict=True)], bounds.shape
    )
