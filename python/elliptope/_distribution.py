"""What every distribution can do."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from . import _core, _inputs
from ._core import MAX_DRAWS
from ._extras import needs

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._core import Family
    from ._types import Array, ArrayLike, Rng, SampleShape, Shape
    from .constraints import Constraint

_PICKLE_FORMAT = 1
_CHUNK_BYTES = 16 << 20


class Distribution:
    """The base class: an immutable batch of distributions.

    Shapes follow ``torch.distributions``. A draw has shape ``batch_shape + event_shape``, and
    values broadcast with the batch. Results have the distribution's ``dtype``, except that a
    float64 array of values gives float64. Distributions pickle, and threads may share one.
    """

    has_rsample: ClassVar[bool] = False
    """Whether draws are differentiable functions of the parameters."""

    # A constructor sets these and little else, since it can cost more than a small call does.
    _core: Family
    _validate: bool
    _support: Constraint
    #: The constructor's arguments that are also attributes, in its order.
    _names: tuple[str, ...]

    def __init__(self) -> None:
        """Only its subclasses can be made."""
        raise TypeError("Distribution is a base class: make one of its subclasses")

    @property
    def batch_shape(self) -> Shape:
        """The shape that the parameters broadcast to."""
        return self._core.batch_shape

    @property
    def event_shape(self) -> Shape:
        """The shape of one value."""
        return self._core.event_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64."""
        return self._core.parameter.dtype

    @property
    def support(self) -> Constraint:
        """The set that draws lie in."""
        return self._support

    def sample(
        self,
        sample_shape: SampleShape = (),
        *,
        rng: Rng = None,
        start: int = 0,
        out: Array | None = None,
    ) -> Array:
        """Draw an array of shape ``sample_shape + batch_shape + event_shape``.

        Draws are numbered in C order over ``sample_shape``, and draw i depends only on the seed
        and i, whatever the number of threads.

        Args:
            sample_shape: An int or a tuple.
            rng: ``None`` for fresh entropy, a non-negative int, a ``SeedSequence``, or a
                ``BitGenerator`` or ``Generator``, which supplies one key and so advances.
            start: The number of the first draw. Above 0, it needs an int or a ``SeedSequence``.
            out: A C-contiguous array of the result's shape and dtype, to fill and return.
        """
        return self._core.sample(sample_shape, rng, start, out)

    def rsample(
        self,
        sample_shape: SampleShape = (),
        *,
        rng: Rng = None,
        start: int = 0,
        out: Array | None = None,
    ) -> Array:
        """The draws of `sample`, where `has_rsample`. ``elliptope.torch`` adds gradients."""
        if not self.has_rsample:
            raise NotImplementedError(f"{type(self).__name__} has no rsample: use sample")
        return self.sample(sample_shape, rng=rng, start=start, out=out)

    def iter_samples(
        self,
        n: int,
        *,
        chunk_size: int | None = None,
        rng: Rng = None,
        start: int = 0,
        progress: bool = False,
    ) -> Iterator[Array]:
        """Yield the draws of ``sample(n, rng=rng, start=start)`` as fresh arrays, in order.

        The seed is taken now, not at the first chunk.

        Args:
            chunk_size: Draws in a chunk. By default, about 16 MiB of them.
            progress: Show a tqdm bar.
        """
        return self._iter_samples(n, chunk_size, rng, start, progress)

    def _iter_samples(
        self, n: int, chunk_size: int | None, rng: Rng, start: int, progress: bool, **options: Any
    ) -> Iterator[Array]:
        start = _inputs.integer("start", start, 0, MAX_DRAWS)
        n = _inputs.integer("n", n, 0, MAX_DRAWS - start)
        # An empty call refuses bad options now, and shows what a draw is like.
        empty = self.sample(0, rng=0, **options)
        if chunk_size is None:
            chunk_size = max(_CHUNK_BYTES // max(math.prod(empty.shape[1:]) * empty.itemsize, 1), 1)
        step = _inputs.integer("chunk_size", chunk_size, 1, MAX_DRAWS)
        if progress:
            with needs("progress=True", "tqdm"):
                from tqdm.auto import tqdm
        key = _inputs.key(rng, start)

        def chunks() -> Iterator[Array]:
            for done in range(0, n, step):
                yield self.sample(min(step, n - done), rng=key, start=start + done, **options)

        def counted_chunks() -> Iterator[Array]:
            with tqdm(total=n, unit="draw", unit_scale=True) as bar:
                for chunk in chunks():
                    bar.update(len(chunk))
                    yield chunk

        return counted_chunks() if progress else chunks()

    def log_prob(self, value: ArrayLike) -> Array:
        """The log-density, or log-probability, of each value."""
        return self._core.density(value, self._validate, True)

    def prob(self, value: ArrayLike) -> Array:
        """The density, or probability, of each value."""
        return self._core.density(value, self._validate, False)

    def log_prob_grad(self, value: ArrayLike) -> dict[str, Array]:
        """The gradients of ``log_prob(value).sum()``, by ``"value"`` and by each parameter given.

        Each has the shape of its argument. By a Cholesky factor it is over the entries as written,
        and 0 where the density does not read one. By a full matrix X it is the symmetric G with
        d logp = Σ Gᵢⱼ dXᵢⱼ. Labels have no gradient.
        """
        support, gradients = self.support, {}
        if self._validate:
            _core.verify(support.name, support.categories, value)
        for name in self._names if support.name == "labels" else ("value", *self._names):
            if name != "dim":
                gradients[name] = self._core.vjp("log_prob", value, name, 1.0)
        return gradients

    def entropy(self) -> Array:
        """The entropy, in nats."""
        return self._core.statistic("entropy")

    @property
    def mean(self) -> Array:
        """The mean, or NaN where there is none."""
        return self._core.statistic("mean")

    @property
    def mode(self) -> Array:
        """The likeliest value, or NaN where there is none."""
        return self._core.statistic("mode")

    @property
    def variance(self) -> Array:
        """The variance of each number in a value."""
        return self._core.statistic("variance")

    @property
    def stddev(self) -> Array:
        """The standard deviation of each number in a value."""
        return self._core.statistic("stddev")

    def _argument(self, name: str) -> Any:
        """What the constructor was given, once converted, whatever a subclass makes of it."""
        return getattr(_own_class(self), name).fget(self)

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            if not isinstance(value, np.ndarray):
                return repr(value)
            if not 0 < value.size <= 12:
                return f"<array of shape {value.shape}>"
            if not value.ndim:
                return str(value)
            return f"[{', '.join(show(np.asarray(item)) for item in value)}]"

        parts = [f"{name}={show(self._argument(name))}" for name in self._names]
        if not self._validate:
            parts.append("validate_args=False")
        if self.dtype != np.float64:
            parts.append(f"dtype='{self.dtype}'")
        return f"{type(self).__name__}({', '.join(parts)})"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _PICKLE_FORMAT, {
            **{name: _packed(self._argument(name)) for name in self._names},
            "validate_args": self._validate,
            "dtype": self.dtype.name,
        }

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, arguments = state
        if version != _PICKLE_FORMAT:
            raise ValueError(f"this pickle has format {version}, which needs a newer elliptope")
        _own_class(self).__init__(self, **{name: _unpacked(v) for name, v in arguments.items()})


def validates(validate_args: bool) -> bool:
    """The truth of a ``validate_args`` that is not ``None``."""
    if not isinstance(validate_args, int | np.bool_):
        raise TypeError(f"validate_args is {validate_args!r}, but must be None, True or False")
    return bool(validate_args)


def _packed(argument: Any) -> Any:
    """A broadcast array as its distinct part and its shape, since NumPy would pickle it in full."""
    if isinstance(argument, np.ndarray):
        distinct = _inputs.distinct(argument, 0)
        if distinct.size < argument.size:
            return distinct, argument.shape
    return argument


def _unpacked(argument: Any) -> Any:
    return np.broadcast_to(*argument) if isinstance(argument, tuple) else argument


def _own_class(dist: object) -> Any:
    """The class in this package that a distribution is, or is derived from."""
    return next((c for c in type(dist).__mro__ if c.__module__ == "elliptope"), None)


def kl_divergence(p: Distribution, q: Distribution) -> Array:
    """KL(p ‖ q), in nats, for two distributions of one class whose batches broadcast.

    >>> float(kl_divergence(el.HalfCauchy(2.0), el.HalfCauchy(2.0)))
    0.0
    """
    for name, dist in (("p", p), ("q", q)):
        if not isinstance(dist, Distribution):
            raise TypeError(f"{name} is of type {type(dist).__name__}, but must be a Distribution")
    if type(p) is not type(q) and _own_class(p) is not _own_class(q):
        raise NotImplementedError(
            f"KL has no closed form here between {type(p).__name__} and {type(q).__name__}: "
            "p and q must be of one class"
        )
    return p._core.kl(q._core)
