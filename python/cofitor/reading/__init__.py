"""Files and data frames become `Ratings`: source → parts → columns → rows → ratings."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from cofitor import checks
from cofitor.assembly import Rows, assemble
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.ratings import Origin, Ratings
from cofitor.reading.part import Options, Parts
from cofitor.reading.sources import read_parts
from cofitor.reading.timestamps import read_timestamps
from cofitor.reading.values import read_ids, read_values
from cofitor.scale import Scale, checked_bounds


@checks.public
def read_ratings(
    source: Any,
    *,
    user: str | int | None = None,
    item: str | int | None = None,
    rating: str | int | None = None,
    timestamp: str | int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    date_format: str | None = None,
    scale: tuple[float, float] | None = None,
    purchase_threshold: float | None = None,
    unrated: float | str | Sequence[float | str] | None = None,
    duplicates: Literal["last", "mean"] | None = None,
    num_threads: int | None = None,
) -> Ratings:
    """Read ratings from a file, a folder, a list of files, a data frame or a SciPy sparse matrix.

    Args:
        source: Delimited text, Parquet, JSON Lines or Netflix blocks, plain or compressed; or a
            pandas, Polars or Arrow table; or a sparse matrix with a row for each user.
        user, item, rating, timestamp: A column's name, or its position from 0. Usual names are found.
        separator: What stands between fields. Usual ones are found.
        header: Whether delimited text has a header, where that cannot be told.
        encoding: The encoding of text files.
        date_format: A `strptime` format, for dates such as 01/02/2024 that can be read two ways.
        scale: The lowest and highest possible rating. By default it is inferred.
        purchase_threshold: The lowest rating that counts as a purchase.
        unrated: A code, or a list, for "examined but not rated"; `""` stands for an empty or NaN rating.
        duplicates: How to settle different ratings of one pair when timestamps do not.
        num_threads: By default, as many as the process may use.
    """
    checks.choice("duplicates", duplicates, (None, "last", "mean"))
    bounds = None if scale is None else checked_bounds(scale)
    wanted = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
    options = Options(wanted, separator, header, encoding, date_format, Cpu.choose(num_threads))
    try:
        return _read(source, options, bounds, purchase_threshold, unrated, duplicates)
    except InputError as error:
        if unrated not in (None, ()) and "unrated=" in str(error):
            error.args = (f"{error}. Keep the codes that you gave too, in a list or by repeating the flag",)
        raise


@checks.public
def read_log(
    source: Any,
    *,
    user: str | int | None = None,
    item: str | int | None = None,
    timestamp: str | int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    date_format: str | None = None,
    num_threads: int | None = None,
) -> Ratings:
    """Read (user, item) pairs with no rating, such as views or purchases; see `read_ratings`."""
    wanted = {"user": user, "item": item, "timestamp": timestamp}
    return _read(source, Options(wanted, separator, header, encoding, date_format, Cpu.choose(num_threads)))


def as_ratings(data: Any, num_threads: int | None = None) -> Ratings:
    try:
        ratings = data if isinstance(data, Ratings) else read_ratings(data, num_threads=num_threads)
    except InputError as error:
        if re.search(r" [a-z_]+=", str(error)):
            error.args = (f"{error}. Such options go to read_ratings, or to read_log for bare pairs",)
        raise
    if not len(ratings):
        raise InputError("there are no ratings")
    return ratings


def _read(
    source: Any,
    options: Options,
    bounds: tuple[float, float] | None = None,
    purchase_threshold: float | None = None,
    unrated: Any = None,
    duplicates: str | None = None,
) -> Ratings:
    parts = Parts(read_parts(source, options))
    if not parts.length:
        raise InputError(f"{parts.name} has no rows")
    parts = Parts(part for part in parts if part.length)
    readers: list[Callable[[], Any]] = [
        lambda: (
            read_values(parts, unrated)
            if "rating" in options.wanted
            else np.full(parts.length, np.nan, np.float32)
        ),
        lambda: read_ids(parts, "user"),
        lambda: read_ids(parts, "item"),
    ]
    values, (users, user_indices), (items, item_indices) = options.cpu.map(operator.call, readers)
    # The times are the widest column, so the others' text is given back before they are copied.
    pa.default_memory_pool().release_unused()
    timestamps, why_none = read_timestamps(parts, options.date_format)
    try:
        scale = Scale.of(values, bounds, purchase_threshold)
    except InputError as error:
        raise type(error)(f"{parts.name}: {error}") from None
    if bounds is not None and (outside := scale.is_outside(values)).any():
        row = int(outside.argmax())
        raise InputError(
            f"{parts.place(row)}: the rating {values[row]:g} is outside the scale {scale}; "
            f'correct it or scale=, or give unrated={values[row]:g} if it means "not rated"'
        )
    origin = Origin(parts.details) if why_none is None else Origin(parts.details, why_no_timestamps=why_none)
    rows = Rows(user_indices, item_indices, values, timestamps)
    del user_indices, item_indices, values, timestamps
    pa.default_memory_pool().release_unused()
    return assemble(rows, users, items, scale, origin, duplicates, options.cpu)
