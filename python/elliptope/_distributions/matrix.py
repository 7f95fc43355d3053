"""What the distributions of correlation and covariance matrices share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from .._core import can_read
from .._data import alignment, inputs
from .._data.alignment import Labelling
from .._data.inputs import seed
from .base import Distribution

if TYPE_CHECKING:
    from .._types import Array, ArrayLike, Device, Rng, SampleShape


class MatrixDistribution(Distribution):
    """A distribution of correlation or covariance matrices, or of their Cholesky factors."""

    _value_rank = 2

    @property
    def dim(self) -> int:
        """The number of rows, and of columns."""
        return self.event_shape[0]

    def sample_cholesky(
        self,
        sample_shape: SampleShape = (),
        *,
        rng: Rng = None,
        start: int = 0,
        out: Array | None = None,
    ) -> Array:
        """The lower Cholesky factors of the very draws of `sample`, which is quicker than it.

        A class of factors draws just these. Where `sample` moves a matrix to keep it positive
        definite, this is the factor from before the move.
        """
        return self._core.sample_factors(None, sample_shape, seed(rng, start), start, out)

    def sample_data(
        self,
        rows: int,
        sample_shape: SampleShape = (),
        *,
        df: float | None = None,
        rng: Rng = None,
        start: int = 0,
    ) -> tuple[Array, Array]:
        """The factors of `sample_cholesky`, and a simulated data set under each.

        The data have shape ``sample_shape + batch_shape + (rows, dim)``. Pair i depends only on
        the seed and i.

        Args:
            rows: The rows of each data set. They are normal, with mean 0 and the drawn matrix as
                their covariance.
            df: Makes them Student-t rows, with so many degrees of freedom and the drawn matrix as
                their scale matrix.
        """
        degrees = None if df is None else inputs.real("df", df)
        return self._core.sample_data(rows, degrees, sample_shape, seed(rng, start), start)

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
        weights, key = self._weights(weights), seed(rng, start)
        if device == "cpu":
            return self._core.sample_factors(weights, sample_shape, key, start, out)
        return self._on_gpu(device, weights, sample_shape, key, start, out)

    def _weights(self, weights: ArrayLike) -> ArrayLike:
        """The weights in the order of the distribution's variables."""
        if not can_read(weights):
            # Portfolios make an axis of their own, which meets no batch axis.
            known = Labelling((), self._labelling.variables)
            weights = alignment.align("weights", weights, 1, known).array
        return weights

    def _on_gpu(self, device: Device, *arguments: Any) -> Array:
        from ..gpu import _index

        return _core.gpu_sample(self._core, _index(device), *arguments)


def split_covariance(cov: ArrayLike) -> tuple[Array, Array]:
    """σ and R of each covariance matrix diag(σ) R diag(σ).

    If it has labels, both are plain arrays in the order of its rows.

    >>> sigma, corr = split_covariance([[4.0, 3.0], [3.0, 9.0]])
    >>> sigma.tolist(), float(corr[1, 0])
    ([2.0, 3.0], 0.5)
    """
    return _core.split_covariance(cov if can_read(cov) else alignment.align("cov", cov, 2).array)
