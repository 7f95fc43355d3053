"""Registering an operator, which tracers record whole and do not look into."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def register(
    name: str,
    schema: str,
    kernel: Callable[..., Tensor],
    fake: Callable[..., Tensor],
    mapped: Callable[..., tuple[Tensor, int]],
) -> Callable[..., Tensor]:
    """The operator ``elliptope::name``, which calls more quickly than one from ``custom_op``.

    Args:
        kernel: Computes the result.
        fake: Gives a tensor like the result, from arguments that have no numbers.
        mapped: Does the work under ``vmap``, as for ``torch.library.register_vmap``.
    """
    qualified = f"elliptope::{name}"
    torch.library.define(qualified, schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(qualified, "default", kernel)
    torch.library.register_fake(qualified, fake)
    torch.library.register_vmap(qualified, mapped)
    operator: Any = getattr(torch.ops.elliptope, name)
    return operator.default  # type: ignore[no-any-return]
