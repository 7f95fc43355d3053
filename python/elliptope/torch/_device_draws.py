"""Draws made with PyTorch's generator, where the parameters are. None synchronises the device.

As in the core, uniforms are float64 in every dtype, so rare categories and far tails
come at their true rates. No gradient flows through them, and ``shape`` is that of the result.
"""

import math

import torch
from torch import Tensor

from ._elementary import log_softmax, positive_or_nan
from ._tensors import held, least, wide, working_dtype


def _checked(parameter: Tensor) -> Tensor:
    """In float64, and NaN unless it is positive and finite."""
    return positive_or_nan(wide(held(parameter)).nan_to_num(math.nan, posinf=math.nan))


def _uniforms(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """In (0, 1)."""
    uniforms = torch.rand(shape, dtype=like.dtype, device=like.device)
    return uniforms.clamp(min=torch.finfo(like.dtype).eps / 4)


def half_cauchy(scale: Tensor, shape: torch.Size) -> Tensor:
    """By the inverse of the distribution function."""
    dtype, scale = scale.dtype, _checked(scale)
    draws = scale * torch.tan(_uniforms(shape, scale) * (math.pi / 2))
    return draws.clamp(least(dtype), torch.finfo(dtype).max).to(dtype)


def labels(shape: torch.Size, probs: Tensor | None = None, logits: Tensor | None = None) -> Tensor:
    """The first category whose running sum reaches a uniform share of the total."""
    probs = wide(probs) if probs is not None else wide(logits).softmax(-1)  # type: ignore[arg-type]
    sums = probs.cumsum(-1).contiguous()
    count = math.prod(shape[: len(shape) - (probs.ndim - 1)])
    targets = _uniforms((*sums.shape[:-1], count), sums) * sums[..., -1:]
    return torch.searchsorted(sums, targets).movedim(-1, 0).reshape(shape)


def log_relaxed(logits: Tensor, temperature: Tensor, shape: torch.Size) -> Tensor:
    """In float64, and −inf only where masked. ``temperature`` has a last axis of 1."""
    logits = wide(held(logits))
    scores = logits - _uniforms(shape, logits).log().neg().log()
    draws = log_softmax((scores - scores.amax(-1, keepdim=True)) / _checked(temperature))
    return torch.where(logits == -math.inf, draws, draws.clamp(min=torch.finfo(draws.dtype).min))


def correlation_factors(concentration: Tensor, dtype: torch.dtype, shape: torch.Size) -> Tensor:
    """The Onion method, in the `working_dtype`: row k is (k normals, √(2 Gamma(bₖ))) normalised."""
    dim, dtype, eta = shape[-1], working_dtype(dtype), _checked(concentration)
    b = eta.unsqueeze(-1) + torch.arange(dim - 1, -1, -1, dtype=eta.dtype, device=eta.device) / 2
    # Gamma(b) is Gamma(b + 1) · U^(1/b), whose root underflows much later than it does itself.
    gamma = torch._standard_gamma((b + 1).nan_to_num(1.0).expand(shape[:-1]))
    root = math.sqrt(2) * gamma.sqrt() * _uniforms(shape[:-1], b).pow(0.5 / b)
    root = root.to(dtype).clamp(min=least(dtype))
    normals = torch.randn(shape, dtype=dtype, device=eta.device).tril(-1)
    length = torch.hypot(torch.linalg.vector_norm(normals, dim=-1), root)
    diagonal = (root / length).clamp(min=least(dtype))
    return torch.diagonal_scatter(normals / length.unsqueeze(-1), diagonal, 0, -2, -1)
