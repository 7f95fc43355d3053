"""The nearest correlation matrix. What finds it is imported by the first call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._types import ArrayLike


def nearest_correlation(
    matrix: ArrayLike, *, fixed: ArrayLike | None = None, min_eigenvalue: float = 1e-8
) -> Any:
    """The valid correlation matrix that is nearest to ``matrix`` in the Frobenius norm.

    The result is a new float64 array, or a DataFrame for a DataFrame. It is exactly symmetric, its
    diagonal and its fixed entries are exact, and it passes ``constraints.corr_matrix.check``.
    A matrix that needs no repair keeps every bit.

    >>> views = [[1.0, 0.9, 0.9], [0.9, 1.0, 0.0], [0.9, 0.0, 1.0]]
    >>> el.nearest_correlation(views)[0].round(3).tolist()
    [1.0, 0.743, 0.743]

    Args:
        matrix: Shape ``(..., d, d)``, with 1 on the diagonal. One triangle may be NaN.
        fixed: True where an entry must be kept, in either triangle. It has shape ``(d, d)``, or
            broadcasts with a stack, and is aligned with ``matrix`` if both have labels.
        min_eigenvalue: No eigenvalue of the result is below this, which is from 0 to 1.

    Raises:
        ValueError: If the fixed entries cannot all hold, in which case it names their variables,
            or if the solver does not converge.
    """
    from .repair import repaired

    return repaired(matrix, fixed, min_eigenvalue)
