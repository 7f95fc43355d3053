"""What elliptope.torch refuses, and what it gives when validation is off."""

import math

import elliptope as el
import numpy as np
import pytest
from optional import require
from torch_cases import (
    ALL,
    CHOICES,
    CONTINUOUS,
    MATRICES,
    OURS,
    PYTORCH,
    RELAXED,
    SHARED,
    build,
    et,
    td,
    torch,
    weights,
)


@pytest.mark.parametrize("name", ALL)
def test_bad_parameters_are_refused_by_their_place(name):
    x = weights()
    x[1, 0] = math.nan
    with pytest.raises(ValueError, match=r"^Expected parameter .*\[1(, 0)?\] is .*nan"):
        build(name, x)


BAD = [
    *((name, "logits", math.nan) for name in ALL),
    *((name, "logits", math.inf) for name in ALL),
    *((name, "logits", bad) for name in ["HalfCauchy", *MATRICES] for bad in (0.0, -1.0)),
    *((name, "probs", bad) for name in CHOICES + RELAXED for bad in (math.inf, -1.0)),
]


@pytest.mark.parametrize("on_accelerator", [False, True])
@pytest.mark.parametrize(("name", "given", "bad"), BAD)
def test_without_validation_a_bad_parameter_gives_nan(name, given, bad, on_accelerator, request):
    if on_accelerator:
        request.getfixturevalue("_as_accelerator")
    x = weights()
    x[1] = bad
    dist = build(name, x, given=given, validate_args=False)
    found = [dist.log_prob(build(name).sample(rng=0))]
    if name in CONTINUOUS:
        # The zeros above a factor's diagonal may stay.
        found += [draws.reshape(2, -1)[:, -1] for draws in (dist.sample(), dist.rsample())]
    elif not on_accelerator:
        with pytest.raises(RuntimeError, match="cannot draw"):
            dist.sample()
    for good, spoiled in found:
        assert good.isfinite().all()
        assert spoiled.isnan().all()


@pytest.mark.parametrize("on_accelerator", [False, True])
@pytest.mark.parametrize("bad", [0.0, -1.0, math.inf, math.nan])
@pytest.mark.parametrize("name", RELAXED)
def test_without_validation_a_bad_temperature_gives_nan(name, bad, on_accelerator, request):
    if on_accelerator:
        request.getfixturevalue("_as_accelerator")
    dist = OURS[name]([1.0, bad], weights(), validate_args=False)
    for good, spoiled in (dist.sample(), dist.rsample(), dist.log_prob(build(name).sample(rng=0))):
        assert good.isfinite().all()
        assert spoiled.isnan().all()


def test_the_support_that_a_subclass_declares_is_accepted():
    class Soft(et.OneHotCategorical):
        support = td.constraints.simplex

    assert Soft([1.0, 3.0]).log_prob([0.4, 0.6]) == pytest.approx(math.log(0.75))


def test_the_constraints_that_a_subclass_declares_are_checked():
    class Scaled(et.Categorical):
        arg_constraints = et.Categorical.arg_constraints | {"gain": td.constraints.positive}

        def __init__(self, logits, gain):
            self.gain = gain
            super().__init__(logits=gain * logits)

    Scaled(weights(), torch.tensor(1.0))
    with pytest.raises(ValueError, match="parameter gain"):
        Scaled(weights(), torch.tensor(-1.0))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "neither", lambda: et.Categorical()),
        (ValueError, "both", lambda: et.Categorical(weights(), weights())),
        (ValueError, "last axis", lambda: et.Categorical(torch.tensor(1.0))),
        (ValueError, "dim is 1", lambda: et.LKJCholesky(1, validate_args=False)),
        (ValueError, r"probs\[1\] is", lambda: et.Categorical([[1, 3], [-1, -3]])),
        (ValueError, "probs is", lambda: et.OneHotCategorical([0, 0])),
        (ValueError, "logits is", lambda: et.Categorical(logits=[-math.inf, -math.inf])),
        (ValueError, "logits is", lambda: et.Categorical(logits=[math.inf, 0])),
        (ValueError, "ambiguous", lambda: et.ExpRelaxedCategorical([[1], [2]], np.ones((2, 2, 3)))),
        (ValueError, "lower bound", lambda: et.LKJCov(3, 1.0, td.Normal(1.0, 1.0))),
        (ValueError, "lower bound", lambda: et.LKJCov(3, 1.0, td.StudentT(1.0))),
        (ValueError, "lower bound", lambda: et.LKJCov(3, 1.0, td.Uniform(-1.0, 1.0))),
        (TypeError, "continuous", lambda: et.LKJCov(3, 1.0, td.Poisson(1.0))),
        (TypeError, "one number", lambda: et.LKJCov(3, 1.0, td.Dirichlet(torch.ones(3)))),
        (ValueError, "temperature is 0", lambda: et.RelaxedOneHotCategorical(0, weights())),
        (ValueError, "temperature is -1", lambda: et.ExpRelaxedCategorical(-1.0, weights())),
        (ValueError, "temperature has", lambda: et.ExpRelaxedCategorical([1, 2, 3], weights())),
        (ValueError, "scale_prior has", lambda: et.LKJCov(4, 1.0, et.HalfCauchy(weights()))),
        (ValueError, "value has batch shape", lambda: build("HalfCauchy").log_prob(torch.ones(2))),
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
        ("Categorical", "log_prob", 2.5),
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
    with pytest.raises(
        ValueError, match=r"^Expected value argument .* to be within .* value\[1\] is -1.0"
    ):
        checked.log_prob([1.0, -1.0])


def test_labels_are_refused_and_not_dropped():
    pd = require("pandas")
    counts = pd.Series(list("aaab")).value_counts()
    with pytest.raises(TypeError, match="probs has labels"):
        et.Categorical(counts)
    with pytest.raises(TypeError, match="value has labels"):
        et.HalfCauchy([1.0, 2.0]).log_prob([counts])
    assert et.Categorical(pd.Series([3, 1])).probs.tolist() == [0.75, 0.25]


@pytest.mark.parametrize("name", ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"])
@pytest.mark.parametrize(("dtype", "limit"), [("float32", 2.0**14), ("float64", 2.0**43)])
def test_both_kinds_of_class_refuse_the_same_hot_temperatures(name, dtype, limit):
    probs = np.array([1, 2], dtype)
    for library, given in [(el, probs), (et, torch.from_numpy(probs))]:
        legal, hot = (getattr(library, name)(tau, given) for tau in (limit, 2 * limit))
        assert math.isfinite(legal.log_prob(legal.sample(rng=1)))
        with pytest.raises(ValueError, match="temperature"):
            hot.log_prob(hot.sample(rng=1))


@pytest.mark.parametrize("name", ["LKJ", "LKJCholesky", "LKJCov", "LKJCholeskyCov"])
def test_a_wrong_argument_names_no_private_class(name):
    with pytest.raises(TypeError, match=r"^__init__\(\) got"):
        getattr(et, name)(3, eta=2)
