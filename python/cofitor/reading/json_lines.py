"""Reads one JSON object a line."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from cofitor.errors import InputError
from cofitor.reading.columns import choose_columns, describe
from cofitor.reading.files import MAX_LINE, File
from cofitor.reading.part import Options, Part

SAMPLE_ROWS = 200


def read_json_lines(file: File, options: Options) -> Part:
    import pyarrow.json

    first = [record for _, record in islice(_records(file, options), SAMPLE_ROWS)]
    names = list({name: None for record in first for name in record})
    chosen = choose_columns(file.name, names, options.wanted)
    kinds = {}
    for role, at in chosen.items():
        example = next((record[names[at]] for record in first if record.get(names[at]) is not None), "")
        number = pa.int64() if role in ("user", "item") and isinstance(example, int) else pa.float64()
        kinds[names[at]] = pa.string() if isinstance(example, str) else number
    parsing = pyarrow.json.ParseOptions(pa.schema(kinds), unexpected_field_behavior="ignore")
    reading = pyarrow.json.ReadOptions(use_threads=options.cpu.threads > 1, block_size=2 * MAX_LINE)
    try:
        blocks = filter(bytes.strip, file.blocks(options.encoding))
        table = pa.concat_tables(
            pyarrow.json.read_json(pa.BufferReader(block), reading, parsing) for block in blocks
        )
        table.validate(full=True)
    except pa.ArrowInvalid as error:
        for line, record in _records(file, options):
            for name, kind in kinds.items():
                try:
                    pa.scalar(record.get(name), kind)
                except (pa.ArrowException, OverflowError, UnicodeError):
                    raise InputError(
                        f"{file.name}, line {line:,}: {name!r} is {record[name]!r}, but the file began with "
                        f"{kind} values; write them all as text"
                    ) from None
        raise InputError(f"{file.name}: {error}") from None

    def locate(row: int) -> str:
        return next(
            (f"line {line:,}" for line, _ in islice(_records(file, options), row, None)), f"row {row + 1:,}"
        )

    columns = {role: table[names[at]].chunks for role, at in chosen.items()}
    return Part(file.name, columns, {"format": "JSON Lines"} | describe(chosen, names), locate=locate)


def _records(file: File, options: Options) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = (line for block in file.blocks(options.encoding, 1 << 16) for line in block.splitlines())
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        with file.decoding(options.encoding):
            text = line.decode()
        try:
            record = json.loads(
                text, parse_constant=partial(_refuse_constant, f"{file.name}, line {number:,}")
            )
        except InputError:
            raise
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{file.name}, line {number:,}: not a JSON object; JSON Lines has one on each line"
            )
        yield number, record


def _refuse_constant(place: str, word: str) -> None:
    raise InputError(f"{place}: {word} is not JSON; write null")
