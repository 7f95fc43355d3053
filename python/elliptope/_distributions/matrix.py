"""What the distributions of correlation and covariance matrices share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from .._core import MAX_DRAWS, can_read
from .._data import alignment, inputs
from .._data.alignment import Labelling
from .._data.inputs import seed
from .base import CHUNK_BYTES, Distribution, bytes_of_one, in_chunks

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._types import Array, ArrayLike, Device, Rng, SampleShape

_LARGEST_UNCUT_DATA = 1 << 30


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
        return self._sample_rows(rows, df, (0, MAX_DRAWS), sample_shape, rng, start)

    def _sample_rows(
        self, rows: int, df: Any, window: tuple[int, int], shape: SampleShape, rng: Rng, start: int
    ) -> tuple[Array, Array]:
        """`sample_data`, with only the rows in the slice ``window`` of each data set."""
        degrees = None if df is None else inputs.real("df", df)
        return self._core.sample_data(rows, window, degrees, shape, seed(rng, start), start)

    def iter_data(
        self,
        rows: int,
        n: int,
        *,
        df: float | None = None,
        chunk_size: int | None = None,
        chunk_rows: int | None = None,
        rng: Rng = None,
        start: int = 0,
        progress: bool = False,
    ) -> Iterator[tuple[Array, Array]]:
        """Yield ``sample_data(rows, n)`` as pairs of factors and data, as `iter_samples` does.

        Args:
            chunk_size: Draws in a chunk. By default, about 16 MiB of them, or one if rows are cut.
            chunk_rows: Cuts each data set into consecutive parts of so many rows, and the factors
                come again with each part. It is required where one draw's data exceed 1 GiB.
        """
        rows = inputs.integer("rows", rows, 0, MAX_DRAWS)
        is_cut = chunk_rows is not None
        step = inputs.integer("chunk_rows", chunk_rows, 1, MAX_DRAWS) if is_cut else rows
        # An empty call refuses bad arguments now, and shows what a draw is like.
        factor, data = map(bytes_of_one, self._sample_rows(rows, df, (0, step), 0, 0, 0))
        if data > _LARGEST_UNCUT_DATA and not is_cut:
            raise ValueError(
                f"rows is {rows:,}, so one draw's data take {data / 2**30:,.1f} GiB. "
                f"To get them in parts, pass chunk_rows={max(rows * CHUNK_BYTES // data, 1)}"
            )

        def draw(count: int, part: int, key: inputs.Key, first: int) -> tuple[Array, Array]:
            return self._sample_rows(rows, df, (part * step, (part + 1) * step), count, key, first)

        parts = -(-rows // step) if rows else 1
        return in_chunks(draw, factor + data, n, chunk_size, rng, start, progress, parts)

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
