"""Cases for ConditionalLKJ's Markov chains, and whether two sets of draws have one distribution."""

import elliptope as el
import numpy as np
from lkj_checks import assert_binomial
from patterns import band, cliques

#: A lower bound that turns the exact sampler into chains, and binds in no test.
NEVER = -1 + 1e-12


def blocks(dim, sizes, value=0.99):
    """Known blocks whose least eigenvalue is 1 − value. Signs alternate, so no mean drifts."""
    ends = np.cumsum([0, *sizes])
    signs = (-1.0) ** np.add.outer(range(dim), range(dim))
    entries = signs * np.where(np.eye(dim), 1, value)
    return np.where(cliques(dim, *map(range, ends[:-1], ends[1:])), entries, np.nan)


def ring(dim, value):
    """Each variable knows its two neighbours, which is not chordal."""
    return np.where(band(dim, 1) | ~band(dim, dim - 2), np.where(np.eye(dim), 1, value), np.nan)


def around(dim, reach):
    """The arguments for a range around each entry of an estimate, from 5d rows with one factor."""
    rng = np.random.default_rng(dim)
    estimate = np.corrcoef(rng.normal(size=(dim, 5 * dim)) + 0.7 * rng.normal(size=5 * dim))
    return {"known": dim, "lower": estimate - reach, "upper": estimate + reach}


def start_of(dist):
    return dist.__getstate__()[1]["start"]


def with_sweeps(dist, sweeps):
    """The same chains, of any length. Only a pickle can make them shorter than the pilot's."""
    version, arguments = dist.__getstate__()
    other = el.ConditionalLKJ.__new__(el.ConditionalLKJ)
    other.__setstate__((version, arguments | {"sweeps": sweeps}))
    return other


def summaries(draws, start):
    """Five numbers for each draw, in which a slow drift of many entries would show."""
    eigenvalues, moved = np.linalg.eigvalsh(draws.astype(float)), draws - start.astype(float)
    sizes = [np.linalg.norm(it, axis=(1, 2)) for it in (moved, start @ moved @ start)]
    ln_dets = np.log(eigenvalues).sum(axis=1)
    return np.column_stack([ln_dets, eigenvalues[:, -1], moved.mean(axis=(1, 2)), *sizes])


def assert_same_distribution(dist, draws, reference):
    """The sign test: of two independent draws from one distribution, either may be the larger."""
    start, free = start_of(dist), np.nonzero(np.tril(np.isnan(dist.known)))
    pair = np.array(
        [np.hstack([summaries(it, start), it[:, *free]]) for it in (draws, reference[: len(draws)])]
    )
    for what, (found, expected) in {"size": pair, "spread": abs(pair - pair.mean((0, 1)))}.items():
        assert_binomial(what, (found > expected).sum(axis=0), (found != expected).sum(axis=0), 0.5)
