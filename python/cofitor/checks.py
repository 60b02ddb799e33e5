"""Checks of arguments, made before any work."""

import difflib
import functools
import inspect
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import ParamSpec, TypeVar

from cofitor.errors import InputError, LimitError, OptionError

P = ParamSpec("P")
T = TypeVar("T")


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise OptionError(f"{name} must be a whole number, not {value!r}")
        value = int(value)
    if value < least:
        raise InputError(f"{name} must be at least {least:,}, not {value:,}")
    if value > most:
        raise LimitError(f"{name} must be at most {most:,}, not {value:,}")
    return value


def number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)):
        raise OptionError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not math.isfinite(result):
        raise InputError(f"{name} must be a finite number, not {result}")
    if not least <= result <= most:
        bound = f"at least {least:g}" if result < least else f"at most {most:g}"
        raise InputError(f"{name} must be {bound}, not {result:g}")
    return result


def positive(name: str, value: object, most: float = math.inf) -> float:
    result = number(name, value, most=most)
    if result <= 0:
        raise InputError(f"{name} must be above 0, not {result:g}")
    return result


def choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(option)) and value == option for option in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def instance(name: str, value: object, kind: type[T], example: str) -> T:
    if not isinstance(value, kind):
        found = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise OptionError(f"{name} must be {example}, not {found}")
    return value


def path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"{name} must be a path, not {type(value).__name__}")
    return Path(value).expanduser()


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def arguments(
    name: str, function: Callable[..., object], args: tuple[object, ...], kwargs: Mapping[str, object]
) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        options = [option for option in signature.parameters if option != "self"]
        for word in kwargs.keys() - options:
            hint = suggestion(word, options) or f"; it takes {', '.join(options) or 'none'}"
            raise OptionError(f"{name}() has no option {word!r}{hint}") from None
        raise OptionError(f"{name}(): {error}") from None


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Make a wrong call, or a lack of memory, a `CofitorError`. A right call pays almost nothing."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except (OptionError, LimitError):
            raise
        except TypeError:
            arguments(function.__name__, function, args, kwargs)
            raise
        except MemoryError as error:
            raise LimitError(f"{function.__name__}() ran out of memory. {error}") from None

    return checked
