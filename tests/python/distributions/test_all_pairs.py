"""Categorical and relaxed methods on broadcast operands, which have ways of their own.

Each is held to the same call on operands that are written out in full, in float64.
"""

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES, TOLERANCE
from numpy.testing import assert_allclose, assert_array_equal

Relaxed, ExpRelaxed = el.RelaxedOneHotCategorical, el.ExpRelaxedCategorical

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
each_form = pytest.mark.parametrize("given", ["probs", "logits"])
each_relaxation = pytest.mark.parametrize("cls", [Relaxed, ExpRelaxed])

# Two batch shapes and K: either order, a shared axis, interleaved axes, one side alone, and more
# categories and more columns than a matrix product takes at once.
LAYOUTS = [
    ((53, 1), (19,), 37),
    ((19,), (53, 1), 130),
    ((3, 7, 1), (3, 1, 18), 64),
    ((5, 1, 3), (9, 3), 70),
    ((), (40,), 33),
    ((40,), (), 33),
    ((7, 1), (5,), 4200),
    ((7, 1), (1030,), 3),
]
each_layout = pytest.mark.parametrize(("first", "second", "k"), LAYOUTS, ids=str)


def parameters(given, shape, k, dtype, seed, spread=2.0):
    """The last category is always masked, and the second in about a third of the rows."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, spread, (*shape, k))
    logits[..., -1] = -np.inf
    logits[..., 1] = np.where(rng.random(shape) < 0.3, -np.inf, logits[..., 1])
    return (np.exp(logits) if given == "probs" else logits).astype(dtype)


def written_out(*arrays):
    return [np.array(array, np.float64, order="C") for array in np.broadcast_arrays(*arrays)]


def assert_close(found, expected, size=1):
    tolerance = TOLERANCE[found.dtype.name]
    assert_allclose(found, expected, rtol=tolerance, atol=size * tolerance)


@each_dtype
@each_form
@each_layout
@pytest.mark.parametrize("other", ["probs", "logits"])
def test_kl(first, second, k, given, other, dtype):
    p, q = parameters(given, first, k, dtype, 1), parameters(other, second, k, dtype, 2)

    def kl(p, q):
        return el.kl_divergence(el.Categorical(**{given: p}), el.Categorical(**{other: q}))

    assert_close(kl(p, q), kl(*written_out(p, q)))


@each_dtype
@each_form
@pytest.mark.parametrize("k", [20, 1000, 5000])
def test_kl_of_equal_rows_is_zero_and_of_close_ones_keeps_its_digits(k, given, dtype):
    row = parameters(given, (), k, dtype, 3)
    rows = row * (1 + 1e-3 * np.random.default_rng(4).normal(size=(30, k))).astype(dtype)
    rows[20:] = parameters(given, (10,), k, dtype, 5)
    rows[-1] = rows[0]
    p, q = (el.Categorical(**{given: own}) for own in (rows[:, None], rows))
    kl = el.kl_divergence(p, q)
    assert (kl >= 0).all()
    assert not np.diag(kl).any()
    assert kl[0, -1] == kl[-1, 0] == 0
    wide = (el.Categorical(**{given: own}) for own in written_out(rows[:20, None], rows[:20]))
    assert_allclose(kl[:20, :20], el.kl_divergence(*wide), rtol=0, atol=TOLERANCE[dtype] / 10)


@each_dtype
@pytest.mark.parametrize("shape", [(), (20, 1)])
def test_kl_is_infinite_however_unlikely_the_category_that_is_ruled_out(shape, dtype):
    p, q = np.zeros((*shape, 300), dtype), np.zeros((20, 300), dtype)
    p[..., 200], q[::2, 200] = -1e4, -np.inf
    kl = el.kl_divergence(el.Categorical(logits=p), el.Categorical(logits=q))
    assert (kl[..., ::2] == np.inf).all()
    assert_close(kl[..., 1::2], np.log(300 / 299))


@each_dtype
@each_form
@each_layout
@pytest.mark.parametrize("kind", ["one-hot", "soft", "mixed"])
def test_points_of_the_simplex(first, second, k, kind, given, dtype):
    source = el.OneHotCategorical(parameters("probs", first, k, dtype, 6))
    values = source.probs if kind == "soft" else source.sample(rng=7)
    if kind == "mixed":
        values.reshape(-1, k)[-1] = source.probs.reshape(-1, k)[-1]
    rows = parameters(given, second, k, dtype, 8)
    found = el.OneHotCategorical(**{given: rows}).log_prob(values)
    all_values, all_rows = written_out(values, rows)
    assert_close(found, el.OneHotCategorical(**{given: all_rows}).log_prob(all_values))
    if kind == "one-hot":
        assert_array_equal(found, el.Categorical(**{given: rows}).log_prob(values.argmax(-1)))


@each_dtype
def test_a_product_over_many_equal_terms_loses_no_digits(dtype):
    k = 300_007
    values = np.full((6, 1, k), 1 / k, dtype)
    found = el.OneHotCategorical(np.ones((4, k), dtype)).log_prob(values)
    assert_close(found, -np.log(k) * values[0].sum(dtype=np.float64), size=0)


@each_dtype
@each_form
@each_layout
@pytest.mark.parametrize(("cls", "tau"), [(Relaxed, 0.8), (ExpRelaxed, 0.01), (ExpRelaxed, 30)])
def test_relaxed_densities(first, second, k, cls, tau, given, dtype):
    rows = parameters(given, second, k, dtype, 9)
    source = parameters("probs", first, k, dtype, 10)
    if cls is Relaxed:
        # A value's 0 would be refused by a row that does not mask it.
        source[..., 1] = 1
    values = cls(tau, source, dtype=dtype).sample(rng=11)
    found = cls(tau, **{given: rows}, dtype=dtype).log_prob(values)
    all_values, all_rows = written_out(values, rows)
    expected = cls(np.array(tau, dtype).item(), **{given: all_rows}).log_prob(all_values)
    assert_close(found, expected, size=k * max(tau, 1) * np.log(k))


@each_dtype
@pytest.mark.parametrize("axis", [0, 1])
@each_relaxation
def test_relaxed_densities_at_many_temperatures(cls, axis, dtype):
    tau = np.linspace(0.5, 3, 30, dtype=dtype).reshape((30, 1, 1) if axis == 0 else (30,))
    logits = np.random.default_rng(12).normal(size=(30, 40)).astype(dtype)
    values = cls(1, logits=logits[:9, None], dtype=dtype).sample(rng=13)
    found = cls(tau, logits=logits[None, None] if axis == 0 else logits).log_prob(values)
    all_values, all_logits, all_taus = written_out(values, logits, tau[..., None])
    assert_close(found, cls(all_taus[..., 0], logits=all_logits).log_prob(all_values), size=40)


@each_dtype
def test_relaxed_densities_whose_product_underflows(dtype):
    logits = parameters("logits", (30,), 20, dtype, 14, spread=300)
    logits[:, 1] = 0
    dist = ExpRelaxed(0.5, logits=logits, dtype=dtype)
    values = dist.sample(rng=15)[:, None]
    all_values, all_logits = written_out(values, logits)
    expected = ExpRelaxed(0.5, logits=all_logits).log_prob(all_values)
    assert_close(dist.log_prob(values), expected, size=np.abs(logits[:, :-1]).sum(-1).max())


@pytest.mark.parametrize("rows", [3, 30])
@pytest.mark.parametrize(
    ("family", "entries", "cause"),
    [
        (el.OneHotCategorical, [0.5, 0.02], r"value\[17, 0\] sums to 1.48"),
        (lambda probs: Relaxed(1, probs), [0.5, 0.02], r"value\[17, 0\] sums to 1.48"),
        (lambda probs: Relaxed(1, probs), [0, 0.04], r"value\[17, 0, 0\] is 0.0.*underflowed"),
        (lambda probs: Relaxed(1, probs), [0.04, 1e-310], r"value\[17, 0, 1\].*underflowed"),
    ],
)
def test_a_broadcast_value_is_refused_by_its_own_index(family, entries, cause, rows):
    values = np.full((20, 1, 50), 0.02)
    values[17, 0, :2] = entries
    dist = family(np.ones((rows, 50)))
    for method in (dist.log_prob, dist.log_prob_grad):
        with pytest.raises(ValueError, match=cause):
            method(values)


def summed_to(shape, gradient):
    gradient = gradient.sum(tuple(range(gradient.ndim - len(shape))))
    return gradient.sum(tuple(i for i, length in enumerate(shape) if length == 1), keepdims=True)


@each_form
@each_layout
@pytest.mark.parametrize("cls", [el.OneHotCategorical, Relaxed, ExpRelaxed])
def test_gradients(first, second, k, cls, given):
    def build(**weights):
        return cls(**weights) if cls is el.OneHotCategorical else cls(0.7, **weights)

    rows, source = parameters(given, second, k, float, 16), parameters("probs", first, k, float, 17)
    source[..., 1] = 1
    values = build(probs=source).sample(rng=18)
    found = build(**{given: rows}).log_prob_grad(values)
    all_values, all_rows = written_out(values, rows)
    for name, each in build(**{given: all_rows}).log_prob_grad(all_values).items():
        shape = found[name].shape
        error = np.abs(found[name] - summed_to(shape, each))
        assert (error <= 1e-12 * (1 + summed_to(shape, np.abs(each)))).all()


@each_form
@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "k"), [*LAYOUTS, ((50_000,), (), 3), ((2, 1), (3,), 400_000)], ids=str
)
def test_gradients_at_labels(first, second, k, repeated, given):
    rows = parameters(given, second, k, float, 19)
    labels = np.random.default_rng(20).integers(k, size=first)
    if repeated:
        labels = np.broadcast_to(labels, (2, *np.broadcast_shapes(first, second)))
    found = el.Categorical(**{given: rows}).log_prob_grad(labels)[given]
    all_labels = np.broadcast_to(labels, np.broadcast_shapes(labels.shape, second)).copy()
    all_rows = np.broadcast_to(rows, (*all_labels.shape, k)).copy()
    each = el.Categorical(**{given: all_rows}).log_prob_grad(all_labels)[given]
    error = np.abs(found - summed_to(rows.shape, each))
    assert (error <= 1e-11 * summed_to(rows.shape, np.abs(each))).all()


def test_more_broadcast_values_than_have_their_logarithms_kept_at_once():
    logits = np.random.default_rng(21).normal(size=1000).astype(np.float32)
    values = Relaxed(1, logits=logits, dtype="float32").sample(1100, rng=22)
    temperatures = np.float32([0.5, 1, 2])
    together = Relaxed(temperatures[:, None], logits=logits)
    alone = [Relaxed(tau, logits=logits, dtype="float32") for tau in temperatures]
    assert_array_equal(together.log_prob(values), [dist.log_prob(values) for dist in alone])
    expected = [[dist.log_prob_grad(values)["temperature"]] for dist in alone]
    assert_close(together.log_prob_grad(values)["temperature"], expected)
