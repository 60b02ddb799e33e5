"""Top-N recommendations from ratings. `cofitor.api` lists the public names."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cofitor.api import *  # noqa: F403
else:
    # NumPy and PyArrow load on first use, so that `cofitor --help` does not wait for them.
    def __getattr__(name: str) -> object:
        if name.startswith("_") and name not in ("__all__", "__version__"):
            raise AttributeError(f"module 'cofitor' has no attribute {name!r}")
        try:
            return import_module(f"cofitor.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"cofitor.{name}":
                raise
        globals()[name] = value = getattr(import_module("cofitor.api"), name)
        return value

    def __dir__() -> list[str]:
        return list(import_module("cofitor.api").__all__)
