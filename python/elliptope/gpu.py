"""The devices that LKJ distributions can sample on."""

from __future__ import annotations

from dataclasses import dataclass

from . import _core

__all__ = ["Adapter", "adapters"]


@dataclass(frozen=True)
class Adapter:
    """A graphics processor, or a program that imitates one. Pass it as ``device=``."""

    name: str
    """What its driver calls it."""
    backend: str
    """``"vulkan"``, ``"metal"`` or ``"dx12"``."""
    is_software: bool
    """Whether it runs on the CPU. ``device="gpu"`` never chooses such an adapter."""
    index: int
    """Its place in `adapters`, which tells two cards of one model apart."""


def adapters() -> list[Adapter]:
    """The machine's adapters, best first. With no graphics driver there are none.

    The first call loads the drivers, which a process that is forked afterwards cannot use.
    """
    return [Adapter(*found, index) for index, found in enumerate(_core.gpu_adapters())]


def _index(device: object) -> int | None:
    """The place of a device among the adapters, or ``None`` for the best hardware."""
    if isinstance(device, Adapter):
        if device not in adapters():
            raise ValueError(f"device is {device!r}, which is not one of this machine's adapters")
        return device.index
    if isinstance(device, str) and device == "gpu":
        return None
    error = ValueError if isinstance(device, str) else TypeError
    raise error(f'device is {device!r}, but must be "cpu", "gpu" or an entry of gpu.adapters()')
