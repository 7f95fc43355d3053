"""The posterior of a covariance matrix, given normal rows."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data import alignment, inputs
from .._data.alignment import UNLABELLED, Labelling
from .._distributions.lkj import LKJCholeskyCov, LKJCov
from .._distributions.matrix import split_covariance
from .._distributions.scale import ScaleDistribution
from .._extras import needs
from .progress import followed
from .tree import data_tree

if TYPE_CHECKING:
    from collections.abc import Hashable

    from xarray import DataTree

    from .._distributions.bijector import Bijector
    from .._types import Array, ArrayLike, Rng

_PICKLE_FORMAT = 1
_SCATTER_FIELDS = ("root", "rows", "freedom", "rank")
_MOST_CHAINS = 4096
_MOST_DRAWS = 10**8


class CovariancePosterior:
    """The posterior of Σ, when each row of ``data`` is normal with covariance Σ.

    It keeps only a root of the data's scatter matrix, so after it is built no cost depends on the
    number of rows. It computes in float64, is immutable, and pickles.

    Args:
        prior: One `LKJCov` or `LKJCholeskyCov`, with a distribution for its scales, up to 500
            variables, and a concentration of up to 10¹².
        data: Shape ``(n, d)``. There may be fewer rows than columns. The columns of a DataFrame
            name the variables, and are aligned with the prior's `labels` if it has any.
        loc: The mean of the rows, as one number or d of them. By default it is unknown, has a
            flat prior, and is integrated out, which costs one degree of freedom.

    >>> prior = el.LKJCov(2, 2.0, el.HalfCauchy(1.0))
    >>> CovariancePosterior(prior, [[0.1, 0.3], [1.2, 0.8], [-0.7, -1.1]]).bijector.size
    3
    """

    def __init__(
        self, prior: LKJCov | LKJCholeskyCov, data: ArrayLike, *, loc: ArrayLike | None = None
    ) -> None:
        _check_prior(prior)
        table, mean, labelling = _read(prior, data, loc)
        self._keep(prior, labelling)
        epsilon = np.finfo(table.dtype if table.dtype.kind == "f" else np.float64).eps
        try:
            self._core = _core.Posterior(self._factors._core, table, mean, float(epsilon))
        except ValueError as error:
            raise labelling.variables.labelled(error) from None

    def _keep(self, prior: LKJCov | LKJCholeskyCov, labelling: Labelling) -> None:
        self._prior = prior
        # Whatever the prior's form and dtype, the core takes it over float64 Cholesky factors.
        self._factors = LKJCholeskyCov(
            prior.dim, prior.concentration, prior.scale_prior, False, dtype=np.float64
        )
        self._factors._keep_labels(labelling)

    @property
    def prior(self) -> LKJCov | LKJCholeskyCov:
        """The prior, as it was given."""
        return self._prior

    @property
    def labels(self) -> tuple[Hashable, ...] | None:
        """The names of the variables, from the prior, the data or ``loc``. Results follow them."""
        return self._factors.labels

    @property
    def bijector(self) -> Bijector:
        """The map from unconstrained vectors onto Σ's Cholesky factor: that of `LKJCholeskyCov`."""
        return self._factors.bijector

    def unconstrained_log_prob_and_grad(
        self, x: ArrayLike, jacobian: bool = True
    ) -> tuple[Array, Array]:
        """ln prior + ln likelihood of the factor ``bijector.forward(x)``, and its gradient by x.

        That is the log-density of the posterior, plus a constant. Where the likelihood is too
        small to compute, it is −inf and the gradient is 0.

        Args:
            x: Shape ``(..., bijector.size)``.
            jacobian: Add the log-Jacobian, as a sampler needs. Leave it out to find a mode.
        """
        if not _core.can_read(x):
            x = self._factors._coordinates(x).array
        return self._core.unconstrained(x, bool(jacobian))

    def initial_point(self) -> Array:
        """An x near the middle of the posterior, to start an optimiser or a sampler from."""
        return self.bijector.inverse(self._core.central_factor())

    def mode(self) -> Array:
        """The Σ at which the density of ln σ and the correlation matrix is greatest.

        It does not depend on the order of the columns. It raises ``ValueError`` if the scatter
        matrix is singular.
        """
        return self._core.mode()

    def sample(
        self, draws: int = 1000, *, chains: int = 4, rng: Rng = None, progress: bool | None = None
    ) -> DataTree:
        """Draws by NUTS, as an ``xarray.DataTree`` that ArviZ and `plot` read.

        Its ``posterior`` group has ``sigma``, ``corr`` and ``cov``, with the dimensions ``chain``,
        ``draw``, ``variate`` and, for the matrices, ``other_variate``. ``prior`` has one chain of
        the same from the prior, and ``sample_stats`` has the sampler's own records. A
        ``RuntimeWarning`` tells of divergences, or of an R-hat above 1.01. If R-hat is only just
        above that, the chains first run again for twice as long, and every other draw is kept.

        It needs xarray, which the extra ``posterior`` installs.

        Args:
            draws: In each chain, after a warm-up that is not returned.
            chains: They run on up to `get_num_threads` threads, which does not change the result.
            rng: As in `Distribution.sample`.
            progress: Show a tqdm bar. By default, only on a terminal, and if tqdm is installed.
        """
        draws = inputs.integer("draws", draws, 1, _MOST_DRAWS)
        chains = inputs.integer("chains", chains, 1, _MOST_CHAINS)
        with needs("sample", "xarray"):
            import xarray  # noqa: F401

        prior, key = self._factors, inputs.key(rng)
        names = [prior._labelling.variables.name(k) for k in range(prior.dim)]
        with followed(progress) as counts:
            posterior, records, doubts = self._core.sample(draws, chains, key, names, counts)
        for doubt in doubts:
            warnings.warn(doubt, RuntimeWarning, stacklevel=2)
        cov = LKJCov(prior.dim, prior.concentration, prior.scale_prior).sample((1, draws), rng=key)
        return data_tree(posterior, (*split_covariance(cov), cov), records, self.labels)

    def __repr__(self) -> str:
        _, rows, _, _ = self._core.scatter()
        return f"<CovariancePosterior of {self._prior!r} given {rows:,} rows>"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        labelling = self._factors._labelling
        axes = None if labelling is UNLABELLED else labelling.as_builtins()
        scatter = dict(zip(_SCATTER_FIELDS, self._core.scatter(), strict=True))
        return _PICKLE_FORMAT, {"prior": self._prior, "axes": axes, **scatter}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, fields = state
        if version != _PICKLE_FORMAT:
            raise ValueError(f"this pickle has format {version}, which needs a newer elliptope")
        labelling = Labelling.from_builtins(fields["axes"]) if fields["axes"] else UNLABELLED
        self._keep(fields["prior"], labelling)
        root, *counts = (fields[name] for name in _SCATTER_FIELDS)
        scatter = (inputs.real("root", root), *counts)
        self._core = _core.Posterior.from_scatter(self._factors._core, scatter)


def _check_prior(prior: object) -> None:
    if not isinstance(prior, LKJCov | LKJCholeskyCov):
        raise TypeError(
            f"prior is of type {type(prior).__name__}, but must be an elliptope.LKJCov or "
            "LKJCholeskyCov"
        )
    if not isinstance(prior.scale_prior, ScaleDistribution):
        raise ValueError(
            "prior has known standard deviations, but a posterior needs a prior for them: "
            "give scale_prior a narrow one, such as LogNormal(np.log(sigma), 0.05)"
        )
    if prior.batch_shape:
        raise ValueError(f"prior has batch shape {prior.batch_shape}, but must be one distribution")


def _read(
    prior: LKJCov | LKJCholeskyCov, data: ArrayLike, loc: ArrayLike | None
) -> tuple[Array, Array | None, Labelling]:
    """The data and their mean in one order of the variables, and the labels of those."""
    given = {"data": data} if loc is None else {"data": data, "loc": loc}
    known = prior._labelling.owned_by("prior")
    try:
        arrays, labelling, _ = alignment.align_all(given, {"data": 1, "loc": 1}, known)
    except TypeError:
        # That error gives a cell's position. Read a table again by columns, to give its name.
        for name, column in data.items() if hasattr(data, "items") else ():
            inputs.real(f"data[{name!r}]", column)
        raise
    return arrays["data"], arrays.get("loc"), Labelling((), labelling.variables)
