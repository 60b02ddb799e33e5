"""Optional dependencies."""

from importlib import import_module
from typing import Any

from cofitor.errors import MissingExtraError

PACKAGES = {"plot": "matplotlib", "ray": '"ray[data]"', "tune": "optuna"}


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(
            f"this needs cofitor's extra [{extra}]: pip install {PACKAGES[extra]}"
        ) from None
