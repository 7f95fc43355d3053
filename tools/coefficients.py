"""Fit the polynomials of the vector elementary functions.

Run `python tools/coefficients.py > src/math/coefficients.rs && cargo fmt`.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 80
QUARTER_TURN = mp.pi / 2


def odd_remainder(function: Callable[[Any], Any], slope: Any) -> Callable[[Any], Any]:
    """P such that function(x) = slope·x + x³·P(x²)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - slope) / z


# name: (identity, P, interval of P's argument, terms in float32, terms in float64)
FITS = {
    "ln": (
        "2·atanh(s) = 2s + s³·P(s²) for |s| ≤ 3 − 2√2",
        odd_remainder(lambda s: 2 * mp.atanh(s), 2),
        (0, (3 - 2 * mp.sqrt(2)) ** 2),
        3,
        7,
    ),
    "exp": (
        "exp(r) = 1 + r + r²·P(r) for |r| ≤ ½ ln 2",
        lambda r: mp.hyp1f1(1, 3, r) / 2,
        (-mp.ln2 / 2, mp.ln2 / 2),
        5,
        11,
    ),
    "sin": (
        "sin(πq/2) = πq/2 + q³·P(q²) for |q| ≤ ½",
        odd_remainder(lambda q: mp.sin(QUARTER_TURN * q), QUARTER_TURN),
        (0, 0.25),
        3,
        6,
    ),
    "cos": (
        "cos(πq/2) = 1 + q²·P(q²) for |q| ≤ ½",
        lambda z: (mp.cos(QUARTER_TURN * mp.sqrt(z)) - 1) / z,
        (0, 0.25),
        4,
        7,
    ),
    "atan": (
        "(2/π)·atan(t) = 2t/π + t³·P(t²) for |t| ≤ 1",
        odd_remainder(lambda t: mp.atan(t) / QUARTER_TURN, 1 / QUARTER_TURN),
        (0, 1),
        9,
        21,
    ),
}


def normal_tail(difference: Any) -> Any:
    q, t = (1 + difference) / 2, (1 - difference) / 2
    z = 5 * q / t
    return (mp.exp(z * z / 2) * mp.erfc(z / mp.sqrt(2)) / t - 1) / q


def main() -> None:
    print("//! Chebyshev fits, lowest power first. Written by `tools/coefficients.py`.\n")
    print("/// The polynomials P of one precision.\npub struct Coefficients {")
    for name, (identity, *_) in FITS.items():
        print(f"    /// {identity}.\n    pub {name}: &'static [f64],")
    print("}")
    for constant, dtype in (("SINGLE", np.float32), ("DOUBLE", np.float64)):
        print(f"\npub const {constant}: Coefficients = Coefficients {{")
        for name, (_, function, interval, single, double) in FITS.items():
            fit = mp.chebyfit(function, interval, single if dtype is np.float32 else double)
            print(f"    {name}: &[{', '.join(str(dtype(c)) for c in reversed(fit))}],")
        print("};")
    fit = mp.chebyfit(normal_tail, (-1, 35 / 45), 21)
    print("\n/// exp(z²/2)·erfc(z/√2) = t·(1 + q·P(q − t)) for z ≤ 40, with q = z/(z + 5) = 1 − t.")
    print(f"pub const NORMAL_TAIL: &[f64] = &{[float(c) for c in reversed(fit)]};")


if __name__ == "__main__":
    main()
