"""The posterior of a covariance matrix: its mode, draws from it, and a picture beside the prior.

The data are four measurements, in centimetres, of 50 flowers of Iris setosa. Edgar Anderson took
them, R. A. Fisher published them in "The use of multiple measurements in taxonomic problems"
(1936), and scikit-learn ships them. The model is

    flower ~ Normal(μ, Σ),        Σ ~ LKJCov,        μ flat

Needs scikit-learn, and the extras `posterior` and `plot`.
"""

import elliptope as el
import numpy as np
from sklearn.datasets import load_iris


def main(path="iris_posterior.png", seed=1):
    """Print a summary, save the picture, and return Σ at the mode and the draws."""
    iris = load_iris(as_frame=True)
    flowers = iris.data[iris.target == 0].rename(columns=lambda name: name.removesuffix(" (cm)"))

    # With 90% certainty, each measurement varies by under 2 cm.
    prior = el.LKJCov(4, 2.0, el.HalfNormal.from_quantile(2.0, 0.9))
    posterior = el.CovariancePosterior(prior, flowers)
    mode, draws = posterior.mode(), posterior.sample(rng=seed)

    print(f"{'':32}{'data':>7}{'mode':>7}{'median':>8}   90% interval")
    sigma, corr = el.split_covariance(mode)
    for i, name in enumerate(posterior.labels):
        drawn = draws.posterior["sigma"].sel(variate=name)
        show(f"sd of {name}", flowers[name].std(), sigma[i], drawn)
    for i, j in zip(*np.triu_indices(4, 1), strict=True):
        one, other = posterior.labels[i], posterior.labels[j]
        drawn = draws.posterior["corr"].sel(variate=one, other_variate=other)
        show(f"{one} with {other}", flowers[one].corr(flowers[other]), corr[i, j], drawn)

    el.plot(draws).figure.savefig(path, dpi=110)
    return mode, draws


def show(name, observed, at_mode, drawn):
    low, median, high = np.quantile(drawn, [0.05, 0.5, 0.95])
    print(f"{name:32}{observed:7.3f}{at_mode:7.3f}{median:8.3f}  {low:6.3f} {high:6.3f}")


if __name__ == "__main__":
    main()
