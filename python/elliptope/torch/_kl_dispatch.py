"""Finding the divergence that is registered for a pair of distributions."""

from typing import Any

import torch
from torch import Tensor, distributions


def kl_divergence(p: distributions.Distribution, q: distributions.Distribution) -> Tensor:
    """``torch.distributions.kl_divergence``, in a form that compiles into one graph.

    The compiler cannot follow PyTorch's search for a pair of classes that it has not met before.
    """
    if torch.compiler.is_compiling():
        best: Any = None
        narrowest: tuple[type, type] = (object, object)
        for (first, second), divergence in distributions.kl._KL_REGISTRY.items():
            fits = isinstance(p, first) and isinstance(q, second)
            if fits and issubclass(first, narrowest[0]) and issubclass(second, narrowest[1]):
                best, narrowest = divergence, (first, second)
        if best is not None:
            return best(p, q)  # type: ignore[no-any-return]
    return distributions.kl_divergence(p, q)
