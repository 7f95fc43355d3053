"""The interface of elliptope.torch: its classes, seeds, dtypes and pickles."""

import copy
import importlib
import math
import pickle
import subprocess
import sys
from pathlib import Path

import elliptope as el
import numpy as np
import pytest
from torch_cases import (
    ALL,
    CHOICES,
    MATRICES,
    NUMPY,
    OURS,
    PYTORCH,
    RELAXED,
    SHARED,
    build,
    each_parameterization,
    et,
    td,
    torch,
    weights,
)

assert_close = torch.testing.assert_close


def test_the_module_stands_in_for_torch_distributions():
    assert set(td.__all__) <= set(et.__all__)
    for name in td.__all__:
        assert (getattr(et, name) is getattr(td, name)) == (name not in [*SHARED, "kl_divergence"])
    for name in SHARED:
        assert issubclass(OURS[name], PYTORCH[name])
        submodule = PYTORCH[name].__module__.replace("torch.distributions", "elliptope.torch")
        assert getattr(importlib.import_module(submodule), name) is OURS[name]
    for name in ("constraints", "kl", "normal", "transforms", "utils"):
        assert importlib.import_module(f"elliptope.torch.{name}") is OURS[name] is PYTORCH[name]


@pytest.mark.parametrize("name", SHARED)
def test_attributes_agree_with_pytorch(name):
    ours, theirs = build(name), build(name, library=PYTORCH)
    assert {key for key in dir(theirs) if not key.startswith("_")} <= set(dir(ours))
    assert ours.has_rsample == (theirs.has_rsample or name == "LKJCholesky")
    plain = "batch_shape event_shape has_enumerate_support arg_constraints param_shape"
    for attribute in f"{plain} dim".split():
        if hasattr(theirs, attribute):
            assert getattr(ours, attribute) == getattr(theirs, attribute)
    tensors = [*theirs.arg_constraints, *(["temperature"] if name in RELAXED else [])]
    if name in ["HalfCauchy", *CHOICES]:
        tensors += ["mean", "mode", "variance", "stddev"]
    for attribute in tensors:
        assert_close(getattr(ours, attribute), getattr(theirs, attribute), equal_nan=True)
    assert isinstance(ours.support, type(theirs.support))
    assert vars(ours.support) == vars(theirs.support)
    assert type(ours.batch_shape) is type(ours.event_shape) is torch.Size
    for shape in [(), (0,), torch.Size([4, 1])]:
        draws = ours.sample(shape)
        assert draws.shape == ours.log_prob(draws).shape + theirs.event_shape
        assert draws.shape == theirs._extended_shape(shape)
        assert draws.dtype == theirs.sample().dtype


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@each_parameterization
def test_seeded_draws_and_results_are_those_of_the_numpy_classes(name, given, dtype):
    x = weights(dtype) / 3
    ours, plain = build(name, x, OURS, given), build(name, x.numpy(), NUMPY, given)
    draws = ours.sample(5, rng=7, start=3)
    np.testing.assert_array_equal(draws.numpy(), plain.sample(8, rng=7)[3:], strict=True)
    precise = torch.from_numpy(plain.log_prob(draws.double().numpy()))
    assert_close(ours.log_prob(draws), precise.to(dtype))
    for seed in (
        lambda: 2**70,
        lambda: np.random.SeedSequence(1),
        lambda: np.random.default_rng(2),
    ):
        np.testing.assert_array_equal(ours.sample(rng=seed()).numpy(), plain.sample(rng=seed()))
    if name not in RELAXED:
        assert_close(ours.entropy().numpy(), plain.entropy())
        for statistic in ("mean", "mode", "variance", "stddev"):
            assert_close(
                getattr(ours, statistic).numpy(), getattr(plain, statistic), equal_nan=True
            )
    assert isinstance(ours, td.Distribution)
    assert ours.support.check(draws).all()
    assert ours.log_prob(draws[:0]).shape == (0, *ours.batch_shape)
    if ours.has_rsample:
        assert torch.equal(ours.rsample(5, rng=7, start=3), draws)
    else:
        with pytest.raises(NotImplementedError, match="no rsample"):
            ours.rsample()


@pytest.mark.parametrize("name", ALL)
def test_pytorch_seeds_the_draws(name):
    dist = build(name)
    with torch.random.fork_rng():
        torch.manual_seed(3)
        first, second = dist.sample(30), dist.sample(30)
        torch.manual_seed(3)
        dist.sample(30, rng=1)
        assert torch.equal(dist.sample(30), first)
    assert not torch.equal(first, second)
    assert_close(dist.sample(30, rng=torch.Generator().manual_seed(3)), first)
    with pytest.raises(ValueError, match="start is 2"):
        dist.sample(start=2)


@pytest.mark.parametrize("through_data", [False, True])
@pytest.mark.parametrize("name", ["HalfCauchy", *MATRICES])
def test_a_step_in_place_shows(name, through_data):
    x = weights().requires_grad_()
    dist = build(name, x)
    wider, value = dist.expand((4, *dist.batch_shape)), dist.sample(rng=0)
    before = dist.log_prob(value)
    with torch.no_grad():
        (x.data if through_data else x).mul_(1.5)
    fresh = build(name, x.detach().clone())
    assert not torch.equal(dist.log_prob(value), before)
    assert torch.equal(dist.log_prob(value), fresh.log_prob(value))
    assert_close(wider.log_prob(value)[3], fresh.log_prob(value))
    assert torch.equal(dist.sample(20, rng=0), fresh.sample(20, rng=0))


@pytest.mark.parametrize("given", ["probs", "logits"])
@pytest.mark.parametrize("name", CHOICES + RELAXED)
def test_a_categorical_takes_a_snapshot(name, given):
    x = weights()
    dist, twin = build(name, x, given=given), build(name, given=given)
    x[:, 1:] *= 3
    draws = twin.sample(50, rng=0)
    assert torch.equal(dist.sample(50, rng=0), draws)
    assert torch.equal(dist.log_prob(draws), twin.log_prob(draws))


@pytest.mark.parametrize("rng", [None, 0])
@pytest.mark.parametrize("given", ["probs", "logits"])
def test_draws_follow_probs_that_were_changed_or_assigned(given, rng):
    changed, assigned = (et.Categorical(**{given: weights()}) for _ in range(2))
    changed.probs[1, :2] = 0
    assigned.probs = torch.tensor([[0.5, 0.25, 0.25], [0.0, 0.0, 1.0]])
    for dist in (changed, assigned):
        draws = dist.sample(500, rng=rng)
        assert draws[:, 0].unique().tolist() == [0, 1, 2]
        assert draws[:, 1].unique().tolist() == [2]
        assert given == "logits" or dist.log_prob(torch.tensor(0))[1] == -math.inf


@pytest.mark.parametrize("name", ALL)
def test_expand_and_independent(name):
    dist = build(name, validate_args=False)
    wider = dist.expand([4, *dist.batch_shape])
    draws = wider.sample((30,), rng=0)
    assert type(wider) is type(dist)
    assert not wider._validate_args
    assert draws.shape == (30, 4, *dist.batch_shape, *dist.event_shape)
    assert not torch.equal(draws[:, 0], draws[:, 1])
    assert_close(wider.log_prob(draws), dist.log_prob(draws))
    assert_close(td.Independent(wider, 1).log_prob(draws), dist.log_prob(draws).sum(-1))
    with pytest.raises(RuntimeError, match="size"):
        dist.expand((5,))


def test_a_subclass_with_its_own_constructor_needs_its_own_expand():
    class Plain(et.Categorical):
        pass

    class Masked(et.Categorical):
        def __init__(self, logits, mask):
            super().__init__(logits=logits.masked_fill(mask, -math.inf))

    assert type(Plain(weights()).expand((4, 2))) is Plain
    with pytest.raises(NotImplementedError, match="custom"):
        Masked(weights(), weights() > 3).expand((4, 2))


def test_pytorchs_wrappers_take_these_classes():
    x, value = weights(), torch.tensor([0.5, 2.0], dtype=torch.float64)

    def densities(library):
        mixture = td.MixtureSameFamily(build("Categorical", x, library), library["HalfCauchy"](x))
        log = td.TransformedDistribution(library["HalfCauchy"](x.T), td.ExpTransform().inv)
        return mixture.log_prob(value), log.log_prob(value)

    assert_close(densities(OURS), densities(PYTORCH))


@pytest.mark.parametrize("expand", [True, False])
@pytest.mark.parametrize("name", CHOICES)
def test_enumerate_support(name, expand):
    values = build(name).enumerate_support(expand=expand)
    assert_close(values, build(name, library=PYTORCH).enumerate_support(expand=expand))
    assert_close(build(name).log_prob(values), weights().log_softmax(-1).T)


@pytest.mark.parametrize("given", ["probs", "logits"])
@pytest.mark.parametrize("name", ["HalfCauchy", *MATRICES, *CHOICES])
def test_kl_divergence(name, given):
    x, y = weights(), weights().flip(0) + 1
    plain = (build(name, z.numpy(), NUMPY, given) for z in (x, y))
    expected = torch.from_numpy(el.kl_divergence(*plain))
    pairs = [(OURS, OURS), *([(OURS, PYTORCH), (PYTORCH, OURS)] if name in SHARED else [])]
    for first, second in pairs + ([(PYTORCH, PYTORCH)] if name in CHOICES else []):
        p, q = build(name, x, first, given), build(name, y, second, given)
        assert_close(td.kl_divergence(p, q), expected)
        assert_close(td.kl_divergence(td.Independent(p, 1), td.Independent(q, 1)), expected.sum(-1))


@pytest.mark.parametrize(
    "names", [("LKJ", "LKJCholesky"), CHOICES[:2], (RELAXED[0], RELAXED[0])], ids=str
)
def test_kl_divergence_without_a_closed_form_raises(names):
    with pytest.raises(NotImplementedError):
        td.kl_divergence(*map(build, names))


@pytest.mark.parametrize("registry", [td.biject_to, td.transform_to], ids=["biject", "transform"])
@pytest.mark.parametrize("name", ["HalfCauchy", *MATRICES, *RELAXED])
def test_supports_have_transforms(name, registry):
    dist = build(name)
    transform, draws = registry(dist.support), dist.sample(4, rng=0)
    x = transform.inv(draws)
    assert_close(transform(x), draws)
    assert transform.inverse_shape(draws.shape) == x.shape
    assert transform.forward_shape(x.shape) == draws.shape
    assert dist.log_prob(transform(x.cos())).isfinite().all()


@pytest.mark.parametrize("name", MATRICES)
def test_log_jacobians_match_numerical_ones(name):
    transform = td.biject_to(build(name).support)
    rows, columns = torch.tril_indices(4, 4, 0 if "Cov" in name else -1)
    x = torch.arange(len(rows), dtype=torch.float64).cos()
    jacobian = torch.autograd.functional.jacobian(lambda x: transform(x)[rows, columns], x)
    assert_close(transform.log_abs_det_jacobian(x, transform(x)), jacobian.slogdet().logabsdet)


def test_the_factors_keep_pytorchs_coordinates_and_pytorch_its_registrations():
    x, theirs = weights().flatten().cos(), td.biject_to(td.constraints.corr_cholesky)
    assert type(theirs) is td.CorrCholeskyTransform
    assert type(td.transform_to(td.constraints.lower_cholesky)) is td.LowerCholeskyTransform
    assert_close(td.biject_to(et.LKJCholesky.support)(x), theirs(x))
    expected = td.LowerCholeskyTransform()(td.utils.vec_to_tril_matrix(x))
    assert_close(td.biject_to(et.LKJCholeskyCov.support)(x), expected)


@pytest.mark.parametrize("name", ["LKJCholesky", "LKJCholeskyCov"])
def test_a_sampler_can_start_at_100_dimensions_in_float32(name):
    dist = OURS[name](100, 2.0, *([et.HalfCauchy(1.0)] if "Cov" in name else []))
    transform = td.biject_to(dist.support)
    shape = transform.inverse_shape((20, 100, 100))
    start = 4 * torch.rand(shape, generator=torch.Generator().manual_seed(0)) - 2

    def potential(x):
        value = transform(x.requires_grad_())
        energy = dist.log_prob(value) + transform.log_abs_det_jacobian(x, value)
        return energy.double(), torch.autograd.grad(energy.sum(), x)[0].double()

    assert_close(potential(start.clone()), potential(start.double()), rtol=1e-5, atol=1e-3)
    assert_close(transform.inv(transform(start)), start, rtol=0, atol=1e-4)


@pytest.mark.parametrize("default", [torch.float32, torch.float64])
def test_numbers_and_integers_take_the_default_dtype(default):
    torch.set_default_dtype(default)
    try:
        dists = [
            et.HalfCauchy(2),
            et.HalfCauchy(torch.tensor([1, 2])),
            et.HalfCauchy(np.array([1.0, 2.0])[::-1]),
            et.LKJCholesky(3),
            et.LKJCov(3, 2, et.HalfCauchy(1)),
            et.OneHotCategorical(torch.tensor([True, False])),
            et.RelaxedOneHotCategorical(1, torch.tensor([1, 3])),
        ]
        for dist in dists:
            assert dist.sample().dtype == dist.log_prob(dist.sample(rng=0)).dtype == default
    finally:
        torch.set_default_dtype(torch.float32)


def test_mixed_dtypes():
    single, double = weights(torch.float32).requires_grad_(), weights()
    log_prob = et.HalfCauchy(single).log_prob(double + 1e-9)
    assert_close(log_prob, et.HalfCauchy(double).log_prob(double + 1e-9), rtol=1e-14, atol=0)
    assert torch.autograd.grad(log_prob.sum(), single)[0].dtype == torch.float32
    assert et.HalfCauchy(single).log_prob(1e100).isfinite().all()
    assert et.kl_divergence(et.Categorical(single), et.Categorical(double)).dtype == torch.float64
    assert et.Categorical(single).log_prob(double[:, 1]).dtype == torch.float32
    assert et.RelaxedOneHotCategorical(double[0, 0], single).sample().dtype == torch.float32
    assert et.RelaxedOneHotCategorical(0.1, double).temperature.item() == 0.1
    assert et.LKJCov(3, double[0, 0], et.HalfCauchy(1.0)).sample().dtype == torch.float64


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ALL)
def test_half_precision_is_float32_rounded(name, dtype):
    x, wide = weights(dtype).requires_grad_(), weights(torch.float32).requires_grad_()
    dist, reference = build(name, x), build(name, wide, validate_args=False)
    draws = dist.sample(3, rng=1)
    assert_close(draws, reference.sample(3, rng=1).to(draws.dtype))
    found, expected = dist.log_prob(draws), reference.log_prob(draws)
    # A categorical's snapshot has the half dtype, so its density is rounded more than once.
    eps = torch.finfo(dtype).eps
    assert_close(found, expected.to(dtype), rtol=eps, atol=6 * eps * (name in RELAXED))
    [gradient], [wide_gradient] = (
        torch.autograd.grad(y.sum(), z) for y, z in [(found, x), (expected, wide)]
    )
    assert_close(gradient, wide_gradient.to(dtype), rtol=0.02, atol=0.02)


def test_float16_draws_neither_overflow_nor_vanish():
    dist = et.HalfCauchy(torch.tensor([1e-6, 1e4], dtype=torch.float16))
    draws = dist.sample(1000, rng=0)
    assert (draws.min().item(), draws.max().item()) == (2**-24, 65504)
    assert dist.log_prob(draws).isfinite().all()


def test_half_precision_draws_are_not_biased_by_normalising():
    logits = torch.linspace(-1, 1, 5000).bfloat16()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = et.Categorical(logits=logits).sample(1000)
    exact = et.Categorical(logits=logits.float())
    assert torch.equal(draws, exact.sample(1000, rng=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T.contiguous().T,
        lambda x: x.repeat_interleave(2, -1)[:, ::2],
        lambda x: x[:1].expand(2, 3),
        lambda x: x[:, :1].expand(2, 3),
        torch.nn.Parameter,
    ],
    ids=["transposed", "strided", "repeated_rows", "repeated_columns", "Parameter"],
)
def test_any_layout_gives_what_a_dense_tensor_does(name, view):
    dist, dense = build(name, view(weights())), build(name, view(weights()).contiguous())
    draws = dense.sample(3, rng=0)
    assert torch.equal(dist.sample(3, rng=0), draws)
    assert_close(dist.log_prob(draws.mT.contiguous().mT), dense.log_prob(draws))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_pickles_of_every_release_open_whole(release):
    """Each file holds distributions and transforms, with results that they gave then."""
    file = Path(__file__).parents[1] / "pickles" / f"torch-{release}.pt"
    saved = torch.load(file, weights_only=False)
    assert {type(dist).__name__ for dist, *_ in saved["distributions"]} == set(ALL)
    assert saved["distributions"][6][0].note == "kept"
    for dist, validates, draws, log_prob in saved["distributions"]:
        assert dist._validate_args == validates
        assert_close(dist.sample(2, rng=0), draws)
        assert_close(dist.log_prob(draws), log_prob)
        assert_close(dist.expand((2, *dist.batch_shape)).log_prob(draws), log_prob)
    for support, transform, x, value in saved["transforms"]:
        assert_close(transform(x), value)
        assert support.check(value)


@pytest.mark.parametrize("name", ALL)
def test_pickle_and_deepcopy(name):
    dist = build(name, torch.nn.Parameter(weights()) if name == "HalfCauchy" else weights())
    assert b"elliptope.torch._" not in pickle.dumps(dist)
    for twin in (pickle.loads(pickle.dumps(dist)), copy.deepcopy(dist)):
        assert type(twin) is type(dist)
        assert torch.equal(twin.sample(9, rng=0), dist.sample(9, rng=0))


def test_repr():
    assert repr(et.HalfCauchy(2.5)) == "HalfCauchy(scale: 2.5)"
    assert repr(build("Categorical")) == "Categorical(logits: torch.Size([2, 3]))"
    assert repr(et.LKJCov(3, 2, et.HalfCauchy(1))) == (
        "LKJCov(dim: 3, concentration: 2.0, scale_prior: HalfCauchy(scale: 1.0))"
    )


def test_pytorch_is_imported_only_on_request_and_named_when_missing():
    code = """
import sys, elliptope
assert "torch" not in sys.modules
sys.modules["torch"] = None
import elliptope.torch
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: elliptope.torch needs torch: pip install" in result.stderr
