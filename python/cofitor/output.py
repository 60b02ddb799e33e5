"""Writes batches of recommendations as CSV, Parquet or JSON Lines."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from cofitor.errors import InputError
from cofitor.ids import is_text, text_buffers
from cofitor.writing import first_bytes

Writer: TypeAlias = Callable[[Iterator[pa.RecordBatch], BinaryIO], None]


def spreadsheet_text(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Text that already has apostrophes there gets one more, so that dropping one always undoes this.
    """
    return pc.replace_substring_regex(text, r"^('*[-+=@\t\r])", r"'\1")


def write_csv(batches: Iterator[pa.RecordBatch], stream: BinaryIO) -> None:
    from pyarrow import csv

    for number, batch in enumerate(batches):
        if number == 0:
            stream.write(",".join(batch.schema.names).encode() + b"\n")
        columns = [spreadsheet_text(column) if is_text(column.type) else column for column in batch.columns]
        text = pa.BufferOutputStream()
        csv.write_csv(
            pa.record_batch(columns, schema=batch.schema), text, csv.WriteOptions(include_header=False)
        )
        stream.write(text.getvalue())


def write_parquet(batches: Iterator[pa.RecordBatch], stream: BinaryIO) -> None:
    from pyarrow import parquet

    first = next(batches)
    with parquet.ParquetWriter(stream, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)


def write_json_lines(batches: Iterator[pa.RecordBatch], stream: BinaryIO) -> None:
    for batch in filter(len, batches):
        pieces: list[pa.Array | str] = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            pieces += [("," if pieces else "{") + f'"{name}":', _json_values(column)]
        lines = pc.binary_join_element_wise(*pieces, "}\n", "")
        stream.write(text_buffers(lines)[1].data)


def _json_values(column: pa.Array) -> pa.Array:
    if not is_text(column.type):
        return column.cast(pa.string()).fill_null("null")
    coded = pc.dictionary_encode(column, null_encoding="encode")
    return pa.array([json.dumps(text) for text in coded.dictionary.to_pylist()]).take(coded.indices)


WRITERS: dict[str, Writer] = {".csv": write_csv, ".parquet": write_parquet, ".jsonl": write_json_lines}


def writer_for(path: Path) -> Writer:
    suffix = path.suffix.lower() or ".csv"
    if suffix not in WRITERS:
        raise InputError(f"cannot tell how to write {path}; end its name in {', '.join(WRITERS)}")
    return WRITERS[suffix]


def check_replaceable(path: Path) -> None:
    """Lists may replace earlier lists, which have a rank column, but nothing else."""
    names = start = first_bytes(path, 1024)
    if start.startswith(b"PAR1"):
        from pyarrow import parquet

        with suppress(pa.ArrowException):
            names = " ".join(parquet.read_schema(path).names).encode()
    if start and not re.search(rb"\Wrank\W", names):
        raise InputError(f"{path} exists and is not a file of lists; delete it or choose another name")
