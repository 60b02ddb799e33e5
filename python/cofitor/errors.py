"""Every error that a user can cause is a `CofitorError` and also the fitting built-in."""

from collections.abc import Iterator
from contextlib import contextmanager


class CofitorError(Exception):
    """The base of all of cofitor's errors."""


class InputError(CofitorError, ValueError):
    """Data or a setting has a value that cannot be used."""


class OptionError(InputError, TypeError):
    """An argument is misspelt, missing or of the wrong type."""


class LimitError(InputError, MemoryError):
    """A request is beyond a stated limit, or beyond the memory at hand."""


class ModelFileError(InputError):
    """A file is not a sound model or checkpoint."""


class UnknownIdError(CofitorError, KeyError):
    """A user or item is not in the model."""

    def __str__(self) -> str:
        # KeyError would show the message's repr.
        return str(self.args[0])


class NotFittedError(CofitorError, RuntimeError):
    """A model was used before `fit`."""


class DivergenceError(CofitorError, FloatingPointError):
    """Training overflowed."""


class FileError(CofitorError, OSError):
    """A file could not be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder does not exist."""


class ClusterError(CofitorError, RuntimeError):
    """A Ray cluster could not be reached, or could not finish the work."""


class MissingExtraError(CofitorError, ImportError):
    """An optional dependency is not installed."""


class CofitorWarning(UserWarning):
    """A result is probably not what was meant."""


@contextmanager
def file_errors(action: str, name: object) -> Iterator[None]:
    """Report the system's errors as "cannot <action> <name>"."""
    try:
        yield
    except (CofitorError, BrokenPipeError):
        raise
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"cannot {action} {name}: {error.strerror or error}") from error
