"""Exact, fast distributions for covariance priors and discrete choices.

`Distribution` says what they all can do, and `elliptope.torch` has them on tensors. Examples assume
``import elliptope as el``.

In signatures, ``Array`` is a NumPy array, or a NumPy scalar where its shape would be ``()``.
``Rng`` is any seed that `Distribution.sample` takes, and ``SampleShape`` is an int or a tuple.
"""

from importlib import import_module as _import_module
from inspect import getmembers as _getmembers
from types import ModuleType as _ModuleType

from . import constraints
from ._core import __version__, get_num_threads, instruction_set, set_num_threads
from ._distributions.base import Distribution, kl_divergence
from ._distributions.bijector import Bijector
from ._distributions.categorical import Categorical, OneHotCategorical
from ._distributions.conditional import ConditionalLKJ
from ._distributions.copula import Copula, iman_conover
from ._distributions.lkj import LKJ, LKJCholesky, LKJCholeskyCov, LKJCov
from ._distributions.matrix import split_covariance
from ._distributions.multivariate import MultivariateNormal, MultivariateStudentT
from ._distributions.relaxed import ExpRelaxedCategorical, RelaxedOneHotCategorical
from ._distributions.scale import Exponential, HalfCauchy, HalfNormal, HalfStudentT, LogNormal
from ._distributions.spectral import SpectralCorrelation
from ._distributions.wishart import InverseWishart, Wishart, WishartCorrelation
from ._plots.distributions import plot
from ._posterior import CovariancePosterior, fit_covariance
from ._repair import nearest_correlation, nearest_covariance

__all__ = [
    "LKJ",
    "Bijector",
    "Categorical",
    "ConditionalLKJ",
    "Copula",
    "CovariancePosterior",
    "Distribution",
    "ExpRelaxedCategorical",
    "Exponential",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InverseWishart",
    "LKJCholesky",
    "LKJCholeskyCov",
    "LKJCov",
    "LogNormal",
    "MultivariateNormal",
    "MultivariateStudentT",
    "OneHotCategorical",
    "RelaxedOneHotCategorical",
    "SpectralCorrelation",
    "Wishart",
    "WishartCorrelation",
    "__version__",
    "constraints",
    "fit_covariance",
    "get_num_threads",
    "iman_conover",
    "instruction_set",
    "kl_divergence",
    "nearest_correlation",
    "nearest_covariance",
    "plot",
    "set_num_threads",
    "split_covariance",
]

# Pickles name a class by its module, so that must not be a private one that might move.
for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__
        # Nor should "got an unexpected keyword argument" name the private base of a method.
        for _name, _method in _getmembers(_public, callable):
            if getattr(_method, "__qualname__", "").startswith("_"):
                getattr(_method, "__func__", _method).__qualname__ = _name


def __getattr__(name: str) -> _ModuleType:
    if name in ("dask", "gpu", "torch"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
