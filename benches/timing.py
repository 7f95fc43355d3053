"""How long a warm call takes."""

import math
import time
import timeit
from collections.abc import Callable
from typing import Any

Call = Callable[[], Any]

BUDGET = 0.05  # Seconds of repeats that one side of one cell gets by default.
# A virtual machine that gives idle memory back to its host can be slow to hand a second thread
# fresh pages, for dozens of calls.
_FEWEST_REPEATS = 40
_MOST_SECONDS = 0.5  # After this long, three repeats are enough.
_SHORTEST_REPEAT = 1e-3  # Quicker calls are timed in loops this long.
_WARM_FROM_THE_START = 0.1  # A call this long dwarfs whatever a first call costs.


def settle() -> None:
    """Wait until the last library's worker threads have stopped spinning."""
    nap = 0.005
    for _ in range(60):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 5:
            return


def first_call(call: Call) -> tuple[Any, float]:
    """The answer, and the seconds it took."""
    settle()
    start = time.perf_counter()
    answer = call()
    return answer, time.perf_counter() - start


def best_time(call: Call, first: float, budget: float, hopeless: float = math.inf) -> float:
    """Seconds for a call, freeing its result included: the best of the repeats in `budget`.

    `first` is what the first call took. A side that is slower than `hopeless` when warm is not
    repeated, and with no budget there is one repeat.
    """
    if first > max(hopeless, _WARM_FROM_THE_START):
        return first
    timer = timeit.Timer(call)
    best = timer.timeit(1)
    if not budget or best > max(hopeless, _SHORTEST_REPEAT):
        return best
    start, repeats = time.perf_counter(), 1

    def unfinished() -> bool:
        spent = time.perf_counter() - start
        return spent < budget or (repeats < _FEWEST_REPEATS and spent < _MOST_SECONDS)

    while repeats < 3 or (best <= hopeless and unfinished()):
        loops = math.ceil(_SHORTEST_REPEAT / best)
        best = min(best, timer.timeit(loops) / loops)
        repeats += 1
    return best
