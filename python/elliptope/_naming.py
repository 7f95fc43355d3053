"""Keeping private names out of pickles and error messages."""

from __future__ import annotations

from types import FunctionType
from typing import Any


def publish(cls: type, public: list[type]) -> None:
    """Has a class, and the methods that it inherits from private bases, go by its public name."""
    # Pickles name a class by its module, so that must not be a private one that might move.
    cls.__module__ = "elliptope"
    # Python's own "got an unexpected keyword argument" names the class that defines the method.
    inherited = {name for base in cls.__mro__[:-1] if base not in public for name in vars(base)}
    for name in inherited:
        if name == "__init__" or not name.startswith("_"):
            method = next(vars(base)[name] for base in cls.__mro__ if name in vars(base))
            if isinstance(method, FunctionType):
                setattr(cls, name, _renamed(method, cls))
            elif isinstance(method, classmethod):
                setattr(cls, name, classmethod(_renamed(method.__func__, cls)))


def _renamed(function: Any, cls: type) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__annotations__ = function.__kwdefaults__, function.__annotations__
    copy.__qualname__ = f"{cls.__name__}.{function.__name__}"
    return copy
