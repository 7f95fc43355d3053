from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar, final

import numpy as np

from ._types import Array, ArrayLike, DTypeLike, SampleShape, Shape

__all__ = [
    "MAX_CATEGORIES",
    "MAX_DIM",
    "MAX_DRAWS",
    "Bijector",
    "Copula",
    "Family",
    "Posterior",
    "Progress",
    "__version__",
    "can_read",
    "check",
    "choose_dtype",
    "concentrations",
    "explain",
    "get_num_threads",
    "gpu_adapters",
    "gpu_sample",
    "gpu_time_stages",
    "iman_conover",
    "in_default_float_mode",
    "instruction_set",
    "integer",
    "make_family",
    "repair",
    "require_square",
    "scales_or_rates",
    "set_num_threads",
    "set_thread_limit",
    "split_covariance",
    "tabulate",
]

_Seed: TypeAlias = int | bytes | None
_Result = TypeVar("_Result")

MAX_CATEGORIES: int
MAX_DIM: int
MAX_DRAWS: int
__version__: str

@final
class Bijector:
    @property
    def size(self) -> int: ...
    def apply(self, name: str, array: ArrayLike) -> Array: ...
    def vjp(self, x: ArrayLike, cotangent: ArrayLike) -> Array: ...

@final
class Copula:
    def __new__(
        cls,
        tables: list[tuple[Array, bool]],
        which: list[int],
        name: str,
        targets: Array,
        df: float,
        tolerance: float,
    ) -> Copula: ...
    @property
    def batch_shape(self) -> Shape: ...
    @property
    def event_shape(self) -> Shape: ...
    def matrices(self) -> list[Array]: ...
    def sample(
        self, sample_shape: SampleShape, seed: _Seed, start: int, out: Array | None
    ) -> Array: ...

@final
class Family:
    def parameter(self, name: str) -> Array: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def batch_shape(self) -> Shape: ...
    @property
    def event_shape(self) -> Shape: ...
    def sample(
        self, sample_shape: SampleShape, seed: _Seed, start: int, out: Array | None
    ) -> Array: ...
    def sample_factors(
        self,
        weights: ArrayLike | None,
        sample_shape: SampleShape,
        seed: _Seed,
        start: int,
        out: Array | None,
    ) -> Array: ...
    def sample_data(
        self,
        rows: int,
        window: tuple[int, int],
        df: ArrayLike | None,
        sample_shape: SampleShape,
        seed: _Seed,
        start: int,
    ) -> tuple[Array, Array]: ...
    def score(self, name: str, value: ArrayLike, validate: bool) -> Array: ...
    def log_prob_grad(self, value: ArrayLike, validate: bool) -> dict[str, Array]: ...
    def statistic(self, name: str) -> Array: ...
    def kl(self, other: Family) -> Array: ...
    def bijector(self) -> Bijector: ...
    def unconstrained(self, x: ArrayLike, jacobian: bool) -> tuple[Array, Array]: ...

@final
class Posterior:
    def __new__(
        cls,
        prior: tuple[str, Family | None],
        data: Array,
        epsilons: list[float],
        loc: list[float] | None,
        groups: list[int] | None,
        df: float | None,
    ) -> Posterior: ...
    @staticmethod
    def from_summary(prior: tuple[str, Family | None], summary: tuple[Any, ...]) -> Posterior: ...
    def summary(self) -> tuple[Any, ...]: ...
    def latent_table(self) -> Array | None: ...
    def shape(self) -> tuple[int, int]: ...
    def require_density(self) -> None: ...
    def unconstrained(self, x: ArrayLike, jacobian: bool) -> tuple[Array, Array]: ...
    def central_factor(self) -> Array: ...
    def mode(self) -> Array: ...
    def sample(
        self, wanted: tuple[int, int, bool, bool], key: bytes, names: list[str], progress: Progress
    ) -> dict[str, Any]: ...

@final
class Progress:
    def __new__(cls) -> Progress: ...
    def counts(self) -> tuple[int, int]: ...

def can_read(object: object) -> bool: ...
def choose_dtype(dtype: DTypeLike | None, *parameters: ArrayLike) -> np.dtype[Any]: ...
def in_default_float_mode(function: Callable[[], _Result]) -> _Result: ...
def integer(name: str, value: Any, low: int, high: int) -> int: ...
def check(support: str, categories: int, value: ArrayLike) -> Array: ...
def concentrations(dim: int, bound: ArrayLike, mass: ArrayLike) -> Array: ...
def scales_or_rates(standard: Family, upper: ArrayLike, mass: ArrayLike) -> Array: ...
def explain(support: str, categories: int, value: ArrayLike) -> str | None: ...
def get_num_threads() -> int: ...
def gpu_adapters() -> list[tuple[str, str, bool]]: ...
def gpu_sample(
    family: Family,
    adapter: int | None,
    weights: Array | None,
    sample_shape: SampleShape,
    rng: _Seed,
    start: int,
    out: Array | None,
) -> Array: ...
def gpu_time_stages(
    family: Family, adapter: int, draws: int, out: Array | None
) -> tuple[float, float, float, float]: ...
def iman_conover(samples: Array, spearman: Array, seed: bytes) -> Array: ...
def instruction_set() -> str: ...
def make_family(
    name: str,
    parameters: Mapping[str, ArrayLike],
    dtype: DTypeLike | None,
    dim: int | None,
    inner: Family | None,
) -> Family | None: ...
def repair(
    stack: Array,
    fixed: Array | None,
    entrywise: list[Array | None],
    min_eigenvalue: float,
    decimals: int | None,
    is_covariance: bool,
) -> None: ...
def require_square(name: str, shape: Shape) -> None: ...
def set_num_threads(n: int) -> None: ...
def set_thread_limit(n: int | None) -> int | None: ...
def split_covariance(cov: ArrayLike) -> tuple[Array, Array]: ...
def tabulate(source: object, df: float, variable: int) -> tuple[Array, bool]: ...
