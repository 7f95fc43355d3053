"""The method of `newton` for one small matrix with no fixed entries.

Calls to NumPy are most of the cost there. Without the safeguards it takes half as many.
"""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .._types import Array

MAX_DIM = 24


def full_steps(matrix: Array, floor: float, tolerance: float) -> Array | None:
    """(G + Z)₊ at the minimum of θ, or ``None`` once a step fails to halve the gradient."""
    dim, target = len(matrix), 1 - floor - 2 * tolerance
    shifted = matrix.copy()
    diagonal = shifted.reshape(-1)[:: dim + 1]
    values, vectors = np.linalg.eigh(shifted)
    totals = itertools.accumulate(reversed(values.tolist()))
    shift = max((total - dim * target) / count for count, total in enumerate(totals, 1))
    values -= shift
    diagonal -= shift
    previous, hessian = math.inf, None
    while True:
        positive = np.maximum(values, 0.0)
        descent = target - np.square(vectors).dot(positive)
        error = math.sqrt(descent.dot(descent))
        if error <= tolerance:
            answer: Array = (vectors * positive).dot(vectors.T)
            return answer
        if not error < previous / 2:
            return None
        # A step with the last Hessian leaves about the product of the two errors.
        if hessian is None or error * previous > tolerance:
            hessian = _hessian(values, positive, vectors)
        previous = error
        diagonal += np.linalg.solve(hessian, descent)
        values, vectors = np.linalg.eigh(shifted)


def _hessian(values: Array, positive: Array, vectors: Array) -> Array:
    """That of `hessian`, written out. Adding a number to all of Ω damps its diagonal."""
    sizes = abs(values) + 1e-300
    omega = (positive[:, None] + positive) / (sizes[:, None] + sizes) + 1e-10
    basis = (vectors[:, :, None] * vectors[:, None]).reshape(len(values), -1)
    hessian: Array = (basis * omega.ravel()).dot(basis.T)
    return hessian
