"""Importing optional dependencies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def needs(feature: str, package: str) -> Iterator[None]:
    """Turn a failed import in the block into one that says what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{feature} needs {package}: pip install '{package}'") from error


def imported(module: str, *classes: str) -> tuple[Any, ...]:
    """Classes for `isinstance`. No argument is of a library that is not yet imported in full."""
    if (library := sys.modules.get(module)) is None:
        return ()
    return tuple(filter(None, [getattr(library, name, None) for name in classes]))
