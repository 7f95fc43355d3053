"""The posterior of a covariance matrix, given normal rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data import inputs
from .._data.alignment import UNLABELLED, Labelling
from .._distributions.lkj import LKJCholeskyCov, LKJCov
from .._distributions.matrix import split_covariance
from .._distributions.scale import ScaleDistribution
from . import diagnostics, nuts
from .groups import Draws, data_tree
from .mode import likeliest
from .scatter import Scatter, summarize

if TYPE_CHECKING:
    from collections.abc import Hashable

    from xarray import DataTree

    from .._distributions.bijector import Bijector
    from .._types import Array, ArrayLike, Rng

_PICKLE_FORMAT = 1
_MOST_CHAINS = 4096
_MOST_DRAWS = 10**8
#: The log-density has terms of the order of η, whose rounding must stay far below 1.
_MOST_CONCENTRATION = 1e12


class CovariancePosterior:
    """The posterior of Σ, when each row of ``data`` is normal with covariance Σ.

    It keeps only a root of the data's scatter matrix, so after it is built no cost depends on the
    number of rows. It computes in float64, is immutable, and pickles.

    Args:
        prior: One `LKJCov` or `LKJCholeskyCov`, with a law for its scales, up to 500 variables,
            and a concentration of up to 10¹².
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
        self._build(prior, *summarize(prior, data, loc))

    def _build(
        self, prior: LKJCov | LKJCholeskyCov, scatter: Scatter, labelling: Labelling
    ) -> None:
        self._prior, self._scatter = prior, scatter
        self._factors = LKJCholeskyCov(
            prior.dim, prior.concentration, prior.scale_prior, False, dtype=np.float64
        )
        self._factors._keep_labels(labelling)
        constant = -scatter.freedom * math.log(2 * math.pi)
        if scatter.freedom < scatter.rows:
            constant -= math.log(scatter.rows)
        self._core = _core.Posterior(
            self._factors._core, scatter.root, scatter.freedom, prior.dim * constant / 2
        )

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
        return self.bijector.inverse(self._target().central_factor())

    def mode(self) -> Array:
        """The Σ whose Cholesky factor has the greatest density, over its lower triangle.

        It needs SciPy, and raises ``ValueError`` if the scatter matrix is singular.
        """
        if self._scatter.rank < self._prior.dim:
            needed = self._prior.dim + self._scatter.rows - self._scatter.freedom
            raise ValueError(
                f"data has {self._scatter.rows} rows, but mode needs {needed}: with fewer the "
                "scatter matrix is singular, and the density may have no maximum. Use sample"
            )
        start = self._target().central_factor()
        return likeliest(self._factors, self._core, self._scatter.freedom, start)

    def sample(
        self, draws: int = 1000, *, chains: int = 4, rng: Rng = None, progress: bool | None = None
    ) -> DataTree:
        """Draws by nutpie's NUTS, as an ``xarray.DataTree`` that ArviZ and `plot` read.

        Its ``posterior`` group has ``sigma``, ``corr`` and ``cov``, with the dimensions ``chain``,
        ``draw``, ``variate`` and, for the matrices, ``other_variate``. ``prior`` has one chain of
        the same from the prior, and ``sample_stats`` has the sampler's own records. A
        ``RuntimeWarning`` tells of divergences, or of an R-hat above 1.01. If R-hat is only just
        above that, the chains first run again for twice as long, and every other draw is kept.

        It needs ``pip install 'elliptope[posterior]'``.

        Args:
            draws: In each chain, after a warm-up that is not returned.
            chains: They run on up to `get_num_threads` threads, which does not change the result.
            rng: As in `Distribution.sample`.
            progress: Show a bar. By default, only on a terminal.
        """
        draws = inputs.integer("draws", draws, 1, _MOST_DRAWS)
        chains = inputs.integer("chains", chains, 1, _MOST_CHAINS)
        # nutpie would end the process where this raises MemoryError.
        np.empty((2, chains, nuts.WARM_UP + draws, self._prior.dim, self._prior.dim))
        target = self._target()
        acceptance = nuts.acceptance_rate(target.size, self._prior.dim, self._scatter.freedom)
        seeds = np.random.SeedSequence(list(inputs.key(rng))).generate_state(2, np.uint64).tolist()
        for stride in (1, 2):
            points, records = nuts.run(
                target, draws, stride, chains, acceptance, seeds[0], progress
            )
            posterior = Draws(*target.matrices(points))
            diagnosis = diagnostics.diagnose(
                records["diverging"], posterior.sigma, posterior.corr, self.labels
            )
            if not diagnosis.may_be_chance():
                break
        diagnosis.warn()
        return data_tree(posterior, self._prior_draws(draws, seeds[1]), records, self.labels)

    def _prior_draws(self, draws: int, seed: int) -> Draws:
        prior = self._factors
        cov = LKJCov(prior.dim, prior.concentration, prior.scale_prior).sample((1, draws), rng=seed)
        return Draws(*split_covariance(cov), cov)

    def _target(self) -> _core.Target:
        return _core.Target(self._core, self._scatter.rank)

    def __repr__(self) -> str:
        return f"<CovariancePosterior of {self._prior!r} given {self._scatter.rows:,} rows>"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        labelling = self._factors._labelling
        axes = None if labelling is UNLABELLED else labelling.as_builtins()
        return _PICKLE_FORMAT, {"prior": self._prior, "axes": axes, **self._scatter._asdict()}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, fields = state
        if version != _PICKLE_FORMAT:
            raise ValueError(f"this pickle has format {version}, which needs a newer elliptope")
        scatter = Scatter(*(fields[name] for name in Scatter._fields))
        labelling = Labelling.from_builtins(fields["axes"]) if fields["axes"] else UNLABELLED
        self._build(fields["prior"], scatter, labelling)


def _check_prior(prior: object) -> None:
    if not isinstance(prior, LKJCov | LKJCholeskyCov):
        raise TypeError(
            f"prior is of type {type(prior).__name__}, but must be an elliptope.LKJCov or "
            "LKJCholeskyCov"
        )
    if not isinstance(prior.scale_prior, ScaleDistribution):
        raise ValueError(
            "prior has known standard deviations, but a posterior needs a law for them: "
            "give scale_prior a narrow one, such as LogNormal(np.log(sigma), 0.05)"
        )
    if prior.batch_shape:
        raise ValueError(f"prior has batch shape {prior.batch_shape}, but must be one distribution")
    if prior.concentration > _MOST_CONCENTRATION:
        raise ValueError(
            f"prior.concentration is {prior.concentration:g}, but must be at most "
            f"{_MOST_CONCENTRATION:g}"
        )
    inputs.integer("prior.dim", prior.dim, 2, _core.MAX_VARIABLES)
