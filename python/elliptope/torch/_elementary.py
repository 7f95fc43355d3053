"""Small functions of tensors whose values and derivatives stay right at the ends of their range.

Two idioms recur here and in the distributions. ``torch.threshold(x, t, v)`` puts v where x ≤ t,
with no gradient there, and is many times quicker than a comparison and a ``where``. And dividing
by a `held` scale avoids overflow without changing any derivative.
"""

import math

import torch
from torch import Tensor

from ._tensors import held

#: PyTorch's fused softmax adds in sequence, which is good to a part in 1e5 up to this length.
_LONG_ROW = 512
#: On a CPU it is several times slower for rows that do not fill a vector register of this length.
_SHORT_ROW = 16
#: Below so many numbers, the count of operations matters more than their speed.
_FEW = 4096


def positive_or_nan(x: Tensor) -> Tensor:
    """A parameter that must be positive, so that a bad one spoils whatever is made from it."""
    return torch.threshold(x, 0.0, math.nan)


def zero_at_masks(logs: Tensor) -> Tensor:
    """0 in place of −inf, whose products would put NaN into gradients."""
    return torch.threshold(logs, -math.inf, 0.0)


def infinitesimal(x: Tensor) -> Tensor:
    """0, with the derivatives of x."""
    return x - held(x)


def growth(x: Tensor) -> Tensor:
    """1, with the derivatives of x over its value: what is proportional to x grows by this."""
    return x / held(x)


def never_negative(x: Tensor) -> Tensor:
    """Rounding below 0 taken off. ``clamp`` would also take the Hessian of a KL at its minimum."""
    return x - held(x).clamp(max=0.0)


def log_cosh(x: Tensor) -> Tensor:
    """ln cosh x. Past the threshold, softplus is linear to the last bit of a float64."""
    return x + (torch.nn.functional.softplus(-2 * x, threshold=40) - math.log(2))


def suits_fused_softmax(x: Tensor) -> bool:
    """Whether PyTorch's own kernel is accurate for these rows, and the quicker way."""
    length = x.shape[-1]
    if length >= _SHORT_ROW or not x.is_cpu or torch.compiler.is_compiling():
        return length <= _LONG_ROW
    return x.numel() < _FEW


def log_softmax(x: Tensor) -> Tensor:
    """Over the last axis, and accurate however long that is."""
    if suits_fused_softmax(x):
        return x.log_softmax(-1)
    shifted = x - held(x).amax(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def softmax(x: Tensor) -> Tensor:
    """Over the last axis, and accurate however long that is."""
    if suits_fused_softmax(x):
        return x.softmax(-1)
    if x.shape[-1] > _LONG_ROW:
        shares = x.softmax(-1)
        return shares / held(shares).sum(-1, keepdim=True)
    weights = (x - held(x).amax(-1, keepdim=True)).exp()
    return weights * weights.sum(-1, keepdim=True).reciprocal()


def any_in_row(flags: Tensor) -> Tensor:
    """``flags.any(-1)``, which on a CPU is several times slower than this."""
    return flags.sum(-1, dtype=torch.int32).bool()
