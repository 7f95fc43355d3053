"""What the parts share: timing a call, printing a table, and skipping."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import elliptope as el

Call = Callable[[], Any]

#: The exit status of a part that this machine cannot run.
SKIPPED = 77
REHEARSING = "--rehearse" in sys.argv


def skip(reason: str) -> NoReturn:
    print(f"Skipped: {reason}.")
    sys.exit(SKIPPED)


def hardware_adapter() -> el.gpu.Adapter:
    """The best adapter. Only a rehearsal makes do with software."""
    adapter = el.gpu.adapters()[0]
    if adapter.is_software and not REHEARSING:
        skip("the only adapter is software, whose times say nothing about a GPU")
    return adapter


def seconds(call: Call, budget: float = 0.3) -> float:
    """The best time of a call, which is repeated for `budget` seconds and at least twice."""
    best, repeats = math.inf, 0
    end = time.perf_counter() + (0 if REHEARSING else budget)
    while repeats < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
        repeats += 1
    return best


def print_header(caption: str, *titles: object) -> None:
    print(f"\n{caption}\n")
    print_row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def print_row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|")
