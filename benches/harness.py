"""Run one cell: time each side, check its answer, and time the floor."""

import math
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import answers
import numpy as np
import timing
from cell import Array, Cell, Row
from libraries import LIBRARIES

_HOPELESS = 3  # A peer this many times slower than the best so far is not repeated.
_AT_FLOOR = 1.25


@dataclass
class Result:
    """Times are in seconds."""

    row: Row
    label: str
    facts: dict[str, Any] = field(default_factory=dict)  # What a chart may group by.
    ours: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    floor: float | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.ours if self.ours and self.peers else None

    @property
    def verdict(self) -> str:
        if self.problems or self.ours is None:
            return "FAILED"
        if self.row.seconds:
            return "met" if self.ours <= self.row.seconds else "MISSED"
        if self.ratio and self.ratio >= self.row.ratio:
            return "met"
        if self.floor and self.ours <= _AT_FLOOR * self.floor:
            return "at floor"
        return "MISSED" if self.ratio else "no peer"


def measure(cell: Cell, peers: Collection[str], budget: float, smoke: bool) -> Result:
    subject = cell.subject
    result = Result(cell.row, cell.label, {**vars(subject), "dtype": cell.dtype})
    if smoke:
        cell = replace(cell, subject=subject.shrunk())
    parameters, arguments = cell.inputs()
    inputs = parameters + arguments
    expected = answers.arrays(LIBRARIES[cell.reference](cell).prepare(parameters, arguments)())

    def time_side(side: str, hopeless: float) -> float | None:
        try:
            library = LIBRARIES[side](cell)
            call = library.prepare(parameters, arguments)
            answer, first = timing.first_call(call)
            if library.checked:
                found = answers.arrays(answer)
                answers.check(cell, side, found, expected, inputs, library.keeps_dtype)
                del found
            del answer
            return timing.best_time(call, first, budget, hopeless)
        except Exception as error:  # One broken side must not cost the rest of a long run.
            if side == cell.ours or not isinstance(error, NotImplementedError):
                result.problems.append(f"{side}: {type(error).__name__}: {error}")
            return None

    result.ours = time_side(cell.ours, math.inf)
    for peer in (peer for peer in cell.peers if peer in peers):
        best = min(result.peers.values(), default=math.inf)
        if seconds := time_side(peer, _HOPELESS * best):
            result.peers[peer] = seconds
    if cell.row.floor:
        readings = [inputs]
        if cell.diagonal_only:
            readings.append(parameters + [x.diagonal(0, -2, -1) for x in arguments])
        floors = [_floor(reading, expected) for reading in readings]
        result.floor = min(timing.best_time(floor, 0, budget / 4) for floor in floors)
    return result


def _floor(inputs: list[Array], outputs: list[Array]) -> timing.Call:
    """One NumPy pass that reads the inputs and fills fresh outputs."""
    unread = [x for x in inputs if x.size > 1]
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


def measure_import(row: Row, label: str, smoke: bool) -> Result:
    """What the import adds to NumPy's, in fresh interpreters."""
    script = (
        "import numpy, time; start = time.perf_counter(); import elliptope;"
        "print(time.perf_counter() - start)"
    )
    runs = range(1 if smoke else 7)
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in runs)
    return Result(row, label, ours=seconds)
