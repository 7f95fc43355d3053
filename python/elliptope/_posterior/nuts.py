"""Running nutpie's NUTS on the core's gradient, with no Python in between."""

from __future__ import annotations

import dataclasses
import math
import sys
import warnings
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import get_num_threads
from .._extras import needs

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._core import Target
    from .._types import Array

WARM_UP = 400
_POLL_SECONDS = 0.05
#: nutpie's records of a draw, and the names that ArviZ has for them.
_RECORDS = {
    "energy": "energy",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
}


def acceptance_rate(size: int, dim: int, freedom: int) -> float:
    """What the warm-up sets the step size for, in ``size`` coordinates.

    With few rows, a conditional variance can be free over several powers of ten and then meet a
    steep wall, which takes steps of about a quarter. In many dimensions they are that short anyway.
    """
    has_walls = freedom < 2 * dim + 20
    return max(0.8, 1 - 0.004 * math.sqrt(size)) if has_walls else 0.8


def run(
    target: Target,
    draws: int,
    stride: int,
    chains: int,
    acceptance: float,
    seed: int,
    progress: bool | None,
) -> tuple[Array, dict[str, Array]]:
    """The points, and the sampler's records of them, with the axes chain and draw first.

    One in ``stride`` is kept. It counts as diverging if any that it stands for did.
    """
    with needs("sample", "elliptope[posterior]"), warnings.catch_warnings():
        # ArviZ, which nutpie imports, announces its next version once a day.
        warnings.filterwarnings("ignore", r"\s*ArviZ", FutureWarning)
        import nutpie
        import pyarrow
        from tqdm.auto import tqdm

    is_shown = bool(sys.stderr and sys.stderr.isatty()) if progress is None else progress
    length, before = draws * stride, target.recorded
    with tqdm(total=chains * (WARM_UP + length), unit="draw", disable=not is_shown) as bar:
        sampler = nutpie.sample(
            _native_model(target),
            draws=length,
            tune=WARM_UP,
            chains=chains,
            cores=min(chains, get_num_threads()),
            seed=seed,
            target_accept=acceptance,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )
        trace = _wait(sampler, target, lambda: bar.update(target.recorded - before - bar.n))
    of_points, of_records = trace.get_arrow_trace()

    def column(table: Any, name: str) -> Array:
        """Shape (draws, stride, the numbers in one row)."""
        rows = pyarrow.array(table.column(name))[-length:]
        numbers = rows.flatten() if name == "point" else rows
        return np.reshape(numbers.to_numpy(zero_copy_only=False), (draws, stride, -1))

    records = {
        name: np.stack([column(table, own)[:, -1, 0] for table in of_records])
        for own, name in _RECORDS.items()
    }
    records["diverging"] = np.stack([column(it, "diverging").any(axis=(1, 2)) for it in of_records])
    return np.stack([column(table, "point")[:, -1] for table in of_points]), records


def _native_model(target: Target) -> Any:
    """What nutpie makes of a PyMC model, which is its one way to take the address of a function.

    Its other way calls Python for each gradient, and then the chains only take turns.
    """
    from nutpie.compile_pymc import CompiledPyMCModel

    log_density, record, user_data = target.addresses()
    size = target.size
    fields = {
        "compiled_logp_func": SimpleNamespace(address=log_density),
        "compiled_expand_func": SimpleNamespace(address=record),
        # nutpie holds this model while a chain runs, and so the target too.
        "user_data": SimpleNamespace(ctypes=SimpleNamespace(data=user_data), owner=target),
        "initial_point_func": lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
        "shape_info": (["point"], [slice(size)], [(size,)]),
        "n_expanded": size,
        "_n_dim": size,
    }
    # The rest serve PyMC's own variables, and differ between versions.
    unused = dict.fromkeys(field.name for field in dataclasses.fields(CompiledPyMCModel))
    return CompiledPyMCModel(**unused | fields)


def _wait(sampler: Any, target: Target, report: Callable[[], object]) -> Any:
    """nutpie's own wait would turn Ctrl-C into a short trace."""
    try:
        while True:
            try:
                return sampler.wait(timeout=_POLL_SECONDS)
            except TimeoutError:
                continue
            finally:
                report()
    except BaseException:
        target.stop()
        sampler.cancel()
        raise
