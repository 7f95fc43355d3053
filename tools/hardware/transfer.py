"""What binds `sample` on a GPU: the shader, the bus, the host's copy, or its page faults."""

from functools import partial
from statistics import median
from typing import Any, NamedTuple

import elliptope as el
import numpy as np
from elliptope import _core
from report import REHEARSING, hardware_adapter, print_header, print_row, seconds

DIM = 50
DRAWS = (1 << (19 if REHEARSING else 26)) // DIM**2
DIST = el.LKJCholesky(DIM, 1.5, dtype="float32")
REPEATS = 7

CAPTION = """\
Milliseconds of `sample` for {megabytes:.0f} MB at dim {dim}. The stages are timed one at a time.
In a whole call, the device's two (shader, bus) overlap with the host's two (commands, copy)."""


class Stages(NamedTuple):
    """In seconds."""

    commands: float
    shader: float
    bus: float
    copy: float


def time_stages(adapter: el.gpu.Adapter, out: Any) -> Stages:
    """With an `out` of None, each repeat fills a new array."""
    repeats = [_core.gpu_time_stages(DIST._core, adapter.index, DRAWS, out) for _ in range(REPEATS)]
    return Stages(*map(median, zip(*repeats, strict=True)))


def print_verdict(new: Stages, used: Stages) -> None:
    device = {"the shader": new.shader, "the bus": new.bus}
    host = {"commands": new.commands, "the copy": used.copy, "page faults": new.copy - used.copy}
    on_device, on_host = sum(device.values()), sum(host.values())
    side, parts = ("device", device) if on_device > on_host else ("host", host)
    print(
        f"\nInto a new array on all threads, the device needs {1e3 * on_device:.2f} ms and the host"
        f" {1e3 * on_host:.2f} ms.\nSo the {side} binds, and its largest part is"
        f" {max(parts, key=parts.__getitem__)}."
    )


def main() -> None:
    adapter, most = hardware_adapter(), el.get_num_threads()
    sample = partial(DIST.sample, DRAWS, rng=0, device=adapter)
    out = sample()
    print_header(
        CAPTION.format(megabytes=out.nbytes / 1e6, dim=DIM),
        *("threads", "commands", "shader", "bus", "copy, used array", "copy, new array"),
        *("whole call, used array", "whole call, new array"),
    )
    for threads in sorted({min(threads, most) for threads in (1, 2, 4, 8, most)}):
        el.set_num_threads(threads)
        used, new = time_stages(adapter, out), time_stages(adapter, None)
        times = *used, new.copy, seconds(partial(sample, out=out)), seconds(sample)
        print_row(threads, *(1e3 * time for time in times))
    print_verdict(new, used)

    plain = seconds(partial(np.copyto, out, out.copy()))
    print(
        f"\nNumPy copies as much between two used arrays in {1e3 * plain:.2f} ms on one thread."
        "\nIf our copy on one thread takes far longer, the driver's mapped memory is slow to read."
    )


if __name__ == "__main__":
    main()
