"""Files and data frames become `Ratings`: source → parts → columns → rows → ratings."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from cofitor import checks
from cofitor.assembly import assemble
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.ratings import Ratings
from cofitor.reading.part import Options, Parts
from cofitor.reading.rows import read_rows, scale_of
from cofitor.reading.sources import read_parts
from cofitor.scale import histogram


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
    """Read `Ratings` from a file, a folder, a list of files, a data frame or a SciPy sparse matrix.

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
    wanted = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
    meaning = (scale, purchase_threshold, unrated, duplicates)
    options = Options(wanted, Cpu.choose(num_threads), separator, header, encoding, date_format, *meaning)
    try:
        return _read(source, options)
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
    """Read (user, item) pairs, such as views or purchases, as `Ratings` with no values.

    The options are those of `read_ratings`. A sparse matrix's values are ignored.
    """
    wanted = {"user": user, "item": item, "timestamp": timestamp}
    return _read(source, Options(wanted, Cpu.choose(num_threads), separator, header, encoding, date_format))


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


def as_log(data: Any, num_threads: int | None) -> Ratings:
    return data if isinstance(data, Ratings) else read_log(data, num_threads=num_threads)


def _read(source: Any, options: Options) -> Ratings:
    parts = Parts(read_parts(source, options))
    rows, users, items, origin = read_rows(parts, options)
    scale = scale_of(origin.details["source"], lambda: histogram(rows.values), options)
    return assemble(rows, users, items, scale, origin, options.duplicates, options.cpu)
