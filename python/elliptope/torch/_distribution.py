"""What every class here adds to PyTorch's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from . import _core_draws, _pickles
from ._tensors import check_broadcasts

if TYPE_CHECKING:
    from .._types import ArrayLike, Rng, SampleShape
    from ._core_draws import Seed


class Distribution(torch.distributions.Distribution):
    """Comes before PyTorch's class of the same name, if there is one, among a class's bases.

    A subclass supplies `_device` and `_sample`, and `_rsample` if it has pathwise gradients. Their
    seed is ``None`` when they are to draw with PyTorch's generator on that device.
    """

    #: The `arg_constraints` that the constructor checks for itself.
    _checked_constraints: dict[str, Any]

    @property
    def _device(self) -> torch.device:
        raise NotImplementedError

    def _sample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        raise NotImplementedError

    def _rsample(self, sample_shape: torch.Size, seed: Seed | None) -> Tensor:
        raise NotImplementedError

    def sample(
        self, sample_shape: SampleShape = (), *, rng: Rng | torch.Generator = None, start: int = 0
    ) -> Tensor:
        """Draw a tensor of shape ``sample_shape + batch_shape + event_shape``, with no gradient.

        Args:
            sample_shape: An int or a tuple.
            rng: ``None`` uses PyTorch's generator for the device, so ``torch.manual_seed``
                reproduces the draws. Or a ``torch.Generator``, or anything that the NumPy classes
                take, which gives their draws.
            start: The number of the first draw. Above 0, it needs an int or a ``SeedSequence``.
        """
        return self._sample(_size(sample_shape), _core_draws.seed(rng, start, self._device))

    def rsample(
        self, sample_shape: SampleShape = (), *, rng: Rng | torch.Generator = None, start: int = 0
    ) -> Tensor:
        """The draws of `sample`, with gradients by the parameters, where there are any."""
        if type(self)._rsample is Distribution._rsample:
            raise NotImplementedError(f"{type(self).__name__} has no rsample: use sample")
        return self._rsample(_size(sample_shape), _core_draws.seed(rng, start, self._device))

    def prob(self, value: Tensor | ArrayLike) -> Tensor:
        """The density, or probability, of each value."""
        return self.log_prob(value).exp()  # type: ignore[arg-type]

    def _init_shapes(
        self, batch_shape: torch.Size, event_shape: torch.Size, validate_args: bool | None
    ) -> None:
        """PyTorch's constructor, for a class that checks its own `arg_constraints`."""
        self._batch_shape, self._event_shape = batch_shape, event_shape
        if validate_args is not None:
            self._validate_args = validate_args
        # Those that a subclass declares are still PyTorch's to check.
        if self._validate_args and self.arg_constraints is not self._checked_constraints:
            torch.distributions.Distribution.__init__(self, batch_shape, event_shape)

    def _validate_sample(self, value: Tensor) -> None:
        shape, event_shape = value.shape, self.event_shape
        batch_rank = len(shape) - len(event_shape)
        if shape[batch_rank:] != event_shape:
            raise ValueError(
                f"value has shape {tuple(shape)}, but must end in {tuple(event_shape)}"
            )
        check_broadcasts("value", shape[:batch_rank], self.batch_shape)
        value = value.detach()
        if torch._is_all_true(self._in_support(value)):
            return
        # The last word is that of `support`, which a subclass may have widened.
        valid = self._in_support(value) | self.support.check(value)  # type: ignore[union-attr]
        require(valid, "value", value, f"be within the support ({self.support}) of {self}")

    def _in_support(self, value: Tensor) -> Tensor:
        """``support.check``, for a subclass to do more quickly or with more tolerance."""
        return self.support.check(value)  # type: ignore[union-attr, no-any-return]

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.restore(self, state)


def _size(sample_shape: Any) -> torch.Size:
    return torch.Size(sample_shape if isinstance(sample_shape, Iterable) else (sample_shape,))


def shown(parameter: Tensor) -> str:
    """A parameter as PyTorch's ``repr`` has it."""
    return f"{parameter if parameter.numel() == 1 else parameter.shape}"


def require(valid: Tensor, name: str, argument: Tensor, requirement: str) -> None:
    """Refuse an argument unless all of it is valid. ``valid`` has its leading axes.

    The message starts with PyTorch's words, which programs look for, and ends with the place.
    """
    # Unlike `all`, this gives one answer for the whole of a `vmap`.
    if torch._is_all_true(valid):
        return
    subject = "value argument" if name == "value" else f"parameter {name}"
    try:
        index = valid.logical_not().nonzero()[0].tolist()
    except RuntimeError:  # A `vmap` hides the numbers.
        index = []
    raise ValueError(
        f"Expected {subject} (Tensor of shape {tuple(argument.shape)}) to {requirement}, "
        f"but {name}{index or ''} is {argument.detach()[tuple(index)]}"
    )
