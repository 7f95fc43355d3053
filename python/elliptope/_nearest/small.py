"""The method of `newton` for one small matrix with no fixed entries.

Calls to NumPy are most of the cost there. Without the safeguards it takes half as many.
"""

from __future__ import annotations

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
    shift = ((values[::-1].cumsum() - dim * target) / np.arange(1, dim + 1)).max()
    values -= shift
    diagonal -= shift
    previous = np.inf
    while True:
        positive = np.maximum(values, 0)
        descent = target - (vectors * vectors).dot(positive)
        error = descent.dot(descent) ** 0.5
        if error <= tolerance:
            answer: Array = (vectors * positive).dot(vectors.T)
            return answer
        if not error < previous / 2:
            return None
        previous = error
        sizes = abs(values) + 1e-300
        omega = (positive[:, None] + positive) / (sizes[:, None] + sizes)
        basis = (vectors[:, :, None] * vectors[:, None]).reshape(dim, -1)
        hessian = (basis * omega.ravel()).dot(basis.T)
        hessian.reshape(-1)[:: dim + 1] += 1e-10
        diagonal += np.linalg.solve(hessian, descent)
        values, vectors = np.linalg.eigh(shifted)
