"""Sends each kind of source to its reader."""

import os
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from cofitor import checks
from cofitor.errors import InputError, OptionError
from cofitor.ids import to_arrow
from cofitor.reading.columns import ColumnError, choose_columns, describe
from cofitor.reading.delimited import read_delimited
from cofitor.reading.files import File, find_files
from cofitor.reading.json_lines import read_json_lines
from cofitor.reading.parquet import read_parquet
from cofitor.reading.part import Options, Part

NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive; save it as CSV, or end its name in .zip",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b": "compressed with gzip; end its name in .gz",
    b"\x89COFITOR": "a model, not ratings",
}


def read_parts(source: Any, options: Options) -> list[Part]:
    if isinstance(source, str | os.PathLike):
        return _read_files(find_files(checks.path("source", source)), options)
    if (
        isinstance(source, list | tuple)
        and source
        and not isinstance(source[0], list | tuple | int | Mapping)
    ):
        return _checked_alike(
            [part for one in source for part in read_parts(one, options)], same_header=False
        )
    if hasattr(source, "tocoo"):
        return [_read_sparse(source, options)]
    if isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__"):
        return [_read_frame(source, options)]
    raise OptionError(
        f"cannot read ratings from this {type(source).__name__}; give a path, a data frame or a sparse "
        "matrix, or use Ratings.from_arrays(users, items, values)"
    )


def _read_files(files: list[File], options: Options) -> list[Part]:
    """Where some files are named as ratings, tables of other things beside them are passed over."""
    named = {file for file in files if "rating" in PurePath(file.name).name.lower()}
    parts, passed_over = [], []
    for file in files:
        try:
            parts.append(_read_file(file, options))
        except ColumnError as error:
            if not named or file in named or not error.other_table:
                raise
            passed_over.append(PurePath(file.name).name)
    if passed_over:
        parts[0].details["passed over"] = ", ".join(passed_over)
    return _checked_alike(parts, same_header=True)


def _checked_alike(parts: list[Part], same_header: bool) -> list[Part]:
    """A part with no header is read by position, which is wrong if another's header shows otherwise."""
    headed, bare = (
        {part.order[1]: part.name for part in parts if part.order and part.order[0] == has}
        for has in (True, False)
    )
    if headed and bare and (same_header or headed.keys() != bare.keys()):
        raise InputError(
            f"{min(headed.values())} has a header and {min(bare.values())} has none, so they may not hold "
            "the same columns; give each a header, or list only the files of ratings"
        )
    return parts


def _read_file(file: File, options: Options) -> Part:
    with file.open() as stream:
        start = stream.read(8)
    if start.startswith(b"PAR1"):
        return read_parquet(file, options)
    for magic, what in NOT_TEXT.items():
        if start.startswith(magic):
            raise InputError(f"{file.name} is {what}")
    with file.decoding(options.encoding):
        sample = next(file.blocks(options.encoding, 1 << 16), b"").decode()
    if not sample.strip():
        if any(block.strip() for block in file.blocks(options.encoding)):
            raise InputError(f"{file.name} begins with a great many blank lines; remove them")
        return Part(file.name, {"user": []}, {})
    if "\0" in sample:
        raise file.wrong_encoding(options.encoding)
    opening = "".join(re.sub(r"\A(\s*(//|#).*)+", "", sample[:2000]).split())
    if opening.startswith(('{"', "{'", "[{")):
        return read_json_lines(file, options)
    return read_delimited(file, sample, options)


def _read_frame(frame: Any, options: Options) -> Part:
    if isinstance(frame, Mapping):
        keys = list(frame)
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        # pandas: other columns may hold anything, and the ids may be in the index.
        frame = frame.reset_index() if set(frame.index.names) - {None, *frame.columns} else frame
        keys = list(frame.columns)
    else:
        try:
            frame = pa.table(frame)
        except (pa.ArrowException, TypeError) as error:
            raise OptionError(f"cannot read this {type(frame).__name__} as a table: {error}") from None
        keys = frame.column_names
    names, header = [str(key) for key in keys], keys != list(range(len(keys)))
    chosen = choose_columns("the table", names, options.wanted, header)
    columns = {
        role: to_arrow(frame[keys[at]], f"the column {names[at]!r}").chunks for role, at in chosen.items()
    }
    if len({sum(map(len, chunks)) for chunks in columns.values()}) > 1:
        raise InputError("the table's columns differ in length")
    return Part("the table", columns, describe(chosen, names), locate=lambda row: f"row {row:,} (from 0)")


def _read_sparse(matrix: Any, options: Options) -> Part:
    entries = matrix.tocoo()
    if entries.ndim != 2:
        raise InputError("a sparse matrix must have a row for each user and a column for each item")
    given = {"user": entries.row, "item": entries.col, "rating": entries.data}
    columns = {
        role: to_arrow(column, role).chunks for role, column in given.items() if role in options.wanted
    }
    return Part("the matrix", columns, {}, locate=lambda at: f"entry ({entries.row[at]}, {entries.col[at]})")
