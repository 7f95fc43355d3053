"""The documented stream and samplers, one number at a time in Python floats.

Nothing here is shared with the library, and nothing here is clever.
"""

import functools
import math
from fractions import Fraction

import numpy as np

# What a stream is for.
HALF_CAUCHY, CATEGORICAL, DIRECTION, NORMAL, UNIFORM, BOOST, RETRY, SCALE, GUMBEL = range(1, 10)
WORD = 2**32
COLUMNS = [(0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)]
DIAGONALS = [(0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)]


def split(number, words):
    return [number // WORD**i % WORD for i in range(words)]


@functools.cache
def chacha8(key, counter):
    constant = int.from_bytes(b"expand 32-byte k", "little")
    initial = split(constant, 4) + split(key, 8) + split(counter, 4)
    x = initial.copy()
    for a, b, c, d in (COLUMNS + DIAGONALS) * 4:
        for total, term, mixed, turn in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)]:
            x[total] = (x[total] + x[term]) % WORD
            word = x[mixed] ^ x[total]
            x[mixed] = (word << turn | word >> (32 - turn)) % WORD
    return [(after + before) % WORD for after, before in zip(x, initial, strict=True)]


class Streams:
    """A seed's random numbers, made from words of so many bits."""

    def __init__(self, seed, bits=64):
        self.seed, self.bits = seed, bits

    def block(self, purpose, number, attempt=0):
        return chacha8(self.seed, purpose << 120 | attempt << 112 | number)

    def join(self, halves, i):
        """Word i, where `halves(w)` is 32-bit word w."""
        return halves(i) if self.bits == 32 else halves(2 * i) + halves(2 * i + 1) * WORD

    def word(self, purpose, i):
        return self.join(lambda w: self.block(purpose, w // 256 * 16 + w % 16)[w // 16 % 16], i)

    def to_uniform(self, word):
        """The middle of one of 2⁵² cells, or of 2³¹ and then rounded to float32."""
        if self.bits == 64:
            return ((word >> 12) + 0.5) / 2**52
        return min(float(np.float32(((word >> 1) + 0.5) / 2**31)), 1 - 2**-24)

    def to_normals(self, radius, angle):
        """Two of variance ½. The angle's lowest two bits carry one quadrant into the others."""
        length = (-1) ** (angle & 1) * math.sqrt(-math.log(self.to_uniform(radius)))
        if self.bits == 64:
            right_angles = ((angle >> 13) + 0.5) / 2**51 - 0.5
        else:
            right_angles = (((angle >> 2) + 0.5) / 2**30 + 0.5) % 1 - 0.5
        sin, cos = (length * f(right_angles * math.pi / 2) for f in (math.sin, math.cos))
        return (sin, cos) if angle & 2 else (cos, sin)

    def uniform(self, purpose, i):
        return self.to_uniform(self.word(purpose, i))

    def normal(self, purpose, i):
        """512 bits of radii, then 512 bits of angles, give as many normals."""
        lanes = 512 // self.bits
        second = i // lanes % 2
        radius = i - second * lanes
        return self.to_normals(*(self.word(purpose, radius + n) for n in (0, lanes)))[second]

    def proposals(self, i):
        yield self.normal(NORMAL, i), self.uniform(UNIFORM, i)
        for attempt in range(1, 65):
            block = self.block(RETRY, i, attempt)
            radius, angle, u = (self.join(block.__getitem__, n) for n in range(3))
            yield self.to_normals(radius, angle)[0], self.to_uniform(u)

    def gamma(self, shape, i):
        """Marsaglia and Tsang's method, with the test as they wrote it."""
        if shape < 1:
            return self.gamma(shape + 1, i) * self.uniform(BOOST, i) ** (1 / shape)
        d = shape - 1 / 3
        for z, u in self.proposals(i):
            x = z * math.sqrt(2)
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and math.log1p(-u) < x * x / 2 + d - d * v + d * math.log(v):
                return d * v
        return d


def lkj_factor(seed, number, dim, eta, dtype):
    streams, factor = Streams(seed, np.finfo(dtype).bits), np.eye(dim)
    for k in range(1, dim):
        first = number * dim * (dim - 1) // 2 + k * (k - 1) // 2
        row = [streams.normal(DIRECTION, first + j) for j in range(k)]
        row.append(math.sqrt(streams.gamma(eta + (dim - 1 - k) / 2, number * (dim - 1) + k - 1)))
        factor[k, : k + 1] = np.divide(row, math.hypot(*row))
    return factor


def half_cauchy(seed, number, purpose=HALF_CAUCHY):
    """The distance of a uniform from ½ is a tail probability, and its side says of which tail."""
    offset = Streams(seed).uniform(purpose, number) - 0.5
    tangent = math.tan(abs(offset) * math.pi / 2)
    return 1 / tangent if offset > 0 else tangent


def gumbel(seed, number):
    offset = Streams(seed).uniform(GUMBEL, number) - 0.5
    return -math.log(-math.log1p(-offset) if offset > 0 else -math.log(-offset))


def label(seed, number, weights):
    target = Fraction(Streams(seed).uniform(CATEGORICAL, number)) * sum(weights)
    return sum(total <= target for total in np.cumsum(weights).tolist())
