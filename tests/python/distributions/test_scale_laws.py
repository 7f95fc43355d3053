"""Every scale law against exact arithmetic over the range of each dtype, and its draws."""

import itertools

import elliptope as el
import numpy as np
import pytest
from accuracy import (
    DTYPES,
    TOLERANCE,
    assert_relative,
    assert_sums,
    assert_within,
    exact,
    positive_numbers,
)
from cases import SCALE_LAWS, assert_same
from lkj_checks import LEVELS, assert_binomial
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from scale_laws import LAWS, laws

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
INF, NAN = np.inf, np.nan


@pytest.fixture(autouse=True)
def _precise():
    with mp.workprec(300):
        yield


def points(law, dtype, rows=None):
    """Rows of a value and parameters. Each law meets far-flung values, and some of its own."""
    rows, info = law.hard_rows(dtype) if rows is None else rows, np.finfo(dtype)
    own = law.batch(rows, dtype).icdf(np.array([[1e-5], [0.2], [0.8], [0.9999], [1 - 1e-8]], dtype))
    far = np.broadcast_to(positive_numbers(dtype, 4, 1)[:, None], (9, len(rows)))
    values = np.concatenate([own.clip(info.smallest_subnormal, info.max), far])
    return np.column_stack([values.ravel(), np.tile(rows, (len(values), 1))])


def each(formula, rows):
    return [formula(*map(exact, row)) for row in rows]


def slopes(terms, numbers, place, bits=100):
    """The derivative of each term by one of its arguments."""
    step = mp.ldexp(abs(numbers[place]) or numbers[-1], -bits)
    after, before = (
        terms(*numbers[:place], numbers[place] + move, *numbers[place + 1 :])
        for move in (step, -step)
    )
    return [(a - b) / (2 * step) for a, b in zip(after, before, strict=True)]


def test_the_table_has_every_law():
    assert {law.family for law in LAWS} == SCALE_LAWS


@laws()
def test_the_parameters_mean_what_the_manual_says(law):
    x = np.array([0.1, 1.0, 6.0])
    for row in law.ordinary:
        dist = law.family(**dict(zip(law.names, row, strict=True)))
        assert tuple(getattr(dist, name) for name in law.names) == row
        assert_allclose(dist.log_prob(x), law.scipy(*row).logpdf(x), rtol=1e-12)
        assert_allclose(dist.prob(x), np.exp(law.scipy(*row).logpdf(x)), rtol=1e-12)


@laws()
@each_dtype
def test_log_prob(law, dtype):
    rows = points(law, dtype)
    found = law.batch(rows[:, 1:], dtype).log_prob(rows[:, 0])
    assert_sums("log_prob", found, each(law.log_terms, rows))


@laws()
@each_dtype
def test_gradients(law, dtype):
    """Each is within t of the summed sizes of its terms, unless x/s leaves the normal numbers."""
    rows, info = points(law, dtype), np.finfo(dtype)
    if law.family not in (el.Exponential, el.LogNormal):
        rows = rows[np.log(rows[:, 0]) - np.log(rows[:, -1]) > np.log(info.tiny)]
    gradients = law.batch(rows[:, 1:], dtype).log_prob_grad(rows[:, 0])
    assert list(gradients) == ["value", *law.names]
    for place, (name, found) in enumerate(gradients.items()):
        # A step must be small beside the narrowest log-normal.
        bits = 2300 if law.family is el.LogNormal else 100
        with mp.workprec(bits + 1400):
            formulas = [slopes(law.log_terms, list(map(exact, row)), place, bits) for row in rows]
        sizes = [mp.fsum(terms, absolute=True) for terms in formulas]
        assert_within(f"the gradient by {name}", found, list(map(mp.fsum, formulas)), sizes)


@each_dtype
def test_far_out_a_student_t_of_the_least_df_still_gains_from_a_larger_scale(dtype):
    df = np.finfo(dtype).tiny / 64
    gradients = el.HalfStudentT(df, 2.0**-40, dtype=dtype).log_prob_grad(np.ones((), dtype))
    assert_allclose(gradients["scale"], float(df) * 2.0**40, rtol=1e-5)


@laws()
@each_dtype
def test_the_unconstrained_density_outlasts_its_value(law, dtype):
    reach = np.log(np.finfo(dtype).max)
    ln_x = np.array([-3 * reach, -1.1 * reach, -30, -1, 0.3, 2, 30, 1.01 * reach, 3 * reach], dtype)
    for row in np.array(law.ordinary, dtype):

        def terms(ln_x, row=row):
            return [ln_x, *law.log_terms(mp.exp(ln_x), *map(exact, row))]

        found, gradient = law.family(*row).unconstrained_log_prob_and_grad(ln_x[:, None])
        assert_sums("the density", found, each(terms, ln_x[:, None]))
        assert_sums("its gradient", gradient[:, 0], [slopes(terms, [exact(x)], 0) for x in ln_x])


@laws()
@each_dtype
def test_entropy_and_moments(law, dtype):
    rows = law.hard_rows(dtype)
    dist = law.batch(rows, dtype)
    assert_sums("entropy", dist.entropy(), each(law.entropy_terms, rows))
    # The variance of a narrow log-normal is a small difference.
    with mp.workprec(2400 if law.family is el.LogNormal else 300):
        means, squares = (each(lambda *row, n=n: law.moment(mp.mpf(n), *row), rows) for n in (1, 2))
        variances = [b if mp.isinf(b) else b - a * a for a, b in zip(means, squares, strict=True)]
    assert_relative("mean", dist.mean, means)
    assert_relative("variance", dist.variance, variances)
    assert_relative("stddev", dist.stddev, list(map(mp.sqrt, variances)))


@laws()
def test_the_mode_is_the_likeliest_value(law):
    dist = law.batch(law.ordinary)
    others = np.concatenate([dist.mode * [[0.999], [1.001]] + 1e-4, dist.sample(100, rng=1)])
    assert (dist.log_prob(others) < dist.log_prob(dist.mode)).all()


@laws()
@each_dtype
def test_kl(law, dtype):
    rows = law.hard_rows(dtype)
    p = law.batch(rows, dtype)
    assert not el.kl_divergence(p, p).any()
    if law.kl_terms is None:
        with pytest.raises(NotImplementedError, match="no closed form"):
            el.kl_divergence(p, law.batch(rows[::-1], dtype))
        return
    pairs = [*itertools.product(rows, rows), *((row, np.nextafter(row, 1)) for row in rows)]
    found = el.kl_divergence(*(law.batch(side, dtype) for side in zip(*pairs, strict=True)))
    assert_sums("KL", found, each(law.kl_terms, map(np.concatenate, pairs)))
    assert (found >= 0).all()


def rows_with_exact_tails(law, dtype):
    """mpmath's incomplete beta function is too slow at many degrees of freedom."""
    rows = law.hard_rows(dtype)
    return rows[(rows[:, 0] < 1e3) & (rows[:, 0] > 1e-20)] if "df" in law.names else rows


def tails_and_slack(law, rows):
    """Both tails at each x, and how much they move for a relative change of x."""
    logs = each(lambda x, *row: mp.fsum([mp.log(x), *law.log_terms(x, *row)]), rows)
    return np.array(each(law.tails, rows)).T, np.array([mp.exp(max(ln, -1e4)) for ln in logs])


@laws()
@each_dtype
def test_cdf_and_sf(law, dtype):
    rows = points(law, dtype, rows_with_exact_tails(law, dtype))
    dist, (tails, _) = law.batch(rows[:, 1:], dtype), tails_and_slack(law, rows)
    for name, truths in zip(("cdf", "sf"), tails, strict=True):
        assert_relative(name, getattr(dist, name)(rows[:, 0]), truths)


@laws()
@each_dtype
@pytest.mark.parametrize(("side", "name"), [(0, "icdf"), (1, "isf")])
def test_quantiles(law, dtype, side, name):
    """Each is the quantile of a probability within t, or within t of the true quantile."""
    info, parameters = np.finfo(dtype), rows_with_exact_tails(law, dtype)
    levels = np.array([info.tiny * 1e3, 1e-30, 1e-8, 0.1, 0.5, 0.8, 1 - 2**-20], dtype)
    found = getattr(law.batch(parameters, dtype), name)(levels[:, None]).ravel()
    rows = np.column_stack([found.clip(info.tiny, info.max), np.tile(parameters, (len(levels), 1))])
    tails, slack = tails_and_slack(law, rows)
    wanted = np.array([exact(p) for p in levels.repeat(len(parameters))])
    excess = (tails[side] - wanted) * (-1 if side else 1)
    # A quantile beyond the normal numbers need only be on the right side of their end.
    excess[(found < info.tiny) & (excess > 0) | (found > info.max) & (excess < 0)] = 0
    errors = abs(excess) / (np.minimum(wanted, 1 - wanted) + slack)
    assert errors.max() <= TOLERANCE[dtype], (rows[errors.argmax()], wanted[errors.argmax()])


@pytest.mark.parametrize("df", [1e-200, 1e-3, 0.031, 0.032, 0.5, 5, 16, 60, 1e4, 1e9, 1e15])
def test_a_student_t_is_accurate_where_its_formulas_meet(df):
    """A series gives way to a continued fraction at x²/(df + x²) = 5/(df + 16)."""
    x = np.sqrt(5 * df / (df + 11)) * np.array([0.3, 0.999, 1.001, 1.3, 3])
    dist = el.HalfStudentT(df, 1.0)
    with mp.workprec(1000):
        shares = [exact(x) ** 2 / (df + exact(x) ** 2) for x in x]
        below = [mp.betainc(0.5, exact(df) / 2, 0, share, regularized=True) for share in shares]
    assert_relative("cdf", dist.cdf(x), below)
    assert_relative("sf", dist.sf(x), [1 - p for p in below])
    smaller = np.where(dist.cdf(x) < 0.5, dist.icdf(dist.cdf(x)), dist.isf(dist.sf(x)))
    assert_allclose(smaller, x, rtol=1e-12)


def test_the_normal_curves_are_accurate_at_every_distance():
    z, dist = np.linspace(0.01, 37.5, 400), el.HalfNormal(1.0)
    above = [mp.erfc(exact(z) / mp.sqrt(2)) for z in z]
    assert_relative("sf", dist.sf(z), above)
    assert_relative("cdf", dist.cdf(z), [1 - p for p in above])
    assert_allclose(dist.isf(np.array(above, float)), z, rtol=1e-13)


@laws()
@pytest.mark.parametrize("name", ["cdf", "sf", "icdf", "isf"])
def test_a_curve_does_not_depend_on_its_neighbours(law, name):
    rows = law.hard_rows("float64")
    values = np.random.default_rng(0).random(len(rows)) ** 4
    alone = [getattr(law.family(*row), name)(x) for row, x in zip(rows, values, strict=True)]
    assert_array_equal(getattr(law.batch(rows), name)(values), alone)


@pytest.mark.parametrize("df", [1e19, 1e300])
def test_a_student_t_of_many_degrees_has_the_curves_of_a_normal(df):
    student, normal = el.HalfStudentT(df, 2.0), el.HalfNormal(2.0)
    x, p = [1e-200, 1e-9, 1.0, 9.0, 60.0], [1e-200, 1e-9, 0.3, 0.9, 1 - 1e-12]
    for name, values in [("cdf", x), ("sf", x), ("icdf", p), ("isf", p)]:
        assert_allclose(getattr(student, name)(values), getattr(normal, name)(values), rtol=1e-12)


@laws()
@each_dtype
@pytest.mark.parametrize(
    ("method", "values", "expected"),
    [
        ("log_prob", [-INF, -1, -1e-40, INF, NAN], [-INF, -INF, -INF, -INF, NAN]),
        ("prob", [-INF, -1, INF, NAN], [0, 0, 0, NAN]),
        ("cdf", [-INF, -1, -0.0, 0, INF, NAN], [0, 0, 0, 0, 1, NAN]),
        ("sf", [-INF, -1, -0.0, 0, INF, NAN], [1, 1, 1, 1, 0, NAN]),
        ("icdf", [-INF, -1e-40, -0.0, 0, 1, 1.001, INF, NAN], [NAN, NAN, 0, 0, INF] + [NAN] * 3),
        ("isf", [-INF, -1e-40, -0.0, 0, 1, 1.001, INF, NAN], [NAN, NAN, INF, INF, 0] + [NAN] * 3),
    ],
)
def test_the_edges_of_the_domain(law, method, values, expected, dtype):
    results = getattr(law.batch(law.hard_rows(dtype), dtype), method)(np.c_[values].astype(dtype))
    assert_array_equal(results, np.broadcast_to(np.c_[expected], results.shape))


@laws()
def test_zero_is_in_every_support_but_the_log_normals(law):
    dist, is_inside = law.family(*law.ordinary[0]), law.family is not el.LogNormal
    assert dist.support.check(0.0) == np.isfinite(dist.log_prob(0.0)) == is_inside
    assert all(np.isfinite(gradient) for gradient in dist.log_prob_grad(0.0).values())
    assert not any(dist.log_prob_grad(-1.0).values())


@laws()
@each_dtype
def test_a_parameter_scores_alike_whether_or_not_it_is_reused(law, dtype):
    rows = np.linspace(*law.ordinary[:2], 3000)
    dist, x = law.batch(rows, dtype), np.linspace(0.1, 5, 3000, dtype=dtype)
    once, twice = dist.log_prob_grad(x), dist.log_prob_grad(np.stack([x, x]))
    assert_same(dist.log_prob(np.stack([x, x]))[1], dist.log_prob(x))
    for name in law.names:
        assert_same(twice[name], 2 * once[name])


@laws()
def test_curves_have_the_shapes_and_dtypes_of_densities(law):
    dist = law.batch(law.ordinary[:2], "float32")
    for value in (
        0.5,
        1,
        [0.5],
        np.float32([[0.5]]),
        np.float64(0.5),
        np.empty((0, 1)),
        np.int8(1),
    ):
        for name in ("cdf", "sf", "icdf", "isf"):
            found, density = getattr(dist, name)(value), dist.prob(value)
            assert (found.shape, found.dtype) == (density.shape, density.dtype)
    assert type(law.family(*law.ordinary[0]).cdf(1.0)) is np.float64
    with pytest.raises(ValueError, match=r"value has shape \(3,\)"):
        dist.cdf([1, 2, 3])


@laws(lambda law: law.family is not el.LogNormal)
def test_from_quantile(law):
    pd = require("pandas")
    shapes = {"df": pd.Series({"b": 0.5, "a": 9.0})} if "df" in law.names else {}
    upper, mass = pd.Series({"a": 1e-8, "b": 40.0}), [[0.01], [0.999]]
    dist = law.family.from_quantile(upper, mass, **shapes)
    assert dist.labels == ("a", "b")
    assert_allclose(dist.cdf(upper[::-1]), np.tile(mass, 2), rtol=1e-12)
    if shapes:
        assert dist.df.tolist() == [9.0, 0.5]
        with pytest.raises(ValueError, match=r"df has shape \(3,\)"):
            law.family.from_quantile(upper, 0.5, df=[1, 2, 3])
    with pytest.raises(ValueError, match=r"mass is 1\.0"):
        law.family.from_quantile(1.0, 1.0, **shapes)


@laws()
@pytest.mark.parametrize("bad", [0.0, -1.0, INF, NAN])
def test_a_bad_parameter_is_named(law, bad):
    for name in law.names:
        if name != "loc" or not np.isfinite(bad):
            with pytest.raises(ValueError, match=rf"^{name}\[1\] is"):
                law.family(**dict.fromkeys(law.names, 1.0) | {name: [1.0, bad]})


@laws()
@each_dtype
def test_draws_follow_the_law_far_into_both_tails(law, dtype):
    n = 2_000_000
    levels = np.sort([1e-6, 1e-5, *LEVELS, *np.arange(0.02, 1, 0.04), 1 - 1e-5, 1 - 1e-6])
    for row in law.ordinary[1:] if "df" in law.names else law.ordinary[:1]:
        draws = np.sort(law.family(*row, dtype=dtype).sample(n, rng=1))
        below = np.searchsorted(draws, law.scipy(*row).isf(1 - levels).astype(dtype))
        assert_binomial("the distribution function", below, n, levels)
        assert_binomial("the histogram", np.diff(below), n, np.diff(levels))


@laws()
def test_the_tails_of_float32_draws_are_right_in_themselves(law):
    """They are drawn apart from the body. A 32-bit word would put them on a grid."""
    row = law.ordinary[0]
    dist, x = law.family(*row), np.sort(law.family(*row, dtype="float32").sample(2**23, rng=2))
    for tail in (dist.cdf(x[:2000].astype(float)), dist.sf(x[-2000:].astype(float))):
        shares = np.arange(0.1, 1, 0.1)
        counts = np.searchsorted(np.sort(tail), shares * tail.max())
        assert_binomial("the shape of the tail", counts, 1999, shares)
        cells = np.sort(tail)[:200] * 2**31
        assert_binomial("off the grid", np.sum(abs(cells - cells.round()) > 0.25), 200, 0.5)


@laws()
@each_dtype
def test_every_draw_is_a_normal_number(law, dtype):
    draws, info = law.batch(law.hard_rows(dtype), dtype).sample(300, rng=1), np.finfo(dtype)
    assert (draws.min(), draws.max()) == (info.tiny, info.max)


@pytest.mark.parametrize(
    ("dtype", "df", "scale"), [("float32", 0.01, 1e-36), ("float64", 1e-3, 1e-300)]
)
def test_a_small_scale_rescues_a_student_t_beyond_the_range(dtype, df, scale):
    dist, n = el.HalfStudentT(df, scale, dtype=dtype), 100_000
    edges = np.geomspace(1e-20, np.finfo(dtype).max / 2, 9).astype(dtype)
    chances = [float(LAWS[2].tails(exact(x), exact(df), exact(scale))[0]) for x in edges]
    assert_binomial("below", np.searchsorted(np.sort(dist.sample(n, rng=1)), edges), n, chances)


@laws()
@each_dtype
def test_redrawn_tails_do_not_depend_on_where_a_run_starts(law, dtype):
    dist = law.family(*law.ordinary[0], dtype=dtype)
    assert_same(dist.sample(30_000, rng=3, start=777), dist.sample(30_777, rng=3)[777:])
