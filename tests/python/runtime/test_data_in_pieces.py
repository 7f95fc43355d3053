"""iter_data and el.dask.sample_data give the bits of sample_data, in pieces of bounded size."""

import pickle
import re

import elliptope as el
import numpy as np
import pytest
from cases import assert_same, cases
from optional import require

dask = require("dask")
require("dask.array")

matrix_cases = cases(lambda case: hasattr(case.family, "sample_data"))


@matrix_cases
@pytest.mark.parametrize("df", [None, 3.0])
def test_pieces_are_the_single_call(case, df):
    dist = case.make()
    factors, data = dist.sample_data(150, 5, df=df, rng=1, start=2)
    chunks = dist.iter_data(150, 5, df=df, chunk_size=2, rng=1, start=2)
    for pieces, whole in zip(zip(*chunks, strict=True), (factors, data), strict=True):
        assert_same(np.concatenate(pieces), whole)
    parts = list(dist.iter_data(150, 5, df=df, chunk_rows=71, rng=1, start=2))
    assert len(parts) == 15
    for number, (factor, part) in enumerate(parts):
        i, first = number // 3, number % 3 * 71
        assert_same(factor, factors[i : i + 1])
        assert_same(part, data[i : i + 1, ..., first : first + 71, :])


@pytest.mark.parametrize("dim", [3, 20, 70])
@pytest.mark.parametrize("chunks", ["auto", "40kB", 2, {0: 3, -2: 97}, (2, 2, (1, 250, 49), -1)])
def test_dask_arrays_are_the_single_call(dim, chunks):
    dist = el.LKJCov(dim, [1.0, 3.0], el.HalfNormal(2.0))
    lazy = el.dask.sample_data(dist, 300, 5, df=0.7, rng=2, chunks=chunks)
    assert lazy[0].chunks[0] == lazy[1].chunks[0]
    found = dask.compute(*pickle.loads(pickle.dumps(lazy)))
    for pair in zip(found, dist.sample_data(300, 5, df=0.7, rng=2), strict=True):
        assert_same(*pair)


def test_a_fresh_seed_serves_both_arrays():
    factors, data = dask.compute(*el.dask.sample_data(el.LKJ(2, 1.0), 20_000, 6, chunks="100kB"))
    np.testing.assert_allclose(data.prod(-1).mean(-1), factors[:, 1, 0], atol=0.06)


def test_a_trillion_rows_come_in_small_pieces():
    dist, rows = el.LKJ(4, 2.0), 10**12
    with pytest.raises(ValueError, match="chunk_rows=") as refusal:
        dist.iter_data(rows, 2)
    advised = int(re.search(r"chunk_rows=(\d+)", str(refusal.value))[1])
    _, first = next(dist.iter_data(rows, 2, chunk_rows=advised, rng=3))
    assert 2**23 < first.nbytes <= 2**24
    assert_same(first[:, :50], dist.sample_data(50, 1, rng=3)[1])
    with dask.config.set({"array.chunk-size": "1MiB"}):
        _, data = el.dask.sample_data(dist, 10**8, 2, rng=3)
    assert np.prod(data.chunksize) * 8 <= 2**20
    assert np.isfinite(data[1, -5:].compute()).all()


def test_many_matrices_come_in_small_pieces_even_with_no_rows():
    for rows in 0, 100:
        factors, data = next(el.LKJ(10, 1.0).iter_data(rows, 10**9))
        assert 2**23 < factors.nbytes + data.nbytes <= 2**24
    assert el.dask.sample_data(el.LKJ(3, 1.0), 0, 4)[1].compute().shape == (4, 0, 3)


def test_mistakes_are_refused_at_once():
    dist = el.LKJ(200, 1.0)
    for call, words in [
        (lambda: dist.iter_data(5, 5, chunk_rows=0), "chunk_rows"),
        (lambda: dist.iter_data(5, 5, df=-1), "df"),
        (lambda: dist.iter_data(2**48, 5, chunk_rows=9), "rows"),
        (lambda: el.dask.sample_data(dist, -1, 5), "rows"),
        (lambda: el.dask.sample_data(dist, 5, 5, chunks=(1, 1, 1)), "only axes 0 and 1"),
        (lambda: el.dask.sample_data(dist, 10**4, 10**4, chunks=(1, 1)), "larger chunks"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.raises(TypeError, match="must draw matrices"):
        el.dask.sample_data(el.HalfNormal(1.0), 5, 5)
