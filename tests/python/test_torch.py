"""elliptope.torch as a drop-in for torch.distributions."""

import copy
import math
import pickle
import subprocess
import sys
import tracemalloc

import elliptope as el
import numpy as np
import pytest
from optional import require

torch = require("torch")
et = require("elliptope.torch")

from torch import distributions as td  # noqa: E402
from torch.distributions.relaxed_categorical import ExpRelaxedCategorical  # noqa: E402
from torch.testing import assert_close  # noqa: E402

PYTORCH = vars(td) | {"ExpRelaxedCategorical": ExpRelaxedCategorical}
NUMPY = vars(el) | {"OneHotCategoricalStraightThrough": el.OneHotCategorical}
OURS = vars(et)

CHOICES = ["Categorical", "OneHotCategorical", "OneHotCategoricalStraightThrough"]
RELAXED = ["RelaxedOneHotCategorical", "ExpRelaxedCategorical"]
MATRICES = ["LKJCholesky", "LKJ", "LKJCholeskyCov", "LKJCov"]
SHARED = ["HalfCauchy", "LKJCholesky", *CHOICES, *RELAXED]
ALL = ["HalfCauchy", *MATRICES, *CHOICES, *RELAXED]


def weights(dtype=torch.float64):
    return torch.tensor([[1.5, 2.0, 4.0], [3.0, 1.0, 2.5]], dtype=dtype)


def build(name, x=None, library=OURS, given="logits", **options):
    """The class of that name in a library, with every parameter taken from x, of shape (2, 3)."""
    x, cls = weights() if x is None else x, library[name]
    if name == "HalfCauchy":
        return cls(x, **options)
    if name in MATRICES:
        prior = [library["HalfCauchy"](x, **options)] if "Cov" in name else []
        return cls(3, x[:, 0], *prior, **options)
    return cls(*([x[0, 0]] if name in RELAXED else []), **{given: x}, **options)


def methods(name, value):
    """What PyTorch's class of that name can do, as functions of a distribution."""
    found = {"log_prob": lambda d: d.log_prob(value)}
    if name == "HalfCauchy":
        found |= {"cdf": lambda d: d.cdf(value), "icdf": lambda d: d.icdf(value / (1 + value))}
    if name in CHOICES + RELAXED:
        found |= {"probs": lambda d: d.probs, "logits": lambda d: d.logits}
    if name in ["HalfCauchy", *CHOICES]:
        found |= {"entropy": lambda d: d.entropy(), "perplexity": lambda d: d.perplexity()}
    if name.startswith("OneHot"):
        found["mean"] = lambda d: d.mean
    return found


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("given", ["probs", "logits"])
@pytest.mark.parametrize("name", SHARED)
def test_values_and_gradients_agree_with_pytorch(name, given, dtype):
    x = weights(dtype).requires_grad_()
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    for label, method in methods(name, build(name, x).sample(4, rng=0)).items():
        results = [method(build(name, x, library, given)) for library in (OURS, PYTORCH)]
        cotangent = torch.arange(results[0].numel(), dtype=dtype).cos().view(results[0].shape)
        found, expected = ({label: (y, *torch.autograd.grad(y, x, cotangent))} for y in results)
        assert_close(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", SHARED)
def test_attributes_agree_with_pytorch(name):
    ours, theirs = build(name), build(name, library=PYTORCH)
    plain = "batch_shape event_shape has_rsample has_enumerate_support arg_constraints param_shape"
    for attribute in f"{plain} dim".split():
        if hasattr(theirs, attribute):
            assert getattr(ours, attribute) == getattr(theirs, attribute)
    tensors = [*theirs.arg_constraints, *(["temperature"] if name in RELAXED else [])]
    if name in ["HalfCauchy", *CHOICES]:
        tensors += ["mean", "mode", "variance", "stddev"]
    for attribute in tensors:
        assert_close(getattr(ours, attribute), getattr(theirs, attribute), equal_nan=True)
    assert type(ours.support) is type(theirs.support)
    assert vars(ours.support) == vars(theirs.support)
    assert type(ours.batch_shape) is type(ours.event_shape) is torch.Size
    for shape in [(), (0,), torch.Size([4, 1])]:
        draws = ours.sample(shape)
        assert draws.shape == ours.log_prob(draws).shape + theirs.event_shape
        assert draws.shape == theirs._extended_shape(shape)
        assert draws.dtype == theirs.sample().dtype


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ALL)
def test_results_are_those_of_the_numpy_classes(name, dtype):
    ours, plain = build(name, weights(dtype)), build(name, weights(dtype).numpy(), NUMPY)
    draws = ours.sample(5, rng=7, start=3)
    np.testing.assert_array_equal(draws.numpy(), plain.sample(8, rng=7)[3:], strict=True)
    np.testing.assert_array_equal(ours.log_prob(draws).numpy(), plain.log_prob(draws.numpy()))
    assert isinstance(ours, td.Distribution)
    assert ours.support.check(draws).all()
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
    assert torch.equal(dist.sample(30, rng=torch.Generator().manual_seed(3)), first)
    with pytest.raises(ValueError, match="start is 2"):
        dist.sample(start=2)


@pytest.mark.parametrize("through_data", [False, True])
@pytest.mark.parametrize("name", ALL)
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
        mixture = td.MixtureSameFamily(build("Categorical", x, PYTORCH), library["HalfCauchy"](x))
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
    assert_close(found, expected.to(dtype))
    [gradient], [wide_gradient] = (
        torch.autograd.grad(y.sum(), z) for y, z in [(found, x), (expected, wide)]
    )
    assert_close(gradient, wide_gradient.to(dtype), rtol=0.02, atol=0.02)


def test_float16_draws_neither_overflow_nor_vanish():
    dist = et.HalfCauchy(torch.tensor([1e-6, 1e4], dtype=torch.float16))
    draws = dist.sample(1000, rng=0)
    assert (draws.min().item(), draws.max().item()) == (2**-24, 65504)
    assert dist.log_prob(draws).isfinite().all()


@pytest.fixture(scope="module")
def other_device():
    """PyTorch's lazy tensors, which every build has, are no more readable than a GPU's."""
    require("torch._lazy.ts_backend").init()
    return torch.device("lazy", 0)


@pytest.mark.parametrize("name", ["HalfCauchy", "LKJCov", "Categorical", RELAXED[0]])
def test_other_devices_go_through_the_host(name, other_device):
    results = []
    for device in (torch.device("cpu"), other_device):
        x = weights().to(device).requires_grad_()
        dist = build(name, x)
        draws = dist.sample(rng=0)
        log_prob = dist.log_prob(draws)
        found = [draws, log_prob, *torch.autograd.grad(log_prob.sum(), x)]
        assert {tensor.device for tensor in found} == {device}
        results.append([tensor.cpu() for tensor in found])
    assert_close(*results)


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


def test_tensors_are_not_copied():
    logits = torch.zeros(1, 250_000, requires_grad=True)
    value = et.OneHotCategorical(logits=logits).sample()
    tracemalloc.start()
    try:
        et.OneHotCategorical(logits=logits, validate_args=False).expand((4,)).log_prob(value)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100_000


@pytest.mark.parametrize("name", ALL)
def test_pickle_and_deepcopy(name):
    dist = build(name, torch.nn.Parameter(weights()) if name in CHOICES else weights())
    assert b"elliptope.torch._" not in pickle.dumps(dist)
    for twin in (pickle.loads(pickle.dumps(dist)), copy.deepcopy(dist)):
        assert type(twin) is type(dist)
        assert torch.equal(twin.sample(9, rng=0), dist.sample(9, rng=0))


def test_repr():
    assert repr(et.HalfCauchy(2.5)) == "HalfCauchy(scale: 2.5)"
    assert repr(build("Categorical")) == "Categorical(logits: torch.Size([2, 3]))"
    assert repr(et.LKJCov(3, 2, et.HalfCauchy(1))) == (
        "LKJCov(dim: 3, concentration: 2.0, scale: 1.0)"
    )


@pytest.mark.parametrize("name", ALL)
def test_bad_parameters_are_refused_when_built_or_else_when_used(name):
    x = weights()
    x[1, 0] = math.nan
    with pytest.raises(ValueError, match=r"\[1(, 0)?\] is NaN"):
        build(name, x)
    unchecked = build(name, x, validate_args=False)
    with pytest.raises(ValueError, match=r"\[1(, 0)?\] is NaN"):
        unchecked.sample()


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "neither", lambda: et.Categorical()),
        (ValueError, "both", lambda: et.Categorical(weights(), weights())),
        (ValueError, "last axis", lambda: et.Categorical(torch.tensor(1.0))),
        (ValueError, "dim is 1", lambda: et.LKJCholesky(1, validate_args=False)),
        (ValueError, "scale is inf", lambda: et.HalfCauchy(1e50)),
        (ValueError, "temperature is 0", lambda: et.RelaxedOneHotCategorical(0, weights())),
        (ValueError, "temperature is -1", lambda: et.ExpRelaxedCategorical(-1.0, weights())),
        (ValueError, "temperature has", lambda: et.ExpRelaxedCategorical([1, 2, 3], weights())),
        (ValueError, "scale_prior has", lambda: et.LKJCov(4, 1.0, et.HalfCauchy(weights()))),
        (ValueError, "value has shape", lambda: build("HalfCauchy").log_prob(torch.ones(2))),
        (TypeError, "scale_prior", lambda: et.LKJCov(3, 1.0, el.HalfCauchy(1.0))),
        (TypeError, "scale has dtype", lambda: et.HalfCauchy(torch.tensor(1j))),
        (TypeError, "text", lambda: et.HalfCauchy("1")),
        (TypeError, "complex", lambda: et.HalfCauchy(1).log_prob(torch.tensor(1j))),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "method", "value"),
    [
        ("HalfCauchy", "log_prob", [1.0, -1.0, 2.0]),
        ("HalfCauchy", "log_prob", [1.0, math.nan, 2.0]),
        ("HalfCauchy", "cdf", -1.0),
        ("Categorical", "log_prob", 3),
        ("Categorical", "log_prob", 0.5),
        ("OneHotCategorical", "log_prob", [0.5, 0.5, 0.0]),
        ("OneHotCategorical", "log_prob", [2.0, 0.0, 0.0]),
        ("RelaxedOneHotCategorical", "log_prob", [0.5, 0.5, 0.5]),
        ("ExpRelaxedCategorical", "log_prob", [-1.0, math.nan, -1.0]),
        ("LKJCholesky", "log_prob", [[1.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 1.0]]),
        ("LKJCholesky", "log_prob", [[1.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]),
        ("LKJ", "log_prob", [[1.0, 0.9, -0.9], [0.9, 1.0, 0.9], [-0.9, 0.9, 1.0]]),
    ],
)
def test_values_outside_the_support_are_refused_as_in_pytorch(name, method, value):
    value = torch.tensor(value)
    for library in (OURS, PYTORCH) if name in SHARED else (OURS,):
        with pytest.raises(ValueError, match="value"):
            getattr(build(name, library=library), method)(value)
    getattr(build(name, validate_args=False), method)(value)


def test_pytorchs_default_decides_validation(monkeypatch):
    default, checked = et.HalfCauchy(1.0), et.HalfCauchy(1.0, validate_args=True)
    monkeypatch.setattr(td.Distribution, "_validate_args", False)
    assert default.log_prob(-1.0) == -math.inf
    with pytest.raises(ValueError, match=r"value\[1\] is -1.0"):
        checked.log_prob([1.0, -1.0])


@pytest.mark.parametrize("name", RELAXED)
def test_the_argmax_of_relaxed_draws_follows_the_categorical(name):
    probs, n = torch.tensor([0.1, 0.0, 0.6, 0.3]), 40_000
    winners = OURS[name](torch.tensor([0.01, 10.0]), probs).rsample(n, rng=0).argmax(-1)
    shares = torch.nn.functional.one_hot(winners, 4).float().mean(0)
    assert ((shares - probs).abs() <= 5 * (probs * (1 - probs) / n).sqrt()).all()


def test_relaxed_masks_and_cold_draws():
    assert not et.RelaxedOneHotCategorical(10.0, [0, 0.5, 0.5]).rsample(99, rng=0)[:, 0].any()
    cold = et.RelaxedOneHotCategorical(0.01, [0.2, 0.3, 0.5])
    with pytest.raises(ValueError, match="ExpRelaxedCategorical"):
        cold.log_prob(cold.sample(99, rng=0))
    assert cold.base_dist.log_prob(cold.base_dist.sample(99, rng=0)).isfinite().all()


def test_the_temperature_can_be_annealed_and_may_have_shape_one():
    dist = et.RelaxedOneHotCategorical(torch.tensor([2.2]), [0.2, 0.8])
    assert dist.sample().shape == (2,)
    dist.temperature = 0.5
    assert torch.equal(dist.sample(rng=0), type(dist)(0.5, [0.2, 0.8]).sample(rng=0))


def test_pytorch_is_imported_only_on_request_and_named_when_missing():
    code = """
import sys, elliptope
assert "torch" not in sys.modules
sys.modules["torch"] = None
import elliptope.torch
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: elliptope.torch needs torch: pip install" in result.stderr
