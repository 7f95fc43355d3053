"""Arguments as tensors, and the dtypes that formulas are worked in."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from .._data import alignment, inputs

if TYPE_CHECKING:
    from .._types import ArrayLike

HALVES = (torch.float16, torch.bfloat16)
_INTEGERS_BY_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def parameter(name: str, value: Tensor | ArrayLike, beside: Tensor | None = None) -> Tensor:
    """A floating tensor itself. Anything else gets the dtype of ``beside``, or the default."""
    if isinstance(value, Tensor) and value.is_floating_point():
        return value
    if beside is None:
        return _converted(name, value, torch.get_default_dtype(), None)
    return _converted(name, value, beside.dtype, beside.device)


def as_value(value: Tensor | ArrayLike, device: torch.device) -> Tensor:
    """A real tensor itself. Python's and NumPy's numbers keep all their digits."""
    if isinstance(value, Tensor) and not value.is_complex():
        return value
    return _converted("value", value, _widest_dtype(device), device)


def _converted(
    name: str, value: Tensor | ArrayLike, dtype: torch.dtype, device: torch.device | None
) -> Tensor:
    if isinstance(value, Tensor):
        if value.is_complex():
            raise TypeError(f"{name} has dtype {value.dtype}, but must be real")
        return value.to(dtype)
    if not isinstance(value, (int, float)):
        array, labelling, _ = alignment.align(name, value, 0)
        if any(axis.labels is not None for axis in labelling.batch):
            raise TypeError(
                f"{name} has labels, which a tensor cannot keep: pass .to_numpy() to go by "
                "position, or use the NumPy class, which aligns them"
            )
        value = array.astype(float)
    if device is None:
        return torch.tensor(value, dtype=dtype)
    return moved(torch.tensor(value, dtype=dtype, device="cpu"), device)


def result_dtype(own: torch.dtype, value: Tensor | ArrayLike) -> torch.dtype:
    """A distribution's dtype, promoted with that of a value if it has one."""
    if isinstance(value, Tensor) and value.dtype != own:
        return torch.promote_types(own, value.dtype)
    return own


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """Half precision is computed in float32."""
    return torch.float32 if dtype in HALVES else dtype


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """``x.to(dtype)``, less the microsecond that it takes to do nothing."""
    return x if x.dtype == dtype else x.to(dtype)


def held(x: Tensor) -> Tensor:
    """``x.detach()``, also in a graph from which ``make_fx`` or an export drops that call."""
    if (torch.compiler.is_compiling() or get_proxy_mode()) and not torch.onnx.is_in_onnx_export():
        # No derivative passes through integers. ONNX lacks this cast, and derivatives too.
        return x.detach().view(_INTEGERS_BY_SIZE[x.dtype.itemsize]).view(x.dtype)
    return x.detach()


def moved(x: Tensor, device: torch.device) -> Tensor:
    """A small parameter, which may be on the CPU, where the rest is. The device does not wait."""
    return x if x.device == device else x.to(device, non_blocking=x.is_cpu)


def off_host(first: torch.device, second: torch.device) -> torch.device:
    """Where two parameters meet, if one of them is on the CPU."""
    return second if first.type == "cpu" else first


def working(x: Tensor) -> Tensor:
    """The tensor in its `working_dtype`."""
    return cast(x, working_dtype(x.dtype))


def _widest_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def wide(x: Tensor) -> Tensor:
    """The tensor in float64, if its device has that. Autocast leaves float64 alone."""
    return cast(x, _widest_dtype(x.device))


def least(dtype: torch.dtype) -> float:
    """Where a draw that must be positive stops. float16 has too little range to spare any."""
    return 2.0**-24 if dtype == torch.float16 else torch.finfo(dtype).tiny


def rounded(draws: Tensor, dtype: torch.dtype) -> Tensor:
    """Draws in a narrower dtype, with none turned into 0 or inf."""
    if draws.dtype == dtype:
        return draws
    sizes = draws.abs().clamp(least(dtype), torch.finfo(dtype).max)
    return torch.where(draws.isfinite(), draws.sign() * sizes, draws).to(dtype)


def joint_batch_shape(batch_shape: torch.Size, name: str, other: torch.Size) -> torch.Size:
    """The batch shape that two parameters have together."""
    if not other or other == batch_shape:
        return batch_shape
    check_broadcasts(name, other, batch_shape)
    return torch.Size(torch.broadcast_shapes(batch_shape, other))


def check_broadcasts(name: str, shape: torch.Size, batch_shape: torch.Size) -> None:
    """Refuse an argument whose own batch shape does not fit."""
    if shape != batch_shape and not inputs.broadcastable(shape, batch_shape):
        raise ValueError(
            f"{name} has batch shape {tuple(shape)}, "
            f"which does not broadcast with {tuple(batch_shape)}"
        )
