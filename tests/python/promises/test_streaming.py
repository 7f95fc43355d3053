"""Draws in chunks, and into files, are the draws of one call."""

import sys

import elliptope as el
import numpy as np
import pytest
from cases import cases
from numpy.testing import assert_array_equal
from optional import require
from workloads import SEEDS

LKJ = el.LKJCholesky(3, 2.0)


def joined(chunks):
    return np.concatenate(list(chunks))


@pytest.mark.parametrize("chunk_size", [None, 1, 7, 100, 1000])
@cases()
def test_chunks_join_to_the_single_call(case, chunk_size):
    dist = case.make()
    chunks = dist.iter_samples(100, chunk_size=chunk_size, rng=7, start=2**40)
    assert_array_equal(joined(chunks), dist.sample(100, rng=7, start=2**40), strict=True)


@pytest.mark.parametrize("kind", SEEDS)
def test_every_kind_of_seed_gives_the_single_call(kind):
    chunks = LKJ.iter_samples(20, chunk_size=3, rng=SEEDS[kind]())
    assert_array_equal(joined(chunks), LKJ.sample(20, rng=SEEDS[kind]()))


def test_a_generator_gives_its_one_key_at_the_call():
    generator, twin = np.random.default_rng(7), np.random.default_rng(7)
    chunks, expected = LKJ.iter_samples(20, chunk_size=3, rng=generator), LKJ.sample(20, rng=twin)
    assert generator.random() == twin.random()
    assert_array_equal(joined(chunks), expected)
    assert generator.random() == twin.random()


def test_no_seed_gives_new_draws_in_every_chunk_and_call():
    draws = [joined(el.HalfCauchy(1.0).iter_samples(50, chunk_size=5)) for _ in range(2)]
    assert np.unique(draws).size == 100


def test_chunks_are_fresh_arrays_and_only_the_last_is_short():
    chunks = list(LKJ.iter_samples(10, chunk_size=4, rng=7))
    assert [len(chunk) for chunk in chunks] == [4, 4, 2]
    assert all(chunk.flags.owndata and chunk.flags.writeable for chunk in chunks)


@pytest.mark.parametrize(
    ("dist", "draws"),
    [
        (el.HalfCauchy(1.0, dtype="float32"), 2**22),
        (el.Categorical(np.ones((4, 3)), dtype="float32"), 2**19),
        (el.LKJCholesky(32), 2**11),
        (el.LKJCholesky(1500), 1),
    ],
)
def test_the_default_chunk_is_16_mib_or_one_draw(dist, draws):
    assert len(next(dist.iter_samples(2**48, rng=7))) == draws


def test_empty_streams():
    assert list(LKJ.iter_samples(0)) == []
    assert joined(el.HalfCauchy([]).iter_samples(5)).shape == (5, 0)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"n": -1}, ValueError, "n is -1"),
        ({"n": 1e6}, TypeError, "n is 1000000.0"),
        ({"n": (2, 3)}, TypeError, "n is"),
        ({"n": 2**48 + 1}, ValueError, "n is"),
        ({"start": 2**48 - 4, "rng": 7}, ValueError, "n is 5"),
        ({"start": -1}, ValueError, "start is -1"),
        ({"start": 1}, ValueError, "an int or a SeedSequence"),
        ({"start": 1, "rng": None}, ValueError, "an int or a SeedSequence"),
        ({"chunk_size": 0}, ValueError, "chunk_size is 0"),
        ({"chunk_size": 2.5}, TypeError, "chunk_size is 2.5"),
        ({"rng": "seven"}, TypeError, "rng is 'seven'"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(arguments, error, message):
    generator = np.random.default_rng(7)
    with pytest.raises(error, match=message):
        LKJ.iter_samples(**{"n": 5, "rng": generator, **arguments})
    assert generator.random() == np.random.default_rng(7).random()


def test_progress_counts_draws(capsys):
    require("tqdm")
    chunks = LKJ.iter_samples(250, chunk_size=100, rng=7, progress=True)
    assert_array_equal(joined(chunks), LKJ.sample(250, rng=7))
    assert "250/250" in capsys.readouterr().err


def test_only_progress_needs_tqdm(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    assert len(joined(LKJ.iter_samples(5))) == 5
    assert capsys.readouterr() == ("", "")
    with pytest.raises(ImportError, match="pip install 'tqdm'"):
        LKJ.iter_samples(5, progress=True)


@cases()
def test_a_file_filled_in_parts_holds_the_single_call(case, tmp_path):
    dist, path = case.make(), tmp_path / "draws.npy"
    expected = dist.sample(5000, rng=7)
    file = np.lib.format.open_memmap(path, "w+", expected.dtype, expected.shape)
    dist.sample(1234, rng=7, out=file[:1234])
    file.flush()

    rest = np.load(path, mmap_mode="r+")[1234:]
    assert dist.sample(len(rest), rng=7, start=1234, out=rest) is rest
    rest.flush()
    assert_array_equal(np.load(path), expected, strict=True)
    if case.has_density:
        assert_array_equal(dist.log_prob(np.load(path, mmap_mode="r")), dist.log_prob(expected))


def test_quadratic_forms_go_into_a_file(tmp_path):
    file = np.lib.format.open_memmap(tmp_path / "forms.npy", "w+", LKJ.dtype, (5000, 2))
    weights = [[1, 2, 3], [1, 0, -1]]
    assert LKJ.sample_quadratic_form(weights, 5000, rng=7, out=file) is file
    assert_array_equal(file, LKJ.sample_quadratic_form(weights, 5000, rng=7))


def test_a_file_opened_for_reading_is_refused(tmp_path):
    np.save(tmp_path / "draws.npy", np.zeros((5, 3, 3)))
    with pytest.raises(ValueError, match="read-only"):
        LKJ.sample(5, out=np.load(tmp_path / "draws.npy", mmap_mode="r"))
