"""Finding the divergence that is registered for a pair of distributions."""

import torch
from torch import Tensor, distributions


def kl_divergence(p: distributions.Distribution, q: distributions.Distribution) -> Tensor:
    """``torch.distributions.kl_divergence``, in a form that compiles into one graph.

    The compiler cannot follow PyTorch's search for a pair of classes that it has not met before.
    """
    if torch.compiler.is_compiling():
        registry = distributions.kl._KL_REGISTRY
        for first in list(type(p).__mro__):
            for second in list(type(q).__mro__):
                if (first, second) in registry:
                    return registry[first, second](p, q)  # type: ignore[no-any-return]
    return distributions.kl_divergence(p, q)
