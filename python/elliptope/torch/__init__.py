"""The distributions as subclasses of ``torch.distributions.Distribution``, with autograd.

They hold the caller's tensors and read them at each call, so an optimiser's step shows. Values and
first derivatives come from the core, which runs on the CPU.
"""

from .._extras import needs

with needs("elliptope.torch", "torch"):
    from torch.distributions import kl_divergence

from . import _kl  # noqa: F401 (registers the divergences)
from ._categorical import Categorical, OneHotCategorical, OneHotCategoricalStraightThrough
from ._half_cauchy import HalfCauchy
from ._lkj import LKJ, LKJCholesky, LKJCholeskyCov, LKJCov
from ._relaxed import ExpRelaxedCategorical, RelaxedOneHotCategorical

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
    if isinstance(_exported := globals()[_name], type):
        _exported.__module__ = __name__
