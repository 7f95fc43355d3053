"""A call needs its result and a little more, whatever its size, and keeps nothing."""

import contextlib
import pickle
from functools import partial

import elliptope as el
import numpy as np
import pytest
from cases import SINGLES, each_class
from children import in_child, memory, needs_linux, peak_growth
from workloads import repeated

pytestmark = [needs_linux, pytest.mark.binary]

MIB = 1 << 20
ALLOWANCE = 32 * MIB
THREADS = 2
# Small events are held to less, so that a temporary of one float32 a draw shows at a quick size.
DRAWS, SMALL_ALLOWANCE = 3_000_000, 8 * MIB

PROBS = [0.3, 0.7]


def size_of(result):
    if isinstance(result, dict):
        return size_of(tuple(result.values()))
    return sum(map(size_of, result)) if isinstance(result, tuple) else result.nbytes


def excess(calls, allowance=ALLOWANCE):
    """The calls that need more than their result and the allowance, with the MiB they need."""
    el.set_num_threads(THREADS)
    extra = {}
    for name, call in calls:
        size, growth = peak_growth(lambda call=call: size_of(call()))
        extra[name] = growth - size
    return {name: size // MIB for name, size in extra.items() if size > allowance}


def calls_on_many_draws(name):
    case = SINGLES[name]
    dist, batch = case.make(), case.repeated(DRAWS)
    yield "sample", partial(dist.sample, DRAWS, rng=1)
    yield "sample of a broadcast batch", partial(batch.sample, rng=1)
    value, values = dist.sample(rng=1), dist.sample(DRAWS, rng=1)
    yield "support", partial(dist.support.check, values)
    if case.has_density:
        yield "log_prob of a broadcast batch", partial(batch.log_prob, value)
        yield "prob of a broadcast value", partial(dist.prob, repeated(value, DRAWS))
        yield "log_prob", partial(dist.log_prob, values)
    if case.has_gradient:
        yield "log_prob_grad", partial(dist.log_prob_grad, values)
    if hasattr(dist, "sample_quadratic_form"):
        weights = np.ones(dist.dim)
        yield "quadratic form", partial(dist.sample_quadratic_form, weights, DRAWS, rng=1)
    if hasattr(dist, "bijector"):
        x = repeated(np.zeros(dist.bijector.size, np.float32), DRAWS)
        yield "forward", partial(dist.bijector.forward, x)
        yield "inverse", partial(dist.bijector.inverse, values)
        yield "log_det_jacobian", partial(dist.bijector.log_det_jacobian, x)
        yield "vjp", partial(dist.bijector.vjp, x, value)
        yield "unconstrained", partial(dist.unconstrained_log_prob_and_grad, x)


def excess_of_many_portfolios():
    weights, wide = np.ones((200_000, 100)), np.ones((5000, 1000))
    values = el.LKJCov(2, 2.0, el.HalfCauchy(1.0)).sample(DRAWS, rng=1)
    both = el.LKJCov(2, [[1.0], [2.0]], el.HalfCauchy([[[1.0]], [[2.0]]]))
    return excess(
        [
            ("portfolios", partial(el.LKJ(100).sample_quadratic_form, weights, 4)),
            ("long portfolios", partial(el.LKJ(1000).sample_quadratic_form, wide, 2)),
            ("values scored twice", partial(both.log_prob, values)),
            ("their gradients", partial(both.log_prob_grad, values)),
        ]
    )


def test_many_portfolios_and_values_that_are_scored_twice():
    assert in_child(excess_of_many_portfolios) == {}


def excess_of_many_draws(name):
    return excess(calls_on_many_draws(name), SMALL_ALLOWANCE)


@each_class()
def test_many_draws_need_only_their_result(name):
    assert in_child(excess_of_many_draws, name) == {}


def excess_of_a_grid():
    dist = el.HalfCauchy(np.linspace(1, 2, 4000)[:, None])
    value = np.linspace(0, 1, 4000)
    methods = ["log_prob", "prob", "cdf", "sf", "icdf", "isf", "log_prob_grad"]
    return excess((method, partial(getattr(dist, method), value)) for method in methods)


def test_parameters_against_values_need_only_their_result():
    assert in_child(excess_of_a_grid) == {}


def excess_of_all_pairs():
    logits = np.random.default_rng(1).normal(size=(600, 10_000))
    rows, few = el.OneHotCategorical(logits=logits), el.OneHotCategorical(logits=logits[:12, None])
    relaxed = el.RelaxedOneHotCategorical(1.0, logits=logits)
    values, scored_thrice = (
        relaxed.sample(rng=1),
        el.RelaxedOneHotCategorical([[1], [2], [3]], few.probs[0, 0]),
    )
    return excess(
        [
            ("KL", partial(el.kl_divergence, few, rows)),
            ("one-hot", partial(rows.log_prob, values[:12, None])),
            ("relaxed", partial(relaxed.log_prob, values[:12, None])),
            ("values scored three times", partial(scored_thrice.log_prob, values)),
        ]
    )


def test_all_pairs_of_rows_need_only_their_result():
    assert in_child(excess_of_all_pairs) == {}


def excess_of_large_broadcast_arguments():
    many, two = np.full(5_000_000, 0.5, np.float32), np.float32([[1], [2]])
    rows, scale = many.reshape(-1, 100) / 50, np.eye(10)
    matrices, vectors = np.tile(scale, (50_000, 1, 1)), np.ones((1_000_000, 10))
    calls = {
        "scale": (el.HalfNormal(many), two),
        "scale's value": (el.HalfNormal(two), many),
        "logits": (el.RelaxedOneHotCategorical(two, logits=rows[None]), rows[0]),
        "relaxed value": (el.RelaxedOneHotCategorical(two, logits=rows[0]), rows),
        "repeated matrices": (el.Wishart(12, scale), repeated(matrices, 2)),
        "vectors": (el.MultivariateNormal(np.zeros((2, 1, 10)), scale_tril=scale), vectors),
        "means": (el.MultivariateStudentT(two, vectors[None], scale_tril=scale), vectors[0]),
        "factors": (el.MultivariateNormal(scale[0], scale_tril=matrices), vectors[:2, None]),
        "Wishart's scale": (el.Wishart(12, matrices[:12_000]), matrices[:2, None]),
    }
    return excess((name, partial(dist.log_prob_grad, x)) for name, (dist, x) in calls.items())


def test_gradients_by_large_broadcast_arguments_need_only_their_result():
    assert in_child(excess_of_large_broadcast_arguments) == {}


def excess_of_large_matrices():
    dim, prior = 2400, el.HalfCauchy(1.0)
    identity, over = np.eye(dim), {}
    for dist, workspaces in [
        (el.LKJCholesky(dim), 0),
        (el.LKJCholeskyCov(dim, 1.0, prior), 0),
        (el.LKJ(dim), THREADS),
        (el.LKJCov(dim, 1.0, prior), THREADS),
    ]:
        calls = {
            "sample": partial(dist.sample, THREADS, rng=1),
            "quadratic form": partial(dist.sample_quadratic_form, identity[0], THREADS, rng=1),
            "log_prob": partial(dist.log_prob, repeated(identity, THREADS)),
        }
        named = [(f"{type(dist).__name__} {name}", call) for name, call in calls.items()]
        over |= excess(named, ALLOWANCE + workspaces * identity.nbytes)
    return over


def test_a_large_matrix_needs_at_most_one_workspace_a_thread():
    assert in_child(excess_of_large_matrices) == {}


def growth_of_streaming():
    chunks = el.LKJCholesky(20).iter_samples(300_000, rng=1)
    return peak_growth(lambda: sum(chunk.nbytes for chunk in chunks))


def test_streaming_holds_two_chunks():
    streamed, growth = in_child(growth_of_streaming)
    assert streamed > 900 * MIB
    assert growth < 2 * 16 * MIB + ALLOWANCE


@each_class()
def test_a_pickle_does_not_spell_out_broadcast_parameters(name):
    dist = SINGLES[name].repeated(100_000)
    pickled = pickle.dumps(dist)
    assert len(pickled) < len(pickle.dumps(SINGLES[name].make())) + 500
    np.testing.assert_array_equal(pickle.loads(pickled).sample(rng=1), dist.sample(rng=1))


def growth_of_small_calls():
    lkj, choice, scale = el.LKJCholesky(3), el.Categorical(PROBS), el.HalfCauchy(1.0)
    factor, out, x = lkj.sample(rng=1), np.empty((3, 3)), np.zeros(3)
    generator = np.random.default_rng(1)

    def refused():
        with contextlib.suppress(ValueError):
            lkj.log_prob(factor.T)

    calls = [
        lkj.sample,
        choice.sample,
        refused,
        lambda: lkj.sample(rng=generator, out=out),
        lambda: lkj.log_prob(factor.copy()),
        lambda: lkj.sample_quadratic_form(x, (2,), rng=7, start=5),
        lambda: lkj.unconstrained_log_prob_and_grad(x),
        lambda: scale.cdf([1, 2]),
        lambda: scale.log_prob_grad(1.5),
        lambda: el.Categorical(logits=x).entropy(),
    ]

    def run(times):
        for call in calls:
            for _ in range(times):
                call()
        return memory("VmRSS")

    before = run(1000)
    return run(1_000_000 // len(calls)) - before


def test_a_million_small_calls_leak_nothing():
    # The smallest allocation, leaked by one kind of call, would come to 1.6 MB.
    assert in_child(growth_of_small_calls) < MIB
