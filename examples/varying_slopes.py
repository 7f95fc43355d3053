"""A regression whose intercept and slope vary from person to person, and are correlated.

Each person's reaction time is measured on ten days without enough sleep. The data are simulated, so
that the fit can be compared with the truth. The model is

    time[person, day] ~ Normal(intercept[person] + slope[person] · day, noise)
    (intercept, slope)[person] ~ MultivariateNormal(mean, L)
    L ~ LKJCholeskyCov,        noise ~ HalfNormal,        mean flat

Each distribution gives its own gradient, and a bijector carries that back to the sampler's
coordinates. All that is differentiated by hand is a sum of squares.

The sampler is a plain Hamiltonian Monte Carlo, so that it needs only NumPy. Any other that takes a
log-density and its gradient can stand in its place.
"""

import elliptope as el
import numpy as np

#: A row for each day: what multiplies the intercept, and what multiplies the slope.
DESIGN = np.column_stack([np.ones(10), np.arange(10)])
TRUTH = {
    "mean intercept": 250.0,
    "mean slope": 10.0,
    "sd of intercepts": 40.0,
    "sd of slopes": 8.0,
    "their correlation": 0.5,
    "noise": 20.0,
}

WARM_UP = 600

FACTOR_PRIOR = el.LKJCholeskyCov(2, 2.0, el.HalfNormal.from_quantile([100.0, 20.0], 0.9))
NOISE_PRIOR = el.HalfNormal.from_quantile(100.0, 0.9)
TO_FACTOR, TO_NOISE = FACTOR_PRIOR.bijector, NOISE_PRIOR.bijector


def simulate(people, rng):
    *mean, of_intercepts, of_slopes, r, noise = TRUTH.values()
    factor = np.diag([of_intercepts, of_slopes]) @ np.linalg.cholesky([[1, r], [r, 1]])
    lines = el.MultivariateNormal(mean, scale_tril=factor).sample(people, rng=rng)
    return rng.normal(lines @ DESIGN.T, noise)


def unpack(x):
    """The coordinates of L and of the noise, the mean line, and each person's line."""
    return x[..., :3], x[..., 3:4], x[..., 4:6], x[..., 6:].reshape(*x.shape[:-1], -1, 2)


def log_posterior(x, times):
    """The log-density of a sampler's vector, and its gradient."""
    x_factor, x_noise, mean, lines = unpack(x)
    of_factor, by_x_factor = FACTOR_PRIOR.unconstrained_log_prob_and_grad(x_factor)
    of_noise, by_x_noise = NOISE_PRIOR.unconstrained_log_prob_and_grad(x_noise)

    population = el.MultivariateNormal(mean, scale_tril=TO_FACTOR.forward(x_factor))
    by = population.log_prob_grad(lines)
    by_x_factor += TO_FACTOR.vjp(x_factor, by["scale_tril"])

    noise = TO_NOISE.forward(x_noise)
    errors = (times - lines @ DESIGN.T) / noise
    of_times = -times.size * np.log(noise) - (errors**2).sum() / 2
    by_x_noise += (errors**2).sum() - times.size
    by_lines = by["value"] + errors @ DESIGN / noise

    total = of_factor + of_noise + population.log_prob(lines).sum() + of_times
    return total, np.concatenate([by_x_factor, by_x_noise, by["loc"], by_lines.ravel()])


def initial_point(times):
    """From a separate least-squares line for each person."""
    lines = np.linalg.lstsq(DESIGN, times.T, rcond=None)[0].T
    x_factor = el.CovariancePosterior(FACTOR_PRIOR, lines).initial_point()
    x_noise = TO_NOISE.inverse((times - lines @ DESIGN.T).std())
    return np.concatenate([x_factor, x_noise, lines.mean(axis=0), lines.ravel()])


# The first steps may go far enough to overflow, and are then rejected.
@np.errstate(all="ignore")
def hmc(log_density, x, draws, rng):
    """A chain of draws from x on, with shape (draws, size), and how many of them diverged."""
    value, gradient = log_density(x)
    step, widths, chain, divergences = 0.01, np.ones_like(x), [], 0
    for i in range(WARM_UP + draws):
        momentum = rng.normal(size=x.shape)
        energy = momentum @ momentum / 2 - value
        y, slope, stride = x, gradient, step * widths
        for _ in range(rng.integers(1, 21)):
            momentum += stride * slope / 2
            y = y + stride * momentum
            proposed, slope = log_density(y)
            momentum += stride * slope / 2
        error = np.nan_to_num(momentum @ momentum / 2 - proposed - energy, nan=np.inf)
        acceptance = np.exp(-max(error, 0))
        if rng.random() < acceptance:
            x, value, gradient = y, proposed, slope
        chain.append(x)

        # The warm-up learns each coordinate's width, and a step of which 9 in 10 are accepted.
        if i >= WARM_UP:
            divergences += int(error > 1000)
        else:
            step *= np.exp((acceptance - 0.9) * (1 - i / WARM_UP))
        if i in (100, 200, 400):
            widths = np.std(chain[i // 2 :], axis=0)
    return np.array(chain[WARM_UP:]), divergences


def main(people=40, draws=2000, seed=1):
    """Print a summary, and return the draws of each quantity in `TRUTH`."""
    rng = np.random.default_rng(seed)
    times = simulate(people, rng)
    x, divergences = hmc(lambda x: log_posterior(x, times), initial_point(times), draws, rng)

    x_factor, x_noise, mean, _ = unpack(x)
    factor = TO_FACTOR.forward(x_factor)
    sigma, corr = el.split_covariance(factor @ factor.swapaxes(1, 2))
    quantities = (*mean.T, *sigma.T, corr[:, 1, 0], TO_NOISE.forward(x_noise))
    results = dict(zip(TRUTH, quantities, strict=True))

    print(f"{len(mean):,} draws, {divergences} divergent\n")
    print(f"{'':20}{'truth':>8}{'median':>8}    90% interval")
    for name, drawn in results.items():
        low, median, high = np.quantile(drawn, [0.05, 0.5, 0.95])
        print(f"{name:20}{TRUTH[name]:8.2f}{median:8.2f}{low:8.2f}{high:8.2f}")
    return results


if __name__ == "__main__":
    main()
