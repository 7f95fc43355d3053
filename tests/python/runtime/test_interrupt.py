"""Ctrl-C ends a long call of any kind, and the library works afterwards."""

import contextlib
import math
import signal
import threading
from functools import partial

import elliptope as el
import numpy as np
import pytest
from cases import SINGLES, each_class
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

SINGLE = np.float32
PRIOR = el.HalfCauchy(1.0)
DIM, CATEGORIES, MANY = 8000, 2**26, 2**28


@contextlib.contextmanager
def ctrl_c(exception=KeyboardInterrupt):
    """Sends SIGINT again and again, and raises only if native code stops for it.

    Python hears a signal once after any native call. To be heard twice at the same instruction,
    it must have been heard inside the call. So a deaf call runs to its end and raises nothing.
    """
    done, last = threading.Event(), None

    def hear(_, frame):
        nonlocal last
        if frame.f_code is hear.__code__ or done.is_set():
            return
        previous, last = last, (frame, frame.f_lasti)
        if last == previous and frame.f_globals["__name__"].startswith("elliptope"):
            done.set()
            raise exception

    def press():
        while not done.wait(0.002):
            signal.raise_signal(signal.SIGINT)

    handler, presser = signal.signal(signal.SIGINT, hear), threading.Thread(target=press)
    presser.start()
    try:
        yield
    finally:
        done.set()
        presser.join()
        signal.signal(signal.SIGINT, handler)


def assert_is_interrupted(call, threads=2, exception=KeyboardInterrupt):
    el.set_num_threads(threads)
    dist = el.LKJ(10)
    expected = dist.sample(5000, rng=7)
    with pytest.raises(exception), ctrl_c(exception):
        call()
    assert_array_equal(dist.sample(5000, rng=7), expected)


def assert_is_cut_short(draw, threads=2):
    """For `draw(n, out=)`. Pages of zeros take no memory until they are written."""
    one = draw(1)
    n = max((2 << 30) // one.nbytes, 1)
    out = np.zeros((n, *one.shape[1:]), one.dtype)
    assert_is_interrupted(partial(draw, n, out=out), threads)
    assert not out[-100:].any()
    draw(100, rng=7, out=out[:100])
    assert_array_equal(out[:100], draw(100, rng=7))


@pytest.mark.parametrize("threads", [1, 2])
@each_class()
def test_many_draws(name, threads):
    assert_is_cut_short(SINGLES[name].make().sample, threads)


def test_many_quadratic_forms():
    assert_is_cut_short(partial(el.LKJCholesky(50).sample_quadratic_form, np.ones(50)))


def many(value, count):
    """About `count` values that take little memory. Unlike a broadcast one, each must be read."""
    side = math.isqrt(count)
    copies = np.repeat(np.asarray(value)[None], 2 * side, axis=0)
    return as_strided(copies, (side, side, *copies.shape[1:]), copies.strides[:1] + copies.strides)


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, "log_prob") for name, case in SINGLES.items() if case.has_density]
    + [(name, "log_prob_grad") for name, case in SINGLES.items() if case.has_gradient],
)
def test_many_values(name, method):
    dist = SINGLES[name].make()
    # Counting labels is so quick that fewer could be done before a second look for a signal.
    numbers = 16 * MANY if (name, method) == ("Categorical", "log_prob_grad") else MANY
    values = many(dist.sample(rng=7), numbers // dist.sample().size)
    assert_is_interrupted(partial(getattr(dist, method), values))


def on_bijector(method, dist, points):
    x = many(np.full(dist.bijector.size, 0.01), points)
    if method == "unconstrained":
        return partial(dist.unconstrained_log_prob_and_grad, x)
    value = many(np.eye(dist.dim), points)
    arguments = {"inverse": [value], "vjp": [x, value]}.get(method, [x])
    return partial(getattr(dist.bijector, method), *arguments)


@pytest.mark.parametrize(
    "method", ["forward", "inverse", "log_det_jacobian", "vjp", "unconstrained"]
)
@pytest.mark.parametrize(("dim", "points"), [(4, 2**24), (DIM, 1)])
def test_bijectors(method, dim, points):
    assert_is_interrupted(on_bijector(method, el.LKJCholeskyCov(dim, 2.0, PRIOR), points))


def logits():
    return np.zeros(CATEGORIES)


def star(dim):
    known = np.full((dim, dim), np.nan)
    known[-1, :-1] = 0.5
    return known


def centre():
    return np.full(CATEGORIES, 1 / CATEGORIES)


# Each makes a call that is a single long item, or is long for another reason than its draws.
LONG_CALLS = {
    "factor": lambda: el.LKJCholesky(2 * DIM, dtype=SINGLE).sample,
    "matrix": lambda: el.LKJ(DIM).sample,
    "matrix on each thread": lambda: partial(el.LKJ(DIM).sample, 2),
    "matrix's density": lambda: partial(el.LKJ(DIM).log_prob, np.eye(DIM)),
    "matrix's gradient": lambda: partial(
        el.LKJCov(DIM, 2.0, PRIOR, False).log_prob_grad, np.eye(DIM)
    ),
    "Wishart's scale": lambda: partial(el.Wishart, DIM, np.eye(DIM)),
    "matrix's support": lambda: partial(el.constraints.corr_matrix.check, np.eye(DIM)),
    "known entries": lambda: partial(el.ConditionalLKJ, np.eye(DIM // 4) / 2 + 0.5),
    "repair": lambda: partial(el.nearest_correlation, 2 * np.eye(1500) - 1),
    "repairs": lambda: partial(el.nearest_correlation, np.tile(2 * np.eye(99) - 1, (500, 1, 1))),
    "reordered factor": lambda: el.ConditionalLKJ(star(DIM // 4)).sample_cholesky,
    "quadratic form": lambda: partial(el.LKJ(32_768).sample_quadratic_form, np.ones(32_768)),
    "row's draws": lambda: partial(el.Categorical(logits=logits()).sample, 10),
    "row's gradient": lambda: partial(el.Categorical(logits=logits()).log_prob_grad, 3),
    "relaxed row": lambda: el.ExpRelaxedCategorical(1.0, logits=logits()).sample,
    "relaxed row's density": lambda: partial(
        el.RelaxedOneHotCategorical(1.0, logits=logits()).log_prob, centre()
    ),
    "quantiles": lambda: partial(PRIOR.icdf, many(0.5, MANY)),
    "entropy": lambda: el.LKJCholesky(2000, np.linspace(1, 2, 10**6)).entropy,
    "stream": lambda: partial(next, el.LKJCholesky(4).iter_samples(2**40, chunk_size=2**24)),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_one_long_item(name):
    assert_is_interrupted(LONG_CALLS[name]())


def test_any_exception_from_a_signal_handler_comes_through():
    assert_is_interrupted(partial(PRIOR.sample, MANY), exception=TimeoutError)


def test_a_table_that_was_interrupted_is_made_again():
    dist, twin = (el.Categorical(logits=logits().astype(SINGLE)) for _ in range(2))
    assert_is_interrupted(partial(dist.sample, 1000), threads=1)
    assert_array_equal(dist.sample(1000, rng=7), twin.sample(1000, rng=7))
