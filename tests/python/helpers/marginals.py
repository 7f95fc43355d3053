"""Every distribution that SciPy lists, and how far a copula's draws are from its quantiles."""

import warnings

import elliptope as el
import numpy as np
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

#: Each by the call that makes it, with the parameters that SciPy's own tests use.
LISTED = {
    f"{name}({', '.join(f'{x:.3g}' if np.isscalar(x) else '…' for x in shapes)})": (name, shapes)
    for name, shapes in distcont + distdiscrete
    if isinstance(name, str)
}


def listed(key):
    name, shapes = LISTED[key]
    return getattr(stats, name)(*shapes)


def draws_and_tails(marginal, points, df=None, draws=1_000_000):
    """Draws that spread over both tails, the tail of each latent variate, and which are upper."""
    normal = stats.norm()
    x, z = el.Copula([marginal, normal], latent=np.ones((2, 2)), df=df).sample(draws, rng=1).T
    wanted = normal.isf(np.geomspace(2 / draws, 0.45, points // 4))
    order = np.argsort(z)
    nearest = np.searchsorted(z[order], np.concatenate([-wanted, wanted])).clip(0, draws - 1)
    chosen = np.concatenate([order[nearest], np.arange(points // 2)])
    chosen = chosen[normal.sf(abs(z[chosen])) > 1e-6]
    return x[chosen], normal.sf(abs(z[chosen])), z[chosen] > 0


def disagreements(marginal, points=400, **options):
    """The tails at which a draw is not within 1e-9 of the quantile, in value or in probability."""
    x, tails, is_upper = draws_and_tails(marginal, points, **options)
    lower = getattr(marginal, "ppf", None) or marginal.icdf
    upper = getattr(marginal, "isf", None) or marginal.iccdf
    found = []
    for curve, side in ((lower, ~is_upper), (upper, is_upper)):
        with warnings.catch_warnings(action="ignore"):
            is_far = ~(abs(x[side] - curve(tails[side])) <= 1e-9 * abs(x[side]))
            drawn, p = x[side][is_far], tails[side][is_far]
            ends = np.sort([curve(p * (1 - 1e-9)), curve(p * (1 + 1e-9))], axis=0)
        found += p[~((ends[0] <= drawn) & (drawn <= ends[1]))].tolist()
    return found
