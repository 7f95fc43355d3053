"""Whether two sides computed the same thing. Accuracy itself is the business of the tests."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from cell import Array, Cell

# Loose enough for the peers' plain formulas, and tight enough to catch a wrong one.
_TOLERANCE = {"float64": 1e-8, "float32": 2e-3}
_MOST_COMPARED = 100_000
_ENOUGH_DRAWS = 500
_SIGMAS = 5.5


class WrongAnswerError(Exception):
    pass


def arrays(answer: Any) -> list[Array]:
    """The parts of any library's answer, as NumPy arrays."""
    if isinstance(answer, dict):
        answer = [answer[name] for name in sorted(answer)]
    parts = answer if isinstance(answer, tuple | list) else [answer]
    return [np.asarray(part.detach() if hasattr(part, "detach") else part) for part in parts]


def check(
    cell: Cell,
    side: str,
    inputs: list[Array],
    pairs: Iterator[tuple[Any, Any]],
    keeps_dtype: bool,
) -> None:
    """Compare a side's answer with the reference's, which come as a pair.

    Further pairs are read only if the answer is random, and too small to tell its law by.
    """
    answer, expected = map(arrays, next(pairs))
    shapes, expected_shapes = [x.shape for x in answer], [x.shape for x in expected]
    _require(shapes == expected_shapes, f"shapes {shapes}, not {expected_shapes}")
    for part in answer:
        other_float = part.dtype.kind == "f" and part.dtype != cell.dtype
        _require(not (keeps_dtype and other_float), f"dtype {part.dtype}")
    if cell.method.statistics is None:
        for part, expected_part in zip(answer, expected, strict=True):
            _close(_thinned(part), _thinned(expected_part), _TOLERANCE[cell.dtype])
        return

    def statistics(draws: Any) -> list[Array]:
        with np.errstate(invalid="ignore", divide="ignore"):
            return cell.method.statistics(cell.subject, arrays(draws)[0], inputs, side)

    # A peer may meet 0/0 once in millions of draws, so a rare NaN is let through.
    for part in answer:
        _require(np.isfinite(_thinned(part)).mean() > 0.999, "draws that are not finite")
    _same_law(map(statistics, pair) for pair in chain([(answer, expected)], pairs))


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise WrongAnswerError(problem)


def _thinned(x: Array) -> Array:
    # A prime step cannot fall in with the length of a row.
    return x.flat[:: 1 if x.size <= _MOST_COMPARED else 53].astype(float)


def _close(x: Array, y: Array, tolerance: float) -> None:
    # Sums cancel, so a small entry is held to the size of a typical one.
    sizes = abs(y[np.isfinite(y) & (y != 0)])
    typical = np.median(sizes) if sizes.size else 0
    close = np.isclose(x, y, rtol=tolerance, atol=tolerance * typical)
    worst = close.argmin()
    _require(close[worst], f"{x[worst]} where {y[worst]} was expected")


def _same_law(pairs: Iterator[Iterator[list[Array]]]) -> None:
    """The sign test: of two draws from one law, either is as likely to be the larger."""
    counts, seen = 0, 0
    for found, wanted in pairs:
        both = zip(found, wanted, strict=True)
        counts += np.array([(np.count_nonzero(x > y), np.count_nonzero(x < y)) for x, y in both])
        seen += np.size(found[0])
        if seen >= _ENOUGH_DRAWS:
            break
    for index, (above, below) in enumerate(counts):
        _require(
            abs(above - below) <= _SIGMAS * math.sqrt(above + below),
            f"another law: statistic {index} was larger {above} times and smaller {below} times",
        )
