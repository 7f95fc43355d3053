"""The GPU sampler's times, beside those of our CPU path, PyTorch and NumPyro."""

from collections.abc import Callable
from functools import partial
from typing import Any

import elliptope as el
import numpy as np
from report import REHEARSING, Call, hardware_adapter, print_header, print_row, seconds

DIMS = (3, 16, 50, 256)
ETA = 1.5
#: The entries of all the matrices in one call of `sample`.
ENTRIES = 1 << (19 if REHEARSING else 26)
#: A quadratic form takes so many times more, which the peers must make in as many pieces.
PIECES = 8

#: From dim, the number of draws and the weights or None, a call that returns a NumPy array.
Peer = Callable[[int, int, Any], Call]


def pytorch() -> tuple[str, Peer]:
    import torch

    if REHEARSING:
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


def numpyro() -> tuple[str, Peer]:
    import jax
    from numpyro.distributions import LKJCholesky

    device = jax.devices("cpu" if REHEARSING else "gpu")[0]

    def prepare(dim: int, draws: int, weights: Any) -> Call:
        @jax.jit
        def sample(key: Any) -> Any:
            factors = LKJCholesky(dim, ETA).sample(key, (draws,))
            return factors if weights is None else ((weights @ factors) ** 2).sum(-1)

        key = jax.device_put(jax.random.key(0), device)
        return lambda: np.asarray(sample(key))

    return device.device_kind, prepare


def find_peers() -> dict[str, Peer]:
    peers = {}
    for name, load in {"PyTorch": pytorch, "NumPyro": numpyro}.items():
        try:
            where, peers[name] = load()
            print(f"{name} runs on {where}.")
        except (ImportError, RuntimeError) as error:
            print(f"{name} is left out: {str(error).splitlines()[0]}")
    return peers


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


def compare(work: str, dim: int, adapter: el.gpu.Adapter, peers: dict[str, Peer]) -> None:
    dist = el.LKJCholesky(dim, ETA, dtype="float32")
    draws, weights = ENTRIES // dim**2, None
    ours = partial(dist.sample, rng=0)
    if work != "sample":
        draws, weights = draws * PIECES, np.full(dim, 1 / dim, np.float32)
        ours = partial(dist.sample_quadratic_form, weights, rng=0)
    times = [seconds(partial(ours, draws, device=device)) for device in (adapter, "cpu")]
    times += [time_peer(peer, dim, draws, weights) for peer in peers.values()]
    milliseconds = [1e3 * time for time in times]
    print_row(work, dim, f"{draws:,}", *milliseconds, crossover(ours, adapter, draws))


def main() -> None:
    adapter = hardware_adapter()
    peers = find_peers()
    caption = f"Milliseconds, float32, η = {ETA}, with results in a new NumPy array."
    ours = ["our GPU path", f"our CPU path, {el.get_num_threads()} threads"]
    print_header(caption, "work", "dim", "draws", *ours, *peers, "draws to beat the CPU")
    for work in ("sample", "quadratic form"):
        for dim in DIMS:
            compare(work, dim, adapter, peers)


if __name__ == "__main__":
    main()
