"""Derivatives by finite differences, which know nothing of the formulas they check."""

import numpy as np


def derivative(function, x, direction):
    """The derivative along `direction`, from five points 1e-3 of it apart: good to about 1e-10."""
    step = 1e-3

    def across(distance):
        return function(x + distance * direction) - function(x - distance * direction)

    return (8 * across(step) - across(2 * step)) / (12 * step)


def jacobian(function, x, scale=1.0):
    """Shape `function(x).shape + x.shape`. Each entry of x moves in proportion to its `scale`."""
    x = np.asarray(x, dtype=np.float64)
    scales = np.broadcast_to(scale, x.shape).ravel()
    columns = [
        derivative(function, x, size * unit.reshape(x.shape)) / size
        for size, unit in zip(scales, np.eye(x.size), strict=True)
    ]
    return np.stack(columns, axis=-1).reshape(np.shape(columns[0]) + x.shape)


def log_det_jacobian(function, x):
    return np.linalg.slogdet(jacobian(function, x, scale=0.1))[1]
