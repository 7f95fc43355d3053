"""Random matrices as experts give them, and the conditions that make a repair the best one."""

import numpy as np
from scipy.linalg import null_space

KINDS = ("weights", "wide weights", "bounds", "blanks", "fixed", "blanks and bounds", "everything")


def symmetric(matrix):
    return np.triu(matrix, 1) + np.triu(matrix, 1).T


def problem(kind, dim, seed, noise=0.25):
    """The arguments of a repair. A valid matrix keeps to them, and the target is a noisy one."""
    rng = np.random.default_rng([dim, seed])
    truth = np.corrcoef(rng.normal(size=(dim, 2 * dim)) + rng.normal(size=2 * dim))

    def some(share):
        return symmetric(rng.random((dim, dim)) < share)

    def has(word):
        return word in kind or kind == "everything"

    matrix = symmetric(truth + noise * rng.normal(size=(dim, dim))).clip(-1, 1) + np.eye(dim)
    options = {}
    if has("weights"):
        decades = 6 if kind == "wide weights" else 2
        options["weights"] = symmetric(10 ** rng.uniform(0, decades, (dim, dim)))
    if has("bounds"):
        below, above = (symmetric(rng.uniform(0, 0.3, (dim, dim))) for _ in "ab")
        options["lower"] = np.where(some(0.3), symmetric(truth - below).clip(-1, 1), np.nan)
        options["upper"] = np.where(some(0.3), symmetric(truth + above).clip(-1, 1), np.nan)
    if has("fixed"):
        options["fixed"] = some(0.1)
        matrix = np.where(options["fixed"], symmetric(truth), matrix)
    if has("blanks"):
        # Each variable keeps its neighbours, so that none is left with nothing.
        matrix[some(0.2) & (abs(np.subtract.outer(range(dim), range(dim))) > 1)] = np.nan
    return matrix, options


def spelled_out(matrix, options):
    """The weights, the lower and the upper bounds, as matrices that hold the fixed entries too."""
    weights, lower, upper = (
        np.nan_to_num(np.broadcast_to(options.get(name, np.nan), matrix.shape), nan=default)
        for name, default in (("weights", 1), ("lower", -1), ("upper", 1))
    )
    kept = np.eye(len(matrix), dtype=bool) | (options.get("fixed", False) & ~np.isnan(matrix))
    return weights * ~np.isnan(matrix), np.where(kept, matrix, lower), np.where(kept, matrix, upper)


def outer_products(vectors, entries):
    """The map from the upper triangle of a symmetric M to some entries of V M Vᵀ."""
    (i, j), (a, b) = entries, np.triu_indices(vectors.shape[1])
    both = vectors[i][:, a] * vectors[j][:, b] + vectors[i][:, b] * vectors[j][:, a]
    return both / (1 + (a == b))


def assert_is_best(result, matrix, options, floor=1e-8, tolerance=1e-5):
    """The conditions of Karush, Kuhn and Tucker, for the known entries and then for the blanks.

    Some S ⪰ 0 on the eigenvectors at the floor equals w (r − a) wherever no bound holds an entry,
    and leans the right way where one does. Among the moves of the blanks alone that keep the other
    eigenvectors' span, none raises the product of their eigenvalues.
    """
    weights, lower, upper = spelled_out(matrix, options)
    values, vectors = np.linalg.eigh(result)
    assert (result == result.T).all()
    assert ((lower <= result) & (result <= upper)).all()
    assert values[0] >= floor

    at_floor = values < floor + 1e-6
    is_inside = (result > lower + 1e-7) & (result < upper - 1e-7)
    force = weights * np.nan_to_num(result - matrix)
    inside, null = np.nonzero(np.triu(is_inside)), vectors[:, at_floor]
    # Each entry is judged by how far it is off, so a heavy one counts no more.
    units = np.where(weights > 0, weights, weights[is_inside & (weights > 0)].min(initial=np.inf))
    system = outer_products(null, inside) / units[inside][:, None]
    middle = np.zeros((null.shape[1],) * 2)
    middle[np.triu_indices(len(middle))], _, rank, _ = np.linalg.lstsq(
        system, (force / units)[inside], rcond=None
    )
    slack = null @ (middle + np.triu(middle, 1).T) @ null.T
    excess = (force - slack) / units
    assert abs(excess[is_inside]).max(initial=0) < tolerance
    if rank == system.shape[1]:  # Otherwise S is not unique, and this one need not be the proof.
        assert np.linalg.eigvalsh(slack)[0] >= -tolerance * max(abs(slack).max(), 1)
        leaning = np.where(result - lower < upper - result, excess, -excess)
        assert leaning[~is_inside & (lower < upper)].min(initial=0) > -tolerance

    root = vectors[:, ~at_floor] * np.sqrt(values[~at_floor] - floor)
    held = np.nonzero(np.triu(~(np.isnan(matrix) & is_inside)))
    moves = null_space(outer_products(root, held), 1e-12)
    assert abs(np.equal(*np.triu_indices(root.shape[1])) @ moves).max(initial=0) < 100 * tolerance
