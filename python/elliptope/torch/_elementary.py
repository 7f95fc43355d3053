"""Small functions of tensors whose values and derivatives stay right at the ends of their range.

Two idioms recur here and in the distributions. ``torch.threshold(x, t, v)`` puts v where x ≤ t,
with no gradient there, and is many times quicker than a comparison and a ``where``. And dividing
by a detached scale avoids overflow without changing any derivative.
"""

import math

import torch
from torch import Tensor

#: The longest row that PyTorch's fused softmax, which adds in sequence, sums to a part in 1e5.
SHORT_ROW = 512


def positive_or_nan(x: Tensor) -> Tensor:
    """A parameter that must be positive, so that a bad one spoils whatever is made from it."""
    return torch.threshold(x, 0.0, math.nan)


def zero_at_masks(logs: Tensor) -> Tensor:
    """0 in place of −inf, whose products would put NaN into gradients."""
    return torch.threshold(logs, -math.inf, 0.0)


def infinitesimal(x: Tensor) -> Tensor:
    """0, with the derivatives of x."""
    return x - x.detach()


def growth(x: Tensor) -> Tensor:
    """1, with the derivatives of x over its value: what is proportional to x grows by this."""
    return x / x.detach()


def never_negative(x: Tensor) -> Tensor:
    """Rounding below 0 taken off. ``clamp`` would also take the Hessian of a KL at its minimum."""
    return x - x.detach().clamp(max=0.0)


def log_cosh(x: Tensor) -> Tensor:
    """ln cosh x. Past the threshold, softplus is linear to the last bit of a float64."""
    return x + (torch.nn.functional.softplus(-2 * x, threshold=40) - math.log(2))


def log_softmax(x: Tensor) -> Tensor:
    """Over the last axis, and accurate however long that is."""
    logs = x.log_softmax(-1)
    if x.shape[-1] <= SHORT_ROW:
        return logs
    return logs - logs.detach().exp().sum(-1, keepdim=True).log()


def softmax(x: Tensor) -> Tensor:
    """Over the last axis, and accurate however long that is."""
    shares = x.softmax(-1)
    if x.shape[-1] <= SHORT_ROW:
        return shares
    return shares / shares.detach().sum(-1, keepdim=True)


def any_in_row(flags: Tensor) -> Tensor:
    """``flags.any(-1)``, which on a CPU is several times slower than this."""
    return flags.sum(-1, dtype=torch.int32).bool()
