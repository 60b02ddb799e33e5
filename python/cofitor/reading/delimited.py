"""Reads delimited text with PyArrow, and finds the line when something is wrong."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofitor.errors import InputError, LimitError
from cofitor.reading.dialect import BrokenQuote
from cofitor.reading.files import File
from cofitor.reading.layout import Layout, find_layout, is_number
from cofitor.reading.part import Options, Part

# Text is read as codes into each batch's distinct values, so later steps handle a value only once.
TEXT = pa.dictionary(pa.int32(), pa.string())
BATCH_BYTES = 1 << 24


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
        batches = list(self.options.cpu.map(self._parse, self._batches()))
        chunks = {role: [chunk for batch in batches for chunk in batch[role]] for role in self.layout.chosen}
        return Part(self.file.name, chunks, self.layout.details, typed=False, locate=self._locate)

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
                if sum(map(len, blocks)) < BATCH_BYTES * (8 if quotes % 2 else 1):
                    continue
            batch, blocks, quotes = b"".join(blocks), [], 0
            ending = ord("\n" if batch.find(b"\n", 0, -1) >= 0 else "\r")
            lines = int(np.count_nonzero(np.frombuffer(batch, np.uint8)[:-1] == ending)) + 1
            if batch:
                yield line, lines, batch
            line += lines

    def _parse(self, batch: tuple[int, int, bytes]) -> dict[str, list[pa.Array]]:
        first_line, lines, text = batch
        kinds, table = dict.fromkeys(self.layout.chosen, TEXT), None
        at = self.layout.chosen.get("timestamp")
        if at is not None and all(row[at:] and row[at].isdecimal() for row in self.layout.sample):
            # Nearly every such time is distinct, so as text they would take thrice the memory.
            with suppress(pa.ArrowInvalid):
                table = self._table(text, kinds | {"timestamp": pa.int64()})
        try:
            table = self._table(text, kinds) if table is None else table
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                raise self.file.wrong_encoding(self.options.encoding) from None
            self._check_records(text, first_line)
            raise InputError(f"{self.file.name}: {error}") from None
        if len(table) != lines and b'"' in text:
            # Arrow lets a stray quote swallow the rows that follow it.
            self._check_records(text, first_line)
        return {role: list(map(self._tidy, table[str(at)].chunks)) for role, at in self.layout.chosen.items()}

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

    def _tidy(self, chunk: pa.Array) -> pa.Array:
        if chunk.type != TEXT:
            return chunk
        dialect, values = self.layout.dialect, pc.utf8_trim_whitespace(chunk.dictionary)
        if dialect.delimiter != dialect.separator:
            values = pc.replace_substring(values, dialect.delimiter, dialect.separator)
        return pa.DictionaryArray.from_arrays(chunk.indices, values, safe=False)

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
        """The line of each row that is kept, which is each that is not blank."""
        needed = [at for role, at in self.layout.chosen.items() if role != "timestamp"]
        for first_line, _, text in batches:
            for line, cells in self.layout.dialect.records([text]):
                if len(cells) == self.layout.width and any(cells[at].strip() for at in needed):
                    yield first_line + line - 1
