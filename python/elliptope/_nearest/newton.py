"""Newton's method on the dual of the nearest correlation problem (Qi and Sun, 2006).

The nearest matrix to G with no eigenvalue below τ is τI + (G + Z)₊, where ₊ sets the negative
eigenvalues to 0. The multipliers Z are 0 outside the kept entries, and minimise the convex

    θ(Z) = ½ ‖(G + Z)₊‖² − ⟨Z, G − τI⟩,

whose gradient is what τI + (G + Z)₊ is off by in the kept entries. Writing their exact values over
them moves no eigenvalue by more than that gradient's norm. So τ is raised by twice the tolerance.
"""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

from . import small
from .frames import Frames
from .hessian import Hessian
from .pattern import Diagonal, Entries, dots, transposed

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._types import Array

_EPSILON = 2.0**-52
_LEAST_TOLERANCE = 5e-12
_MOST_TOLERANCE = 1e-7
#: Steps after which a problem counts as hard, and after which it is given up.
_USUAL_STEPS = 7
_MOST_STEPS = 200
_MOST_HALVINGS = 30
#: The steps whose values of θ a step of a hard problem is compared with.
_MEMORY = 20
#: Solves that may end at the limit of their iterations. Those are what takes long.
_MOST_STALLS = 25
#: The largest Hessians to write out: where that is quicker, and where iterating may stall.
_MOST_WRITTEN = 1 << 14
_MOST_WRITTEN_IF_HARD = 1 << 19


class Unsolved(Exception):
    """One matrix of a stack has no answer, or none that was found."""

    def __init__(self, dual: Dual, stack: Array) -> None:
        self.index = int(dual.indices[0])
        #: Z for each matrix of the stack, which is 0 for those that were not given up.
        self.multipliers = np.zeros(stack.shape)
        zeros = self.multipliers[dual.indices]
        self.multipliers[dual.indices] = dual.pattern.added_to(zeros, dual.multipliers)


class Dual:
    """The dual problems of a stack, each at its current multipliers.

    Every attribute but the pattern is an array with one item for each matrix.
    """

    def __init__(self, pattern: Diagonal, matrices: Array, floor: float) -> None:
        self.pattern = pattern
        self.matrices = matrices
        self.indices = np.arange(len(matrices))
        self.stalls = np.zeros(len(matrices), int)
        self.values, self.vectors = np.linalg.eigh(matrices)
        self.tolerances = np.maximum(self._rounding(), _LEAST_TOLERANCE)
        self.targets = pattern.coordinates(matrices)
        self._raise_floor(floor + 2 * self.tolerances)
        self.multipliers = np.zeros(self.targets.shape)
        self._match_trace()
        self._measure()
        #: θ at the last few steps, of those since the problems turned out hard.
        self.recent = np.full((len(matrices), _MEMORY), -np.inf)

    def subset(self, chosen: Array) -> Dual:
        part = object.__new__(Dual)
        for name, value in vars(self).items():
            setattr(part, name, value if name == "pattern" else value[chosen])
        return part

    def traces(self) -> Array:
        """The trace of each answer less τI."""
        traces: Array = self.targets[:, : self.pattern.dim].sum(1)
        return traces

    def _raise_floor(self, amounts: Array) -> None:
        in_problem = self.matrices.diagonal(0, 1, 2) != 0
        self.targets[:, : self.pattern.dim] -= amounts[:, None] * in_problem

    def _rounding(self) -> Array:
        """How far rounding in the eigenvalues may keep the gradient from 0."""
        norms: Array = np.maximum(self.values[:, -1], -self.values[:, 0])
        return 4 * _EPSILON * math.sqrt(self.pattern.dim) * norms

    def _match_trace(self) -> None:
        """Minimises θ along the identity, which moves no eigenvector and saves about two steps."""
        dim = self.pattern.dim
        excesses = self.values[:, ::-1].cumsum(1) - self.traces()[:, None]
        shifts = (excesses / np.arange(1, dim + 1)).max(1, keepdims=True)
        self.values -= shifts
        self.multipliers[:, :dim] -= shifts

    def _measure(self) -> None:
        scaled = self.vectors * np.maximum(self.values, 0)[:, None, :]
        self.gradients = self.pattern.of_product(scaled, self.vectors) - self.targets
        self.errors = np.sqrt(dots(self.gradients, self.gradients))

    def _objective(self) -> Array:
        positive = np.maximum(self.values, 0)
        objective: Array = dots(positive, positive) / 2 - dots(self.targets, self.multipliers)
        return objective

    def _moved(self, steps: Array) -> Dual:
        moved = object.__new__(Dual)
        vars(moved).update(vars(self))
        moved.multipliers = self.multipliers + steps
        shifted = self.pattern.added_to(self.matrices, moved.multipliers)
        moved.values, moved.vectors = np.linalg.eigh(shifted)
        moved._measure()
        return moved

    def advanced(self, is_hard: bool, listen: Callable[[], None]) -> Dual:
        """The problems after one of Newton's steps, each shortened until it is a gain."""
        errors = self.errors
        # Where θ is flat, damping keeps a step within this reach.
        reach = (3 if is_hard else 100) * (1 + np.sqrt(dots(self.multipliers, self.multipliers)))
        damping = errors / reach + 1e-15
        accuracy = np.maximum(errors * np.minimum(errors, 1e-2), self.tolerances / 4)
        hessian = Hessian(self.pattern, self.values, self.vectors, damping)
        if hessian.written_size <= (_MOST_WRITTEN_IF_HARD if is_hard else _MOST_WRITTEN):
            steps = hessian.solve_directly(-self.gradients)
        else:
            steps, stalled = hessian.solve_iteratively(-self.gradients, accuracy, listen)
            self.stalls += stalled
        if is_hard:
            self.recent = np.column_stack([self.recent[:, 1:], self._objective()])
        moved = self._moved(steps)
        for _ in range(_MOST_HALVINGS):
            if not (failed := moved.errors > errors / 2).any():
                break
            # Armijo's rule, but for the rounding in θ. A hard problem has a narrow, curved valley,
            # which whole steps follow best if they may climb a little (Grippo and others, 1986).
            ceiling = np.maximum(self._objective(), self.recent.max(1))
            ceiling += 1e-4 * dots(self.gradients, steps) + self.pattern.dim * self._rounding()
            if not (failed := failed & (moved._objective() > ceiling)).any():
                break
            listen()
            steps[failed] /= 2
            nearer = self.subset(failed)._moved(steps[failed])
            for name in ("multipliers", "values", "vectors", "gradients", "errors"):
                getattr(moved, name)[failed] = getattr(nearer, name)
        return moved

    def allow_for_rounding(self) -> None:
        """Raises the tolerances, and τ with them, where the multipliers have grown large."""
        raised = np.maximum(self._rounding() - self.tolerances, 0)
        self.tolerances = self.tolerances + raised
        self._raise_floor(2 * raised)
        self._measure()

    def answers(self) -> Array:
        """(G + Z)₊, as a product that is semidefinite however far off the eigenvectors are."""
        roots = self.vectors * np.sqrt(np.maximum(self.values, 0))[:, None, :]
        answers: Array = roots @ transposed(roots)
        return answers


def nearest(pattern: Diagonal, stack: Array, floor: float, listen: Callable[[], None]) -> Array:
    """The nearest matrices, or `Unsolved`. ``listen`` is called often, and may raise."""
    if isinstance(pattern, Entries):
        frames = Frames(pattern, stack, floor)
        try:
            answers = frames.leave(_minimised(pattern, frames.enter(stack), floor, listen))
        except Unsolved as unsolved:
            unsolved.multipliers = frames.leave(unsolved.multipliers)
            raise
    elif (answer := _quick_answer(stack, floor)) is not None:
        answers = answer[None]
    else:
        answers = _minimised(pattern, stack, floor, listen)
    symmetric: Array = (answers + transposed(answers)) / 2
    pattern.restore(symmetric, stack)
    return symmetric


def _quick_answer(stack: Array, floor: float) -> Array | None:
    is_small = len(stack) == 1 and stack.shape[-1] <= small.MAX_DIM
    return small.full_steps(stack[0], floor, _LEAST_TOLERANCE) if is_small else None


def _minimised(pattern: Diagonal, stack: Array, floor: float, listen: Callable[[], None]) -> Array:
    """(G + Z)₊ at the minimum of θ. Each problem leaves the iteration once it is solved."""
    dual, answers = Dual(pattern, stack, floor), np.empty(stack.shape)
    for step in itertools.count():
        listen()
        if is_hard := step >= _USUAL_STEPS:
            dual.allow_for_rounding()
        if (done := dual.errors <= dual.tolerances).all():
            break
        if done.any():
            answers[dual.indices[done]] = dual.subset(done).answers()
            dual = dual.subset(~done)
        if is_hard and (hopeless := _is_hopeless(dual) | (step == _MOST_STEPS)).any():
            raise Unsolved(dual.subset(hopeless), stack)
        dual = dual.advanced(is_hard, listen)
    answers[dual.indices] = dual.answers()
    return answers


def _is_hopeless(dual: Dual) -> Array:
    """Whether there is no use in going on, or the multipliers prove that there is no answer.

    An answer less τI is some Y ⪰ 0, with ⟨Z, G − τI⟩ = ⟨Z, Y⟩ ≤ λ_max(Z) · trace Y.
    """
    hopeless: Array = (dual.tolerances > _MOST_TOLERANCE) | (dual.stalls > _MOST_STALLS)
    if isinstance(dual.pattern, Entries):
        largest = np.linalg.eigvalsh(dual.pattern.matrices(dual.multipliers))[:, -1]
        hopeless |= dots(dual.multipliers, dual.targets) > largest * dual.traces() + 1
    return hopeless
