"""How a delimited file separates and quotes its fields, and its rewriting for one-character parsers."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

# Stands in for a separator that is longer than one byte.
UNIT_SEPARATOR = "\x1f"
NETFLIX_HEADING = re.compile(rb"^(\d+):[ \t]*(?=\r?$)", re.MULTILINE)
_QUOTED_OR_BLANKS = re.compile(rb'("[^"]*")|^[ \t]+|[ \t]+(?=[\r\n])|([ \t])[ \t]*', re.MULTILINE)
_UNTIDY_BLANKS = (b"  ", b"\t", b"\n ", b" \n", b" \r")


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of blanks
    backslash_escapes: bool = False
    netflix_blocks: bool = False

    @property
    def delimiter(self) -> str:
        """The one character that separates fields after `rewrite`."""
        return self.separator if len(self.separator.encode()) == 1 else UNIT_SEPARATOR

    def rewrite(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """The same lines, with `delimiter` between their fields."""
        if self.netflix_blocks:
            return _with_item_column(blocks)
        if self.separator == " ":
            return map(_single_spaces, blocks)
        if self.delimiter != self.separator:
            return (block.replace(self.separator.encode(), self.delimiter.encode()) for block in blocks)
        return iter(blocks)

    def records(self, blocks: Iterable[bytes]) -> Iterator[tuple[int, list[str]]]:
        """Each record of rewritten text, with its first line's number. Slow: for samples and faults."""
        texts = (io.StringIO(block.decode(errors="replace"), newline="") for block in blocks)
        reader = csv.reader(
            (line for text in texts for line in text),
            delimiter=self.delimiter,
            escapechar="\\" if self.backslash_escapes else None,
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise BrokenQuote(line) from None


class BrokenQuote(Exception):
    """The record that starts on line `args[0]` has a field that runs on and on."""


def _single_spaces(block: bytes) -> bytes:
    if not block.startswith(b" ") and not any(blanks in block for blanks in _UNTIDY_BLANKS):
        return block
    return _QUOTED_OR_BLANKS.sub(lambda found: found[1] or (b" " if found[2] else b""), block)


def _with_item_column(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Put the item of each `123:` heading before the lines under it; the heading becomes a blank row."""
    item = b""
    for block in blocks:
        first, *rest = NETFLIX_HEADING.split(block)
        lines = [(b"\n" + first).replace(b"\n", b"\n" + item + b",")]
        for item, body in zip(rest[::2], rest[1::2], strict=True):
            lines.append(body.replace(b"\n", b"\n" + item + b","))
        yield re.sub(rb"\n\d*,(?=\r?\n|\Z)", b"\n", b"".join(lines))[1:]
