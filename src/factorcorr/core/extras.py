"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the `extra` that provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs factorcorr's {extra} extra ({module} cannot be imported). "
            f'In a checkout of factorcorr, run: pip install ".[{extra}]"'
        ) from error
