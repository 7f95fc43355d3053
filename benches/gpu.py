"""Check the GPU sampler on the adapter at hand, then time it beside our CPU path and the peers.

    python benches/gpu.py [--adapter INDEX]

It needs the wheel and SciPy. PyTorch and NumPyro take part if they are installed and see a GPU.
"""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import elliptope as el
import numpy as np
from elliptope import _core
from timing import Call, best_time, first_call

sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
from gpu_checks import AGREEMENT, assert_forms_agree, assert_rows_agree
from lkj_checks import CASES, assert_lkj_law

DIMS = (3, 16, 50, 256, 1000)
ETA = 1.5
#: The entries of all the matrices in one call of `sample`, on hardware and on software.
ENTRIES = {False: 1 << 26, True: 1 << 21}
#: A quadratic form takes so many times more, which the peers must make in as many pieces.
PIECES = 8
#: How many times faster than the best peer, and than our CPU path, hardware should be.
TARGETS = {"sample": (2, None), "quadratic form": (5, 10)}

#: From dim, the number of draws and the weights or None, a call that returns a NumPy array.
Peer = Callable[[int, int, Any], Call]


def pytorch(on_cpu: bool) -> tuple[str, Peer]:
    import torch

    if on_cpu:
        device = name = "cpu"
    elif torch.cuda.is_available():
        device, name = "cuda", torch.cuda.get_device_name()
    elif torch.backends.mps.is_available():
        device = name = "mps"
    else:
        raise RuntimeError("it sees no GPU")

    def prepare(dim: int, draws: int, weights: Any) -> Call:
        eta = torch.tensor(ETA, device=device)
        sample = partial(torch.distributions.LKJCholesky(dim, eta, False).sample, (draws,))
        if weights is None:
            return lambda: sample().cpu().numpy()
        w = torch.tensor(weights, device=device)
        return lambda: (w @ sample()).square().sum(-1).cpu().numpy()

    return name, prepare


def numpyro(on_cpu: bool) -> tuple[str, Peer]:
    import jax
    from numpyro.distributions import LKJCholesky

    device = jax.devices("cpu" if on_cpu else "gpu")[0]

    def prepare(dim: int, draws: int, weights: Any) -> Call:
        @jax.jit
        def sample(key: Any) -> Any:
            factors = LKJCholesky(dim, ETA).sample(key, (draws,))
            return factors if weights is None else ((weights @ factors) ** 2).sum(-1)

        key = jax.device_put(jax.random.key(0), device)
        return lambda: np.asarray(sample(key))

    return device.device_kind, prepare


def find_peers(on_cpu: bool) -> dict[str, Peer]:
    peers = {}
    for name, load in {"PyTorch": pytorch, "NumPyro": numpyro}.items():
        try:
            where, peers[name] = load(on_cpu)
            print(f"{name} runs on {where}.")
        except (ImportError, RuntimeError) as error:
            print(f"{name} is left out: {str(error).splitlines()[0]}")
    return peers


def check(adapter: el.gpu.Adapter) -> None:
    def sample(dist: el.LKJCholesky, n: int, start: int) -> Any:
        return dist.sample(n, rng=11, start=start, device=adapter)

    cases = [case for case in CASES if case[2] == "float32"]
    for dim, eta, dtype in cases:
        assert_lkj_law(partial(sample, el.LKJCholesky(dim, eta, dtype=dtype)), dim, eta, dtype)
    print(f"Draws follow the LKJ law in all {len(cases)} cases.")
    worst = min(assert_rows_agree(adapter, *case) for case in AGREEMENT.values())
    print(f"In the worst of {len(AGREEMENT)} cases, {worst:.4%} of rows agree with the CPU's.")
    for dim in DIMS:
        dist = el.LKJCov(dim, ETA, el.HalfCauchy(1.0), dtype="float32")
        assert_forms_agree(adapter, dist, np.cos(np.arange(dim)), 10**7 // dim**2)
    print("Quadratic forms agree with the CPU's.")


def seconds(call: Call, budget: float = 0.3) -> float:
    return best_time(call, first_call(call)[1], budget)


def crossover(ours: Callable[..., Any], adapter: el.gpu.Adapter, most: int) -> str:
    """The fewest draws, halving from `most`, from which on the adapter beats the CPU."""
    found = "never"
    for draws in (most >> halvings for halvings in range(most.bit_length())):
        gpu, cpu = (seconds(partial(ours, draws, device=d), 0.03) for d in (adapter, "cpu"))
        if gpu >= cpu:
            break
        found = f"{draws:,}"
    return found


def time_peer(peer: Peer, dim: int, draws: int, weights: Any) -> float:
    """Only the shape and the mean square are checked, since PyTorch's law is a little off."""
    pieces = 1 if weights is None else PIECES
    call = peer(dim, draws // pieces, weights)
    answer = call()
    if weights is None:
        assert answer.shape == (draws, dim, dim)
        assert abs(np.nanmean(np.square(answer[:1000]).sum(-1)) - 1) < 1e-2
    else:
        assert answer.shape == (draws // pieces,)
        assert abs(np.nanmean(answer) / (weights @ weights) - 1) < 0.2
    return pieces * seconds(call)


def row(work: str, dim: int, adapter: el.gpu.Adapter, peers: dict[str, Peer]) -> list[str]:
    dist = el.LKJCholesky(dim, ETA, dtype="float32")
    draws, weights = ENTRIES[adapter.is_software] // dim**2, None
    ours = partial(dist.sample, rng=0)
    if work != "sample":
        draws, weights = draws * PIECES, np.full(dim, 1 / dim, np.float32)
        ours = partial(dist.sample_quadratic_form, weights, rng=0)
    arguments = dist._core, adapter.index, weights, draws, 0, 0, None
    kernel = seconds(partial(_core.gpu_sample, *arguments, read_back=False))
    whole, cpu = (seconds(partial(ours, draws, device=device)) for device in (adapter, "cpu"))
    theirs = [time_peer(peer, dim, draws, weights) for peer in peers.values()]

    def ratio(other: float, target: int | None) -> str:
        if math.isinf(other):
            return "-"
        missed = target and not adapter.is_software and other / whole < target
        return f"{other / whole:.2f}" + (f" < {target}" if missed else "")

    return [
        *(work, str(dim), f"{draws:,}"),
        *(f"{1e3 * t:.2f}" for t in (kernel, whole, cpu, *theirs)),
        *map(ratio, (min(theirs, default=math.inf), cpu), TARGETS[work]),
        crossover(ours, adapter, draws),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--adapter", type=int, default=0, help="its place in el.gpu.adapters()")
    parser.add_argument("--dims", type=int, nargs="+", default=DIMS)
    parser.add_argument("--peers-on-cpu", action="store_true", help="to try this script out")
    options = parser.parse_args()
    adapters = el.gpu.adapters()
    if options.adapter not in range(len(adapters)):
        sys.exit(f"There is no adapter {options.adapter}. The adapters are {adapters}.")
    adapter = adapters[options.adapter]
    kind = "SOFTWARE" if adapter.is_software else "GPU"
    print(f"{kind} adapter: {adapter.name}, {adapter.backend}.")
    if adapter.is_software:
        print("It runs on the CPU: the times below say nothing about any GPU.")
    check(adapter)
    peers = find_peers(options.peers_on_cpu)

    print(
        f"\nMilliseconds, float32, η = {ETA}, with our CPU path on {el.get_num_threads()} threads."
        "\nThe kernel time includes submitting the work, and no copy to the host."
        "\nA ratio is the other's time over our end-to-end time, and '<' marks a missed target.\n"
    )
    header = ["work", "dim", "draws", f"{kind} kernel", f"{kind} end to end", "our CPU", *peers]
    header += ["peer ratio", "CPU ratio", "draws to beat CPU"]
    widths = [len("quadratic form"), 4, 10, *(max(len(title), 9) for title in header[3:])]

    def show(cells: list[str]) -> None:
        print("|", " | ".join(map(str.rjust, cells, widths)), "|", flush=True)

    show(header)
    show(["-" * width for width in widths])
    for work in TARGETS:
        for dim in options.dims:
            show(row(work, dim, adapter, peers))


if __name__ == "__main__":
    main()
