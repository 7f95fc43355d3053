"""The half-step ratio of gamma functions, h(x) = lnΓ(x + ½) − lnΓ(x), behind every LKJ constant.

That difference cancels at large x, where h(x) is ½ ln x plus a small excess e(x) ≈ −1/(8x) that has
a series of its own.
"""

import torch
from torch import Tensor

#: e(x) ~ Σ coefficient / x^power, to the last bit of a float64 from `_LARGE` on.
_SERIES = ((1, -1 / 8), (3, 1 / 192), (5, -1 / 640), (7, 17 / 14336))
_LARGE = 32


def half_step(x: Tensor) -> Tensor:
    """h(x), to 5e-13 in float64, in few operations because every density needs it."""
    # h(x) = ¼ ln((x − ¼)² + 1/16) + O(x⁻⁴), and takes over where the two errors are equal.
    asymptote = torch.hypot(x - 0.25, x.new_full((), 0.25)).log() / 2
    is_small = x < (256 if x.dtype == torch.float64 else 12)
    return torch.where(is_small, (x + 0.5).lgamma() - x.lgamma(), asymptote)


def half_step_slope(x: Tensor, weight: Tensor) -> Tensor:
    """weight · h′(x), which can be finite where h′(x) ≈ 1/x is not."""
    # Both forms are of x h′(x). The one that is not used must not overflow, even in its gradient.
    u = x.clamp(min=1.0).reciprocal()
    series = 0.5 - sum(power * coefficient * u**power for power, coefficient in _SERIES)
    direct = 1 - x * ((x + 1).digamma() - (x + 0.5).digamma())
    return weight * torch.where(x < _LARGE, direct, series) / x


def excess_difference(x: Tensor, gap: Tensor) -> Tensor:
    """e(x) − e(x + gap), to full relative accuracy even when the gap is tiny beside x."""
    steps = torch.arange(_LARGE, dtype=x.dtype, device=x.device)

    def climb(x: Tensor) -> Tensor:
        """e(x + _LARGE) − e(x), since e(y + 1) − e(y) = ½ ln(1 + 1/(4y(y + 1)))."""
        y = x.unsqueeze(-1) + steps
        return (0.25 / (y * (y + 1))).log1p().sum(-1) / 2

    u = (x + _LARGE).reciprocal()
    log_ratio = (gap * u).log1p()
    difference = climb(x + gap) - climb(x)
    for power, coefficient in _SERIES:
        difference = difference - coefficient * u**power * torch.expm1(-power * log_ratio)
    return difference
