from typing import final

from ._types import Array, ArrayLike, DTypeLike, Rng, SampleShape, Shape

__all__ = [
    "MAX_CATEGORIES",
    "MAX_DIM",
    "MAX_DRAWS",
    "Bijector",
    "Family",
    "__version__",
    "check",
    "get_num_threads",
    "gpu_adapters",
    "gpu_sample",
    "instruction_set",
    "set_num_threads",
    "set_thread_limit",
    "split_covariance",
    "verify",
]

MAX_CATEGORIES: int
MAX_DIM: int
MAX_DRAWS: int
__version__: str

@final
class Bijector:
    @property
    def size(self) -> int: ...
    def forward(self, x: ArrayLike) -> Array: ...
    def inverse(self, value: ArrayLike) -> Array: ...
    def log_det_jacobian(self, x: ArrayLike) -> Array: ...
    def vjp(self, x: ArrayLike, cotangent: ArrayLike) -> Array: ...

@final
class Family:
    @staticmethod
    def half_cauchy(
        scale: ArrayLike, dtype: DTypeLike | None = None, *, shared: bool = False
    ) -> Family: ...
    @staticmethod
    def lkj(
        dim: int,
        full: bool,
        scale_prior: Family | None,
        concentration: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        shared: bool = False,
    ) -> Family: ...
    @staticmethod
    def categorical(
        labels: bool,
        given: str,
        weights: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        shared: bool = False,
    ) -> Family: ...
    @staticmethod
    def relaxed(
        one_hot: Family,
        log_space: bool,
        temperature: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        shared: bool = False,
    ) -> Family: ...
    @property
    def parameter(self) -> Array: ...
    @property
    def batch_shape(self) -> Shape: ...
    @property
    def event_shape(self) -> Shape: ...
    def sample(
        self, sample_shape: SampleShape, rng: Rng, start: int, out: Array | None
    ) -> Array: ...
    def sample_quadratic_form(
        self, weights: Array, sample_shape: SampleShape, rng: Rng, start: int, out: Array | None
    ) -> Array: ...
    def density(self, value: ArrayLike, validate: bool, log: bool) -> Array: ...
    def curve(self, name: str, value: ArrayLike) -> Array: ...
    def statistic(self, name: str) -> Array: ...
    def kl(self, other: Family) -> Array: ...
    def vjp(
        self, quantity: str, at: ArrayLike | Family | None, by: str, cotangent: ArrayLike
    ) -> Array: ...
    def bijector(self) -> Bijector: ...
    def unconstrained(self, x: ArrayLike, jacobian: bool) -> tuple[Array, Array]: ...

def check(support: str, categories: int, value: ArrayLike) -> Array: ...
def get_num_threads() -> int: ...
def gpu_adapters() -> list[tuple[str, str, bool]]: ...
def gpu_sample(
    family: Family,
    adapter: int | None,
    weights: Array | None,
    sample_shape: SampleShape,
    rng: Rng,
    start: int,
    out: Array | None,
    read_back: bool = True,
) -> Array: ...
def instruction_set() -> str: ...
def set_num_threads(n: int) -> None: ...
def set_thread_limit(n: int | None) -> int | None: ...
def split_covariance(cov: ArrayLike) -> tuple[Array, Array]: ...
def verify(support: str, categories: int, value: ArrayLike) -> None: ...
