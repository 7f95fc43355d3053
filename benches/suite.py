"""The cells of the default run, under their targets."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import methods
from cell import Cell, Row, in_both_dtypes
from libraries import THREADS
from subjects import Choice, HalfCauchy, Lkj

IMPORT = Row("import", seconds=15e-3)

_ENTRIES = 5e6
_ONE_HOT = "OneHotCategorical"
_CONCRETE = "RelaxedOneHotCategorical"
_LOG_CONCRETE = "ExpRelaxedCategorical"

_FACTORS = [
    *(Lkj.of(_ENTRIES, dim) for dim in (2, 8, 128, 512)),
    Lkj.of(_ENTRIES, 3, eta=0.3),
    Lkj.of(_ENTRIES, 32, eta=50),
    Lkj.of(_ENTRIES, 6, etas=100),
    Lkj.of(_ENTRIES, 64, etas=10),
]


def _lkj_sample() -> Iterator[Cell]:
    row = Row("LKJCholesky.sample", 6, 10)
    for subject in _FACTORS:
        yield from in_both_dtypes(row, subject, methods.SAMPLE)


def _lkj_log_prob() -> Iterator[Cell]:
    unchecked = Row("LKJCholesky.log_prob, unchecked", 2)
    for subject in _FACTORS:
        yield from in_both_dtypes(
            unchecked, subject, methods.LOG_PROB, validate=False, diagonal_only=True
        )
    checked = Row("LKJCholesky.log_prob, checked", 3)
    for subject in _FACTORS:
        yield from in_both_dtypes(
            checked, subject, methods.LOG_PROB, validate=True, peers=("torch",)
        )


def _half_cauchy() -> Iterator[Cell]:
    row = Row("HalfCauchy", 2, 3)
    for method, count, axis in product(
        (methods.SAMPLE, methods.LOG_PROB, methods.CDF, methods.ICDF),
        (10**5, 10**7),
        ("draws", "batch"),
    ):
        yield from in_both_dtypes(row, HalfCauchy(**{axis: (count,)}), method)


def _categorical() -> Iterator[Cell]:
    row = Row("categorical", 2, 3)
    for method, kind, given in product(
        (methods.SAMPLE, methods.LOG_PROB, methods.ENTROPY, methods.KL),
        ("Categorical", _ONE_HOT),
        ("probs", "logits"),
    ):
        if method in (methods.ENTROPY, methods.KL):
            one_row = (), 100_000, ()  # These take no draws, so the row is long instead.
        else:
            one_row = (), 100, (50_000 if kind == _ONE_HOT else 500_000,)
        for batch, categories, draws in (one_row, ((100_000,), 32, ()), ((64,), 50_000, ())):
            subject = Choice(
                kind=kind, given=given, batch=batch, categories=categories, draws=draws
            )
            yield from in_both_dtypes(row, subject, method, building=True)


def _other_forms() -> Iterator[Cell]:
    row = Row("LKJ and LKJCov", 3)
    for method, (kind, dim) in product(
        (methods.SAMPLE, methods.LOG_PROB),
        (("LKJ", 4), ("LKJ", 128), ("LKJCov", 8), ("LKJCov", 32)),
    ):
        yield from in_both_dtypes(row, Lkj.of(_ENTRIES, dim, kind=kind), method)
    row = Row("sample_quadratic_form", 8)
    for dim in (5, 50, 200):
        yield from in_both_dtypes(row, Lkj.of(_ENTRIES, dim), methods.QUADRATIC_FORM)


def _relaxed() -> Iterator[Cell]:
    row = Row("relaxed", 3)
    for method, kind, (rows, categories) in product(
        (methods.SAMPLE, methods.LOG_PROB),
        (_CONCRETE, _LOG_CONCRETE),
        ((100_000, 32), (64, 50_000)),
    ):
        subject = Choice(kind=kind, batch=(rows,), categories=categories)
        yield from in_both_dtypes(row, subject, method, building=True)


def _unconstrained() -> Iterator[Cell]:
    row = Row("unconstrained_log_prob_and_grad", 3, floor=False)
    for dim in (5, 50):
        yield from in_both_dtypes(row, Lkj(dim=dim), methods.UNCONSTRAINED, peers=("numpyro",))


def _torch() -> Iterator[Cell]:
    yield from sorted(_torch_cells(), key=lambda cell: cell.row.name)


def _torch_cells() -> Iterator[Cell]:
    eager = Row("elliptope.torch", 1.2, 2, floor=False)
    compiled = Row("elliptope.torch, compiled", 1, floor=False)
    lkj_draws = Row("elliptope.torch, LKJ draws", 10, floor=False)
    for size, categories in ((50, 10), (4608, 18), (960_000, 32), (3_200_000, 50_000)):
        rows = {"batch": (size // categories,), "categories": categories}
        for subject, method in (
            (Lkj.of(size, 4), methods.DRAW_AND_SCORE),
            (HalfCauchy(batch=(size,)), methods.DRAW_AND_SCORE),
            (Choice(**rows), methods.DRAW_AND_SCORE),
            (Choice(given="probs", **rows), methods.DRAW_AND_SCORE),
            (Choice(kind=_ONE_HOT, **rows), methods.DRAW_AND_SCORE),
            (Choice(kind=_LOG_CONCRETE, **rows), methods.DRAW_AND_SCORE),
            (Choice(kind=_CONCRETE, **rows), methods.RSAMPLE),
            (Choice(**rows), methods.KL),
        ):
            # Both sides validate, as by default, but PyTorch refuses its own sums of long rows.
            cell = Cell(eager, subject, method, "float32", "elliptope.torch", ("torch",), "torch")
            cell = replace(cell, building=True, validate=categories < 100, backward="parameters")
            yield cell
            if categories in (18, 32):
                sides = {"ours": "elliptope.torch-compiled", "peers": ("torch-compiled",)}
                yield replace(cell, row=compiled, validate=False, **sides)
        for dim in (4, 50) if size > 50**2 else (4,):
            sides = {"ours": "elliptope.torch", "peers": ("torch",), "validate": True}
            yield Cell(
                lkj_draws, Lkj.of(size, dim), methods.SAMPLE, "float32", building=True, **sides
            )


def _one_call() -> Iterator[Cell]:
    row = Row("one draw or one value", seconds=2e-6, floor=False)
    for subject, method in product(
        (Lkj(dim=4), HalfCauchy(), Choice(categories=10), Choice(kind=_ONE_HOT, categories=10)),
        (methods.SAMPLE, methods.LOG_PROB),
    ):
        yield from in_both_dtypes(row, subject, method)


def _threads() -> Iterator[Cell]:
    row = Row(f"threads, 1 to {THREADS}", 0.85 * THREADS, floor=False)
    for subject, method in (
        (Lkj.of(_ENTRIES, 3), methods.SAMPLE),
        (Lkj.of(_ENTRIES, 64), methods.SAMPLE),
        (Lkj.of(_ENTRIES, 50), methods.QUADRATIC_FORM),
        (HalfCauchy(draws=(10**7,)), methods.SAMPLE),
        (Choice(categories=100, draws=(10**6,)), methods.SAMPLE),
    ):
        yield from in_both_dtypes(row, subject, method, peers=("one-thread",))


def cells() -> Iterator[Cell]:
    for group in (
        _lkj_sample,
        _lkj_log_prob,
        _half_cauchy,
        _categorical,
        _other_forms,
        _relaxed,
        _unconstrained,
        _torch,
        _one_call,
        _threads,
    ):
        yield from group()
