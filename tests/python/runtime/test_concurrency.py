"""Threads, forks, pools and exits. What could hang or crash runs in a process of its own."""

import contextlib
import itertools
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import elliptope as el
import numpy as np
import pytest
from cases import SINGLES, each_class
from children import PATIENCE, in_child, needs_fork, wait_for
from numpy.testing import assert_array_equal
from optional import require

THREADS = 16
LARGE = 20_000  # Enough draws for a call to release the GIL and use the pool.
LKJ = el.LKJCholesky(6, 2.0)


def together(work):
    """The results of `work` on many threads that start at once."""
    barrier = threading.Barrier(THREADS, timeout=PATIENCE)

    def run(_):
        barrier.wait()
        return work()

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@contextlib.contextmanager
def meanwhile(work):
    """Repeats `work` on another thread during the block."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            work()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        future.result()


@each_class(lambda case: case.has_density)
def test_threads_share_a_distribution_whose_tables_are_not_yet_made(name):
    def results(dist):
        draws = dist.sample(LARGE, rng=7)
        return draws.tobytes(), dist.log_prob(draws.astype(float)).tobytes()

    el.set_num_threads(4)
    fresh = SINGLES[name].make()
    assert set(together(lambda: results(fresh))) == {results(SINGLES[name].make())}


@pytest.mark.parametrize("draws", [1, LARGE])
def test_threads_that_share_a_generator_each_get_keys_of_their_own(draws):
    def calls(generator, count):
        return [el.HalfCauchy(1.0).sample(draws, rng=generator)[-1] for _ in range(count)]

    shared = np.random.default_rng(7)
    found = np.concatenate(together(lambda: calls(shared, 50)))
    assert sorted(found) == sorted(calls(np.random.default_rng(7), 50 * THREADS))


def test_the_thread_count_may_change_during_calls():
    expected, counts = LKJ.sample(LARGE, rng=7), itertools.cycle(range(1, 6))

    def change():
        el.set_num_threads(next(counts))
        time.sleep(0.0005)

    def agrees():
        return all(np.array_equal(LKJ.sample(LARGE, rng=7), expected) for _ in range(4))

    with meanwhile(change):
        assert all(together(agrees))


def fork(work):
    """Starts `work` in a forked child. Returns a function that waits for the bytes it returns."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, work())
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)

    def result():
        with open(reader, "rb") as pipe:
            data = pipe.read()
        assert os.waitpid(child, 0)[1] == 0
        return data

    return result


def last_draw(rng):
    return LKJ.sample(LARGE, rng=rng)[-1].tobytes()


def distinct_unseeded_draws_of_forks():
    el.set_num_threads(4)
    before = last_draw(None)
    children = [fork(lambda: last_draw(None)) for _ in range(4)]
    return len({before, last_draw(None), *(result() for result in children)})


@needs_fork
def test_forked_workers_without_a_seed_differ():
    assert in_child(distinct_unseeded_draws_of_forks) == 6


def forks_that_agree_with_a_busy_parent():
    el.set_num_threads(4)
    current = [el.Categorical(np.arange(50_000))]

    def labels():
        return current[0].sample(LARGE, rng=7)[-5:].tobytes()

    def sample_and_make_tables():
        last_draw(None)
        current[0] = el.Categorical(np.arange(50_000))
        labels()

    def child():
        mine = last_draw(7) + labels()
        el.set_num_threads(3)
        return mine + fork(lambda: last_draw(7))()

    expected = last_draw(7) + labels() + last_draw(7)
    with meanwhile(sample_and_make_tables):
        return sum(fork(child)() == expected for _ in range(25))


@needs_fork
def test_a_fork_while_another_thread_samples():
    assert in_child(forks_that_agree_with_a_busy_parent) == 25


def part(dist, number):
    return dist.sample(LARGE, rng=7, start=number * LARGE)


def pool_gives_the_single_call(kind):
    el.set_num_threads(2)
    expected = LKJ.sample(4 * LARGE, rng=7)
    if kind in multiprocessing.get_all_start_methods():
        with ProcessPoolExecutor(2, multiprocessing.get_context(kind)) as pool:
            parts = list(pool.map(part, [LKJ] * 4, range(4)))
    else:
        from joblib import Parallel, delayed

        parts = Parallel(2, backend=kind)(delayed(part)(LKJ, number) for number in range(4))
    return np.array_equal(np.concatenate(parts), expected)


@pytest.mark.parametrize("kind", [*multiprocessing.get_all_start_methods(), "loky", "threading"])
def test_pools_give_the_single_call(kind):
    if kind in ("loky", "threading"):
        require("joblib")
    assert in_child(pool_gives_the_single_call, kind)


class SlowToEnd:
    """Draws out the interpreter's exit, so that calls end and listen for signals during it."""

    def __del__(self, sleep=time.sleep):
        sleep(0.2)


def leave_calls_running():
    def keep_sampling(dim, out):
        while True:
            el.LKJCholesky(dim).sample_quadratic_form(np.ones(dim), len(out), out=out)

    el.set_num_threads(4)
    outs = {4: np.zeros(LARGE), 1000: np.zeros(10**6)}
    for dim, out in outs.items():
        threading.Thread(target=keep_sampling, args=(dim, out), daemon=True).start()
    wait_for(lambda: all(out[0] for out in outs.values()))
    sys.modules["__main__"].slow_to_end = SlowToEnd()
    return bool(outs[1000][-1] == 0)


def test_python_exits_cleanly_while_calls_run():
    assert in_child(leave_calls_running)


def read_only(array):
    array.flags.writeable = False
    return array


BAD_OUTS = {
    "longer": (lambda shape, dtype: np.ones((5, *shape[1:]), dtype), ValueError, "shape"),
    "extra axis": (lambda shape, dtype: np.ones((1, *shape), dtype), ValueError, "shape"),
    "other dtype": (lambda shape, dtype: np.ones(shape, np.float16), TypeError, "dtype"),
    "swapped": (lambda shape, dtype: np.ones(shape, dtype.newbyteorder()), TypeError, "dtype"),
    "read-only": (lambda shape, dtype: read_only(np.ones(shape, dtype)), ValueError, "read-only"),
    "reversed": (lambda shape, dtype: np.ones(shape, dtype)[::-1], ValueError, "contiguous"),
    "strided": (lambda shape, dtype: np.ones((*shape, 2), dtype)[..., 0], ValueError, "contiguous"),
    "list": (lambda shape, dtype: np.ones(shape).tolist(), TypeError, "NumPy array"),
}


@pytest.mark.parametrize("fault", BAD_OUTS)
@pytest.mark.parametrize("name", ["HalfCauchy", "LKJ", "Categorical", "quadratic form"])
def test_a_bad_out_is_refused_untouched(name, fault):
    def draw(**options):
        if name in SINGLES:
            return SINGLES[name].make().sample(4, **options)
        return LKJ.sample_quadratic_form(np.ones(6), 4, **options)

    make, error, message = BAD_OUTS[fault]
    out = make(draw().shape, draw().dtype)
    with pytest.raises(error, match=f"out .*{message}"):
        draw(out=out)
    assert_array_equal(out, 1)


def calls_beside_an_endless_one():
    memory = np.zeros(10**6 + 10)
    busy, rest = memory[:-10], memory[-10:]
    endless = partial(el.LKJCholesky(1000).sample_quadratic_form, np.ones(1000), 10**6, out=busy)
    threading.Thread(target=endless, daemon=True).start()
    wait_for(lambda: busy[0])
    scale = el.HalfCauchy(1.0)
    for out in busy, busy[-1:], memory[-11:]:
        with pytest.raises(ValueError, match="in use by another call"):
            scale.sample(len(out), out=out)
    untouched = not memory[-11:].any()
    scale.sample(10, rng=7, out=rest)
    return untouched, np.array_equal(rest, scale.sample(10, rng=7)), len(LKJ.sample(LARGE))


def test_an_out_in_use_is_refused_and_other_calls_go_on():
    assert in_child(calls_beside_an_endless_one) == (True, True, LARGE)


SCORED = [name for name, case in SINGLES.items() if case.has_density]


def calls_on_changing_values(name):
    """Whether all is well after calls whose value another thread spoils and mends."""
    dist = SINGLES[name].make()
    value = dist.sample(LARGE, rng=7)
    good = value.copy()
    spoilers = [2**62, -1] if value.dtype.kind == "i" else [np.nan, -np.inf, 0, 1e30]

    def spoil():
        for spoiler in spoilers:
            value[-LARGE // 2 :] = spoiler
            value[...] = good

    calls = [dist.log_prob, dist.log_prob_grad, dist.support.check]
    if hasattr(dist, "bijector"):
        calls.append(dist.bijector.inverse)
    with meanwhile(spoil):
        for call in calls * 10:
            with contextlib.suppress(ValueError, NotImplementedError):
                call(value)
    return np.array_equal(dist.log_prob(value), dist.log_prob(good))


def survivors_of_changing_values():
    el.set_num_threads(2)
    return [name for name in SCORED if calls_on_changing_values(name)]


def test_a_value_that_changes_during_a_call_gives_a_result_or_a_refusal():
    assert in_child(survivors_of_changing_values) == SCORED
