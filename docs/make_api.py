"""Writes api.md from the docstrings and signatures: `python docs/make_api.py`.

Annotations are left out, since their text differs between versions of Python and NumPy.
"""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from cofitor import api
from cofitor.explaining import Explanation
from cofitor.geometry import Vectors
from cofitor.models.blend import Choices
from cofitor.ranking.curve import Curve
from cofitor.summary import Summary

# Users get these back, but never name them.
RESULTS = (Choices, Curve, Explanation, Summary, Vectors)
# These lack an underscore only because other modules of the package call them.
INTERNAL = {"Comparison.cells", "Ratings.as_history", "Ratings.holds", "Ratings.row", "Ratings.spread"}
TABLES = {"Args:": "Argument", "Attributes:": "Attribute", "Keys:": "Key"}
WIDTH = 100

INTRODUCTION = """\
<!-- Written by `python docs/make_api.py`. Change the docstrings, not this page. -->

# API reference

After `import cofitor as cf`, each name is `cf.NAME`, except for result types that calls only return.
`cf.__version__` is the version. `num_threads`, `random_state`, `deterministic` and `progress` are as in
[`Model.fit`](#modelfit). Where a call takes several ids, give a list, set, array or series."""


def sections() -> dict[str, dict[str, Any]]:
    """Everything public, by section and name."""
    found: dict[str, dict[str, Any]] = {
        title: {} for title in ("Functions", "Data", "Models", "Results", "Errors and warnings")
    }
    for name in sorted(set(api.__all__) - {"__version__"}, key=lambda name: (name != "Model", name.lower())):
        thing = getattr(api, name)
        if inspect.ismodule(thing):
            found["Functions"] |= {f"{name}.{inner}": getattr(thing, inner) for inner in thing.__all__}
        elif not inspect.isclass(thing):
            found["Functions"][name] = thing
        elif issubclass(thing, Exception):
            found["Errors and warnings"][name] = thing
        else:
            title = "Models" if issubclass(thing, api.Model) else "Data" if name == "Ratings" else "Results"
            found[title][name] = thing
    found["Results"] = dict(sorted((found["Results"] | {kind.__name__: kind for kind in RESULTS}).items()))
    return found


def members(kind: type) -> dict[str, Any]:
    """A class's public methods and properties, without those that it has from `Model` or a built-in."""
    return {
        name: member
        for base in reversed(kind.__mro__)
        if base.__module__.startswith("cofitor.")
        for name, member in vars(base).items()
        if not name.startswith("_")
        and f"{base.__name__}.{name}" not in INTERNAL
        and (kind is api.Model or not issubclass(kind, api.Model) or name not in vars(api.Model))
        and (inspect.isfunction(member) or isinstance(member, property | cached_property | staticmethod))
    }


def docstring(name: str, thing: Any) -> str:
    text = inspect.cleandoc(thing.__doc__ or "")
    # A dataclass or a named tuple with no docstring is given its signature as one.
    if not text or text.startswith(f"{name}("):
        raise ValueError(f"{name} has no docstring")
    return text


def signature(name: str, thing: Any) -> str:
    defaults = {}
    if inspect.isclass(thing) and dataclasses.is_dataclass(thing):
        factories = {field.name: field.default_factory for field in dataclasses.fields(thing)}
        defaults = {name: make() for name, make in factories.items() if callable(make)}
        thing = vars(thing)["__init__"]
    parameters = [
        one.replace(annotation=one.empty, default=defaults.get(one.name, one.default))
        for one in inspect.signature(getattr(thing, "__func__", thing)).parameters.values()
        if one.name != "self"
    ]
    lines = [f"{name}("]
    # Commas within a default's own brackets are no place to break.
    for part in re.split(r"(?<=,) (?![^()]*\))", str(inspect.Signature(parameters))[1:-1]):
        if lines[-1].endswith("("):
            lines[-1] += part
        elif len(lines[-1]) + len(part) < WIDTH:
            lines[-1] += f" {part}"
        else:
            lines.append(f"    {part}")
    return "```text\n" + "\n".join(lines).replace("'", '"') + ")\n```"


def prose(text: str) -> Iterator[str]:
    for paragraph in text.split("\n\n"):
        title, _, body = paragraph.partition("\n")
        if title not in TABLES:
            yield paragraph
            continue
        rows = [f"| {TABLES[title]} | Meaning |", "|---|---|"]
        for entry in re.split(r"\n(?= {4}\S)", body):
            names, meaning = " ".join(entry.split()).replace("|", r"\|").split(": ", 1)
            rows.append(f"| `{names.replace(', ', '`, `')}` | {meaning} |")
        yield "\n".join(rows)


def link(name: str) -> str:
    return f"[`{name}`](#{name.lower().replace('.', '').replace(' ', '-')})"


def entry(name: str, thing: Any, described: dict[Any, str], level: int = 3) -> Iterator[str]:
    """`described` has the members so far, so that one which several models share is described once."""
    yield f"{'#' * level} {name}"
    if inspect.isclass(thing):
        if issubclass(thing, api.Model) and not inspect.isabstract(thing):
            yield signature(name, thing)
    elif callable(thing):
        yield signature(name, thing)
    else:
        yield "A property."
    yield from prose(docstring(name, thing))
    own = members(thing) if inspect.isclass(thing) else {}
    if shared := [link(described[member]) for member in own.values() if member in described]:
        yield f"It also has {' and '.join(shared)}."
    for short, member in own.items():
        if member not in described:
            described[member] = f"{name}.{short}"
            yield from entry(described[member], member, described, level + 1)


def page() -> str:
    *main, (last, errors) = sections().items()
    contents = [f"| {title} | {', '.join(map(link, things))} |" for title, things in main]
    blocks = [INTRODUCTION, "\n".join(["| Section | Names |", "|---|---|", *contents])]
    described: dict[Any, str] = {}
    for title, things in main:
        blocks.append(f"## {title}")
        for name, thing in things.items():
            blocks += entry(name, thing, described)
    rows = [f"| `{name}` | {docstring(name, kind)} |" for name, kind in errors.items()]
    blocks += [f"## {last}", "[Input data](input.md#errors) says which built-in each error also is."]
    return "\n\n".join([*blocks, "\n".join(["| Name | Meaning |", "|---|---|", *rows])]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8", newline="\n")
