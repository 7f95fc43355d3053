"""What every distribution can do."""

from __future__ import annotations

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import numpy as np

from .._core import MAX_DRAWS, can_read, make_family
from .._data import alignment, inputs
from .._data.alignment import UNLABELLED, Aligned, Labelling
from .._data.containers import Container
from .._data.inputs import seed
from .._extras import needs

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterator, Mapping

    from .._core import Family
    from .._data.axes import Axis
    from .._types import Array, ArrayLike, DTypeLike, Rng, SampleShape, Shape
    from ..constraints import Constraint

# Format 2 adds labels and a subclass's attributes, and 3 how moved parameters were held, or where
# Markov chains start. A pickle has the lowest format that can hold it.
_PICKLE_FORMATS = (1, 2, 3)
CHUNK_BYTES = 16 << 20
_Chunk = TypeVar("_Chunk")


def parameter(name: str, doc: str) -> Array:
    """The property that shows a parameter of the core's, as a read-only array."""

    def get(self: Distribution) -> Array:
        return self._core.parameter(name)

    return cast("Array", property(get, doc=doc))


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
    _validate: bool = True
    _support: Constraint
    #: The constructor's arguments that are also attributes, in its order.
    _names: tuple[str, ...]
    #: The name of its family in the core.
    _family: ClassVar[str]
    #: How many of each parameter's last axes run over the variables. The first to have labels sets
    #: their order.
    _ranks: ClassVar[Mapping[str, int]]
    _labelling: Labelling = UNLABELLED
    #: How each parameter that was given in another order was held.
    _moved: Mapping[str, Container] = {}
    #: How many of a value's last axes run over the variables or categories.
    _value_rank: ClassVar[int]

    def __init__(self) -> None:
        """Only its subclasses can be made."""
        raise TypeError("Distribution is a base class: make one of its subclasses")

    def _build(
        self,
        parameters: dict[str, Any],
        validate_args: bool | None,
        dtype: DTypeLike | None,
        dim: int | None = None,
        inner: Family | None = None,
    ) -> None:
        """What every constructor does. The parameters are in the order that the core declares."""
        if validate_args is not None:
            if not isinstance(validate_args, bool | np.bool_):
                raise TypeError(
                    f"validate_args is {validate_args!r}, but must be None, True or False"
                    f"{self._stray_argument()}"
                )
            self._validate = bool(validate_args)
        try:
            while (core := make_family(self._family, parameters, dtype, dim, inner)) is None:
                self._read(parameters)  # Which leaves nothing that the core cannot read.
        except ValueError as error:
            self._labelling.variables.labelled(error)
            raise
        self._core = core
        if self._labelling is not UNLABELLED:
            self._keep_labels(self._labelling)

    def _read(self, parameters: dict[str, Any], known: Labelling = UNLABELLED) -> None:
        """Replaces the parameters by aligned arrays, for a constructor that has to look at them."""
        may_have_labels = known is not UNLABELLED
        for name, value in parameters.items():
            if type(value) is list and alignment.first_array(value) is None:
                parameters[name] = inputs.real(name, value)
            elif not can_read(value):
                may_have_labels = True
        if may_have_labels:
            arrays, self._labelling, self._moved = alignment.align_all(
                parameters, self._ranks, known
            )
            # A Python number stays one, since it has no say in the dtype.
            parameters |= {name: arrays[name] for name in arrays if not can_read(parameters[name])}

    def _stray_argument(self) -> str:
        """What to tell someone who passes one parameter too many."""
        return ""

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
        return self._core.dtype

    @property
    def support(self) -> Constraint:
        """The set that draws lie in."""
        if self._labelling is UNLABELLED:
            return self._support
        return self._support._over(self._labelling.variables)

    @property
    def labels(self) -> tuple[Hashable, ...] | None:
        """The names of the variables or categories, if a labelled parameter gave any.

        Draws and other results are in this order.
        """
        return self._labelling.variables.names()

    def _keep_labels(self, labelling: Labelling) -> None:
        """Takes its own copy of the labels of the parameters."""
        self._labelling = labelling.kept(self.batch_shape + self.event_shape[-1:])

    def _batch_axes(self, labelling: Labelling) -> tuple[Axis, ...]:
        """Those of the axes of a value, or of the distribution itself, that are batch axes."""
        return labelling.batch

    def _aligned(self, value: ArrayLike) -> Aligned:
        """A value, with its variables in the order of `labels`."""
        aligned = alignment.align("value", value, self._value_rank, self._labelling)
        if aligned.restore:
            self._support._refuse_reordered_factor(aligned.array)
        return aligned

    def _reordered(self, order: Array) -> Distribution:
        """The distribution of its variables in this order, without labels. Only KL needs it."""
        arguments = {name: self._reordered_argument(name, order) for name in self._names}
        dist: Distribution = own_class(self)(**arguments)
        return dist

    def _reordered_argument(self, name: str, order: Array) -> Any:
        argument, rank = self._argument(name), self._ranks.get(name, 0)
        if isinstance(argument, Distribution):
            return argument._reordered(order)
        if not rank or argument.shape[-1:] in ((), (1,)):  # It serves all the variables.
            return argument
        return alignment.reordered(argument, dict.fromkeys(range(-rank, 0), order))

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
                ``BitGenerator``, ``Generator`` or ``RandomState``, which supplies one key and so
                advances.
            start: The number of the first draw. Above 0, it needs an int or a ``SeedSequence``.
            out: A C-contiguous array of the result's shape and dtype, to fill and return.
        """
        key = None if rng is None and not start else seed(rng, start)
        return self._core.sample(sample_shape, key, start, out)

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
        def draw(count: int, _: int, key: inputs.Key, first: int) -> Array:
            return self.sample(count, rng=key, start=first, **options)

        # An empty call refuses bad options now, and shows what a draw is like.
        size = bytes_of_one(self.sample(0, rng=0, **options))
        return in_chunks(draw, size, n, chunk_size, rng, start, progress)

    def log_prob(self, value: ArrayLike) -> Array:
        """The log-density, or log-probability, of each value."""
        # Asking first would add a tenth to the time of one value.
        try:
            return self._core.score("log_prob", value, self._validate)
        except TypeError:
            if can_read(value):
                raise
        return self._aligned_score("log_prob", value)

    def prob(self, value: ArrayLike) -> Array:
        """The density, or probability, of each value."""
        if can_read(value):
            return self._core.score("prob", value, self._validate)
        return self._aligned_score("prob", value)

    def _aligned_score(self, name: str, value: ArrayLike) -> Array:
        return self._core.score(name, self._aligned(value).array, self._validate)

    def log_prob_grad(self, value: ArrayLike) -> dict[str, Array]:
        """The gradients of ``log_prob(value).sum()``, by ``"value"`` and by each parameter given.

        Each has the shape of its argument. That by the value is in the value's own order. Those by
        the parameters are in the order of `labels`, and one whose parameter was given in another
        order is labelled as that was. By a Cholesky factor it is over the entries as written, and 0
        where the density does not read one. By a full matrix X it is the symmetric G with
        d logp = Σ Gᵢⱼ dXᵢⱼ. A `Categorical`'s values have no gradient.
        """
        if can_read(value):
            return self._gradients(value)
        value, _, restore = self._aligned(value)
        gradients = self._gradients(value)
        if restore:
            gradients["value"] = restore(gradients["value"])
        return gradients

    def _gradients(self, value: ArrayLike) -> dict[str, Array]:
        gradients = self._core.log_prob_grad(value, self._validate)
        if self._moved:
            for name in self._moved.keys() & gradients:
                gradients[name] = self._moved[name].holding(gradients[name])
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
        return getattr(own_class(self), name).fget(self)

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

    def _pickled_arguments(self) -> dict[str, Any]:
        """What `_rebuild` takes."""
        arguments = {name: self._argument(name) for name in self._names}
        return arguments | {"validate_args": self._validate, "dtype": self.dtype.name}

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        arguments = {name: _packed(value) for name, value in self._pickled_arguments().items()}
        extras: dict[str, Any] = {}
        if self._labelling is not UNLABELLED:
            extras["axes"] = self._labelling.as_builtins()
        if self._moved:
            extras["moved"] = {name: held.as_builtins() for name, held in self._moved.items()}
        if attributes := self._added_attributes():
            extras["attributes"] = attributes
        return 3 if self._moved else 2 if extras else 1, arguments | extras

    def _added_attributes(self) -> dict[str, Any]:
        """What a subclass has stored on the instance, unless it does its own pickling."""
        own = own_class(self)
        if type(self) is own or type(self).__getstate__ is not own.__getstate__:
            return {}
        declared = {name for base in own.__mro__ for name in getattr(base, "__annotations__", ())}
        return {name: value for name, value in vars(self).items() if name not in declared}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, arguments = state
        if version not in _PICKLE_FORMATS:
            raise ValueError(f"this pickle has format {version}, which needs a newer elliptope")
        arguments = dict(arguments)
        axes, attributes = arguments.pop("axes", None), arguments.pop("attributes", {})
        moved = arguments.pop("moved", {})
        self._rebuild(**{name: _unpacked(value) for name, value in arguments.items()})
        if axes:
            self._labelling = Labelling.from_builtins(axes)
        if moved:
            self._moved = {name: Container(*fields) for name, fields in moved.items()}
        for name, value in attributes.items():
            setattr(self, name, value)

    def _rebuild(self, **arguments: Any) -> None:
        """Runs the constructor on a pickle's arguments."""
        own_class(self).__init__(self, **arguments)


def bytes_of_one(draws: Array) -> int:
    return math.prod(draws.shape[1:]) * draws.itemsize


def in_chunks(
    draw: Callable[[int, int, inputs.Key, int], _Chunk],
    size: int,
    n: int,
    chunk_size: int | None,
    rng: Rng,
    start: int,
    progress: bool,
    parts: int = 1,
) -> Iterator[_Chunk]:
    """Yields ``draw(count, part, key, first)``, for draws in ``parts`` of ``size`` bytes each."""
    start = inputs.integer("start", start, 0, MAX_DRAWS)
    n = inputs.integer("n", n, 0, MAX_DRAWS - start)
    if chunk_size is None:
        chunk_size = max(CHUNK_BYTES // max(size, 1), 1) if parts == 1 else 1
    step = inputs.integer("chunk_size", chunk_size, 1, MAX_DRAWS)
    if progress:
        with needs("progress=True", "tqdm"):
            from tqdm.auto import tqdm
    key, unit = inputs.key(rng, start), "draw" if parts == 1 else "part"

    def chunks() -> Iterator[_Chunk]:
        with (
            tqdm(total=n * parts, unit=unit, unit_scale=True) if progress else nullcontext() as bar
        ):
            for done in range(0, n, step):
                for part in range(parts):
                    yield draw(count := min(step, n - done), part, key, start + done)
                    if bar is not None:
                        bar.update(count)

    return chunks()


def _packed(argument: Any) -> Any:
    """A broadcast array as its distinct part and its shape, since NumPy would pickle it in full."""
    if isinstance(argument, np.ndarray):
        distinct = inputs.distinct(argument, 0)
        if distinct.size < argument.size:
            return distinct, argument.shape
    return argument


def _unpacked(argument: Any) -> Any:
    return np.broadcast_to(*argument) if isinstance(argument, tuple) else argument


def own_class(dist: object) -> Any:
    """The class in this package that a distribution is, or is derived from."""
    return next((c for c in type(dist).__mro__ if c.__module__ == "elliptope"), None)


def kl_divergence(p: Distribution, q: Distribution) -> Array:
    """KL(p ‖ q), in nats, for two distributions of one class whose batches broadcast.

    If both have `Distribution.labels`, q is aligned with p.

    >>> float(kl_divergence(el.HalfCauchy(2.0), el.HalfCauchy(2.0)))
    0.0
    """
    for name, dist in (("p", p), ("q", q)):
        if not isinstance(dist, Distribution):
            raise TypeError(f"{name} is of type {type(dist).__name__}, but must be a Distribution")
    if type(p) is not type(q) and own_class(p) is not own_class(q):
        raise NotImplementedError(
            f"KL has no closed form here between {type(p).__name__} and {type(q).__name__}: "
            "p and q must be of one class"
        )
    if p._labelling is not UNLABELLED and q._labelling is not UNLABELLED:
        of_p, of_q = p._labelling.owned_by("p"), q._labelling.owned_by("q")
        alignment.agreed(of_q.batch, of_p.batch)
        if (order := alignment.order_of(of_q.variables, of_p.variables)) is not None:
            q = q._reordered(order)
    return p._core.kl(q._core)
