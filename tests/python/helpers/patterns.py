"""Patterns of known entries, and the plain formulas for LKJ given them."""

import math

import numpy as np


def random_correlation(dim, rng):
    factor = rng.normal(size=(dim, dim + 3))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    matrix = factor @ factor.T
    np.fill_diagonal(matrix, 1)
    return (matrix + matrix.T) / 2


def band(dim, width):
    return abs(np.subtract.outer(np.arange(dim), np.arange(dim))) <= width


def cliques(dim, *groups):
    mask = np.eye(dim, dtype=bool)
    for group in groups:
        mask[np.ix_(group, group)] = True
    return mask


def random_chordal(dim, rng):
    """Each variable joins part of an earlier one's clique, and then all are shuffled."""
    groups, share = [[0]], rng.choice([0.5, 0.9, 0.99])
    for k in range(1, dim):
        parent = groups[rng.integers(max(k - 3, 0) if rng.random() < 0.7 else 0, k)]
        groups.append([j for j in parent if rng.random() < share] + [k])
    return shuffled(cliques(dim, *groups), rng.permutation(dim))


def shuffled(matrix, order):
    return matrix[..., order, :][..., order]


def perfect_order(mask):
    """By removing variables whose neighbours all know each other. ``None`` if not chordal."""
    left, order = list(range(len(mask))), []
    while left:
        for k in reversed(left):
            near = [j for j in left if mask[k, j]]
            if mask[np.ix_(near, near)].all():
                break
        else:
            return None
        left.remove(k)
        order.append(k)
    return order[::-1]


def log_normalizer(known, eta, lgamma=math.lgamma):
    """ln of the integral of det(R)^(η − 1) over the unknown entries of a chordal pattern."""
    known = shuffled(known, perfect_order(~np.isnan(known)))
    dim, total = len(known), 0
    for k in range(dim):
        (near,) = np.nonzero(~np.isnan(known[k, :k]))
        block, r = known[np.ix_(near, near)], known[k, near]
        variance = 1 - r @ np.linalg.solve(block, r)
        half, b = (k - len(near)) / 2, eta + (dim - 1 - k) / 2
        total += (b - 1 + half) * math.log(variance) + half * math.log(math.pi)
        total += lgamma(b) - lgamma(b + half) - np.linalg.slogdet(block)[1] / 2
    return total
