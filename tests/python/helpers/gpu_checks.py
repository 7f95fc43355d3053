"""Whether a GPU draws what the CPU draws."""

import elliptope as el
import numpy as np

#: Each has dim, concentration, the number of draws and the number of the first.
AGREEMENT = {
    "one draw": (3, 1.0, 1, 0),
    "many chunks": (2, 0.3, 1_200_000, 0),
    "a portfolio": (50, 2.0, 2000, 12345),
    "a batch": (6, [[0.05, 1.0, 3.0], [0.9, 40.0, 1e8]], 3000, 7),
    "a batch longer than a chunk": (30, np.geomspace(0.1, 100, 5001), 2, 1),
    "a strided batch": (4, np.broadcast_to([[0.5], [2.0]], (3, 2, 5)), 1000, 3),
    "dim 1000": (1000, 1.0, 5, 2**32 + 5),
    "the largest dim": (4096, 0.5, 1, 2**40),
    "the last draws": (9, 1.5, 5000, 2**48 - 5000),
    # A counter carries into its next word in the middle of a chunk.
    "retries past 2^32": (2, 1.0, 30_000, 2**32 - 10_001),
    "blocks past 2^32": (2, 0.5, 30_000, 2**36 - 10_001),
    "retries past 2^64": (3, np.broadcast_to(1.0, 2**16), 2, 2**47 - 1),
}


def assert_rows_agree(device, dim, eta, draws, start):
    """At least 99.9% of rows agree to 1e-4. Returns their share."""
    dist = el.LKJCholesky(dim, eta, dtype="float32")
    ours = dist.sample(draws, rng=7, start=start, device=device)
    cpu = dist.sample(draws, rng=7, start=start)
    assert (ours.shape, ours.dtype) == (cpu.shape, cpu.dtype)
    assert dist.support.check(ours).all()
    # The first row is not random.
    share = np.mean(np.abs(ours - cpu).max(axis=-1)[..., 1:] <= 1e-4)
    assert share >= 0.999, f"only {share:.4%} of rows agree"
    return share


def assert_forms_agree(device, dist, weights, draws, start=0):
    """At least 99.9% of quadratic forms agree to a relative 1e-3, and half of them to 1e-5."""
    ours = dist.sample_quadratic_form(weights, draws, rng=7, start=start, device=device)
    cpu = dist.sample_quadratic_form(weights, draws, rng=7, start=start)
    assert (ours.shape, ours.dtype) == (cpu.shape, cpu.dtype)
    assert ((ours >= 0) & np.isfinite(ours)).all()
    # Hedged weights cancel, and a GPU may flush the terms of a tiny form to zero.
    errors = np.abs(ours - cpu.astype(float)) / np.maximum(cpu, 1e-30)
    assert np.mean(errors <= 1e-3) >= 0.999
    assert np.median(errors) <= 1e-5
