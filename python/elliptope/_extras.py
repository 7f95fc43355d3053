"""Importing optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(feature: str, package: str) -> Iterator[None]:
    """Turn a failed import in the block into one that says what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{feature} needs {package}: pip install '{package}'") from error
