"""Which fixed entries cannot all hold.

The proof is a witness: a positive semidefinite W that is 0 outside the kept entries. Every matrix
that keeps those of G has an eigenvalue of at most ⟨W, G⟩ / trace W. A principal block of a witness
is one too, which narrows down the variables at fault.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .._data.matrices import Argument
    from .._types import Array
    from .pattern import Entries

_MOST_LISTED = 12


def _rounding(dim: int) -> float:
    """What a computed eigenvalue of a correlation matrix may be off by."""
    return dim * 2.0**-50


def _blocks(pattern: Entries) -> list[Array]:
    """Those sets of three or more variables with every entry fixed that are quick to find."""
    involved = np.flatnonzero(pattern.mask.sum(1) > 1)
    mask = pattern.mask[np.ix_(involved, involved)]
    links = mask.astype(np.float32)
    shared = links @ links
    is_block = ((shared == shared.diagonal()[:, None]) | ~mask).all(1)
    distinct = {row.tobytes(): row for row in mask[is_block]}
    blocks = [involved[row] for row in distinct.values()] + pattern.groups
    return [block for block in blocks if len(block) > 2]


def refuse_plain(
    argument: Argument, indices: Array, stack: Array, pattern: Entries, floor: float
) -> None:
    """Finds a single entry or a whole block that is at fault, which takes no iteration."""
    rows, columns = pattern.rows[pattern.dim :], pattern.columns[pattern.dim :]
    least = floor + _rounding(pattern.dim)
    beyond = np.argwhere(1 - abs(stack[:, rows, columns]) < least)
    pairs = [np.array([rows[k], columns[k]]) for k in beyond[:1, 1]]
    for block in pairs + _blocks(pattern):
        smallest = np.linalg.eigvalsh(stack[:, block[:, None], block])[:, 0]
        if (below := smallest < least).any():
            n = int(below.argmax())
            vector = np.zeros(pattern.dim)
            vector[block] = np.linalg.eigh(stack[n][np.ix_(block, block)])[1][:, 0]
            raise conflict(argument, indices[n], stack[n], np.outer(vector, vector), floor)


def witness_of(multipliers: Array) -> Array:
    """The witness that diverging multipliers Z approach, which is λ_max(Z) · I − Z."""
    witness: Array = np.linalg.eigvalsh(multipliers)[-1] * np.eye(len(multipliers)) - multipliers
    return witness


def conflict(argument: Argument, n: int, matrix: Array, witness: Array, floor: float) -> ValueError:
    """The error for matrix ``n``, with the fewest of the witness's heaviest variables that do."""
    order = np.argsort(-witness.diagonal(), kind="stable")
    terms = (witness * matrix)[np.ix_(order, order)]
    weights = terms.diagonal()
    bounds = (weights + 2 * np.tril(terms, -1).sum(1)).cumsum() / weights.cumsum()
    rounding = _rounding(len(matrix))
    least = bounds.min()
    is_enough = bounds <= max(least / 2 if least < 0 else least * 1.01, least + rounding)
    count = int((is_enough & ((bounds < floor) == (least < floor))).argmax()) + 1
    bound = bounds[count - 1]

    variables = ", ".join(argument.variable(i) for i in sorted(order[:count][:_MOST_LISTED]))
    if count > _MOST_LISTED:
        variables += f" and {count - _MOST_LISTED:,} more"
    entries = f"the fixed entries of {argument.matrix(n)} among the variables {variables}"
    if bound <= rounding:
        size = f"{bound:.3g}" if bound < -rounding else "0"
        return ValueError(
            f"{entries} cannot all hold: a matrix that has them has an eigenvalue of {size} or "
            "less, so it is not positive definite. Free or change one of them"
        )
    mend = "Free one of them, move them toward 0, or lower min_eigenvalue"
    if bound < floor - rounding:
        return ValueError(
            f"{entries} cannot all hold with no eigenvalue below {floor:.3g}: a matrix that has "
            f"them has one of {bound:.3g} or less. {mend}"
        )
    return ValueError(
        f"{entries} leave too little room for eigenvalues above {floor:.3g}, if any, for the "
        f"solver to converge. {mend}"
    )
