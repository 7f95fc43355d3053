"""The LKJ distribution, as factors or full matrices, of correlations or covariances."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from . import _beliefs, _core, _inputs, _labels, constraints
from ._bijector import Unconstrainable
from ._core import Family
from ._distribution import Distribution, validates
from ._half_cauchy import HalfCauchy
from ._labels import PLAIN, UNLABELLED, Labelling
from ._parameters import choose_dtype, read_only, rounded

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._types import Array, ArrayLike, Device, DTypeLike, Rng, SampleShape


class _LKJFamily(Distribution):
    _full: ClassVar[bool]
    _value_rank = 2

    @property
    def dim(self) -> int:
        """The number of rows, and of columns."""
        return self.event_shape[0]

    @property
    def concentration(self) -> Array:
        """η, read-only."""
        return read_only(self._core.parameter)

    def marginal(self) -> Any:
        """The law of any one correlation, as a frozen SciPy distribution on (−1, 1)."""
        return _beliefs.marginal(self.dim, self.concentration)

    def sample_quadratic_form(
        self,
        weights: ArrayLike,
        sample_shape: SampleShape = (),
        *,
        rng: Rng = None,
        start: int = 0,
        out: Array | None = None,
        device: Device = "cpu",
    ) -> Array:
        """wᵀRw, or wᵀΣw for a covariance, for the very draws of `sample`, with none stored.

        Args:
            weights: Shape ``(dim,)``, for a result of shape ``sample_shape + batch_shape``, or
                ``(P, dim)``, which adds a last axis P. They are rounded to `dtype`, and aligned
                with `labels` if both have labels.
            device: As in `LKJCholesky.sample`. No matrix leaves a GPU.
        """
        own = self._weights(weights)
        if device == "cpu":
            return self._core.sample_quadratic_form(own, sample_shape, rng, start, out)
        return self._on_gpu(device, own, sample_shape, rng, start, out)

    def _weights(self, weights: ArrayLike) -> Array:
        """A copy in the distribution's dtype, and in the order of its variables."""
        if type(weights) not in PLAIN:
            # Portfolios make an axis of their own, which meets no batch axis.
            known = Labelling((), self._labelling.variables)
            weights = _labels.align("weights", weights, 1, known).array
        return rounded("weights", _inputs.real("weights", weights), self.dtype)

    def _on_gpu(self, device: Device, *arguments: Any) -> Array:
        from .gpu import _index

        return _core.gpu_sample(self._core, _index(device), *arguments)


class _FullMatrices(_LKJFamily):
    _full = True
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
        labelling = UNLABELLED
        if type(concentration) not in PLAIN:
            concentration, labelling, _ = _labels.align("concentration", concentration, 0)
        self._core = Family.lkj(dim, self._full, None, concentration, dtype)
        self._validate = validate_args is None or validates(validate_args)
        if labelling is not UNLABELLED:
            self._keep_labels(labelling)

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
        bound, mass, labelling = _beliefs.belief("bound", bound, 1, mass, rank=0)
        dist = cls(dim, _beliefs.concentration_for(dim, bound, mass), validate_args, dtype=dtype)
        dist._keep_labels(labelling)
        return dist


class _Covariance(_LKJFamily):
    _names = ("dim", "concentration", "scale_prior")
    _scale_prior: HalfCauchy

    def __init__(
        self,
        dim: int,
        concentration: ArrayLike,
        scale_prior: HalfCauchy,
        validate_args: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        if not isinstance(scale_prior, HalfCauchy):
            raise TypeError(f"scale_prior is {scale_prior!r}, but must be an elliptope.HalfCauchy")
        labelling = of_scales = scale_prior._labelling
        if type(concentration) not in PLAIN:
            known = of_scales if of_scales is UNLABELLED else of_scales.owned_by("scale_prior")
            concentration, labelling, _ = _labels.align("concentration", concentration, 0, known)
        dtype = choose_dtype(dtype, concentration=concentration, scale=scale_prior.scale)
        if scale_prior.dtype != dtype:
            scale_prior = HalfCauchy(scale_prior.scale, dtype=dtype)
            scale_prior._keep_labels(of_scales)
        self._scale_prior = scale_prior
        self._core = Family.lkj(dim, self._full, scale_prior._core, concentration, dtype)
        self._validate = validate_args is None or validates(validate_args)
        if labelling is not UNLABELLED:
            self._keep_labels(labelling, self.dim)

    def _reordered(self, order: Array) -> Distribution:
        kind = LKJCov if self._full else LKJCholeskyCov
        return kind(self.dim, self._core.parameter, self._scale_prior._reordered(order))

    @property
    def scale_prior(self) -> HalfCauchy:
        """The distribution of σ."""
        return self._scale_prior


class LKJCholesky(_Correlation, Unconstrainable):
    """Lower Cholesky factors L of correlation matrices R = L Lᵀ, with p(R) ∝ det(R)^(η − 1).

    The density is over the entries of L below the diagonal.

    Args:
        dim: The number of rows, from 2 to 32,768.
        concentration: η, positive and finite. 1 is uniform over R, and more keeps correlations
            closer to 0.
        validate_args: ``False`` has ``log_prob`` read only the diagonal, and check nothing.
        dtype: float32 or float64. By default, float32 only if ``concentration`` is.

    >>> LKJCholesky(3, 2.0).sample(1000, rng=7).shape
    (1000, 3, 3)
    """

    _full = False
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
            return self._core.sample(sample_shape, rng, start, out)
        return self._on_gpu(device, None, sample_shape, rng, start, out)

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
    They are exactly symmetric with a diagonal of 1, but positive definite only up to rounding:
    use the factors for densities and solves.
    """

    _factors = "LKJCholesky"
    _support = constraints.corr_matrix


class LKJCholeskyCov(_Covariance, Unconstrainable):
    """Lower Cholesky factors diag(σ) L of covariance matrices, with L from `LKJCholesky`.

    The density is over the lower triangle of the factor, Jacobian included.

    Args:
        dim: The number of rows, from 2 to 32,768.
        concentration: η, positive and finite.
        scale_prior: The law of σ. Its batch shape broadcasts to ``(..., dim)``, and its
            `labels` name the variables.
        validate_args: ``False`` skips the check of values.
        dtype: float32 or float64. By default, float32 only if the array parameters are.

    >>> LKJCholeskyCov(3, 2.0, el.HalfCauchy(2.5)).bijector.size
    6
    """

    _full = False
    _support = constraints.lower_cholesky


class LKJCov(_Covariance, _FullMatrices):
    """Covariance matrices diag(σ) R diag(σ), with R from `LKJ`.

    It takes the arguments of `LKJCholeskyCov`. The density is over the lower triangle, Jacobian
    included. Draws are positive definite only up to rounding.
    """

    _factors = "LKJCholeskyCov"
    _support = constraints.positive_definite


def split_covariance(cov: ArrayLike) -> tuple[Array, Array]:
    """σ and R of each covariance matrix diag(σ) R diag(σ).

    If it has labels, both are plain arrays in the order of its rows.

    >>> sigma, corr = split_covariance([[4.0, 3.0], [3.0, 9.0]])
    >>> sigma.tolist(), float(corr[1, 0])
    ([2.0, 3.0], 0.5)
    """
    return _core.split_covariance(cov if type(cov) in PLAIN else _labels.align("cov", cov, 2).array)
