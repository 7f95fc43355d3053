"""Whole jobs, whose sides share no interface: bounded repairs, chains, copulas and examples."""

import contextlib
import io
import runpy
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import answers
import elliptope as el
import numpy as np
from by_hand import rng
from case import correlations
from scipy import special, stats
from scipy.stats.sampling import DiscreteGuideTable, NumericalInversePolynomial

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests" / "python" / "helpers"))
import repairs  # noqa: E402


@dataclass(frozen=True)
class Job:
    """A side prepares itself and returns the call to time. Ours is named "elliptope"."""

    label: str
    sides: dict[str, Callable[[], Callable[[], Any]]]
    #: What is wrong with our answer, beside a peer's.
    mistake: Callable[[Any, Any], str | None]
    #: How many units of work an answer is worth. Times are for one unit.
    worth: Callable[[Any], float] = lambda _: 1


Jobs = Iterator[tuple[str, Job]]
same_law = partial(answers.mistake, dtype="float64", random=True)


def ready(function, *arguments, **options):
    """A side that has nothing to prepare."""
    return lambda: partial(function, *arguments, **options)


def within(tolerance):
    def mistake(answer, expected):
        gap = np.nanmax(abs(np.subtract(answer, expected)))
        return f"an answer that is off by {gap:.2g}" if gap > tolerance else None

    return mistake


def _cvxpy_repair(matrix, options):
    cvxpy = import_module("cvxpy")
    weights, lower, upper = repairs.spelled_out(matrix, options)
    result, roots = cvxpy.Variable(matrix.shape, PSD=True), np.sqrt(weights / weights.mean())
    distance = cvxpy.sum_squares(cvxpy.multiply(roots, result - np.nan_to_num(matrix)))
    kept, ranged = lower == upper, (lower < upper) & ((lower > -1) | (upper < 1))
    limits = [result[kept] == lower[kept]]
    if ranged.any():
        limits += [result[ranged] >= lower[ranged], result[ranged] <= upper[ranged]]
    with warnings.catch_warnings(action="ignore"):
        cvxpy.Problem(cvxpy.Minimize(distance), limits).solve("SCS", eps=1e-10)
    return np.where(np.isnan(matrix), np.nan, result.value)  # Its blanks are any that will do.


def _repairs(sizes) -> Jobs:
    for (dim, _), kind in product(
        sizes.matrices(4, 10, 30, 100, 200), ("weights", "bounds", "blanks", "everything")
    ):
        matrix, options = repairs.problem(kind, dim, 0, noise=0.4)
        ours = ready(el.nearest_correlation, matrix, min_eigenvalue=0, **options)
        sides = {"elliptope": ours, "cvxpy": ready(_cvxpy_repair, matrix, options)}
        yield (
            "Repairs with weights, bounds or blanks",
            Job(f"{kind}, d = {dim}", sides, within(1e-5)),
        )


def _rejection(dim, count):
    """Positive matrices, picked from our own LKJ draws."""
    lkj, kept = el.LKJ(dim, 1.0, dtype=np.float32), []
    while len(kept) < count:
        matrices = lkj.sample(50_000, rng=rng)
        matrices = matrices[(matrices[:, -1] > 0).all(axis=1)]
        kept.extend(matrices[(matrices > 0).all(axis=(1, 2))])
    return np.array(kept[:count])


def _chains(sizes) -> Jobs:
    dim, count = (8, 100) if sizes.largest_dim > 8 else (4, 100)
    ours = ready(lambda: el.ConditionalLKJ(dim, lower=0).sample(count, rng=rng))
    sides = {"elliptope": ours, "numpy": ready(_rejection, dim, count)}
    yield "Positive matrices, beside rejection", Job(f"{count} at d = {dim}", sides, same_law)


MARGINALS = [
    *(stats.lognorm(0.8), stats.gamma(2.5), stats.beta(2, 5), stats.t(4)),
    *(stats.weibull_min(1.5), stats.norm(), stats.poisson(4), stats.triang(0.3)),
]


def _scipy_table(marginal):
    if isinstance(marginal.dist, stats.rv_discrete):
        return DiscreteGuideTable(marginal.pmf(np.arange(60))).ppf
    with np.errstate(invalid="ignore"):
        return NumericalInversePolynomial(marginal, center=marginal.median()).ppf


def _scipy_copula(quantiles, latent, df, count):
    """For a stack of latent matrices too."""
    dim, roots = len(quantiles), np.linalg.cholesky(latent)
    normals = np.moveaxis(roots @ rng.standard_normal((*latent.shape[:-1], count)), -2, 0)
    if df:
        chances = special.stdtr(df, normals / np.sqrt(rng.chisquare(df, count) / df))
    else:
        chances = special.ndtr(normals)
    return np.stack([quantiles[j](chances[j]).T for j in range(dim)], axis=-1)


def _copulas(sizes) -> Jobs:
    def ours(dim, latent, df, count):
        return partial(el.Copula(MARGINALS * (dim // 8), latent=latent, df=df).sample, count)

    def theirs(quantile, dim, *arguments):
        return partial(_scipy_copula, list(map(quantile, MARGINALS)) * (dim // 8), *arguments)

    for (dim, _), df in product(sizes.matrices(8, 96), (None, 5)):
        arguments = dim, correlations(dim).make(rng), df, sizes.entries // dim
        for peer, quantile in (("ppf", lambda it: it.ppf), ("tables", _scipy_table)):
            sides = {
                "elliptope": partial(ours, *arguments),
                "scipy": partial(theirs, quantile, *arguments),
            }
            job = Job(f"d = {dim}, df = {df}", sides, same_law)
            yield f"Copula.sample, beside SciPy's {peer}", job
    if sizes.largest_dim > 8:
        target = correlations(8).make(rng)
        sides = {
            "elliptope": ready(el.Copula, MARGINALS, spearman=target),
            "scipy": ready(lambda: list(map(_scipy_table, MARGINALS))),
        }
        yield "Building a copula, beside SciPy's tables", Job("d = 8", sides, lambda *_: None)


def _examples(sizes) -> Jobs:
    """The peer's ordinal data take their targets for the latent matrix, and so miss them."""
    book, study = (
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        for name in ("loss_book", "ordinal_study")
    )

    def losses(matrices, years, _):
        quantiles = [it.ppf for it in book["LOSSES"].values()]
        latents = 2 * np.sin(np.pi / 6 * matrices)
        return np.stack([_scipy_copula(quantiles, it, None, years).sum(-1) for it in latents], -1)

    def answers(populations, people, _):
        steps = [partial(np.searchsorted, np.cumsum(it)[:-1]) for it in study["ITEMS"]]
        return _scipy_copula(steps, populations, None, people)

    def quietly(main, **options):
        with contextlib.redirect_stdout(io.StringIO()):
            return np.median(main(**options)[0])

    for label, example, peer, tolerance in (
        ("loss_book.py", book, losses, 2),
        ("ordinal_study.py", study, answers, 0.1),
    )[: 2 * (sizes.largest_dim > 8)]:
        run = partial(ready, quietly, example["main"])
        sides = {"elliptope": run(), "scipy": run(simulate=peer)}
        yield "The copula examples, whole", Job(label, sides, within(tolerance))


def jobs(sizes) -> Jobs:
    for group in (_repairs, _chains, _copulas, _examples):
        yield from group(sizes)
