"""The distributions of one positive number. Each can also be the prior of a covariance's σ."""

from .base import ScaleDistribution
from .exponential import Exponential
from .half_cauchy import HalfCauchy
from .half_normal import HalfNormal
from .half_student_t import HalfStudentT
from .known import KnownScales
from .log_normal import LogNormal

__all__ = [
    "Exponential",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "KnownScales",
    "LogNormal",
    "ScaleDistribution",
]
