"""What every format's reader is given, and what it returns."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from cofitor import checks
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.scale import checked_bounds


@dataclass(frozen=True)
class Options:
    wanted: dict[str, str | int | None]  # for each role, the column that the user named
    cpu: Cpu
    separator: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    date_format: str | None = None
    scale: tuple[float, float] | None = None
    purchase_threshold: float | None = None
    unrated: Any = None
    duplicates: str | None = None

    @property
    def required(self) -> list[str]:
        return [role for role in self.wanted if role != "timestamp"]

    def __post_init__(self) -> None:
        checks.choice("duplicates", self.duplicates, (None, "last", "mean"))
        if self.scale is not None:
            checked_bounds(self.scale)
        checks.choice("header", self.header, (None, True, False))
        for role, column in self.wanted.items():
            if column is not None and not isinstance(column, str):
                checks.whole_number(f"{role}, if it is not a column's name,", column, 0, 1_000_000)
        for name, text in (("separator", self.separator), ("date_format", self.date_format)):
            if text is not None and not checks.instance(name, text, str, "text"):
                raise InputError(f"{name} must not be empty")
        if self.separator and set(self.separator) & set('"\r\n\0'):
            raise InputError(f"separator cannot hold a quote or a line break, as {self.separator!r} does")
        try:
            "".encode(codecs.lookup(checks.instance("encoding", self.encoding, str, "text")).name)
        except LookupError:
            raise InputError(
                f'unknown encoding {self.encoding!r}; try "utf-8", "cp1252" or "utf-16"'
            ) from None


@dataclass
class Part:
    """The wanted columns of one file or table, by role."""

    name: str
    columns: dict[str, list[pa.Array]]  # in chunks
    details: dict[str, str]
    # A row's place in words, for errors.
    locate: Callable[[int], str] = lambda row: f"row {row + 1:,}"
    # For delimited text: whether it has a header, and where the needed columns stand.
    order: tuple[bool, tuple[int, ...]] | None = None
    length: int = field(init=False)

    def __post_init__(self) -> None:
        self.length = sum(map(len, next(iter(self.columns.values()), [])))


class Parts(list[Part]):
    """The parts of one data set, with rows counted through them all."""

    @property
    def length(self) -> int:
        return sum(part.length for part in self)

    @property
    def name(self) -> str:
        return self[0].name + (f" and {len(self) - 1:,} more" if len(self) > 1 else "")

    @property
    def details(self) -> dict[str, str]:
        return {"source": self.name} | self[0].details

    def place(self, row: int) -> str:
        for part in self:
            if row < part.length:
                break
            row -= part.length
        return f"{part.name}, {part.locate(row)}"

    def pop_chunks(self, role: str) -> list[pa.Array]:
        """Hand over a column, so that its memory is freed as the chunks are used."""
        return [chunk for part in self for chunk in part.columns.pop(role) if len(chunk)]
