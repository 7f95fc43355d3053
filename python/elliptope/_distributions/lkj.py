"""The LKJ distribution, as factors or full matrices, of correlations or covariances."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from .. import constraints
from .._core import can_read, choose_dtype, concentrations
from .._data.alignment import UNLABELLED
from .._data.inputs import seed
from .._extras import needs
from . import beliefs
from .base import parameter
from .bijector import Unconstrainable
from .matrix import MatrixDistribution
from .scale import KnownScales, ScaleDistribution

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._types import Array, ArrayLike, Device, DTypeLike, Rng, SampleShape


class _LKJFamily(MatrixDistribution):
    _ranks: ClassVar = {"concentration": 0, "scale_prior": 1}

    concentration = parameter("concentration", "η, read-only.")

    def marginal(self) -> Any:
        """The distribution of any one correlation, as a frozen one of SciPy's on (−1, 1)."""
        with needs("marginal", "scipy"):
            from scipy import stats
        shape = beliefs.beta_shape(self.dim, self.concentration.astype(float))
        return stats.beta(shape, shape, loc=-1, scale=2)


class _FullMatrices(_LKJFamily):
    #: The class of their Cholesky factors.
    _factors: ClassVar[str]

    def _refuse_coordinates(self, attribute: str) -> NoReturn:
        raise AttributeError(
            f"{type(self).__name__} has no {attribute}: use {self._factors}, which is the same "
            "prior on Cholesky factors"
        )

    @property
    def bijector(self) -> NoReturn:
        """Only the classes of factors, `LKJCholesky` and `LKJCholeskyCov`, have one."""
        self._refuse_coordinates("bijector")

    @property
    def unconstrained_log_prob_and_grad(self) -> NoReturn:
        """Only the classes of factors, `LKJCholesky` and `LKJCholeskyCov`, have this."""
        self._refuse_coordinates("unconstrained_log_prob_and_grad")


class _Correlation(_LKJFamily):
    _names = ("dim", "concentration")

    def __init__(
        self,
        dim: int,
        concentration: ArrayLike = 1.0,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._build({"concentration": concentration}, validate_args, dtype, dim)

    @classmethod
    def from_interval(
        cls,
        dim: int,
        bound: ArrayLike,
        mass: ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The distribution under which each correlation r has P(|r| < ``bound``) = ``mass``.

        Large matrices have small correlations whatever η is, so some beliefs cannot be met. The
        ``ValueError`` then says what is reachable.

        >>> round(float(LKJ.from_interval(4, 0.5, 0.9).concentration), 2)
        3.94
        """
        dim = cls(dim).dim
        belief, labelling = beliefs.aligned(0, bound=bound, mass=mass)
        dist = cls(dim, concentrations(dim, *belief), validate_args, dtype=dtype)
        dist._keep_labels(labelling)
        return dist


class _Covariance(_LKJFamily):
    _names = ("dim", "concentration", "scale_prior")
    _scale_prior: ScaleDistribution

    def __init__(
        self,
        dim: int,
        concentration: ArrayLike,
        scale_prior: ScaleDistribution | ArrayLike,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        if not isinstance(scale_prior, ScaleDistribution):
            scale_prior = KnownScales.of(scale_prior)
        parameters = {"concentration": concentration}
        if scale_prior._labelling is not UNLABELLED:
            self._read(parameters, scale_prior._labelling.owned_by("scale_prior"))
            self._moved = scale_prior._moved
        elif not can_read(concentration):
            self._read(parameters)
        dtype = choose_dtype(
            dtype, parameters["concentration"], *scale_prior._parameters().values()
        )
        self._scale_prior = (
            scale_prior if scale_prior.dtype == dtype else scale_prior._in_dtype(dtype)
        )
        self._build(parameters, validate_args, dtype, dim, self._scale_prior._core)

    def _gradients(self, value: ArrayLike) -> dict[str, Array]:
        gradients = super()._gradients(value)
        for name in self._scale_prior._names:
            key = "scale_prior" if name == "scale" else f"scale_prior.{name}"
            gradients[key] = gradients.pop(name)
        return gradients

    @property
    def scale_prior(self) -> Any:
        """The distribution of σ, or the read-only array of σ if that is known."""
        prior = self._scale_prior
        return prior._core.parameter("scale_prior") if isinstance(prior, KnownScales) else prior


class LKJCholesky(_Correlation, Unconstrainable):
    """Lower Cholesky factors L of correlation matrices R = L Lᵀ, with p(R) ∝ det(R)^(η − 1).

    The density is over the entries of L below the diagonal.

    Args:
        dim: The number of rows, from 2 to 32,768.
        concentration: η, positive and finite. 1 is uniform over R, and more keeps correlations
            closer to 0.
        validate_args: ``False`` has ``log_prob`` read only the diagonal, and check nothing. The
            rounding of that diagonal is then multiplied by 2η, which shows at a large η.
        dtype: float32 or float64. By default, float32 only if ``concentration`` is.

    >>> LKJCholesky(3, 2.0).sample(1000, rng=7).shape
    (1000, 3, 3)
    """

    _family = "LKJCholesky"
    _support = constraints.corr_cholesky

    def sample(
        self,
        sample_shape: SampleShape = (),
        *,
        rng: Rng = None,
        start: int = 0,
        out: Array | None = None,
        device: Device = "cpu",
    ) -> Array:
        """`Distribution.sample`, on the CPU or on a GPU.

        A GPU uses the same random bits, so its draws agree with the CPU's up to rounding, but for
        the rare row where rounding flips a rejection.

        Args:
            device: ``"cpu"``, ``"gpu"`` for the best hardware, or an entry of
                ``elliptope.gpu.adapters()``. A GPU needs float32, and ``dim`` up to 4,096.
        """
        if device == "cpu":
            return self._core.sample(sample_shape, seed(rng, start), start, out)
        return self._on_gpu(device, None, sample_shape, seed(rng, start), start, out)

    def iter_samples(
        self,
        n: int,
        *,
        chunk_size: int | None = None,
        rng: Rng = None,
        start: int = 0,
        progress: bool = False,
        device: Device = "cpu",
    ) -> Iterator[Array]:
        """`Distribution.iter_samples`, on a ``device`` as in `sample`."""
        return self._iter_samples(n, chunk_size, rng, start, progress, device=device)


class LKJ(_Correlation, _FullMatrices):
    """Correlation matrices R, with p(R) ∝ det(R)^(η − 1) over the entries below the diagonal.

    It takes the arguments of `LKJCholesky`, and with one seed draws the products of its factors.
    They are exactly symmetric and positive definite, with a diagonal of 1. One that rounding would
    leave singular is moved toward the identity, by about that rounding.
    """

    _family, _factors = "LKJ", "LKJCholesky"
    _support = constraints.corr_matrix


class LKJCholeskyCov(_Covariance, Unconstrainable):
    """Lower Cholesky factors diag(σ) L of covariance matrices, with L from `LKJCholesky`.

    The density is over the lower triangle of the factor, Jacobian included.

    Args:
        dim: The number of rows, from 2 to 32,768.
        concentration: η, positive and finite.
        scale_prior: The distribution of σ: a `HalfNormal`, `HalfStudentT`, `HalfCauchy`,
            `Exponential` or `LogNormal`. Its batch shape broadcasts to ``(..., dim)``, and its
            `labels` name the variables. An array gives known standard deviations, which leave no
            density.
        validate_args: ``False`` skips the check of values.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> LKJCholeskyCov(3, 2.0, el.HalfCauchy(2.5)).bijector.size
    6
    """

    _family = "LKJCholeskyCov"
    _support = constraints.lower_cholesky


class LKJCov(_Covariance, _FullMatrices):
    """Covariance matrices diag(σ) R diag(σ), with R from `LKJ`.

    It takes the arguments of `LKJCholeskyCov`. The density is over the lower triangle, Jacobian
    included. Draws are positive definite, as those of `LKJ` are.
    """

    _family, _factors = "LKJCov", "LKJCholeskyCov"
    _support = constraints.positive_definite
