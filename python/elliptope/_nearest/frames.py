"""Axes in which fixed blocks are diagonal.

Variables that are alike in the mask can be rotated among themselves, and the problem keeps its
pattern. Where their block is nearly singular, the directions in which the dual is nearly flat then
become coordinates, which a diagonal preconditioner can scale.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .pattern import Entries, transposed

if TYPE_CHECKING:
    from .._types import Array

#: An eigenvalue of a fixed block that is this near the floor counts as on it.
_NO_ROOM = 1e-9


class Frames:
    """For each matrix of a stack, the orthogonal Q whose blocks are those blocks' eigenvectors.

    An axis whose eigenvalue is on the floor has no correlation with any other. The multipliers
    that say so are infinite, so such an axis is taken out of the problem by making its row 0.
    """

    def __init__(self, pattern: Entries, stack: Array, floor: float) -> None:
        self.blocks = []
        has_room = np.ones(stack.shape[:2], bool)
        for group in pattern.groups:
            values, axes = np.linalg.eigh(stack[:, group[:, None], group])
            self.blocks.append((group, axes))
            if pattern.mask[group[0]].sum() == len(group):
                has_room[:, group] = values > floor + _NO_ROOM
        self.in_problem = has_room[:, :, None] & has_room[:, None, :]

    def enter(self, stack: Array) -> Array:
        """QᵀAQ for each matrix A."""
        stack = stack.copy()
        for group, axes in self.blocks:
            _rotate(stack, group, axes)
        stack *= self.in_problem
        return stack

    def leave(self, stack: Array) -> Array:
        """QAQᵀ for each matrix A."""
        stack = stack * self.in_problem
        for group, axes in self.blocks:
            _rotate(stack, group, transposed(axes))
        return stack


def _rotate(stack: Array, group: Array, axes: Array) -> None:
    stack[:, :, group] = stack[:, :, group] @ axes
    stack[:, group] = transposed(axes) @ stack[:, group]
