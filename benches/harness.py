"""Run one case: check the answer of each side, then time the sides and the floor by turns."""

import math
import time
import timeit
from dataclasses import dataclass, field

import answers
import elliptope as el
import numpy as np
from case import Case, Input, Values
from jobs import Job
from sides import SIDES, THREADS

_HOPELESS = 3  # A peer this many times slower than another gets no more turns.
_LONG = 1.0  # A call of so many seconds dwarfs what being first costs, and is not repeated.
_SHORTEST_REPEAT = 1e-3  # Quicker calls are timed in loops this long.


@dataclass
class Result:
    """Times are in seconds."""

    row: str
    label: str
    dtype: str
    ours: float | None = None
    floor: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.get, default=None)

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.ours if self.ours and self.peers else None


def measure(result: Result, case: Case, peers: list[str], turns: int, seconds: float) -> None:
    """Fill in the result, giving each side so many turns of so many seconds."""
    inputs = _inputs(case, result.dtype)
    names = [case.ours, *peers]
    reference = "scipy" if case.peers == ("scipy",) else "numpy"  # Whose answer is the right one.
    sides = {name: SIDES[name](case, result.dtype) for name in [*names, reference]}
    calls = {name: side.prepare(inputs) for name, side in sides.items()}

    found, best = {}, {}
    for name, call in calls.items():
        _take_over(sides[name].threads)
        start = time.perf_counter()
        found[name] = call()
        best[name] = time.perf_counter() - start
        if case.single:
            found[name] = np.array([call() for _ in range(500)])
    # A peer's time counts even if its answer is wrong, so as to flatter no ratio.
    for name in names:
        if name != reference and (sides[name].exact or not case.random):
            wrong = answers.mistake(found[name], found[reference], result.dtype, case.random)
            result.problems += [f"{name} gave {wrong}"] if wrong else []
    outputs = answers.parts(found[case.ours])
    if any(x.dtype.kind == "f" and x.dtype != result.dtype for x in outputs):
        result.problems.append(f"{case.ours} gave another dtype")
    floor = _floor(inputs, [x[0] for x in outputs] if case.single else outputs)
    del found, outputs

    for turn in range(turns):
        for name in names:
            hopeless = turn and name in peers and best[name] > _HOPELESS * min(map(best.get, peers))
            if best[name] < _LONG and not hopeless:
                _take_over(sides[name].threads)
                best[name] = min(best[name], _best_time(calls[name], seconds))
        result.floor = min(result.floor or math.inf, _best_time(floor, seconds / 4))
    result.ours = best[case.ours]
    result.peers = {name: best[name] for name in peers}


def measure_job(result: Result, job: Job, peers: list[str], turns: int, seconds: float) -> None:
    """As `measure`, for a job. It has no floor."""
    found, best = {}, {}
    for name in ("elliptope", *peers):
        call = job.sides[name]()
        _take_over(THREADS)
        start = time.perf_counter()
        found[name] = call()
        best[name] = time.perf_counter() - start
        # A short first call may have paid for an import.
        if turns and best[name] < 3 * _LONG:
            best[name] = min(best[name], _best_time(call, turns * seconds))
        best[name] /= job.worth(found[name])
    wrongs = (job.mistake(found["elliptope"], found[name]) for name in peers)
    result.problems += [f"elliptope gave {wrong}" for wrong in wrongs if wrong]
    result.ours, result.peers = best.pop("elliptope"), best


def _inputs(case: Case, dtype: str) -> list:
    """The parameters and then the arguments, which are the same in every run."""
    rng, inputs = np.random.default_rng(0), []
    for x in (*case.parameters.values(), *case.arguments):
        if isinstance(x, Values):
            law = SIDES["elliptope"](case, dtype).build(*inputs)
            x = np.asarray(law.sample(x.shape, rng=0))
        elif isinstance(x, Input | float):
            x = np.asarray(x.make(rng) if isinstance(x, Input) else x, dtype)
        inputs.append(x)
    return inputs


def _take_over(threads: int) -> None:
    """Set our threads, and wait until those of the last library have stopped spinning."""
    if el.get_num_threads() != threads:
        el.set_num_threads(threads)
    nap = 0.004
    for _ in range(75):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 5:
            return


def _best_time(call, seconds: float) -> float:
    """The quickest of the repeats that fit in the time, with the freeing of their results."""
    timer, end = timeit.Timer(call), time.perf_counter() + seconds
    best = timer.timeit(1)
    while time.perf_counter() < end:
        loops = math.ceil(_SHORTEST_REPEAT / best)
        best = min(best, timer.timeit(loops) / loops)
    return best


def _floor(inputs: list, outputs: list[np.ndarray]):
    """One NumPy pass that reads the inputs and fills fresh outputs."""
    unread = [x for x in inputs if isinstance(x, np.ndarray) and x.size > 1]
    steps = []
    for output in outputs:
        alike = [x for x in unread if (x.shape, x.dtype) == (output.shape, output.dtype)][:2]
        unread = [x for x in unread if not any(x is read for read in alike)]
        if alike:
            steps.append((np.add if len(alike) == 2 else np.negative, alike))
        else:
            steps.append((np.full, (output.shape, 1, output.dtype)))
    # Of NumPy's reductions, the maximum is the one that runs at the speed of memory.
    steps += [(np.ndarray.max, [x]) for x in unread]
    return lambda: [function(*arguments) for function, arguments in steps]
