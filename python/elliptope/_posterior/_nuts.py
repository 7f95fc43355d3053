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
    from .._core import Target
    from .._types import Array

WARM_UP = 400
_POLL_SECONDS = 0.05
#: nutpie's records of a draw, and the names that ArviZ has for them.
_RECORDS = {
    "diverging": "diverging",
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
    target: Target, draws: int, chains: int, acceptance: float, seed: int, progress: bool | None
) -> tuple[Array, dict[str, Array]]:
    """The points, and the sampler's records of them, with the axes chain and draw first."""
    with needs("sample", "elliptope[posterior]"), warnings.catch_warnings():
        # ArviZ, which nutpie imports, announces its next version once a day.
        warnings.filterwarnings("ignore", r"\s*ArviZ", FutureWarning)
        import nutpie
        import pyarrow
        from tqdm.auto import tqdm

    is_shown = bool(sys.stderr and sys.stderr.isatty()) if progress is None else progress
    with tqdm(total=chains * (WARM_UP + draws), unit="draw", disable=not is_shown) as bar:
        sampler = nutpie.sample(
            _native_model(target),
            draws=draws,
            tune=WARM_UP,
            chains=chains,
            cores=min(chains, get_num_threads()),
            seed=seed,
            target_accept=acceptance,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )
        of_points, of_records = _wait(sampler, target, bar).get_arrow_trace()

    def kept(table: Any, name: str) -> Any:
        return pyarrow.array(table.column(name))[-draws:]

    points = [kept(table, "point").flatten().to_numpy().reshape(draws, -1) for table in of_points]
    records = {
        name: np.stack([kept(table, own).to_numpy(zero_copy_only=False) for table in of_records])
        for own, name in _RECORDS.items()
    }
    return np.stack(points), records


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


def _wait(sampler: Any, target: Target, bar: Any) -> Any:
    """nutpie's own wait would turn Ctrl-C into a short trace."""
    try:
        while True:
            try:
                return sampler.wait(timeout=_POLL_SECONDS)
            except TimeoutError:
                continue
            finally:
                bar.update(target.recorded - bar.n)
    except BaseException:
        target.stop()
        sampler.cancel()
        raise
