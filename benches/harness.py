"""Run one cell: time each side, check its answer, and time the floor."""

import math
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count, groupby
from typing import Any

import answers
import numpy as np
import timing
from cell import Array, Cell, Row
from libraries import LIBRARIES

_HOPELESS = 3  # A peer this many times slower than the best so far is not repeated.
_HOPELESS_IN_EITHER_DTYPE = 5
_COSTLY = 1.0  # Seconds.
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
    # A peer's wrong answer is no fault of ours. Its time still counts, so as to flatter no ratio.
    wrong_peers: list[str] = field(default_factory=list)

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


def measure_all(
    cells: Iterable[Cell], peers: Collection[str], budget: float, smoke: bool
) -> Iterator[Result]:
    """A peer that took long to lose badly in one dtype sits out the same cell in the other."""
    for _, twins in groupby(cells, lambda cell: replace(cell, dtype="")):
        left = set(peers)
        for cell in twins:
            result, spent = _measure(cell, left, budget, smoke)
            best = min(result.peers.values(), default=math.inf)
            left -= {
                peer
                for peer, seconds in result.peers.items()
                if seconds > _HOPELESS_IN_EITHER_DTYPE * best and spent[peer] > _COSTLY
            }
            yield result


def _measure(
    cell: Cell, peers: Collection[str], budget: float, smoke: bool
) -> tuple[Result, dict[str, float]]:
    """The result, and the seconds that each peer took of the run, compilation included."""
    subject = cell.subject
    result = Result(cell.row, cell.label, {**vars(subject), "dtype": cell.dtype})
    if smoke:
        cell = replace(cell, subject=subject.shrunk())
    parameters, arguments = cell.inputs()
    inputs = parameters + arguments
    reference = LIBRARIES[cell.reference](cell).prepare(parameters, arguments)
    expected = answers.arrays(reference())

    def check(side: str, call: timing.Call, answer: Any) -> None:
        again = ((call(), reference()) for _ in count()) if side == cell.ours else ()
        pairs = chain([(answer, expected)], again)
        try:
            answers.check(cell, side, inputs, pairs, LIBRARIES[side].keeps_dtype)
        except answers.WrongAnswerError as error:
            notes = result.problems if side == cell.ours else result.wrong_peers
            notes.append(f"{side} gave {error}")

    def time_side(side: str, hopeless: float) -> float | None:
        try:
            library = LIBRARIES[side](cell)
            call = library.prepare(parameters, arguments)
            answer, first = timing.first_call(call)
            check(side, call, answer)
            del answer
            return timing.best_time(call, first, budget, hopeless)
        except Exception as error:  # One broken side must not cost the rest of a long run.
            if side == cell.ours or not isinstance(error, NotImplementedError):
                result.problems.append(f"{side}: {type(error).__name__}: {error}")
            return None

    result.ours = time_side(cell.ours, math.inf)
    spent = {}
    for peer in (peer for peer in cell.peers if peer in peers):
        start = time.perf_counter()
        best = min(result.peers.values(), default=math.inf)
        if seconds := time_side(peer, _HOPELESS * best):
            result.peers[peer] = seconds
        spent[peer] = time.perf_counter() - start
    if cell.row.floor:
        readings = [inputs]
        if cell.diagonal_only:
            readings.append(parameters + [x.diagonal(0, -2, -1) for x in arguments])
        floors = [_floor(reading, expected) for reading in readings]
        timing.settle()
        result.floor = min(timing.best_time(floor, 0, budget / 4) for floor in floors)
    return result, spent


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
