"""Parameters as users give them, their dtype, and the arrays that the core reads them from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .. import _inputs

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._types import Array, ArrayLike

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
HALVES = (torch.float16, torch.bfloat16)


def parameter(name: str, value: Tensor | ArrayLike, beside: Tensor | None = None) -> Tensor:
    """A tensor itself. Anything else becomes one like ``beside``, or of the default dtype."""
    if isinstance(value, Tensor):
        if value.dtype.is_complex:
            raise TypeError(f"{name} has dtype {value.dtype}, but must be real")
        return value
    if type(value) is not float:
        value = _inputs.real(name, value).astype(_DOUBLE)
    if beside is None:
        return torch.tensor(value, dtype=torch.get_default_dtype())
    return torch.tensor(value, dtype=float_dtype((beside,)), device=beside.device)


def float_dtype(parameters: Sequence[Tensor]) -> torch.dtype:
    """The dtype of a distribution: what PyTorch's arithmetic makes of one or two parameters."""
    dtype = parameters[0].dtype
    if parameters[-1].dtype is not dtype:
        dtype = torch.result_type(*parameters)
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def readable(array: Array, dtype: torch.dtype, event_rank: int = 0) -> Array:
    """A parameter as the core can share it: the array itself, if that needs no copy."""
    wanted: np.dtype[Any] = _DOUBLE if dtype is torch.float64 else _SINGLE
    if array.dtype is wanted and (
        array.flags.carray or _inputs.distinct(array, event_rank).flags.carray
    ):
        return array
    return _inputs.readable(array, wanted, event_rank)


def within_range(draws: Array, dtype: torch.dtype) -> Array:
    """The draws, with none left that rounding to ``dtype`` would turn into 0 or inf."""
    limits = torch.finfo(dtype)
    sizes = np.abs(draws).clip(limits.tiny * limits.eps, limits.max)
    return np.where(np.isinf(draws), draws, np.sign(draws) * sizes)


def broadcast(batch: torch.Size, name: str, other: torch.Size) -> torch.Size:
    """The batch shape that two parameters have together."""
    if not other or other == batch:
        return batch
    try:
        return torch.Size(np.broadcast_shapes(batch, other))
    except ValueError:
        raise ValueError(
            f"{name} has batch shape {tuple(other)}, which does not broadcast with {tuple(batch)}"
        ) from None
