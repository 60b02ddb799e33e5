"""Reads Parquet files, whole or by row group."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from cofitor.errors import InputError
from cofitor.reading.columns import choose_columns, describe
from cofitor.reading.files import File
from cofitor.reading.part import Options, Part


def read_parquet(file: File, options: Options, groups: range | None = None) -> Part:
    with _opened(file) as parquet:
        names = parquet.schema_arrow.names
        chosen = choose_columns(file.name, names, options.wanted)
        groups = range(parquet.num_row_groups) if groups is None else groups
        table = parquet.read_row_groups(
            groups, [names[at] for at in chosen.values()], use_threads=options.cpu.threads > 1
        )
        skipped = sum(_sizes(parquet, groups.start))
    columns = {role: table[names[at]].chunks for role, at in chosen.items()}
    details = {"format": "Parquet"} | describe(chosen, names)
    return Part(file.name, columns, details, locate=lambda row: f"row {skipped + row + 1:,}")


def row_group_sizes(file: File) -> list[int]:
    with _opened(file) as parquet:
        return _sizes(parquet, parquet.num_row_groups)


def _sizes(parquet: Any, groups: int) -> list[int]:
    return [parquet.metadata.row_group(group).num_rows for group in range(groups)]


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with file.open() as stream:
        try:
            yield pq.ParquetFile(stream)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{file.name} is not a sound Parquet file: {error}") from None
