"""Reads files that list items."""

import io
from pathlib import Path

import pyarrow as pa

from cofitor.errors import InputError
from cofitor.ids import Vocabulary
from cofitor.reading.files import find_files


def read_item_list(path: Path, items: Vocabulary, encoding: str) -> pa.Array:
    """The model's items among those in a file with one id a line. A header is an unknown id like any other."""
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
