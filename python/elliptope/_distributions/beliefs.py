"""From what someone believes about a correlation to a concentration, and back."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data import alignment, inputs
from .._extras import needs

if TYPE_CHECKING:
    from .._data.alignment import Labelling
    from .._types import Array, ArrayLike

_LEAST_CONCENTRATION, _MOST_CONCENTRATION = math.exp(-700), math.exp(700)
_MOST_STEPS = 50


def between(name: str, value: Array, low: float, high: float) -> Array:
    """The value as float64, if all of it is strictly between the bounds."""
    array = value.astype(np.float64)
    if not (inside := (array > low) & (array < high)).all():
        index = inputs.first(~inside)
        raise ValueError(
            f"{inputs.place(name, index)} is {array[index]}, "
            f"but must be above {low} and below {high}"
        )
    return array


def _refuse_pair(name: str, value: Any) -> None:
    """A pair in a tuple reads as the two ends of an interval, but would make a batch of two."""
    while isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        value = value[0]
    if isinstance(value, tuple) and len(value) == 2 and np.ndim(value[0]) == 0:
        raise ValueError(
            f"{name} has the pair {value}, which is ambiguous: a belief has one {name}, not the "
            "two ends of an interval. For a batch of two priors, pass a list"
        )


def belief(
    name: str, limit: ArrayLike, high: float, mass: ArrayLike, rank: int
) -> tuple[Array, Array, Labelling]:
    """A limit between 0 and ``high``, and the mass within it, checked, aligned and broadcast."""
    limits, labelling, _ = alignment.align(name, limit, rank)
    masses, labelling, _ = alignment.align("mass", mass, rank, labelling)
    _refuse_pair(name, limit)
    _refuse_pair("mass", mass)
    limits, masses = between(name, limits, 0, high), between("mass", masses, 0, 1)
    try:
        limits, masses = np.broadcast_arrays(limits, masses)
    except ValueError:
        raise ValueError(
            f"{name} has shape {limits.shape} and mass has shape {masses.shape}, "
            "which do not broadcast"
        ) from None
    return limits, masses, labelling


def beta_shape(dim: int, concentration: Any) -> Any:
    """Each correlation r has (r + 1)/2 ~ Beta(shape, shape), and so r² ~ Beta(½, shape)."""
    return concentration + (dim / 2 - 1)


def marginal(dim: int, concentration: Array) -> Any:
    with needs("marginal", "scipy"):
        from scipy import stats
    shape = beta_shape(dim, concentration.astype(np.float64))
    return stats.beta(shape, shape, loc=-1, scale=2)


def concentration_for(dim: int, bounds: Array, masses: Array) -> Array:
    """The η that puts each mass on |r| < its bound."""
    with needs("from_interval", "scipy"):
        from scipy import special

    shapes = _beta_shapes(special, bounds.ravel(), masses.ravel()).reshape(bounds.shape)
    etas: Array = shapes - beta_shape(dim, 0)
    if (too_narrow := etas > _MOST_CONCENTRATION).any():
        index = inputs.first(too_narrow)
        raise ValueError(
            f"{inputs.place('bound', index)} is {bounds[index]}, "
            "which needs a concentration beyond float64"
        )
    if (too_wide := etas < _LEAST_CONCENTRATION).any():
        index = inputs.first(too_wide)
        bound, mass, widest = bounds[index], masses[index], beta_shape(dim, _LEAST_CONCENTRATION)
        least_mass = f"{special.betainc(0.5, widest, bound**2):.6g}"
        reachable = f"a bound below {math.sqrt(special.betaincinv(0.5, widest, mass)):.6g}"
        if least_mass != "1":
            reachable += f", or a mass above {least_mass},"
        raise ValueError(
            f"at dim={dim} every concentration puts more than {mass} of the mass within ±{bound}: "
            f"{reachable} is reachable"
        )
    return etas


def _beta_shapes(special: Any, bounds: Array, masses: Array) -> Array:
    """The shape s at which P(|r| < bound) = mass, by the secant method on all beliefs at once.

    The surprise −ln P(|r| > bound) grows as a power of s between ½ and 1. So its logarithm is
    nearly a line in ln s, and a few steps reach the root. One beyond float64 stays at its guess.
    """
    with np.errstate(all="ignore"):
        # For large s, −s ln(1 − r²) is Gamma(½). For small s, the mass is 2 s atanh(bound).
        large = special.erfinv(masses) ** 2 / -np.log1p(-(bounds**2))
        shapes: Array = large + np.minimum(masses / (2 * np.arctanh(bounds)), 0.25)
        shapes[bounds**2 < np.finfo(np.float64).tiny] = np.inf
    wanted = -np.log1p(-masses)
    active = np.flatnonzero((shapes > _LEAST_CONCENTRATION / 4) & (shapes < _MOST_CONCENTRATION))
    excess, step = np.zeros(len(active)), None
    for _ in range(_MOST_STEPS):
        surprise = _surprise(special, shapes[active], bounds[active], masses[active] < 0.5)
        previous, excess = excess, np.log(surprise / wanted[active])
        slope = 0.75 if step is None else np.clip((excess - previous) / step, 0.5, 1)
        step = -excess / slope
        shapes[active] *= np.exp(step)
        unsettled = abs(excess) > 1e-12
        active, excess, step = active[unsettled], excess[unsettled], step[unsettled]
        if not len(active):
            return shapes
    raise ValueError(
        f"no concentration was found for bound {bounds[active[0]]} and mass {masses[active[0]]}"
    )


def _surprise(special: Any, shapes: Array, bounds: Array, is_unlikely: Array) -> Array:
    """−ln P(|r| > bound), by way of whichever side is smaller and so has all its digits."""
    surprise = np.empty_like(shapes)
    s, b = shapes[is_unlikely], bounds[is_unlikely]
    surprise[is_unlikely] = -np.log1p(-special.betainc(0.5, s, b**2))
    # r √(2s / (1 − r²)) is Student's t with 2s degrees of freedom, whose tail SciPy finds quickly.
    s, b = shapes[~is_unlikely], bounds[~is_unlikely]
    t = b * np.sqrt(2 * s) / np.sqrt((1 - b) * (1 + b))
    surprise[~is_unlikely] = -np.log(2 * special.stdtr(2 * s, -t))
    return surprise
