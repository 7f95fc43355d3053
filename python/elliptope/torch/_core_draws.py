"""Draws from the core, as an operator that PyTorch can trace, compile and map.

The operator is a pure function of its arguments: all its randomness comes in as a tensor, the key.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]

import elliptope

from .._data import inputs
from ._operators import register
from ._tensors import cast, held, working_dtype

if TYPE_CHECKING:
    from .._types import Array, Rng, Shape

_LARGEST_KEY = 2**63 - 1
_WEIGHTS = ("probs", "logits")
_DISCRETE = ("Categorical", "OneHotCategorical")


class Seed(NamedTuple):
    """Where in the core's stream a call's draws are."""

    #: One int64, or four for a key of 32 bytes.
    key: Tensor
    start: int
    #: Whether the caller gave an ``rng``, and so expects the draws of the NumPy class.
    explicit: bool


def seed(rng: Rng | torch.Generator, start: int, device: torch.device) -> Seed | None:
    """The seed of one call, or ``None`` if the draws are to be made on an accelerator."""
    if rng is None or isinstance(rng, torch.Generator):
        if start:
            raise ValueError(
                f"start is {start}, so rng must be an int or a SeedSequence, not {rng!r}"
            )
        if rng is not None:
            return Seed(torch.randint(_LARGEST_KEY, (), generator=rng, device=rng.device), 0, True)
        if is_accelerator(device):
            return None
        return Seed(torch.randint(_LARGEST_KEY, (), device="cpu"), 0, False)
    words: Any = rng
    if not (isinstance(rng, int) and 0 <= rng <= _LARGEST_KEY):
        # The compiler can follow an int, but would stumble in NumPy's generators.
        compiling = torch.compiler.is_compiling()
        words = (torch.compiler.disable(_key_words) if compiling else _key_words)(rng, start)
    return Seed(torch.tensor(words, device="cpu"), operator.index(start), True)


def _key_words(rng: Rng, start: int) -> Any:
    return np.frombuffer(inputs.key(rng, start), "<i8").tolist()


def is_accelerator(device: torch.device) -> bool:
    """Whether a device's tensors are out of the core's reach."""
    return device.type != "cpu"


def draw(
    family: str,
    parameters: dict[str, Tensor],
    dtype: torch.dtype,
    dist: torch.distributions.Distribution,
    sample_shape: torch.Size,
    seed: Seed,
) -> Tensor:
    """Draws in the shapes of ``dist`` from the NumPy class that ``family`` names.

    They have the `working_dtype`, or are labels. A parameter of a scale prior is named with its
    class, as in ``HalfCauchy.scale``.
    """
    tensors = [cast(held(tensor), working_dtype(dtype)) for tensor in parameters.values()]
    # `torch.jit.trace` can follow the sizes of a tensor into an operator, but not a list of them.
    template = torch.empty((*sample_shape, *dist.batch_shape, *dist.event_shape, 0), device="cpu")
    ranks = len(sample_shape), len(dist.event_shape)
    names = " ".join(parameters)
    return _sample(family, names, tensors, seed.key, seed.start, template, *ranks)


def _kernel(
    family: str,
    names: str,
    parameters: list[Tensor],
    key: Tensor,
    start: int,
    template: Tensor,
    sample_rank: int,
    event_rank: int,
) -> Tensor:
    shape = tuple(template.shape)[:-1]
    batch_shape = shape[sample_rank : len(shape) - event_rank]
    # A parameter's own `numpy` would forbid the program ever to resize its storage.
    views = [from_dlpack(to_dlpack(parameter.cpu())).numpy() for parameter in parameters]
    arrays = dict(zip(names.split(), views, strict=True))
    spoiled = None
    try:
        dist = _build(family, arrays, batch_shape, shape)
    except ValueError as refusal:
        if family in _DISCRETE:  # No label means NaN. PyTorch raises this too.
            raise RuntimeError(f"cannot draw from {family}: {refusal}") from None
        arrays, spoiled = _mended(arrays, batch_shape)
        dist = _build(family, arrays, batch_shape, shape)
    rng = inputs.Key(np.array(key.tolist(), "<i8").tobytes()) if key.ndim else key.item()
    # NumPy's memory cannot be resized, but it comes in huge pages, which fill up to 3× as quickly.
    draws = np.asarray(dist.sample(shape[:sample_rank], rng=rng, start=start))
    if spoiled is not None:
        np.copyto(draws, np.nan, where=spoiled.reshape(batch_shape + (1,) * event_rank))
    result = torch.from_numpy(draws)
    return result if parameters[0].is_cpu else result.to(parameters[0].device)


def _row_rank(name: str) -> int:
    """1 for a parameter that has a last axis of categories or variables beyond its batch axes."""
    return int(name in _WEIGHTS or "." in name)


def _build(family: str, arrays: dict[str, Array], batch_shape: Shape, draws_shape: Shape) -> Any:
    """The NumPy distribution. Its first parameter gives it the batch shape."""
    arguments: dict[str, Any] = {}
    prior, prior_arguments = "", {}
    for name, array in arrays.items():
        shape = batch_shape + array.shape[-1:] if name in _WEIGHTS else batch_shape
        if "." in name:
            prior, _, name = name.partition(".")
            prior_arguments[name] = array
        elif array.shape == shape or (arguments and not array.ndim):
            arguments[name] = array
        else:
            arguments[name] = np.broadcast_to(array, shape)
    if prior:
        arguments["scale_prior"] = getattr(elliptope, prior)(**prior_arguments)
    if "concentration" in arguments:
        arguments["dim"] = draws_shape[-1]
    return getattr(elliptope, family)(**arguments)


def _mended(arrays: dict[str, Array], batch_shape: Shape) -> tuple[dict[str, Array], Array]:
    """Parameters that the core accepts, and where in the batch they are not those given."""
    mended, spoiled = {}, np.zeros(batch_shape, bool)
    for name, array in arrays.items():
        if name in _WEIGHTS:  # Normalising has made all of a bad row NaN.
            legal = np.isfinite(array.max(-1, keepdims=True))
        else:
            legal = np.isfinite(array) & ((array > 0) | name.endswith(".loc"))
        mended[name] = np.where(legal, array, array.dtype.type(1))
        spoiled |= ~(np.atleast_1d(legal).all(-1) if _row_rank(name) else legal)
    return mended, spoiled


def _fake(
    family: str,
    names: str,
    parameters: list[Tensor],
    key: Tensor,
    start: int,
    template: Tensor,
    *ranks: int,
) -> Tensor:
    dtype = torch.int64 if family == "Categorical" else parameters[0].dtype
    return parameters[0].new_empty(template.shape[:-1], dtype=dtype)


def _mapped(
    info: Any,
    axes: tuple[Any, ...],
    family: str,
    names: str,
    parameters: list[Tensor],
    key: Tensor,
    start: int,
    template: Tensor,
    sample_rank: int,
    event_rank: int,
) -> tuple[Tensor, int]:
    count, parameter_axes, key_axis = info.batch_size, axes[2], axes[3]
    stacks = [
        tensor.expand(count, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
        for tensor, axis in zip(parameters, parameter_axes, strict=True)
    ]

    def sample(parameters: list[Tensor], key: Tensor, template: Tensor) -> Any:
        return _sample(family, names, parameters, key, start, template, sample_rank, event_rank)

    if key_axis is None:
        # With one key, every member must meet the same random numbers.
        members = ([stack[i] for stack in stacks] for i in range(count))
        return torch.stack([sample(own, key, template) for own in members]), 0
    # With a key each they are independent, as the members of one larger batch are.
    shape = list(template.shape)
    batch_rank = len(shape) - 1 - sample_rank - event_rank
    shape.insert(sample_rank, count)
    for i, name in enumerate(names.split()):
        missing = 1 + batch_rank + _row_rank(name) - stacks[i].ndim
        stacks[i] = stacks[i].unflatten(0, (count, *[1] * missing))
    return sample(stacks, key.select(key_axis, 0), template.new_empty(shape)), sample_rank


# The draws have the shape of `template` but for its last axis, whose length is 0.
_SCHEMA = (
    "(str family, str names, Tensor[] parameters, Tensor key, SymInt start, Tensor template,"
    " int sample_rank, int event_rank) -> Tensor"
)
_sample = register("sample", _SCHEMA, _kernel, _fake, _mapped)
