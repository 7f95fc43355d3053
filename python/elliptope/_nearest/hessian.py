"""Newton's step for the dual problem.

Let A = P diag(λ) Pᵀ, and let A₊ be A with its negative eigenvalues set to 0. The derivative of A₊
along H is P (Ω ∘ PᵀHP) Pᵀ, where Ωᵢⱼ = (λᵢ₊ + λⱼ₊)/(|λᵢ| + |λⱼ|). The dual's Hessian is that map,
from the kept entries of H to those of the result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .pattern import Diagonal, dots, transposed

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._types import Array

_MOST_ITERATIONS = 200


class Hessian:
    """The Hessians of a stack, with ``damping`` added to their diagonals.

    Ω is 0 between two negative eigenvalues and 1 between two positive ones. So only the columns of
    P on one side of 0 are needed, and the side that has fewer is taken. On the negative side the
    map is the identity less that of 1 − Ω.
    """

    def __init__(self, pattern: Diagonal, values: Array, vectors: Array, damping: Array) -> None:
        self.pattern, self.vectors = pattern, vectors
        negatives = (values <= 0).sum(1).tolist()
        sizes = abs(values) + 1e-300
        if pattern.dim - min(negatives) <= max(negatives):
            side, parts = slice(min(negatives), None), np.maximum(values, 0)
            self.shift = damping[:, None]
        else:
            side, parts = slice(max(negatives)), np.minimum(values, 0)
            self.shift = 1 + damping[:, None]
        self.side = vectors[:, :, side]
        # Each entry outside the side's own block stands for its mirror image too.
        self.weights = (parts[:, :, None] + parts[:, None, side]) / (
            sizes[:, :, None] + sizes[:, None, side]
        )
        self.weights *= 2
        self.weights[:, side] /= 2
        #: The numbers in the largest array of `solve_directly`.
        self.written_size = pattern.size * (self.weights.size + len(values) * pattern.size)

    def solve_directly(self, right: Array) -> Array:
        """The x for which Hessian · x = right."""
        count, size = right.shape
        basis = self.pattern.rotated_basis(self.vectors, self.side).reshape(count, size, -1)
        hessian = (basis * self.weights.reshape(count, 1, -1)) @ transposed(basis)
        hessian.reshape(count, -1)[:, :: size + 1] += self.shift
        solution: Array = np.linalg.solve(hessian, right[:, :, None])[:, :, 0]
        return solution

    def _times(self, coordinates: Array) -> Array:
        rotated = transposed(self.vectors) @ self.pattern.times(coordinates, self.side)
        rotated *= self.weights
        product = self.pattern.of_product(self.vectors @ rotated, self.side)
        product += self.shift * coordinates
        return product

    def _diagonal(self) -> Array:
        """Exact for the entries on the diagonal, and the leading term for the others."""
        left = np.square(self.vectors) @ self.weights
        diagonal = self.shift + self.pattern.entries_of_product(left, np.square(self.side))
        bounded: Array = np.maximum(diagonal, 1e-15)
        return bounded

    def solve_iteratively(
        self, right: Array, accuracy: Array, listen: Callable[[], None]
    ) -> tuple[Array, Array]:
        """Conjugate gradients, until Hessian · x is within ``accuracy`` of ``right``.

        Returns x, and whether each system stopped at the limit of the iterations instead.
        """
        self.side = np.ascontiguousarray(self.side)
        preconditioner = 1 / self._diagonal()
        solution, residual = np.zeros_like(right), right.copy()
        direction = preconditioner * residual
        energy = dots(residual, direction)
        active = np.ones(len(right), bool)
        for _ in range(_MOST_ITERATIONS):
            listen()
            image = self._times(direction)
            curvature = dots(direction, image)
            active &= curvature > 0
            length = _ratio(energy, curvature, active)
            solution += length * direction
            residual -= length * image
            active &= dots(residual, residual) > accuracy**2
            if not active.any():
                break
            scaled, previous = preconditioner * residual, energy
            energy = dots(residual, scaled)
            direction = scaled + _ratio(energy, previous, active) * direction
        return solution, active


def _ratio(numerator: Array, denominator: Array, active: Array) -> Array:
    """A column of quotients, with 0 for the systems that are solved."""
    quotient: Array = np.divide(numerator, denominator, out=np.zeros(len(active)), where=active)
    return quotient[:, None]
