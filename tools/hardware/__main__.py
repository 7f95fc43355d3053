"""Check and time the installed wheel on this machine's GPU and cores, within eight minutes.

    python tools/hardware [--rehearse] [PART ...]

Nothing is built. A part that needs a missing device or package is skipped, and says why.
"""

import argparse
import importlib.util
import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import elliptope as el
from report import SKIPPED

HERE = Path(__file__).parent
TESTS = HERE.parents[1] / "tests" / "python"
TEST_PACKAGES = ("pytest", "hypothesis", "scipy")


class Part(NamedTuple):
    #: Tests are run by pytest, and any other file as a script.
    files: list[Path]
    needs: tuple[str, ...]
    #: Its share of the time. It may also use what earlier parts have left.
    seconds: int


PARTS = {
    "pinned": Part([TESTS / "promises" / "test_pinned.py"], TEST_PACKAGES, 30),
    "threads": Part([HERE / "scaling.py"], (), 70),
    "gpu-tests": Part([TESTS / "gpu"], TEST_PACKAGES, 160),
    "tensors": Part([HERE / "tensors.py"], ("torch", "scipy"), 80),
    "gpu-copy": Part([HERE / "transfer.py"], (), 25),
    "gpu-times": Part([HERE / "sampler.py"], (), 100),
}


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def run(part: Part, rehearse: bool, seconds: float) -> str:
    """Each part has a process of its own, so that a crash or a hang ends only that part."""
    if missing := [name for name in part.needs if not importlib.util.find_spec(name)]:
        return f"skipped: it needs {', '.join(missing)}"
    if part.files[0].is_relative_to(TESTS):
        arguments = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *part.files]
    else:
        arguments = [*part.files, *(["--rehearse"] if rehearse else [])]
    # JAX would otherwise take most of the GPU's memory at once.
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        done = subprocess.run([sys.executable, "-u", *arguments], env=environment, timeout=seconds)
    except subprocess.TimeoutExpired:
        return "FAILED: it ran out of time"
    outcomes = {0: "ok", SKIPPED: "skipped: its device is missing"}
    return outcomes.get(done.returncode, f"FAILED with status {done.returncode}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; all by default")
    parser.add_argument(
        "--rehearse", action="store_true", help="time small sizes, with the CPU in a GPU's place"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()!r}")

    deadline = time.monotonic()
    adapters = el.gpu.adapters()
    print(f"elliptope {el.__version__} on {platform.platform()}")
    print(f"Processor: {processor()}, {el.get_num_threads()} threads, {el.instruction_set()}")
    print(f"Adapter: {adapters[0] if adapters else 'none'}")
    outcomes = {}
    for name in dict.fromkeys(options.parts or PARTS):
        print(f"\n## {name}\n", flush=True)
        start = time.monotonic()
        deadline += PARTS[name].seconds
        if name.startswith("gpu") and not adapters:
            outcomes[name] = "skipped: there is no GPU adapter"
        else:
            outcome = run(PARTS[name], options.rehearse, deadline - start)
            outcomes[name] = f"{outcome} ({time.monotonic() - start:.0f} s)"
    print("\n## Summary\n", *(f"- {name}: {text}" for name, text in outcomes.items()), sep="\n")
    sys.exit(any(text.startswith("FAILED") for text in outcomes.values()))


if __name__ == "__main__":
    main()
