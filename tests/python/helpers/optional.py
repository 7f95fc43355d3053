"""Tests that need something a machine may lack. They skip with the reason, but never in CI."""

import importlib
import os

import pytest


def unavailable(reason):
    if os.environ.get("ELLIPTOPE_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require(module):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        return unavailable(f"needs {module}: {error}")
