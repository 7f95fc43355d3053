"""Every method that has a peer, through each interface, at sizes that the default run leaves out.

The target is the same everywhere: no cell loses to a peer.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import methods as m
from cell import Cell, Method, Row, Subject, in_both_dtypes
from subjects import Choice, HalfCauchy, Lkj

BUDGET = 0.03

_EACH = math.inf
_NUMPY = ("numpy",)
_TORCH = ("numpy", "torch")
_SCIPY = ("numpy", "torch", "scipy")
_JAX = ("numpy", "torch", "numpyro")  # Only where it compiles quickly.

_FACTORS = [
    Lkj.of(1e3, 3, eta=0.7),
    Lkj.of(3e4, 7, eta=0.05),
    Lkj.of(3e5, 5, etas=_EACH),
    Lkj.of(3e5, 19, etas=7),
    Lkj.of(1e7, 101, eta=0.7),
]
_ONE_MATRIX = [Lkj(dim=301, eta=0.7), Lkj(dim=2001, eta=0.7)]
_ETAS = [Lkj.of(9e3, 3, etas=_EACH), Lkj.of(1e6, 11, etas=_EACH)]
_SCALES = [HalfCauchy(batch=(1001,)), HalfCauchy(batch=(3_000_001,))]
_HALF_CAUCHYS = [HalfCauchy(draws=(1001,)), HalfCauchy(batch=(3,), draws=(10_001,)), *_SCALES]
_BATCHES = [
    Choice(batch=(143,), categories=7, given="probs"),
    Choice(batch=(100_001,), categories=3),
    Choice(batch=(3001,), categories=101, given="probs"),
    Choice(batch=(301,), categories=10_007),
    Choice(categories=3_000_001),
]
_CHOICES = [
    *_BATCHES,
    Choice(categories=5, draws=(1001,)),
    Choice(batch=(11,), categories=13, draws=(3001,), given="probs"),
]
_LONG_ROW = Choice(categories=10_007, draws=(300_001,), given="probs")


def _as(kind: str, subjects: Iterable[Subject]) -> list[Subject]:
    return [replace(subject, kind=kind) for subject in subjects]


def _grid(
    name: str, subjects: Iterable[Subject], methods: Iterable[Method], **options: Any
) -> Iterator[Cell]:
    for method, subject in product(methods, subjects):
        # With a parameter for every value, a side could do its work while it is being built.
        building = bool(subject.batch and not subject.draws)
        yield from in_both_dtypes(
            Row(name, 1), subject, method, **{"building": building, **options}
        )


def _lkj() -> Iterator[Cell]:
    name, some = "LKJCholesky", _FACTORS[:4:2]
    unchecked = {"validate": False, "diagonal_only": True}
    yield from _grid(name, _FACTORS, [m.SAMPLE, m.QUADRATIC_FORM], peers=_NUMPY)
    yield from _grid(name, _FACTORS, [m.LOG_PROB], peers=_JAX, **unchecked)
    yield from _grid(name, _FACTORS, [m.LOG_PROB], peers=("torch",), validate=True)
    yield from _grid(name, _FACTORS[1:4:2], [m.LOG_PROB], peers=_TORCH, strided=True, **unchecked)
    yield from _grid(name, some, [m.PROB, m.LOG_PROB_GRAD], peers=_NUMPY, **unchecked)
    yield from _grid(name, _FACTORS[:4], [m.CHECK], peers=_TORCH, building=False)
    yield from _grid(name, _ETAS, [m.ENTROPY, m.KL, m.MEAN, m.VARIANCE], peers=_NUMPY)
    points = [_FACTORS[0], Lkj.of(3e5, 5), Lkj.of(1e6, 37)]
    bijector = [m.FORWARD, m.INVERSE, m.LOG_DET_JACOBIAN, m.VJP, m.UNCONSTRAINED]
    yield from _grid(name, points, bijector, peers=_NUMPY)


def _other_forms() -> Iterator[Cell]:
    name = "full matrices and covariances"
    sizes = [_FACTORS[0], _FACTORS[2], Lkj.of(1e6, 37, eta=0.7), *_ONE_MATRIX]
    for kind in ("LKJ", "LKJCholeskyCov", "LKJCov"):
        yield from _grid(name, _as(kind, sizes), [m.SAMPLE, m.LOG_PROB], peers=_TORCH)
    yield from _grid(name, _as("LKJCov", sizes), [m.QUADRATIC_FORM], peers=_NUMPY)
    yield from _grid(name, _as("LKJCov", sizes), [m.SPLIT_COVARIANCE], peers=_TORCH, building=False)


def _half_cauchy() -> Iterator[Cell]:
    name, plain = "HalfCauchy", [HalfCauchy(draws=(1001,)), HalfCauchy(draws=(10_000_001,))]
    yield from _grid(name, _HALF_CAUCHYS, [m.SAMPLE, m.LOG_PROB, m.CDF, m.ICDF], peers=_JAX)
    yield from _grid(name, _HALF_CAUCHYS[:3], [m.PROB, m.SF, m.ISF], peers=("numpy", "scipy"))
    yield from _grid(name, _HALF_CAUCHYS, [m.LOG_PROB_GRAD], peers=_NUMPY)
    yield from _grid(name, plain, [m.LOG_PROB, m.CDF], peers=_TORCH, strided=True)
    yield from _grid(name, _SCALES, [m.ENTROPY, m.KL, m.MEAN], peers=_TORCH)
    others = [m.CHECK, m.FORWARD, m.INVERSE, m.LOG_DET_JACOBIAN, m.VJP, m.UNCONSTRAINED]
    yield from _grid(name, plain, others, peers=_NUMPY)


def _categorical() -> Iterator[Cell]:
    name, one_hot = "categorical", "OneHotCategorical"
    options = {"peers": _SCIPY, "building": True}
    drawn = [*_CHOICES, _LONG_ROW, *_as(one_hot, _CHOICES)]
    yield from _grid(name, drawn, [m.SAMPLE, m.LOG_PROB], **options)
    yield from _grid(name, _BATCHES, [m.ENTROPY, m.KL, m.PROBS, m.MODE], **options)
    yield from _grid(name, _as(one_hot, _BATCHES[:3]), [m.MEAN, m.VARIANCE], **options)
    yield from _grid(name, _as(one_hot, _BATCHES[1:3]), [m.LOG_PROB], strided=True, **options)
    yield from _grid(name, _as(one_hot, _BATCHES[:3]), [m.CHECK], peers=_TORCH, building=False)
    yield from _grid(
        name, _CHOICES[:3:2] + _CHOICES[5:6], [m.PROB, m.LOG_PROB_GRAD], peers=_NUMPY, building=True
    )
    for kind in ("RelaxedOneHotCategorical", "ExpRelaxedCategorical"):
        relaxed = _as(kind, _CHOICES[:3] + _CHOICES[6:])
        yield from _grid("relaxed", relaxed, [m.SAMPLE, m.LOG_PROB], peers=_TORCH, building=True)


def _torch() -> Iterator[Cell]:
    name, choices = "elliptope.torch", _BATCHES[:3]
    options = {"ours": name, "peers": ("torch",), "building": True}
    scales = [HalfCauchy(batch=(1001,)), HalfCauchy(batch=(3,), draws=(100_001,))]
    one_hot = _as("OneHotCategorical", choices[::2])
    relaxed = [
        *_as("RelaxedOneHotCategorical", choices[:2]),
        *_as("ExpRelaxedCategorical", choices[::2]),
    ]
    yield from _grid(name, [*_FACTORS[:3], *scales, *choices, *one_hot], [m.SAMPLE], **options)
    for subjects, methods, backward in (
        (_FACTORS[:4], [m.LOG_PROB], "all"),
        (_as("LKJ", _FACTORS[:4:2]) + _as("LKJCov", _FACTORS[:4:2]), [m.LOG_PROB], "parameters"),
        (_as("LKJCholeskyCov", _FACTORS[:4]), [m.LOG_PROB], "all"),
        (scales, [m.LOG_PROB, m.CDF, m.ICDF, m.RSAMPLE], "all"),
        (_SCALES[:1], [m.ENTROPY, m.KL], "all"),
        (choices + one_hot + relaxed, [m.LOG_PROB], "parameters"),
        (choices, [m.ENTROPY, m.KL], "all"),
        (relaxed, [m.RSAMPLE], "parameters"),
    ):
        yield from _grid(name, subjects, methods, reference="torch", backward=backward, **options)


def _dask() -> Iterator[Cell]:
    name = "elliptope.dask"
    options = {"ours": name, "peers": ("dask",)}
    factors = [Lkj.of(3e4, 7, eta=0.7), Lkj.of(1e7, 19, eta=0.7)]
    others = [HalfCauchy(draws=(10_000_001,)), Choice(categories=101, draws=(1_000_001,))]
    yield from _grid(name, factors + others, [m.SAMPLE], **options)
    yield from _grid(name, factors, [m.QUADRATIC_FORM], **options)


def cells() -> Iterator[Cell]:
    for group in (_lkj, _other_forms, _half_cauchy, _categorical, _torch, _dask):
        yield from group()
