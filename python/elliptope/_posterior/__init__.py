"""The posterior of a covariance matrix, given a table of rows."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from .. import _core
from .._data import inputs
from .._data.alignment import UNLABELLED, Labelling
from .._data.axes import text
from .._distributions.lkj import LKJCholeskyCov, LKJCov
from .._distributions.scale import ScaleDistribution
from .._distributions.wishart import InverseWishart
from .._extras import needs
from . import table
from .progress import followed
from .tree import data_tree

if TYPE_CHECKING:
    from collections.abc import Hashable

    from xarray import DataTree

    from .._distributions.bijector import Bijector
    from .._types import Array, ArrayLike, Rng

Prior: TypeAlias = Literal["vague", "shrink"] | LKJCov | LKJCholeskyCov | InverseWishart | None
Df: TypeAlias = float | Literal["learn"] | None

# Format 2 adds the means, the groups, and the cells of a table that has gaps or Student-t rows.
_PICKLE_FORMATS = (1, 2)
_SUMMARY = ("root", "rows", "freedom", "rank", "means", "weights", "heavy_tail")
_MOST_CHAINS = 4096
_MOST_DRAWS = 10**8


def fit_covariance(
    data: ArrayLike,
    prior: Prior = None,
    *,
    loc: ArrayLike | None = None,
    df: Df = None,
    groups: Any = None,
    log_likelihood: bool = False,
    imputed: bool = False,
    draws: int = 1000,
    chains: int = 4,
    rng: Rng = None,
    progress: bool | None = None,
) -> DataTree:
    """Draws from the posterior of the covariance of ``data``, which may have gaps and any units.

    The first five arguments are those of `CovariancePosterior`, and the others are those of its
    `CovariancePosterior.sample`, which describes the result.

    >>> rows = el.MultivariateNormal([0, 0], covariance_matrix=[[4, 1], [1, 1]]).sample(900, rng=1)
    >>> fit = fit_covariance(rows, rng=2)
    >>> fit.attrs["prior"], fit.posterior["sigma"].mean(["chain", "draw"]).round().values.tolist()
    ('vague', [2.0, 1.0])
    """
    posterior = CovariancePosterior(prior, data, loc=loc, df=df, groups=groups)
    return posterior._sample(draws, chains, log_likelihood, imputed, rng, progress)


class CovariancePosterior:
    """The posterior of Σ, when the rows of ``data`` are independent and have the covariance Σ.

    For complete normal rows, once it is built no cost depends on their number. It computes in
    float64, is immutable, and pickles.

    Args:
        prior: ``"vague"`` gives the classical intervals, and ``"shrink"`` shrinks toward one common
            factor. Neither needs units, and ``None`` chooses between them. Otherwise it is one
            `InverseWishart`, or one `LKJCov` or `LKJCholeskyCov` with a distribution for its
            scales, which are in the data's units.
        data: Shape ``(n, d)``, with up to 500 columns, and perhaps fewer rows. NaN or a null is a
            missing cell, which is integrated out as missing at random. The columns of a table name
            the variables, and are aligned with the prior's `labels` if it has any.
        loc: The mean of the rows, as one number or d of them. By default it is unknown, has a
            flat prior, and is integrated out, which costs one degree of freedom.
        df: Makes the rows Student-t: a number above 2, or ``"learn"``, for df − 2 ~ Gamma(2, rate
            0.1). Σ is still their covariance.
        groups: The name of a column, or a label for each row. Each group has its own mean.

    >>> prior = el.LKJCov(2, 2.0, el.HalfCauchy(1.0))
    >>> CovariancePosterior(prior, [[0.1, 0.3], [1.2, 0.8], [-0.7, -1.1]]).bijector.size
    3
    """

    def __init__(
        self,
        prior: Prior,
        data: ArrayLike,
        *,
        loc: ArrayLike | None = None,
        df: Df = None,
        groups: Any = None,
    ) -> None:
        self._keep_prior(prior)
        known, dim = UNLABELLED, None
        if not isinstance(prior, str | None):
            known, dim = prior._labelling.owned_by("prior"), prior.dim
        given = table.read(data, loc, groups, known, dim)
        self._options = (given.epsilons, given.loc, given.groups, _degrees(df))
        try:
            self._core = _core.Posterior(self._named_prior, given.cells, *self._options)
        except ValueError as error:
            given.variables.labelled(error)
            if given.group_labels and (group := vars(error).pop("group", None)) is not None:
                name = f"group {text(given.group_labels[group])!r},"
                error.args = (str(error).replace(f"group {group},", name),)
            raise
        self._keep_labels(Labelling((), given.variables).kept(given.cells.shape[1:]))
        self._rows, self._groups = given.rows.labels, given.group_labels

    def _keep_prior(self, prior: Prior) -> None:
        """Whatever a prior's form and dtype, the core takes it in float64."""
        self._prior, self._widened = prior, _widened(prior)
        name = (prior or "") if self._widened is None else type(self._widened).__name__
        self._named_prior = (str(name), None if self._widened is None else self._widened._core)

    def _keep_labels(self, labelling: Labelling) -> None:
        self._labelling = labelling
        if self._widened is not None:
            self._widened._keep_labels(labelling)

    @property
    def prior(self) -> Prior:
        """The prior, as it was given."""
        return self._prior

    @property
    def labels(self) -> tuple[Hashable, ...] | None:
        """The names of the variables, from the prior, the data or ``loc``. Results follow them."""
        return self._labelling.variables.names()

    @property
    def _factors(self) -> Any:
        """The prior of the Cholesky factor. It raises unless the density is one that we serve."""
        self._core.require_density()
        return self._widened

    @property
    def bijector(self) -> Bijector:
        """The map from unconstrained vectors onto Σ's Cholesky factor: that of `LKJCholeskyCov`.

        It needs an LKJ prior and complete normal rows without groups, as `mode`, `initial_point`
        and `unconstrained_log_prob_and_grad` do.
        """
        bijector: Bijector = self._factors.bijector
        return bijector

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
        self,
        draws: int = 1000,
        *,
        chains: int = 4,
        log_likelihood: bool = False,
        imputed: bool = False,
        rng: Rng = None,
        progress: bool | None = None,
    ) -> DataTree:
        """Draws, as an ``xarray.DataTree`` that ArviZ and `plot` read.

        Its ``posterior`` group has ``sigma``, ``corr``, ``cov`` and ``loc``, and ``df`` if that is
        learnt. ``attrs["prior"]`` names the prior that was used. A ``RuntimeWarning`` tells if the
        chains disagree, if the answer is the prior's and not the data's, or if the tails are too
        heavy for normal rows.

        It needs xarray, which the extra ``posterior`` installs.

        Args:
            draws: In each chain, after a warm-up that is not returned.
            chains: They run on up to `get_num_threads` threads, which does not change the result.
            log_likelihood: Add that group, with the log-density of each row's observed cells.
            imputed: Add the draws of the missing cells, with their ``row`` and ``column``.
            rng: As in `Distribution.sample`.
            progress: Show a tqdm bar. By default, only on a terminal, and if tqdm is installed.
        """
        return self._sample(draws, chains, log_likelihood, imputed, rng, progress)

    def _sample(
        self,
        draws: int,
        chains: int,
        log_likelihood: bool,
        imputed: bool,
        rng: Rng,
        progress: bool | None,
    ) -> DataTree:
        draws = inputs.integer("draws", draws, 1, _MOST_DRAWS)
        chains = inputs.integer("chains", chains, 1, _MOST_CHAINS)
        with needs("sample", "xarray"):
            import xarray  # noqa: F401

        prior, key = self._widened, inputs.key(rng)
        names = [self._labelling.variables.name(k) for k in range(self._core.shape()[1])]
        with followed(progress) as counts:
            wanted = (draws, chains, bool(log_likelihood), bool(imputed))
            fit = self._core.sample(wanted, key, names, counts)
        for doubt in fit["warnings"]:
            warnings.warn(doubt, RuntimeWarning, stacklevel=3)
        if not imputed:
            fit["imputed"] = None
        of_prior = None
        if isinstance(prior, LKJCholeskyCov):
            full = LKJCov(prior.dim, prior.concentration, prior.scale_prior)
            of_prior = full.sample((1, draws), rng=key)
        elif prior is not None:
            of_prior = prior.sample((1, draws), rng=key)
        labels = {"variate": self.labels, "row": self._rows, "group": self._groups}
        return data_tree(fit, of_prior, labels)

    def __repr__(self) -> str:
        prior = "the default prior" if self._prior is None else repr(self._prior)
        return f"<CovariancePosterior of {prior} given {self._core.shape()[0]:,} rows>"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        axes = None if self._labelling is UNLABELLED else self._labelling.as_builtins()
        fields: dict[str, Any] = {"prior": self._prior, "axes": axes, "groups": self._groups}
        if (cells := self._core.latent_table()) is None:
            fields |= zip(_SUMMARY, self._core.summary(), strict=True)
        else:
            rows = None if self._rows is None else tuple(self._rows)
            fields |= {"cells": cells, "options": self._options, "row_labels": rows}
        return _PICKLE_FORMATS[-1], fields

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, fields = state
        if version not in _PICKLE_FORMATS:
            raise ValueError(f"this pickle has format {version}, which needs a newer elliptope")
        self._keep_prior(fields["prior"])
        self._keep_labels(Labelling.from_builtins(fields["axes"]) if fields["axes"] else UNLABELLED)
        self._rows, self._groups = fields.get("row_labels"), fields.get("groups")
        if "cells" in fields:
            self._options = fields["options"]
            self._core = _core.Posterior(self._named_prior, fields["cells"], *self._options)
        else:
            fields = {"means": [], "weights": [], "heavy_tail": None} | fields
            summary = (np.ravel(fields["root"]).tolist(), *map(fields.get, _SUMMARY[1:]))
            self._core = _core.Posterior.from_summary(self._named_prior, summary)


def _widened(prior: object) -> LKJCholeskyCov | InverseWishart | None:
    """A proper prior in float64, or ``None`` for another. Anything else is refused."""
    kinds = 'None, "vague", "shrink", or an elliptope.LKJCov, LKJCholeskyCov or InverseWishart'
    if isinstance(prior, str | None):
        if prior not in (None, "vague", "shrink"):
            raise ValueError(f"prior is {prior!r}, but must be {kinds}")
        return None
    if not isinstance(prior, LKJCov | LKJCholeskyCov | InverseWishart):
        raise TypeError(f"prior is of type {type(prior).__name__}, but must be {kinds}")
    if prior.batch_shape:
        raise ValueError(f"prior has batch shape {prior.batch_shape}, but must be one distribution")
    if isinstance(prior, InverseWishart):
        return InverseWishart(prior.df, prior.scale, dtype=np.float64)
    if not isinstance(prior.scale_prior, ScaleDistribution):
        raise ValueError(
            "prior has known standard deviations, but a posterior needs a prior for them: "
            "give scale_prior a narrow one, such as LogNormal(np.log(sigma), 0.05)"
        )
    return LKJCholeskyCov(prior.dim, prior.concentration, prior.scale_prior, False, dtype=float)


def _degrees(df: Df) -> float | None:
    """As the core takes them: infinite for normal rows, and ``None`` if they are learnt."""
    if df is None:
        return math.inf
    if not isinstance(df, str):
        return inputs.number("df", df)
    if df != "learn":
        raise ValueError(f'df is {df!r}, but must be a number above 2, or "learn"')
    return None
