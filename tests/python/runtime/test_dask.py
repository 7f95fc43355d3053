"""Dask arrays hold the draws of one call, however they are cut and wherever they are computed."""

import importlib
import os
import pickle
import sys
from pathlib import Path

import elliptope as el
import numpy as np
import pytest
from cases import cases
from children import in_child, needs_linux, wait_for
from numpy.testing import assert_array_equal
from optional import require
from workloads import SEEDS

require("dask.array")
dask = require("dask")

LKJ = el.LKJCholesky(4, 2.0)
WEIGHTS = [0.1, 0.2, 0.3, 0.4]


@cases()
@pytest.mark.parametrize("n", [0, 1, 100])
def test_an_array_is_the_single_call(case, n):
    dist = case.make()
    lazy, expected = el.dask.sample(dist, n, rng=7, chunks=13), dist.sample(n, rng=7)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected, strict=True)


@cases(lambda case: len(case.event_shape) == 2 and case.dtype == "float64")
@pytest.mark.parametrize("portfolios", [(), (3,), (0,)])
def test_quadratic_forms_are_the_single_call(case, portfolios):
    dist = case.make()
    weights = np.random.default_rng(1).normal(size=(*portfolios, dist.dim))
    expected = dist.sample_quadratic_form(weights, 100, rng=7)
    lazy = el.dask.sample_quadratic_form(dist, weights, 100, rng=7, chunks=13)
    weights[...] = 0
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected, strict=True)


@pytest.mark.parametrize("kind", SEEDS)
def test_every_kind_of_seed_is_taken_once_at_the_call(kind):
    seed, twin = SEEDS[kind](), SEEDS[kind]()
    arrays = [el.dask.sample(LKJ, 20, rng=seed, chunks=3) for _ in range(2)]
    expected = [LKJ.sample(20, rng=twin) for _ in range(2)]
    assert_array_equal(arrays[1].compute(), expected[1])
    assert_array_equal(arrays[0].compute(), expected[0])


def test_no_seed_is_one_new_seed_for_each_array():
    first, second = (el.dask.sample(el.HalfCauchy(1.0), 50, chunks=5) for _ in range(2))
    draws = dask.compute(first, second)
    assert np.unique(draws).size == 100
    assert_array_equal(first[12:31].compute(), draws[0][12:31])
    assert_array_equal(pickle.loads(pickle.dumps(first)).compute(), draws[0])


def test_a_slice_computes_only_its_chunks():
    lazy = el.dask.sample(LKJ, 10**7, rng=7, chunks=10**4)
    assert_array_equal(lazy[-3:].compute(), LKJ.sample(3, rng=7, start=10**7 - 3))


@pytest.mark.parametrize(
    ("chunks", "lengths"),
    [
        (4, (4, 4, 2)),
        (np.int64(5), (5, 5)),
        (3, (3, 3, 3, 1)),
        (4e0, (4, 4, 2)),
        ({0: (1.0, 9.0)}, (1, 9)),
        (99, (10,)),
        (-1, (10,)),
        (None, (10,)),
        ("auto", (8, 2)),
        ("512B", (4, 4, 2)),
        ("1B", (1,) * 10),
        ((6, 4, 4), (6, 4)),
        ((6, -1, None), (6, 4)),
        (("auto", "auto", "auto"), (8, 2)),
        (((1, 0, 9), (4,), (4,)), (1, 0, 9)),
        ([[1, 9], [4], [4]], (1, 9)),
        ({0: 6}, (6, 4)),
        ({0: 6, -1: -1}, (6, 4)),
    ],
)
def test_chunks_cut_only_the_draws(chunks, lengths):
    with dask.config.set({"array.chunk-size": "1KiB"}):
        lazy = el.dask.sample(LKJ, 10, rng=7, chunks=chunks)
    assert lazy.chunks == (lengths, (4,), (4,))
    assert_array_equal(lazy.compute(), LKJ.sample(10, rng=7))


@pytest.mark.parametrize("chunks", [(6,), (6, 4), ((6, 4),)])
def test_chunks_of_one_axis(chunks):
    assert el.dask.sample(el.HalfCauchy(1.0), 10, chunks=chunks).chunks == ((6, 4),)


def test_automatic_chunks_share_out_quadratic_forms_that_would_fit_in_one():
    lazy = el.dask.sample_quadratic_form(el.LKJCholesky(50), np.ones(50), 10**7)
    assert 100 < lazy.npartitions < 1000


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"dist": "LKJ"}, TypeError, "dist is of type str"),
        ({"n": -1}, ValueError, "n is -1"),
        ({"n": 1e6}, TypeError, "n is 1000000.0"),
        ({"n": 2**48 + 1}, ValueError, "n is"),
        ({"n": 2**48}, ValueError, "chunks of .*larger chunks"),
        ({"rng": -1}, ValueError, "rng is -1"),
        ({"chunks": 0}, ValueError, "chunks is 0"),
        ({"chunks": -4}, ValueError, "chunks is -4"),
        ({"chunks": 2.5}, TypeError, "chunks is 2.5"),
        ({"chunks": "many"}, ValueError, "many"),
        ({"chunks": (5, 2, 2)}, ValueError, "only axis 0"),
        ({"chunks": {7: 1}}, ValueError, "axis 7"),
        ({"chunks": {0: (3, 3)}}, ValueError, "add up to 6"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(arguments, error, message):
    generator = np.random.default_rng(7)
    arguments = {"dist": LKJ, "n": 10, "rng": generator, **arguments}
    with pytest.raises(error, match=message):
        el.dask.sample(**arguments)
    with pytest.raises(error, match=message):
        el.dask.sample_quadratic_form(weights=[WEIGHTS] * 4, **arguments)
    assert generator.random() == np.random.default_rng(7).random()


@pytest.mark.parametrize(
    ("dist", "weights", "error", "message"),
    [
        (el.HalfCauchy(1.0), WEIGHTS, TypeError, "must draw matrices"),
        (LKJ, [1, 2], ValueError, "weights"),
        (LKJ, [1, 2, np.nan, 4], ValueError, r"weights\[2\]"),
        (LKJ, [1, 2j, 3, 4], TypeError, r"weights\[1\]"),
    ],
)
def test_bad_quadratic_forms_are_refused_at_the_call(dist, weights, error, message):
    with pytest.raises(error, match=message):
        el.dask.sample_quadratic_form(dist, weights, 10)


def task_names():
    def cov(scale):
        return el.LKJCov(4, 2.0, el.HalfCauchy(scale))

    def sample(dist=LKJ, n=10, rng=7, chunks=5):
        return el.dask.sample(dist, n, rng=rng, chunks=chunks)

    arrays = [
        sample(),
        sample(n=11),
        sample(rng=8),
        sample(chunks=4),
        sample(el.LKJ(4, 2.0)),
        sample(el.LKJCholesky(4, 2.5)),
        sample(el.LKJCholesky(4, 2.0, dtype="float32")),
        sample(cov(1.0)),
        sample(cov(2.0)),
        sample(el.Categorical(np.arange(100))),
        sample(el.Categorical(np.arange(100)[::-1])),
        sample(el.Categorical(logits=np.arange(100))),
        el.dask.sample_quadratic_form(LKJ, WEIGHTS, 10, rng=7, chunks=5),
        el.dask.sample_quadratic_form(LKJ, WEIGHTS[::-1], 10, rng=7, chunks=5),
    ]
    return [array.name for array in arrays]


def test_names_tell_arrays_apart_and_are_the_same_in_any_process():
    names = task_names()
    assert len(set(names)) == len(names)
    assert in_child(task_names) == names


def test_the_distribution_is_in_the_graph_once():
    dist = el.Categorical(np.arange(10_000))
    [lazy] = dask.optimize(el.dask.sample(dist, 1000, rng=7, chunks=10) + 1)
    sizes = [len(pickle.dumps(task)) for task in dict(lazy.dask).values()]
    assert sum(size > dist.probs.nbytes for size in sizes) == 1


def test_the_last_of_all_draws_is_within_reach():
    lazy = el.dask.sample(LKJ, 2**48, rng=7, chunks={0: (2**48 - 3, 3)})
    assert_array_equal(lazy[-3:].compute(), LKJ.sample(3, rng=7, start=2**48 - 3))


def arrays_from_expressions():
    lazy = el.dask.sample(LKJ, 10, rng=7, chunks=4)
    forms = el.dask.sample_quadratic_form(LKJ, WEIGHTS, 10, rng=7, chunks=4)
    return (
        importlib.import_module("dask.array").array_expr_enabled(),
        np.array_equal(lazy[3:].compute(), LKJ.sample(7, rng=7, start=3)),
        np.array_equal(forms.compute(), LKJ.sample_quadratic_form(WEIGHTS, 10, rng=7)),
    )


@pytest.mark.skipif(not hasattr(dask.array, "array_expr_enabled"), reason="needs a later Dask")
def test_query_planning(monkeypatch):
    monkeypatch.setenv("DASK_ARRAY__QUERY_PLANNING", "True")
    assert in_child(arrays_from_expressions) == (True, True, True)


def helpers_that_worked():
    """How many of this process's own helper threads have used any processor time."""
    stats = [path.read_text() for path in Path("/proc/self/task").glob("*/stat")]
    ticks = [stat.rpartition(")")[2].split()[11:13] for stat in stats if "(elliptope-" in stat]
    return sum(times != ["0", "0"] for times in ticks)


def helpers_in_and_after_tasks(scheduler):
    el.set_num_threads(2)
    dist, weights = el.LKJCholesky(50), np.ones(50)
    el.dask.sample_quadratic_form(dist, weights, 10**5, chunks=10**4).compute(scheduler=scheduler)
    during = helpers_that_worked()
    dist.sample_quadratic_form(weights, 10**5)
    return during, helpers_that_worked(), el.get_num_threads()


@needs_linux
@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_a_task_takes_one_thread_and_other_calls_keep_theirs(scheduler):
    assert in_child(helpers_in_and_after_tasks, scheduler) == (0, 1, 2)


def hold_up(block, gate, block_id=None):
    """Keeps the second half of a job from ending until the file `gate` exists."""
    if block_id[0] >= 10:
        # Otherwise late blocks could fill both workers before any early one is done.
        importlib.import_module("distributed").secede()
        wait_for(gate.exists)
    return block


def job_that_loses_a_worker(folder):
    from distributed import Client, LocalCluster, futures_of

    dist, weights, gate = el.LKJCholesky(30, 2.0), np.ones(30), Path(folder, "gate")
    seeded = el.dask.sample_quadratic_form(dist, weights, 200_000, rng=7, chunks=10_000)
    unseeded = el.dask.sample(LKJ, 200, chunks=10)
    job = unseeded[:, 1, 0].repeat(1000, axis=0).rechunk(10_000) + seeded
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard, the scheduler would take a fixed port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder,
    )
    with cluster, Client(cluster) as client:
        running = client.persist(job.map_blocks(hold_up, gate, meta=seeded._meta))
        futures = futures_of(running)
        wait_for(lambda: any(future.done() for future in futures))
        # End a worker that holds results, so that they must be drawn again.
        holders = client.who_has([future for future in futures if future.done()])
        address = next(address for held in holders.values() for address in held)
        [nanny] = [w for w in cluster.workers.values() if w.worker_address == address]
        os.kill(nanny.pid, 9)
        wait_for(lambda: address not in client.nthreads())
        unfinished = sum(not future.done() for future in futures)
        gate.touch()
        result = running.compute()
        helpers = sum(client.run(helpers_that_worked).values())
    expected = unseeded.compute(scheduler="synchronous")[:, 1, 0].repeat(1000)
    expected += dist.sample_quadratic_form(weights, 200_000, rng=7)
    return unfinished >= 10, np.array_equal(result, expected), helpers


def test_a_cluster_that_loses_a_worker_gives_the_single_call(tmp_path):
    require("distributed")
    assert in_child(job_that_loses_a_worker, str(tmp_path)) == (True, True, 0)


def test_without_dask_the_error_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "elliptope.dask", raising=False)
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ImportError, match=r"pip install 'dask\[array\]'"):
        importlib.import_module("elliptope.dask")
