"""Reads delimited text with PyArrow, and finds the line when something is wrong."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofitor.errors import InputError, LimitError
from cofitor.ids import integers_if_unchanged, is_text
from cofitor.reading.dialect import BrokenQuote
from cofitor.reading.files import File
from cofitor.reading.layout import Layout, find_layout, is_number
from cofitor.reading.part import Options, Part
from cofitor.reading.values import ENCODE_ROWS, encode_text

IDS = ("user", "item")
# Ratings are read as codes into a batch's distinct values, so that each is parsed only once.
CODED = pa.dictionary(pa.int32(), pa.string())
BATCH_BYTES = 1 << 21


def read_delimited(file: File, sample: str, options: Options) -> Part:
    layout = find_layout(file.name, sample, options)
    try:
        return _Reader(file, layout, options).read()
    except LimitError:
        raise
    except InputError:
        # Nothing at the top of a file shows that quotes further down are escaped with backslashes.
        if any(b'\\"' in block for block in file.blocks(options.encoding)):
            escaped = replace(layout, dialect=replace(layout.dialect, backslash_escapes=True))
            with suppress(InputError):
                return _Reader(file, escaped, options).read()
        raise


@dataclass(frozen=True)
class _Reader:
    file: File
    layout: Layout
    options: Options

    def read(self) -> Part:
        cpu, chunks = self.options.cpu, {role: list[pa.Array]() for role in self.layout.chosen}
        for batch in cpu.map(self._parse, self._batches()):
            for role, column in batch.items():
                chunks[role].append(column)
            if (
                sum(len(chunk) for role in IDS for chunk in chunks.get(role, ()) if is_text(chunk.type))
                > ENCODE_ROWS
            ):
                # Text ids would outgrow the ratings themselves, so they become codes as they come.
                roles = [role for role in IDS if role in chunks]
                chunks.update(zip(roles, cpu.map(encode_text, [chunks[role] for role in roles]), strict=True))
        return Part(self.file.name, chunks, self.layout.details, self._locate, self.layout.order)

    def _batches(self) -> Iterator[tuple[int, int, bytes]]:
        """The data in runs of whole records: (number of the first line, count of lines, text)."""
        line, skip, blocks, quotes = self.layout.first_line, self.layout.first_line - 1, list[bytes](), 0
        source = self.layout.dialect.rewrite(self.file.blocks(self.options.encoding))
        while (block := next(source, None)) is not None or blocks:
            if block is not None:
                blocks.append(re.split(rb"\r\n?|\n", block, maxsplit=skip)[-1] if skip else block)
                skip = 0
                if b'"' in block:
                    quotes += blocks[-1].count(b'"') - self.layout.dialect.backslash_escapes * blocks[
                        -1
                    ].count(b'\\"')
                # An odd count of quotes means that a value goes on, unless one is a stray inch mark.
                if sum(map(len, blocks)) < BATCH_BYTES * (32 if quotes % 2 else 1):
                    continue
            batch, blocks, quotes = b"".join(blocks), [], 0
            ending = ord("\n" if batch.find(b"\n", 0, -1) >= 0 else "\r")
            lines = int(np.count_nonzero(np.frombuffer(batch, np.uint8)[:-1] == ending)) + 1
            if batch:
                yield line, lines, batch
            line += lines

    def _parse(self, batch: tuple[int, int, bytes]) -> dict[str, pa.Array]:
        first_line, lines, text = batch
        if not (is_ascii := text.isascii()):
            with self.file.decoding(self.options.encoding):
                text.decode()
        kinds, table = {role: CODED if role == "rating" else pa.string() for role in self.layout.chosen}, None
        at = self.layout.chosen.get("timestamp")
        if (
            at is not None
            and not self.options.date_format
            and all(row[at:] and row[at].isdecimal() for row in self.layout.sample)
        ):
            # Nearly every such time is distinct, so as text they would take thrice the memory.
            with suppress(pa.ArrowInvalid):
                table = self._table(text, kinds | {"timestamp": pa.int64()})
        try:
            table = self._table(text, kinds) if table is None else table
        except pa.ArrowInvalid as error:
            self._check_records(text, first_line)
            raise InputError(f"{self.file.name}: {error}") from None
        if len(table) != lines and b'"' in text:
            # Arrow lets a stray quote swallow the rows that follow it.
            self._check_records(text, first_line)
        # Trimming is slow, and most files have nothing to trim.
        blanks = not is_ascii or any(
            mark in text for mark in {b" ", b"\t", b'"'} - {self.layout.dialect.delimiter.encode()}
        )
        columns = {
            role: self._tidy(table[str(at)].combine_chunks(), blanks)
            for role, at in self.layout.chosen.items()
        }
        if (filler := self._filler(columns)) is not None:
            columns = {role: column.filter(pc.invert(filler)) for role, column in columns.items()}
        return {role: _compact(column) if role in IDS else column for role, column in columns.items()}

    def _filler_rows(self) -> list[dict[str, str]]:
        """The needed cells of a blank row, and of the header, which joined files repeat."""
        names, chosen = self.layout.names, self.layout.chosen
        blank = dict.fromkeys(self.options.required, "")
        if names is None or any(is_number(names[chosen[role]]) for role in blank):
            return [blank]
        return [blank, {role: names[chosen[role]] for role in blank}]

    def _filler(self, columns: dict[str, pa.Array]) -> pa.Array | None:
        found, last = [], self.options.required[-1]
        values = columns[last].dictionary if columns[last].type == CODED else columns[last]
        for cells in self._filler_rows():
            if pc.index(values, cells[last]).as_py() >= 0:
                found.append(reduce(pc.and_, (pc.equal(columns[role], cell) for role, cell in cells.items())))
        return reduce(pc.or_, found) if found else None

    def _table(self, text: bytes, kinds: dict[str, pa.DataType]) -> pa.Table:
        from pyarrow import csv

        dialect = self.layout.dialect
        types = {str(at): kinds[role] for role, at in self.layout.chosen.items()}
        names = [str(at) for at in range(self.layout.width)]
        return csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                escape_char="\\" if dialect.backslash_escapes else False,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(f' \t"\x1a{dialect.delimiter}') else "skip"
                ),
            ),
            csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""]),
        )

    def _tidy(self, column: pa.Array, blanks: bool) -> pa.Array:
        if column.type == CODED:
            return pa.DictionaryArray.from_arrays(
                column.indices, self._tidy(column.dictionary, blanks), safe=False
            )
        dialect = self.layout.dialect
        if not is_text(column.type) or not len(column):
            return column
        if (
            dialect.delimiter != dialect.separator
            and dialect.delimiter.encode() in column.buffers()[2].to_pybytes()
        ):
            column = pc.replace_substring(column, dialect.delimiter, dialect.separator)
        return pc.utf8_trim_whitespace(column) if blanks else column

    def _check_records(self, text: bytes, first_line: int) -> None:
        width, line = self.layout.width, 0
        try:
            for line, cells in self.layout.dialect.records([text]):
                if self._swallowed_rows(cells):
                    raise BrokenQuote(line)
                if len(cells) != width and any(cell.strip() for cell in cells):
                    shown = self.layout.dialect.separator.join(cells)[:80]
                    raise InputError(
                        f"{self.file.name}, line {first_line + line - 1:,}: expected {width} fields but "
                        f"found {len(cells)} in {shown!r}; correct the line, and quote values that hold "
                        "the separator"
                    )
        except BrokenQuote as broken:
            line = first_line + broken.args[0] - 1
            raise InputError(
                f"{self.file.name}, line {line:,}: a quote is not closed; close or double it"
            ) from None

    def _swallowed_rows(self, cells: list[str]) -> bool:
        delimiter, rating = self.layout.dialect.delimiter, self.layout.chosen.get("rating")
        for at, cell in enumerate(cells):
            for line in cell.splitlines()[1:] if "\n" in cell or "\r" in cell else ():
                fields = line.split(delimiter)
                if len(fields) > 1 and at in self.layout.chosen.values():
                    return True
                if len(fields) >= self.layout.width and (rating is None or is_number(fields[rating])):
                    return True
        return False

    def _locate(self, row: int) -> str:
        with suppress(BrokenQuote):
            for line in islice(self._row_lines(self._batches()), row, None):
                return f"line {line:,}"
        return f"row {row + 1:,}"

    def _row_lines(self, batches: Iterable[tuple[int, int, bytes]]) -> Iterator[int]:
        """The line of each row that is kept."""
        chosen, fillers = self.layout.chosen, self._filler_rows()
        for first_line, _, text in batches:
            for line, cells in self.layout.dialect.records([text]):
                if (
                    len(cells) == self.layout.width
                    and {role: cells[chosen[role]].strip() for role in fillers[0]} not in fillers
                ):
                    yield first_line + line - 1


def _compact(ids: pa.Array) -> pa.Array:
    ids = integers_if_unchanged(ids)
    if not is_text(ids.type):
        with suppress(pa.ArrowInvalid):
            return ids.cast(pa.int32())
    return ids
