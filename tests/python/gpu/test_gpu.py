"""The real shader, on the machine's best adapter, which in CI is a software one."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import elliptope as el
import numpy as np
import pytest
from gpu_checks import AGREEMENT, assert_forms_agree, assert_rows_agree
from lkj_checks import CASES, assert_lkj_law

F32 = np.finfo(np.float32)
DIST = el.LKJCholesky(5, [0.5, 3.0], dtype="float32")
WEIGHTS = np.linspace(-1, 2, 5)


@pytest.mark.parametrize(("dim", "eta", "dtype"), [c for c in CASES if c[2] == "float32"])
def test_draws_follow_the_law(device, dim, eta, dtype):
    dist = el.LKJCholesky(dim, eta, dtype=dtype)
    assert_lkj_law(
        lambda n, start: dist.sample(n, rng=11, start=start, device=device), dim, eta, dtype
    )


@pytest.mark.parametrize("case", AGREEMENT)
def test_rows_agree_with_the_cpu(device, case):
    assert_rows_agree(device, *AGREEMENT[case])


@pytest.mark.parametrize("eta", [F32.smallest_subnormal, F32.tiny, 1e-3, 0.02, 1, 1e12, F32.max])
def test_small_entries_keep_their_digits_at_any_concentration(device, eta):
    dist = el.LKJCholesky(4, eta, dtype="float32")
    ours, cpu = dist.sample(20_000, rng=3, device=device), dist.sample(20_000, rng=3)
    assert dist.support.check(ours).all()
    assert np.isfinite(dist.log_prob(ours)).all()
    assert np.einsum("nkk->nk", ours).min() >= F32.tiny
    assert np.isclose(ours, cpu, rtol=1e-4, atol=0).all(axis=-1).mean() >= 0.999


@pytest.mark.parametrize(
    ("dim", "portfolios", "draws"),
    [
        (2, (), 200_000),
        (2, (60_000,), 1),
        (3, (4,), 1000),
        (50, (2,), 1000),
        (50, (33,), 20),
        (300, (400,), 1),
        (4096, (), 1),
    ],
)
def test_quadratic_forms_agree_with_the_cpu(device, dim, portfolios, draws):
    weights = np.random.default_rng(0).normal(size=(*portfolios, dim))
    dist = el.LKJCholesky(dim, [0.7, 5.0], dtype="float32")
    assert_forms_agree(device, dist, weights, draws, start=2**33)


def test_quadratic_forms_are_those_of_the_gpus_own_draws(device):
    factors = DIST.sample(500, rng=1, device=device).astype(float)
    forms = DIST.sample_quadratic_form(WEIGHTS, 500, rng=1, device=device)
    np.testing.assert_allclose(forms, np.square(WEIGHTS @ factors).sum(axis=-1), rtol=1e-4)
    full = el.LKJ(5, DIST.concentration).sample_quadratic_form(WEIGHTS, 500, rng=1, device=device)
    np.testing.assert_array_equal(full, forms)


@pytest.mark.parametrize("cls", [el.LKJCholeskyCov, el.LKJCov])
@pytest.mark.parametrize(
    ("scale", "size"),
    [
        (2.5, 1),
        ([1, 2, 3, 4, 5], 1),
        (np.geomspace(0.1, 10, 15).reshape(3, 1, 5), 1),
        ([[0.1], [7]], 1),
        # σ, or the form, or both, reach the ends of float32.
        (1e18, 1),
        (F32.max, 1e-30),
        (F32.max, F32.max / 2),
        (1e-39, 1e36),
        (1e37, 1e-40),
    ],
)
def test_covariance_forms_agree_with_the_cpu(device, cls, scale, size):
    dist = cls(5, [0.5, 3.0], el.HalfCauchy(scale), dtype="float32")
    assert_forms_agree(device, dist, size * np.stack([WEIGHTS, np.eye(5)[3]]), 9000, start=2**34)


def test_zero_weights_give_zero(device):
    dist = el.LKJCov(3, 1.0, el.HalfCauchy(F32.max), dtype="float32")
    assert not dist.sample_quadratic_form([0.0, -0.0, 0.0], 100, rng=0, device=device).any()


@pytest.mark.parametrize("shape", [(), 0, (3, 0), (2, 3)])
@pytest.mark.parametrize("eta", [1.0, [], [[1.0], [2.0]]])
def test_shapes_are_the_cpus(device, shape, eta):
    dist = el.LKJCholesky(3, eta, dtype="float32")
    calls = [lambda **options: dist.sample(shape, **options)] + [
        lambda w=w, **options: dist.sample_quadratic_form(np.ones(w), shape, **options)
        for w in [3, (2, 3), (0, 3)]
    ]
    for call in calls:
        ours, cpu = call(rng=2, device=device), call(rng=2)
        assert type(ours) is type(cpu)
        assert (ours.shape, ours.dtype) == (cpu.shape, cpu.dtype)
        np.testing.assert_allclose(ours, cpu, atol=1e-4)


def test_a_draw_depends_only_on_its_number(device):
    whole = DIST.sample(100_000, rng=5, device=device)
    for start, stop in [(0, 1), (1, 300), (5241, 5245), (33_333, 100_000)]:
        part = DIST.sample(stop - start, rng=5, start=start, device=device)
        np.testing.assert_array_equal(part, whole[start:stop])


@pytest.mark.parametrize("dim", [5, 70, 200])
def test_a_form_depends_only_on_its_draw_and_portfolio(device, dim):
    dist = el.LKJCov(dim, 2.0, el.HalfCauchy(1.0), dtype="float32")
    weights = np.random.default_rng(0).normal(size=(40, dim))
    whole = dist.sample_quadratic_form(weights, 20, rng=5, device=device)
    for start, stop, portfolio in [(0, 1, 0), (1, 20, 39), (8, 12, 32)]:
        part = dist.sample_quadratic_form(
            weights[portfolio], stop - start, rng=5, start=start, device=device
        )
        np.testing.assert_array_equal(part, whole[start:stop, portfolio])


@pytest.mark.parametrize("rng", [lambda: 5, lambda: np.random.default_rng(5)])
def test_iter_samples_gives_the_single_call(device, rng):
    chunks = list(DIST.iter_samples(1000, chunk_size=333, rng=rng(), device=device))
    assert [len(chunk) for chunk in chunks] == [333, 333, 333, 1]
    whole = DIST.sample(1000, rng=rng(), device=device)
    np.testing.assert_array_equal(np.concatenate(chunks), whole)


def test_out_is_filled_and_returned(device, tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (40, 2, 5, 5))
    out[...] = np.nan
    assert DIST.sample(40, rng=1, out=out, device=device) is out
    np.testing.assert_array_equal(out, DIST.sample(40, rng=1, device=device))


def test_the_stages_that_are_timed_make_the_draws_of_a_whole_call(device):
    """`tools/hardware` relies on this."""
    dist, out = el.LKJCholesky(50, dtype="float32"), np.full((2000, 50, 50), np.nan, np.float32)
    el._core.gpu_time_stages(dist._core, device.index, len(out), out)
    np.testing.assert_array_equal(out, dist.sample(len(out), rng=0, device=device))


def test_threads_share_a_device(device):
    def draw(seed):
        return DIST.sample(7000 + seed, rng=seed, device=device)

    with ThreadPoolExecutor(16) as pool:
        for seed, draws in enumerate(pool.map(draw, range(16))):
            np.testing.assert_array_equal(draws, draw(seed))


def test_adapters_are_plain_values_with_software_last(device):
    adapters = el.gpu.adapters()
    assert pickle.loads(pickle.dumps(adapters)) == adapters
    assert adapters == sorted(adapters, key=lambda adapter: adapter.is_software)
    assert all(a.name and a.backend in ("vulkan", "metal", "dx12") for a in adapters)
    assert all(a.is_software for a in adapters if "llvmpipe" in a.name)


def test_gpu_means_hardware(device):
    if device.is_software:
        with pytest.raises(RuntimeError, match="no hardware GPU"):
            DIST.sample(device="gpu")
    else:
        ours = DIST.sample(9, rng=1, device="gpu")
        np.testing.assert_array_equal(ours, DIST.sample(9, rng=1, device=device))


def test_refused_calls_leave_out_untouched(device):
    out = np.full((3, 2), 7, np.float32)
    for error, message, options in [
        (ValueError, "out has shape", {"sample_shape": 4}),
        (ValueError, r"weights\[1\] is NaN", {"weights": [0, np.nan, 0, 0, 0]}),
        (ValueError, "weights has shape", {"weights": [1, 2]}),
        (ValueError, r"start \+ draws", {"start": 2**48 - 1}),
        (ValueError, "not one of this machine's", {"device": replace(device, name="other")}),
    ]:
        legal = {"weights": WEIGHTS, "sample_shape": 3, "rng": 0, "device": device}
        with pytest.raises(error, match=message):
            DIST.sample_quadratic_form(**legal | options, out=out)
    assert (out == 7).all()
    with pytest.raises(MemoryError):
        el.LKJCholesky(4096, dtype="float32").sample(2**40, device=device)


@pytest.mark.parametrize(
    ("dist", "name", "error", "message"),
    [
        (el.LKJCholesky(5), "gpu", ValueError, 'float64.*dtype="float32"'),
        (el.LKJCholesky(4097, dtype="float32"), "gpu", ValueError, "4097.*4096"),
        (DIST, "cuda", ValueError, "device is 'cuda'"),
        (DIST, 0, TypeError, "device is 0"),
        (DIST, None, TypeError, "device is None"),
    ],
)
def test_some_calls_are_refused_on_any_machine(dist, name, error, message):
    for call in [
        lambda: dist.sample(0, device=name),
        lambda: dist.iter_samples(10, device=name),
        lambda: dist.sample_quadratic_form(np.ones(dist.dim), device=name),
    ]:
        with pytest.raises(error, match=message):
            call()
