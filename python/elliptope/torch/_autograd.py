"""Running a function of NumPy arrays on tensors, as one node of the autograd graph."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeAlias

    from .._types import Array

    #: From the position of an input and the result's cotangent to that input's gradient.
    Pullback: TypeAlias = Callable[[int, Array], Array]
    #: From an array for each input to the result and its pullback.
    Operation: TypeAlias = Callable[..., tuple[Array, Pullback]]

# A small call is all overhead, so this module spares every lookup and frame that it can.
_grad_enabled, _from_numpy, _is_tracing = (
    torch.is_grad_enabled,
    torch.from_numpy,
    torch._C._is_tracing,
)
_graph_is_retained = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)


def to_array(tensor: Tensor) -> Array:
    """The tensor's own memory, if it is on the CPU and NumPy has its dtype."""
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def run(
    operation: Operation, inputs: Sequence[Tensor], dtype: torch.dtype, keep_result: bool = False
) -> Tensor:
    """The result of the operation: on the device of the inputs and, if it is real, in ``dtype``.

    ``keep_result`` says that the pullback reads the result, which then must not change.
    """
    # A trace or a tangent that met no node would take the result for a constant.
    if _is_tracing():
        return _apply((_Traced(operation), dtype, keep_result), *inputs)
    if _grad_enabled():
        for tensor in inputs:
            if tensor.requires_grad:
                return _apply((operation, dtype, keep_result), *inputs)
    if forward_ad._current_level >= 0:
        return _apply((operation, dtype, keep_result), *inputs)
    return Core.forward(None, (operation, dtype, keep_result), *inputs)


class Core(torch.autograd.Function):
    """The node. Its first argument holds the arguments of `run` that are not tensors."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Operation, torch.dtype, bool], *inputs: Tensor) -> Tensor:
        operation, dtype, keep_result = call
        arrays, device = [], None
        for tensor in inputs:
            arrays.append(to_array(tensor))
            if not tensor.is_cpu:
                device = tensor.device
        array, pullback = operation(*arrays)
        result = _from_numpy(np.asarray(array))
        if result.dtype is not dtype and result.is_floating_point():
            result = result.to(dtype)
        if device is not None:
            result = result.to(device)
        if ctx is not None:
            # The pullback shares their memory. Saving them has PyTorch notice a change in place.
            ctx.save_for_backward(*((*inputs, result) if keep_result else inputs))
            ctx.pullback, ctx.on_host = pullback, device is None
        return result

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        saved, pullback, array = ctx.saved_tensors, ctx.pullback, to_array(cotangent)
        gradients: list[Tensor | None] = []
        for position, needed in enumerate(ctx.needs_input_grad, -1):
            gradient = None
            if needed:
                gradient = _from_numpy(np.asarray(pullback(position, array)))
                if _grad_enabled():
                    gradient = _last_derivative(gradient, (cotangent, *saved))
                if not ctx.on_host:
                    gradient = gradient.to(saved[position].device)
            gradients.append(gradient)
        if not _graph_is_retained():
            # Programs keep their losses, and so this node, long after its arrays are any use.
            ctx.pullback = None
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError("elliptope.torch has no forward-mode derivatives: use backward")


_apply: Callable[..., Tensor] = Core.apply


class _Traced(functools.partial[Any]):
    """An operation that shows no address, since ``torch.jit.trace`` compares two traces as text."""

    def __repr__(self) -> str:
        return self.func.__qualname__


def _last_derivative(gradient: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """The gradient, made to depend on all that it came from and to refuse to be differentiated.

    ``once_differentiable`` looks only at the cotangent, so it lets most Hessians pass as zero.
    """

    def refuse(position: int, cotangent: Array) -> NoReturn:
        raise NotImplementedError("elliptope.torch has first derivatives only")

    return run(lambda *_: (to_array(gradient), refuse), sources, gradient.dtype)
