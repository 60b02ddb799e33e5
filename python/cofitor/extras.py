"""Optional dependencies."""

from importlib import import_module
from typing import Any

from cofitor.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"this needs {package}: pip install {package}, or install cofitor's extra [{extra}]"
        ) from None
