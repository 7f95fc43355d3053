"""Registers a bijection onto each matrix support. What PyTorch has registered stays as it is.

Pickles of 0.1.0 look for `CorrMatrix` and three of the transforms in this module.
"""

from typing import Any

from torch.distributions import ComposeTransform, biject_to, constraints, transform_to

from ._constraints import CorrCholesky, CorrMatrix, PositiveDefinite
from ._transforms import (
    CorrCholeskyTransform,
    CorrelationTransform,
    CovarianceTransform,
    LogCholeskyTransform,
)


def _register(registry: Any, support: Any, *parts: type) -> None:
    """Fill a gap in a registry. What PyTorch or another library has put there stays."""

    def make(support: constraints.Constraint) -> Any:
        return ComposeTransform([part() for part in parts]) if parts[1:] else parts[0]()

    try:
        registry(support)
    except NotImplementedError:
        registry.register(support, make)


for _registry in (biject_to, transform_to):
    _register(_registry, CorrCholesky(), CorrCholeskyTransform)
    _register(_registry, CorrMatrix(), CorrCholeskyTransform, CorrelationTransform)
_register(biject_to, constraints.lower_cholesky, LogCholeskyTransform)
for _support in (PositiveDefinite(), constraints.positive_definite):
    _register(biject_to, _support, LogCholeskyTransform, CovarianceTransform)
transform_to.register(PositiveDefinite, lambda _: transform_to(constraints.positive_definite))
