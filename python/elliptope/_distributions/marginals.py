"""A copula's marginals, as the core takes them: a quantile function, atoms or observations."""

from __future__ import annotations

import time
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data import inputs
from .base import Distribution
from .categorical import Categorical
from .scale import ScaleDistribution

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._types import Array

#: A table takes about so many quantiles, and may take so many seconds of the processor.
_USUAL_QUANTILES, _MOST_SECONDS = 1000, 30
#: A discrete distribution's table runs at most so far from its median, and may leave so much out.
_MOST_STEPS, _MOST_LEFT_OUT = 1 << 20, 1e-12
_WAY_OUT = "Pass a large sample of it instead, as observations"


def tabulate(name: str, marginal: Any, df: float, variable: int) -> tuple[Array, bool]:
    """The rows of a marginal's table, and whether it has ties."""
    # Far in a tail, SciPy warns of faults that the core allows for.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return _core.tabulate(_source(name, marginal), df, variable)


def _source(name: str, marginal: Any) -> Any:
    if isinstance(marginal, Categorical) and not marginal.batch_shape:
        return np.arange(marginal.probs.size, dtype=float), marginal.probs.astype(float)
    if isinstance(marginal, Distribution) and not isinstance(marginal, ScaleDistribution):
        raise TypeError(f"{name} is {marginal!r}, but must be one distribution of one number")
    for names in (("ppf", "isf"), ("icdf", "iccdf"), ("icdf", "isf")):
        if all(hasattr(marginal, method) for method in names):
            return _distribution(name, marginal, *(getattr(marginal, it) for it in names))
    if not np.iterable(marginal):
        raise TypeError(
            f"{name} is of type {type(marginal).__name__}, but must be a SciPy distribution, a "
            "scale distribution, a Categorical or an array of observations"
        )
    values = inputs.real(name, marginal)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"{name} has shape {values.shape}, but must be a vector of observations")
    if not (is_finite := np.isfinite(values)).all():
        at = inputs.first(~is_finite)
        raise ValueError(f"{inputs.place(name, at)} is {values[at]}: drop or fill it first")
    return np.require(values, float, ["C", "ALIGNED"])


def _distribution(name: str, marginal: Any, *curves: Callable[[Any], Any]) -> Any:
    try:
        median = curves[0](np.array(0.5))
    except TypeError as error:
        raise TypeError(f"{name} needs its parameters, as in stats.gamma(2.5)") from error
    if np.ndim(median):
        raise ValueError(f"{name} is a batch of shape {median.shape}, but must be one distribution")
    if np.isnan(median):
        raise ValueError(f"{name} has a median of nan: check its parameters")
    # SciPy's newer classes have both a pmf and a pdf.
    if hasattr(marginal, "pmf") and (not hasattr(marginal, "pdf") or marginal.pmf(median) > 0):
        return _atoms(name, marginal, float(median))
    return _Quantiles(name, curves)


def _atoms(name: str, marginal: Any, median: float) -> tuple[Array, Array]:
    """The values and probabilities of a discrete distribution of SciPy's."""
    low, high = map(float, marginal.support())
    if hasattr(listed := getattr(marginal, "dist", marginal), "xk"):
        return listed.xk + (low - listed.xk[0]), listed.pk.astype(float)
    steps = 16
    while True:
        values = median + np.arange(-round(min(median - low, steps)), steps + 1)
        values = values[values < high + 0.5]
        # Under a loc that is not whole, rounding makes the pmf miss its atoms.
        weights = marginal.pmf(values) if median.is_integer() else _between(marginal, values)
        added, total = weights[abs(values - median) > steps / 4].sum(), weights.sum()
        if added < 1e-17 and abs(total - 1) < 1e-6:
            return values, weights
        if steps == _MOST_STEPS:
            break
        steps *= 4
    above = getattr(marginal, "sf", None) or marginal.ccdf
    left_out = marginal.cdf(values[0] - 0.5) + above(values[-1])
    if not (left_out <= _MOST_LEFT_OUT and abs(total - 1) < 1e-6):
        raise ValueError(
            f"{name} has too many values for a table: those within {_MOST_STEPS:,} of its median "
            f"leave out a probability of {max(left_out, 1 - total):.2g}. {_WAY_OUT}"
        )
    return values, weights


def _between(marginal: Any, values: Array) -> Array:
    rises: Array = marginal.cdf(values + 0.5) - marginal.cdf(values - 0.5)
    return rises.clip(min=0)


class _Quantiles:
    """Calls the quantile function of either tail, for about a second at a time."""

    def __init__(self, name: str, curves: tuple[Callable[[Any], Any], ...]) -> None:
        self.name, self.curves = name, curves
        self.done, self.seconds = 0, 0.0

    def __call__(self, is_upper: bool, tails: Array) -> Array:
        values, at = np.empty_like(tails), 0
        while at < len(tails):
            count = int(min(self.done / max(self.seconds, 1e-6), 16 * self.done)) + 2
            began, part = time.thread_time(), slice(at, at + count)
            values[part] = _or_nan(self.curves[is_upper], tails[part])
            self.seconds += time.thread_time() - began
            self.done, at = self.done + len(tails[part]), at + count
            each = self.seconds / self.done
            if self.seconds > 2 and each * max(self.done, _USUAL_QUANTILES) > _MOST_SECONDS:
                raise ValueError(
                    f"{self.name} takes {each:.2g} s for a quantile, so its table would take over "
                    f"{_MOST_SECONDS} s. {_WAY_OUT}"
                )
        return values


def _or_nan(curve: Callable[[Any], Any], tails: Array) -> Any:
    """Where SciPy's search for one root fails, it gives up on the whole array."""
    try:
        return curve(tails)
    except (ArithmeticError, RuntimeError, ValueError):
        if len(tails) == 1:
            return [np.nan]
        return np.concatenate([_or_nan(curve, one) for one in tails[:, None]])
