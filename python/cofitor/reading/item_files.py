"""Reads files about items."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.ids import Vocabulary
from cofitor.reading.files import find_files
from cofitor.reading.part import Options, Parts
from cofitor.reading.sources import read_parts


def read_item_list(path: Path, items: Vocabulary, encoding: str) -> pa.Array:
    """The model's items among those in a file with one id a line. A header is just an unknown id."""
    listed = []
    for file in find_files(path):
        with file.decoding(encoding):
            text = b"".join(file.blocks(encoding)).decode()
        if "\0" in text:
            raise file.wrong_encoding(encoding)
        for line in io.StringIO(text, newline=None):
            # A spreadsheet quotes some ids, and may leave separators for its empty columns.
            bare = line.strip().rstrip(",;\t")
            unquoted = bare[1:-1].replace('""', '"').strip() if bare[:1] == bare[-1:] == '"' else bare
            listed += [line.strip(), unquoted] if bare else []
    indices = items.match(pa.array(listed, pa.string())).reshape(-1, 2)
    known = [exact if exact >= 0 else tidied for exact, tidied in indices.tolist() if max(exact, tidied) >= 0]
    if listed and not known:
        raise InputError(
            f"{path} names none of the model's items; it must have one id a line, such as {items.as_list[0]}"
        )
    return items.ids.take(pa.array(known, pa.int32()))


def read_titles(path: Path, items: Vocabulary, encoding: str) -> pa.Array:
    """Each of the model's items' titles, or null, from a table with an item and a title column."""
    options = Options({"item": None, "title": None}, Cpu.choose(None), encoding=encoding)
    parts = Parts(part for part in read_parts(path, options) if part.length)
    if not parts:
        raise InputError(f"{path} has no rows")
    ids, titles = (
        pa.concat_arrays([chunk.cast(pa.string()) for chunk in parts.pop_chunks(role)])
        for role in options.wanted
    )
    rows = pc.index_in(items.ids.cast(pa.string()), ids)
    if rows.null_count == len(rows):
        raise InputError(
            f"{path} names none of the model's items in its item column, {parts.details.get('item column')}; "
            f"give the column with ids such as {items.as_list[0]!r} the name item_id"
        )
    return titles.take(rows)
