"""Running a function of NumPy arrays on tensors, as one node of the autograd graph."""

from __future__ import annotations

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

_is_tracing = torch._C._is_tracing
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
    # A tangent or a trace that met no node would take the result for a constant.
    needs_node = forward_ad._current_level >= 0 or _is_tracing()
    if torch.is_grad_enabled():
        for tensor in inputs:
            needs_node |= tensor.requires_grad
    if needs_node:
        result: Tensor = Core.apply(_Call((operation, dtype, keep_result)), *inputs)  # type: ignore[no-untyped-call]
        return result
    return _evaluate(operation, inputs, dtype)[0]


def _evaluate(
    operation: Operation, inputs: Sequence[Tensor], dtype: torch.dtype
) -> tuple[Tensor, Pullback]:
    array, pullback = operation(*map(to_array, inputs))
    result = torch.from_numpy(np.asarray(array))
    if result.dtype is not dtype and result.is_floating_point():
        result = result.to(dtype)
    for tensor in inputs:
        if not tensor.is_cpu:
            return result.to(tensor.device), pullback
    return result, pullback


class _Call(tuple["Operation", torch.dtype, bool]):
    """The arguments of `run` that are not tensors."""

    __slots__ = ()

    def __repr__(self) -> str:
        # torch.jit.trace compares two traces as text, so no address may show.
        return self[0].__qualname__


class Core(torch.autograd.Function):
    """The node."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *inputs: Tensor) -> Tensor:
        operation, dtype, keep_result = call
        result, ctx.pullback = _evaluate(operation, inputs, dtype)
        # The pullback shares their memory. Saving them has PyTorch notice a change in place.
        ctx.save_for_backward(*((*inputs, result) if keep_result else inputs))
        return result

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        saved, pullback, array = ctx.saved_tensors, ctx.pullback, to_array(cotangent)
        gradients: list[Tensor | None] = [None]
        for position, needed in enumerate(ctx.needs_input_grad[1:]):
            gradient = None
            if needed:
                gradient = torch.from_numpy(np.asarray(pullback(position, array)))
                if not saved[position].is_cpu:
                    gradient = gradient.to(saved[position].device)
                if torch.is_grad_enabled():
                    gradient = _last_derivative(gradient, (cotangent, *saved))
            gradients.append(gradient)
        if not _graph_is_retained():
            # Programs keep their losses, and so this node, long after its arrays are any use.
            ctx.pullback = None
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError("elliptope.torch has no forward-mode derivatives: use backward")


def _last_derivative(gradient: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """The gradient, made to depend on all that it came from and to refuse to be differentiated.

    ``once_differentiable`` looks only at the cotangent, so it lets most Hessians pass as zero.
    """

    def refuse(position: int, cotangent: Array) -> NoReturn:
        raise NotImplementedError("elliptope.torch has first derivatives only")

    result = run(lambda *_: (to_array(gradient), refuse), sources, gradient.dtype)
    return result.to(gradient.device)
