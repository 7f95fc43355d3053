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


def belief(name: str, limit: ArrayLike, high: float, mass: ArrayLike) -> tuple[Array, Array]:
    """A limit between 0 and ``high``, and the mass within it, checked and broadcast."""
    limits, masses = between(name, limit, 0, high), between("mass", mass, 0, 1)
    try:
        limits, masses = np.broadcast_arrays(limits, masses)
    except ValueError:
        raise ValueError(
            f"{name} has shape {limits.shape} and mass has shape {masses.shape}, "
            "which do not broadcast"
        ) from None
    return limits, masses


def beta_shape(dim: int, concentration: Any) -> Any:
    """Each correlation r has (r + 1)/2 ~ Beta(shape, shape), and so r² ~ Beta(½, shape)."""
    return concentration + (dim / 2 - 1)


def marginal(dim: int, concentration: Array) -> Any:
    with needs("marginal", "scipy"):
        from scipy import stats
    shape = beta_shape(dim, concentration.astype(np.float64))
    return stats.beta(shape, shape, loc=-1, scale=2)


def concentration_for(dim: int, bound: ArrayLike, mass: ArrayLike) -> Array:
    """The η that puts ``mass`` on |r| < ``bound``."""
    bounds, masses = belief("bound", bound, 1, mass)
    etas = [_solve(dim, *pair) for pair in zip(bounds.flat, masses.flat, strict=True)]
    return np.reshape(etas, bounds.shape)


def _solve(dim: int, bound: float, mass: float) -> float:
    with needs("from_interval", "scipy"):
        from scipy import optimize, special

    def excess(ln_eta: float) -> float:
        """P(|r| < bound) − mass, by way of whichever side is smaller and so has all its digits."""
        shape = beta_shape(dim, math.exp(ln_eta))
        if mass < 0.5:
            return float(special.betainc(0.5, shape, bound**2)) - mass
        return (1 - mass) - float(special.betaincc(0.5, shape, bound**2))

    low, high = _LN_CONCENTRATION_RANGE
    if excess(low) >= 0:
        widest = beta_shape(dim, math.exp(low))
        least_mass = f"{special.betainc(0.5, widest, bound**2):.6g}"
        reachable = f"a bound below {math.sqrt(special.betaincinv(0.5, widest, mass)):.6g}"
        if least_mass != "1":
            reachable += f", or a mass above {least_mass},"
        raise ValueError(
            f"at dim={dim} every concentration puts more than {mass} of the mass within ±{bound}: "
            f"{reachable} is reachable"
        )
    if not excess(high) > 0:
        raise ValueError(f"bound is {bound}, which needs a concentration beyond float64")
    return math.exp(optimize.brentq(excess, low, high, xtol=1e-15, maxiter=500))
