"""Opening pickles, including those of 0.1.0, whose classes held their arguments as given."""

from typing import Any

import torch
from torch import distributions

from ._tensors import parameter


def restore(dist: Any, state: dict[str, Any]) -> None:
    """Fill an empty distribution from the attributes that were pickled."""
    state = dict(state)
    if arguments := _take_old_arguments(dist, state):
        own: Any = next(cls for cls in type(dist).__mro__ if cls.__module__ == "elliptope.torch")
        own.__init__(dist, **arguments, validate_args=False)
        del dist._validate_args
    if "concentration" in state:
        state["concentration"] = parameter("concentration", state["concentration"])
    vars(dist).update(state)


def _take_old_arguments(dist: Any, state: dict[str, Any]) -> dict[str, Any]:
    if isinstance(dist, distributions.HalfCauchy) and "base_dist" not in state:
        return {"scale": state.pop("scale")}
    if "_names" not in state:
        return {}
    name, weights = state.pop("_names")[0], state.pop("_param")
    if "temperature" not in state:
        return {name: weights}
    weights = parameter(name, weights)
    temperature = parameter("temperature", state.pop("temperature"), weights)
    if temperature.numel() == 1:
        temperature = temperature.reshape(())
    else:
        # It broadcast with the batch shape then, even with a last axis of 1.
        temperature = torch.broadcast_to(temperature, state["_batch_shape"]).unsqueeze(-1)
    return {"temperature": temperature, name: weights.expand(*state["_batch_shape"], -1)}
