"""The pathwise gradient of an LKJ factor by its concentration.

Row k has y = Lₖₖ² ~ Beta(bₖ, k/2), and the direction of the rest of the row does not depend on η.
As η moves, y keeps its quantile (Figurnov, Mohamed and Mnih, 2018).
"""

from typing import Any, NoReturn

import torch
from torch import Tensor

from ._matrices import diagonal
from ._operators import register
from ._tensors import wide


def following(concentration: Tensor, factors: Tensor) -> Tensor:
    """Factors that were drawn at this concentration, with their first derivative by it."""
    return _Follow.apply(concentration, factors)  # type: ignore[no-any-return]


def _beta_kernel(y: Tensor, first: Tensor, total: Tensor) -> Tensor:
    """(∂y/∂first) / (1 − y) for y ~ Beta(first, total − first), as in ``Beta.rsample``."""
    return torch._dirichlet_grad(y, first, total).contiguous()


def _beta_mapped(info: Any, axes: tuple[int | None, ...], *tensors: Tensor) -> tuple[Tensor, int]:
    stacks = (
        x if axis is None else x.movedim(axis, 0) for x, axis in zip(tensors, axes, strict=True)
    )
    return _beta_slope(*torch.broadcast_tensors(*stacks)), 0


# PyTorch's own operator can be neither mapped nor run without numbers.
_beta_slope = register(
    "beta_slope",
    "(Tensor y, Tensor first, Tensor total) -> Tensor",
    kernel=_beta_kernel,
    fake=lambda y, first, total: y.new_empty(y.shape),
    mapped=_beta_mapped,
)


def _rates(eta: Tensor, factors: Tensor) -> tuple[Tensor, Tensor]:
    """For rows 1 to d − 1, ∂/∂η of the logarithms of the diagonal, and of the entries before it."""
    dim, limits = factors.shape[-1], torch.finfo(factors.dtype)
    k = torch.arange(1, dim, dtype=factors.dtype, device=factors.device)
    rest = factors.tril(-1).square().sum(-1)[..., 1:].clamp(min=limits.tiny)
    log_y = torch.where(rest < 0.5, rest.neg().log1p(), 2 * diagonal(factors)[..., 1:].log())
    y = log_y.exp().clamp(limits.tiny**0.5, 1 - limits.eps)
    b, c = (eta.unsqueeze(-1) + (dim - 1 - k) / 2).expand_as(y), (k / 2).expand_as(y)
    # Far above c PyTorch's formulas fail, but there −(b + (c − 1)/2) ln y is Gamma(c) at every b.
    slope = torch.where(
        b < 100 * c + 100,
        _beta_slope(y, b, b + c),
        -y * log_y / rest / (b + (c - 1) / 2),
    )
    # Where y underflows, its distribution function is a constant times yᵇ.
    underflow = torch.where(rest < 0.5, 0.0, (y.log() - log_y) / b)
    return (slope * rest / y + underflow) / 2, -slope / 2


class _Follow(torch.autograd.Function):
    """For ``torch.func`` and forward mode, which do not see the derivative of an operator."""

    generate_vmap_rule = True

    @staticmethod
    def forward(concentration: Tensor, factors: Tensor) -> Tensor:
        return _follow(concentration, factors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None]:
        concentration, factors = ctx.saved_tensors
        factors = wide(factors)
        on, before = _rates(wide(concentration.detach()), factors)
        by_logs = (wide(cotangent) * factors)[..., 1:, :]
        rows = by_logs.diagonal(1, -2, -1) * on + by_logs.tril().sum(-1) * before
        gradient = rows.sum(-1).sum_to_size(concentration.shape).to(concentration.dtype)
        return gradient * _LastDerivative.apply(concentration), None


# For ``torch.export`` and other tracers, which do not see the derivative of a function.
_follow = register(
    "follow",
    "(Tensor concentration, Tensor factors) -> Tensor",
    kernel=lambda concentration, factors: factors.clone(),
    fake=lambda concentration, factors: torch.empty_like(factors),
    mapped=lambda info, axes, concentration, factors: (factors.clone(), axes[1]),
)
torch.library.register_autograd(
    "elliptope::follow", _Follow.backward, setup_context=_Follow.setup_context
)


class _LastDerivative(torch.autograd.Function):
    """1, which refuses to be differentiated.

    ``once_differentiable`` looks only at the cotangent, so it lets most Hessians pass as zero.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(concentration: Tensor) -> Tensor:
        return torch.ones_like(concentration)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> NoReturn:
        raise NotImplementedError("LKJ's rsample has only a first derivative by the concentration")
