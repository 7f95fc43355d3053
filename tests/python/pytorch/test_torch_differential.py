"""Random programs give the same values, gradients, shapes, dtypes and errors as with PyTorch.

They keep clear of the differences that the manual lists, and of inputs where PyTorch loses digits.
"""

import math
import random

import pytest
from torch_cases import CHOICES, OURS, PYTORCH, RELAXED, SHARED, ignore_pytorchs_own_warnings, torch

pytestmark = ignore_pytorchs_own_warnings

PROGRAMS = 400
SHAPES = [(), (1,), (2,), (3,), (2, 1), (1, 3), (2, 3)]
METHODS = ["log_prob"] * 6 + [
    *("sample", "rsample", "entropy", "perplexity", "kl", "enumerate_support", "cdf", "icdf"),
    *("mean", "mode", "variance", "stddev", "probs", "logits"),
]
#: What PyTorch lacks, and elliptope has.
ADDED = {
    "LKJCholesky": {"rsample", "entropy", "perplexity", "kl", "mean", "mode", "variance", "stddev"},
    "ExpRelaxedCategorical": {"entropy", "perplexity"},
}


class Program:
    """A distribution, something done to it, a method, and a transform around all that."""

    def __init__(self, name, seed):
        pick = random.Random(f"{name} {seed}")
        self.generator = torch.Generator().manual_seed(pick.getrandbits(32))
        self.name, self.size = name, pick.choice([2, 3, 5])
        self.dtype = pick.choice([torch.float32, torch.float64])
        self.given, self.validates = pick.choice(["probs", "logits"]), pick.random() < 0.7
        self.method = pick.choice([m for m in METHODS if m not in ADDED.get(name, ())])
        self.wrapper = pick.choice([None, None, "expand", "Independent", "mixture"])
        self.transform = pick.choice([None, "backward", "jacfwd", "hessian", "vmap"])
        self.fault = pick.choice([None] * 8 + ["parameter", "value"]) if self.validates else None
        self.sample_shape, batch_shape = pick.choice(SHAPES), pick.choice(SHAPES)
        over_categories = name in CHOICES + RELAXED
        self.x = self.uniform(*batch_shape, *[self.size] * over_categories) + 0.5
        self.temperature = self.uniform() + 0.7
        self.masks = name in CHOICES and self.given == "logits" and pick.random() < 0.3
        if self.masks and self.method in ("kl", "stddev", "entropy", "perplexity"):
            self.transform = None  # PyTorch's derivatives are NaN, or overflow.
        if self.fault == "parameter":
            self.x.view(-1)[0] = math.nan
        self.value = self.some_value(pick.choice(SHAPES) if self.validates else batch_shape)
        if self.wrapper == "mixture" and not self.validates:
            self.value = self.some_value(batch_shape[:-1])
        if self.fault == "value" and self.method != "icdf":
            self.value = (
                -1 - self.value if name != "ExpRelaxedCategorical" else self.value * math.nan
            )

    def uniform(self, *shape):
        return torch.rand(shape, dtype=self.dtype, generator=self.generator)

    def some_value(self, shape):
        if self.name == "HalfCauchy":
            return 0.9 * self.uniform(*shape)
        if self.name == "LKJCholesky":
            rows = (self.uniform(*shape, self.size, self.size) + 0.2).tril()
            return rows / rows.norm(dim=-1, keepdim=True)
        scores = self.uniform(*shape, self.size)
        if self.name in RELAXED:
            return scores.log_softmax(-1) if "Exp" in self.name else scores.softmax(-1)
        labels = scores.argmax(-1)
        return labels if self.name == "Categorical" else torch.eye(self.size).to(scores)[labels]

    def build(self, library, x):
        cls, options = library[self.name], {"validate_args": self.validates}
        if self.name in ("HalfCauchy", "LKJCholesky"):
            dist = cls(*[self.size] * (self.name == "LKJCholesky"), x, **options)
        else:
            x = x.masked_fill(torch.arange(self.size) == 1, -math.inf) if self.masks else x
            dist = cls(*[self.temperature] * (self.name in RELAXED), **{self.given: x}, **options)
        if self.wrapper == "expand":
            return dist.expand((2, *dist.batch_shape))
        if self.wrapper == "Independent":
            return library["Independent"](dist, 1)
        if self.wrapper == "mixture":
            shares = library["Categorical"](x.new_ones(dist.batch_shape[-1:]).cumsum(0))
            return library["MixtureSameFamily"](shares, dist, **options)
        return dist

    def call(self, library, x):
        dist = self.build(library, x)
        if self.method == "kl":
            return library["kl_divergence"](dist, self.build(library, x * x))
        if self.method in ("sample", "rsample"):
            return torch.zeros_like(getattr(dist, self.method)(self.sample_shape))
        member = getattr(dist, self.method)
        if self.method in ("log_prob", "cdf", "icdf"):
            return member(self.value)
        return member() if callable(member) else member

    def run(self, library):
        def function(x):
            return self.call(library, x)

        def total(x):
            result = function(x)
            return result.masked_fill(~result.isfinite(), 0).sin().sum() + x.sum()

        plain = function(self.x)
        if self.transform == "vmap" and library is PYTORCH:  # Not all of its methods can be mapped.
            return torch.stack([plain, function(2 * self.x)])
        if self.transform == "vmap":
            return torch.func.vmap(function, randomness="different")(
                torch.stack([self.x, 2 * self.x])
            )
        if self.transform is None or "sample" in self.method:
            return plain
        if self.transform == "backward":
            x = self.x.clone().requires_grad_()
            return plain, torch.autograd.grad(total(x), x)
        return plain, getattr(torch.func, self.transform)(total)(self.x)

    def outcome(self, library):
        try:
            return self.run(library)
        except Exception as error:
            return error


@pytest.mark.parametrize("name", SHARED)
def test_random_programs(name):
    answered = 0
    for seed in range(PROGRAMS):
        program = Program(name, seed)
        ours, theirs = program.outcome(OURS), program.outcome(PYTORCH)
        story = f"program {seed} gave {ours!r}, not {theirs!r}: {vars(program)}"
        if isinstance(theirs, Exception):
            assert type(ours) is type(theirs), story
            continue
        assert not isinstance(ours, Exception), story
        tolerance = 1e-4 if program.dtype == torch.float32 else 1e-9
        torch.testing.assert_close(
            ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True, msg=story
        )
        answered += 1
    assert answered > PROGRAMS / 4
