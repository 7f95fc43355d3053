"""``torch.distributions``, with elliptope's classes in place of PyTorch's of the same names.

The core draws, and PyTorch differentiates: densities, entropies and divergences are tensor
operations, so they run on any device and under any transform.
"""

import sys
from types import ModuleType
from typing import TYPE_CHECKING

from .._extras import needs

with needs("elliptope.torch", "torch"):
    from torch import distributions as _pytorch

from . import _kl, _supports  # noqa: F401 (they register divergences and bijections)
from ._covariance import LKJCholeskyCov, LKJCov
from ._kl_dispatch import kl_divergence
from ._lkj import LKJ
from .categorical import Categorical
from .half_cauchy import HalfCauchy
from .lkj_cholesky import LKJCholesky
from .one_hot_categorical import (
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from .relaxed_categorical import (
    ExpRelaxedCategorical,
    RelaxedOneHotCategorical,
)

if TYPE_CHECKING:
    from torch.distributions import *  # type: ignore[assignment]  # noqa: F403
    from torch.distributions import constraints as constraints
    from torch.distributions import kl as kl
    from torch.distributions import transforms as transforms
    from torch.distributions import utils as utils

__all__ = [
    "LKJ",
    "Categorical",
    "ExpRelaxedCategorical",
    "HalfCauchy",
    "LKJCholesky",
    "LKJCholeskyCov",
    "LKJCov",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "RelaxedOneHotCategorical",
    "kl_divergence",
]

# Pickles name a class by its module, so that must not be a private one that might move.
for _name in __all__:
    globals()[_name].__module__ = __name__

# A wrong argument's message would name the private class that defines the constructor. PyTorch's
# `expand` compares constructors, so each public class cannot have a copy under its own name.
LKJ.__init__.__qualname__ = LKJCov.__init__.__qualname__ = "__init__"

# The rest is PyTorch's, including submodules such as `constraints`, which can be imported from.
for _name, _member in vars(_pytorch).items():
    if _name in globals():
        continue
    if isinstance(_member, ModuleType):
        globals()[_name] = sys.modules[f"{__name__}.{_name}"] = _member
    elif _name in _pytorch.__all__:
        globals()[_name] = _member
        __all__.append(_name)
