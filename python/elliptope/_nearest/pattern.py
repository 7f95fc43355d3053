"""The entries that the nearest matrix must keep, as coordinates of symmetric matrices.

Kept entry (i, j) has the basis matrix w · (eᵢeⱼᵀ + eⱼeᵢᵀ), where w gives it norm 1. The diagonal
comes first. Every array has one leading axis, which runs over a stack.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from .._data.matrices import diagonals

if TYPE_CHECKING:
    from .._types import Array


def transposed(stack: Array) -> Array:
    return stack.swapaxes(1, 2)


def dots(left: Array, right: Array) -> Array:
    """Inner products along the last axis."""
    products: Array = (left[..., None, :] @ right[..., None])[..., 0, 0]
    return products


class Diagonal:
    """Only the diagonal is kept, so that no product of two whole matrices is needed."""

    def __init__(self, dim: int) -> None:
        self.dim = self.size = dim

    def coordinates(self, symmetric: Array) -> Array:
        return symmetric.diagonal(0, 1, 2).copy()

    def added_to(self, stack: Array, coordinates: Array) -> Array:
        """A new stack, with the matrices that have these coordinates added."""
        total = stack.copy()
        total.reshape(len(stack), -1)[:, :: self.dim + 1] += coordinates
        return total

    def times(self, coordinates: Array, columns: Array) -> Array:
        """H · columns, for the H that has these coordinates."""
        product: Array = coordinates[:, :, None] * columns
        return product

    def of_product(self, left: Array, right: Array) -> Array:
        """The coordinates of the symmetric part of left · rightᵀ."""
        coordinates: Array = np.einsum("nia,nia->ni", left, right)
        return coordinates

    def entries_of_product(self, left: Array, right: Array) -> Array:
        """The kept entries of that symmetric part."""
        return self.of_product(left, right)

    def rotated_basis(self, left: Array, right: Array) -> Array:
        """leftᵀ · E · right for each basis matrix E."""
        basis: Array = left[:, :, :, None] * right[:, :, None, :]
        return basis

    def restore(self, stack: Array, original: Array) -> None:
        """Gives the kept entries their exact values."""
        diagonals(stack)[...] = 1


class Entries(Diagonal):
    """The diagonal is kept, and the entries where a symmetric mask is true."""

    def __init__(self, mask: Array) -> None:
        super().__init__(len(mask))
        self.mask = mask | np.eye(self.dim, dtype=bool)
        off_diagonal = np.nonzero(np.triu(mask, 1))
        self.rows, self.columns = (np.concatenate([np.arange(self.dim), i]) for i in off_diagonal)
        self.size = len(self.rows)
        self.weights = np.where(self.rows == self.columns, 0.5, np.sqrt(0.5))
        alike = defaultdict(list)
        for i, row in enumerate(self.mask):
            alike[row.tobytes()].append(i)
        #: Sets of variables that have the same row of the mask.
        self.groups = [np.array(group) for group in alike.values() if len(group) > 1]

    def matrices(self, coordinates: Array) -> Array:
        stack = np.zeros((len(coordinates), self.dim, self.dim))
        entries = coordinates / (2 * self.weights)
        stack[:, self.rows, self.columns] = stack[:, self.columns, self.rows] = entries
        return stack

    def coordinates(self, symmetric: Array) -> Array:
        coordinates: Array = 2 * self.weights * symmetric[:, self.rows, self.columns]
        return coordinates

    def added_to(self, stack: Array, coordinates: Array) -> Array:
        total: Array = stack + self.matrices(coordinates)
        return total

    def times(self, coordinates: Array, columns: Array) -> Array:
        product: Array = self.matrices(coordinates) @ columns
        return product

    def of_product(self, left: Array, right: Array) -> Array:
        coordinates: Array = 2 * self.weights * self.entries_of_product(left, right)
        return coordinates

    def entries_of_product(self, left: Array, right: Array) -> Array:
        product = left @ transposed(right)
        upper, lower = product[:, self.rows, self.columns], product[:, self.columns, self.rows]
        entries: Array = (upper + lower) / 2
        return entries

    def rotated_basis(self, left: Array, right: Array) -> Array:
        upper = super().rotated_basis(left[:, self.rows], right[:, self.columns])
        lower = super().rotated_basis(left[:, self.columns], right[:, self.rows])
        basis: Array = self.weights[:, None, None] * (upper + lower)
        return basis

    def restore(self, stack: Array, original: Array) -> None:
        np.copyto(stack, original, where=self.mask)
