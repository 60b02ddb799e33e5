"""Works out a delimited file's separator, header and columns from its first lines."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from cofitor.errors import InputError
from cofitor.reading.columns import ColumnError, choose_columns, describe, named_roles
from cofitor.reading.dialect import NETFLIX_HEADING, BrokenQuote, Dialect
from cofitor.reading.part import Options

# Where several fit equally well, the one that is least likely inside a value comes first.
SEPARATORS = {"\t": "tab", "::": "::", ";": "semicolon", ",": "comma", "|": "bar", " ": "spaces"}
SAMPLE_ROWS = 100
MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    first_line: int  # of the data, from 1
    width: int
    chosen: dict[str, int]
    names: list[str] | None
    sample: list[list[str]]

    @property
    def order(self) -> tuple[bool, tuple[int, ...]]:
        return self.names is not None, tuple(at for role, at in self.chosen.items() if role != "timestamp")

    @property
    def details(self) -> dict[str, str]:
        separator = SEPARATORS.get(self.dialect.separator, repr(self.dialect.separator))
        kind = "Netflix blocks" if self.dialect.netflix_blocks else "delimited text"
        return {"format": kind, "separator": separator} | describe(self.chosen, self.names)


def find_layout(name: str, text: str, options: Options) -> Layout:
    sample = text.encode()
    if options.separator in (None, ",") and NETFLIX_HEADING.match(sample.lstrip()):
        dialect = Dialect(",", netflix_blocks=True)
        rows = [cells for _, cells in _rows(dialect, sample)]
        names = ["item", "user", "rating", "date"][: len(rows[0]) if rows else None]
        return Layout(dialect, 1, len(names), choose_columns(name, names, options.wanted), names, rows)

    dialects = [
        Dialect(separator) for separator in ([options.separator] if options.separator else SEPARATORS)
    ]
    needed = len(options.required)
    dialect, records = max(
        ((one, _rows(one, sample)) for one in dialects), key=lambda pair: _fit(pair[1], needed, options)
    )
    if not any(len(cells) >= needed for _, cells in records):
        error = ColumnError(
            f"{name}: found fewer than the {needed} columns needed ({', '.join(options.required)}) in "
            f"{text.strip().splitlines()[0][:80]!r}; if it has them, give separator="
        )
        error.other_table = (
            named_roles(re.split(r"[,;|\t]", text.strip().splitlines()[0]), options.wanted) > 0
        )
        raise error

    start = None if options.header is False else _named_header(records, options)
    header = start is not None
    if start is None:
        start = next((at for at, (_, cells) in enumerate(records) if not _is_title(cells, needed)), 0)
        rows = [cells for _, cells in records[start:]]
        header = _is_unnamed_header(rows[0], rows[1:], options) if options.header is None else options.header
        if not header:
            _refuse_labels(name, rows, options)
    first = [cell.strip() for cell in records[start][1]]
    data = records[start + header :]
    widths = Counter(len(cells) for _, cells in data)
    width = widths.most_common(1)[0][0] if data else len(first)
    if header:
        # Either the header or the rows may end in a separator that the other lacks.
        spare = [cell for _, cells in data for cell in cells[len(first) :]] + first[width:]
        width = len(first) if any(cell.strip() for cell in spare) else width
    first = (first + [""] * width)[:width]
    # A header of numbers names nothing, so its columns go by position.
    chosen = choose_columns(
        name, first, options.wanted, header and not all(map(is_number, filter(None, first)))
    )
    first_line = (
        records[start][0]
        + header
        + sum(len(re.findall(r"\r\n?|\n", cell)) for cell in records[start][1] if header)
    )
    return Layout(dialect, first_line, width, chosen, first if header else None, [cells for _, cells in data])


def _rows(dialect: Dialect, sample: bytes) -> list[tuple[int, list[str]]]:
    rows = []
    with suppress(BrokenQuote):
        for line, cells in islice(dialect.records(dialect.rewrite([sample])), 10 * SAMPLE_ROWS):
            if any(cell.strip() for cell in cells):
                rows.append((line, cells))
            if len(rows) == SAMPLE_ROWS:
                break
    return rows


def _fit(records: list[tuple[int, list[str]]], needed: int, options: Options) -> tuple[bool, float]:
    """A separator fits if it shows a header, and the better the more rows it makes equally wide."""
    widths = Counter(len(cells) for _, cells in records if len(cells) >= needed)
    start = _named_header(records, options)
    if start is not None and (width := len(records[start][1])) >= needed:
        below = [abs(len(cells) - width) <= 1 for _, cells in records[start + 1 :]]
        if 2 * sum(below) >= len(below):
            return True, named_roles(records[start][1], options.wanted)
    return False, max(widths.values(), default=0) / max(len(records), 1)


def _named_header(records: list[tuple[int, list[str]]], options: Options) -> int | None:
    """The place of the row that names two roles or more, if only titles stand above it."""
    for at, (_, cells) in enumerate(records[:MOST_TITLE_ROWS]):
        if named_roles(cells, options.wanted) >= 2:
            return at
        if len(cells) > 2 and is_number(cells[2]):
            break
    return None


def _refuse_labels(name: str, rows: list[list[str]], options: Options) -> None:
    """A data frame's default column and row labels look like data."""
    first = rows[0][1:] if rows[0][0] == "" else rows[0]
    if options.header is None and len(first) > 2 and first == list(map(str, range(len(first)))):
        raise InputError(
            f"{name} starts with 0, 1, 2, which may be a header or a rating; give header=True or header=False"
        )
    numbered = len(rows) > 9 and [cells[0] for cells in rows] == list(map(str, range(len(rows))))
    if numbered and len(rows[0]) > len(options.required) and options.wanted.get("user", 0) is None:
        raise InputError(
            f"{name}: the first column counts the rows from 0. If it is the user, give user=0; "
            "if not, give user=1, item=2 and rating=3"
        )


def _is_title(cells: list[str], needed: int) -> bool:
    """Words above data that has no header. A short row of numbers is a fault, and no title."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if filled[0].startswith(("#", "%")):
        return len(filled) < needed or not is_number(filled[needed - 1])
    words = " ".join(filled).split()
    return len(filled) < needed and len(words) > 1 and all(cell[0].isalpha() for cell in filled)


def _is_unnamed_header(cells: list[str], below: list[list[str]], options: Options) -> bool:
    """A header of unusual names has no number, though the rows under it have."""
    if any(isinstance(column, str) for column in options.wanted.values()):
        return not any(map(is_number, cells))
    if any(map(is_number, cells)):
        return False
    digits_below = bool(below) and all(re.search(r"\d", "".join(row)) for row in below)
    return "rating" in options.wanted or (digits_below and not re.search(r"\d", "".join(cells)))


def is_number(cell: str) -> bool:
    return re.fullmatch(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*", cell, re.IGNORECASE) is not None
