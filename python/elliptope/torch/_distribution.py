"""What every PyTorch distribution here can do."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from .. import _inputs
from ._autograd import run, to_array
from ._tensors import HALVES, float_dtype, within_range

if TYPE_CHECKING:
    from collections.abc import Sequence

    from torch.distributions.constraints import Constraint

    from .._core import Family
    from .._types import Array, ArrayLike, Rng, SampleShape
    from ._autograd import Pullback


class Distribution(torch.distributions.Distribution):
    """Holds tensors, and has the core make a family of them at each call.

    A subclass supplies `_names`, `_tensors` and `_family`, which list the parameters in one order.
    """

    support: Constraint
    _names: tuple[str, ...]
    _discrete: ClassVar[bool] = False
    #: The quantity whose derivative `rsample` carries.
    _draws_follow: ClassVar[str | None] = None

    def __init__(
        self, batch_shape: torch.Size, event_shape: torch.Size, validate_args: bool | None
    ) -> None:
        # In place of PyTorch's constructor, which checks parameters more slowly than the core does.
        self._batch_shape, self._event_shape = batch_shape, event_shape
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            tensors = self._tensors()
            self._family(float_dtype(tensors), *map(to_array, tensors))

    def _tensors(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def _family(self, dtype: torch.dtype, *parameters: Array) -> Family:
        raise NotImplementedError

    def _expanded(self, cls: type, batch_shape: Sequence[int], instance: Self | None) -> Self:
        """A copy with a new batch shape, whose parameters the caller is to expand."""
        new: Self = self._get_checked_instance(cls, instance)  # type: ignore[no-untyped-call]
        new.__dict__ = self.__dict__ | new.__dict__
        new._batch_shape = torch.Size(batch_shape)
        return new

    def sample(
        self, sample_shape: SampleShape = (), *, rng: Rng | torch.Generator = None, start: int = 0
    ) -> Tensor:
        """Draw a tensor of shape ``sample_shape + batch_shape + event_shape``, with no gradient.

        Args:
            sample_shape: An int or a tuple.
            rng: ``None`` takes a seed from PyTorch's CPU generator, so ``torch.manual_seed``
                reproduces the draws. Or a ``torch.Generator``, or anything that the NumPy classes
                take, which gives their draws.
            start: The number of the first draw. Above 0, it needs an int or a ``SeedSequence``.
        """
        return self._draw([tensor.detach() for tensor in self._tensors()], sample_shape, rng, start)

    def rsample(
        self, sample_shape: SampleShape = (), *, rng: Rng | torch.Generator = None, start: int = 0
    ) -> Tensor:
        """The draws of `sample`, with gradients by the parameters, where ``has_rsample``."""
        if self._draws_follow is None:
            raise NotImplementedError(f"{type(self).__name__} has no rsample: use sample")
        return self._draw(self._tensors(), sample_shape, rng, start)

    def _draw(
        self, tensors: Sequence[Tensor], shape: SampleShape, rng: Rng | torch.Generator, start: int
    ) -> Tensor:
        dtype, quantity, names = float_dtype(tensors), self._draws_follow or "", self._names
        pathwise = quantity == "rsample"

        def operation(*parameters: Array) -> tuple[Array, Pullback]:
            family = self._family(dtype, *parameters)
            draws = family.sample(shape, _seed(rng, start), start, None)
            at = draws if pathwise else None
            if dtype in HALVES and not self._discrete:
                draws = within_range(draws, dtype)
            return draws, lambda i, cotangent: family.vjp(quantity, at, names[i], cotangent)

        return run(operation, tensors, dtype, pathwise)

    def log_prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The log-density, or log-probability, of each value."""
        return self._at("log_prob", value)

    def prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The density, or probability, of each value."""
        return self.log_prob(value).exp()

    def _at(self, quantity: str, value: Tensor | ArrayLike) -> Tensor:
        """A quantity that depends on a value."""
        tensors = self._tensors()
        dtype = result_dtype = float_dtype(tensors)
        if not isinstance(value, Tensor):
            value = torch.from_numpy(_inputs.real("value", value).astype(np.float64))
        elif value.dtype is not dtype and value.dtype.is_floating_point and not self._discrete:
            result_dtype = torch.promote_types(dtype, value.dtype)
        # No sum or length of numbers in half precision meets the core's tolerance.
        precise = self._discrete or value.dtype not in HALVES
        names = ("value", *self._names)

        def operation(at: Array, *parameters: Array) -> tuple[Array, Pullback]:
            family = self._family(dtype, *parameters)
            result = self._compute(family, quantity, at, precise)
            return result, lambda i, cotangent: family.vjp(quantity, at, names[i], cotangent)

        return run(operation, (value, *tensors), result_dtype)

    def _compute(self, family: Family, quantity: str, value: Array, strict: bool) -> Array:
        """The quantity at values, which are checked if ``validate_args`` says so."""
        log_prob = family.density(value, self._validate_args and strict, True)
        # The core gives −inf for some values that PyTorch refuses.
        if self._validate_args and not smallest(log_prob) > -math.inf:
            self._check_support(value)
        return log_prob

    def _check_support(self, value: Array) -> None:
        """Refuse what PyTorch would. This is slow, so it waits for a sign of trouble."""
        inside = self.support.check(torch.from_numpy(value.astype(np.float64))).numpy()  # type: ignore[no-untyped-call]
        if not inside.all():
            index = _inputs.first(~inside)
            raise ValueError(
                f"{_inputs.place('value', index)} is {value[index]}, but is expected to be within "
                f"the support ({self.support}) of {self}"
            )

    def _statistic(self, name: str, constant: bool = False) -> Tensor:
        """A quantity that depends on the parameters alone or, if ``constant``, is flat in them."""
        tensors = self._tensors()
        dtype, names = float_dtype(tensors), self._names

        def operation(*parameters: Array) -> tuple[Array, Pullback]:
            family = self._family(dtype, *parameters)
            result = family.statistic(name)
            return result, lambda i, cotangent: family.vjp(name, None, names[i], cotangent)

        return run(operation, [t.detach() for t in tensors] if constant else tensors, dtype)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self._statistic("entropy")

    @property
    def mean(self) -> Tensor:
        """The mean, or NaN where there is none."""
        return self._statistic("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value, or NaN where there is none."""
        return self._statistic("mode", constant=True)

    @property
    def variance(self) -> Tensor:
        """The variance of each number in a value."""
        return self._statistic("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each number in a value."""
        return self._statistic("stddev")

    def _shown(self) -> dict[str, Any]:
        return {
            name: tensor.item() if tensor.numel() == 1 else tensor.shape
            for name, tensor in zip(self._names, self._tensors(), strict=True)
        }

    def __repr__(self) -> str:
        parts = (f"{name}: {value}" for name, value in self._shown().items())
        return f"{type(self).__name__}({', '.join(parts)})"


def smallest(array: Array) -> float:
    """The least element, or NaN if there is one. ``min`` takes microseconds to get going."""
    return array.item(array.argmin()) if array.size else math.inf


def _seed(rng: Rng | torch.Generator, start: int) -> Rng:
    if rng is not None and not isinstance(rng, torch.Generator):
        return rng
    if start:
        raise ValueError(f"start is {start}, so rng must be an int or a SeedSequence, not {rng!r}")
    device = "cpu" if rng is None else rng.device
    return int(torch.randint(2**63 - 1, (), generator=rng, device=device).item())
