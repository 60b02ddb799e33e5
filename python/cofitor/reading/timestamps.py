"""Turns a column of times into microseconds since 1970.

Times that cannot be read do not stop the reading: the reason is kept, and raised where order matters.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cofitor.arrays import Longs
from cofitor.ids import is_text
from cofitor.reading.part import Parts
from cofitor.reading.values import NUMBER, coded_chunks

# 1973 and 2200: a number that is read as a time outside them is not an epoch.
ERAS = (1e14, 7.26e15)
MISSING = np.iinfo(np.int64).min
# Two-digit years come first, because %Y would read 24 as the year 24.
NUMERIC_DATES = ("{}/%y", "{}/%Y", "{}-%Y", "{}, %Y")
DATES: tuple[str, ...] = (
    "%d.%m.%y",
    "%d.%m.%Y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
)
DATES += ("%b %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%a, %b %d, %Y")
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ", %H:%M:%S", ", %I:%M:%S %p")
ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?"


def read_timestamps(parts: Parts, date_format: str | None) -> tuple[Longs | None, str | None]:
    """The times, or else why there are none."""
    having = ["timestamp" in part.columns for part in parts]
    if not all(having):
        return None, f"{parts[having.index(False)].name} has no timestamps" if any(having) else None
    times = np.empty(parts.length, np.int64)
    other_way: Longs | None = None  # with the month first, once that makes a difference
    unread = None
    for rows, values, codes in coded_chunks(parts, "timestamp", encode=False):
        day_first, month_first = _convert(values, date_format)
        times[rows] = day_first[codes]
        if other_way is None and day_first is not month_first and (day_first != month_first).any():
            other_way = times.copy()
        if other_way is not None:
            other_way[rows] = month_first[codes]
        if unread is None and (bad := ((day_first == MISSING) & (month_first == MISSING))[codes]).any():
            row = int(bad.argmax())
            unread = (rows.start + row, values[np.arange(len(values))[codes][row]].as_py())
    if unread is not None:
        problem = (
            "is missing" if unread[1] in (None, "") else f"{unread[1]!r} cannot be read (try date_format=)"
        )
        return None, f"at {parts.place(unread[0])}, the timestamp {problem}"
    readings = [one for one in (times, other_way) if one is not None and one.min() != MISSING]
    if len(readings) == 1:
        doubt = _doubt(readings[0])
        return (readings[0], None) if doubt is None else (None, f"the times of {parts.name} {doubt}")
    return None, (
        f"day and month cannot be told apart in the dates of {parts.name}; "
        'give date_format="%d/%m/%Y", date_format="%m/%d/%Y" or the like'
    )


def _doubt(times: Longs) -> str | None:
    """Numbers such as 20240131, or a spreadsheet's days, keep their order only among their own kind."""
    first, last = np.searchsorted(ERAS, [times.min(), times.max()])
    if first != last:
        return "are written in different ways, or some are placeholders; write them all alike"
    if first == 0 and times.min() > 1e12 and (np.abs(times // 1_000_000 % 10_000 - 2000) < 100).all():
        return 'end in a year; give date_format="%d%m%Y" or date_format="%m%d%Y"'
    return None


def _convert(values: pa.Array, date_format: str | None) -> tuple[Longs, Longs]:
    """The times if days come before months, and if months come first."""
    kind = values.type
    if date_format is not None and (is_text(kind) or pa.types.is_integer(kind)):
        times = _micros(pc.strptime(values.cast(pa.string()), date_format, "us", error_is_null=True))
    elif is_text(kind):
        return _from_text(values)
    elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        times = _micros(values)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        times = _from_numbers(values.to_numpy(zero_copy_only=False))
    else:
        times = np.full(len(values), MISSING)
    return times, times


def _micros(moments: pa.Array) -> Longs:
    unit = pa.timestamp("us", getattr(moments.type, "tz", None))
    micros: Longs = moments.cast(unit, safe=False).cast(pa.int64()).fill_null(MISSING).to_numpy()
    return micros


def _from_numbers(numbers: NDArray[Any]) -> Longs:
    """Seconds, milliseconds, microseconds or nanoseconds; from 1973 on, the size tells which."""
    if numbers.dtype.kind == "i" and numbers.min(initial=0) > -1e11 and numbers.max(initial=0) < 1e11:
        return numbers.astype(np.int64) * 1_000_000
    numbers = numbers.astype(np.float64)
    size = np.abs(numbers)
    micros = numbers * np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1], 1e-3)
    return np.where(size < 1e19, micros.round(), MISSING).astype(np.int64)


def _from_text(text: pa.Array) -> tuple[Longs, Longs]:
    text = pc.utf8_trim_whitespace(text)
    text = pc.replace_substring_regex(text, r" ?(UTC|GMT)$", "")
    numbers = pc.if_else(pc.match_substring_regex(text, NUMBER), text, None).cast(pa.float64())
    times = _from_numbers(numbers.to_numpy(zero_copy_only=False))
    for ending, zone in ((")?$", None), (r")(Z|[-+]\d\d(:?\d\d)?)$", "UTC")):
        iso = pc.if_else(pc.match_substring_regex(text, ISO + ending), text, None)
        with suppress(pa.ArrowInvalid):
            times = np.maximum(times, _micros(iso.cast(pa.timestamp("ns", zone))))
    times = _fill(times, text, DATES)
    day_first, month_first = (
        _fill(
            times,
            text,
            tuple(date.format((" " if "," in date else date[2]).join(order)) for date in NUMERIC_DATES),
        )
        for order in (("%d", "%m"), ("%m", "%d"))
    )
    return day_first, month_first


def _fill(times: Longs, text: pa.Array, dates: tuple[str, ...]) -> Longs:
    """Read the times that are still missing, in each spelling that the first of them show."""
    times = times.copy()
    spellings = [date + clock for date in dates for clock in CLOCKS]
    for _ in spellings:
        left = np.flatnonzero(times == MISSING)
        examples = text.take(left[:64])
        fitting = (one for one in spellings if len(left) and (_strptime(examples, one) != MISSING).any())
        if (spelling := next(fitting, None)) is None:
            break
        times[left] = _strptime(text.take(left), spelling)
    return times


def _strptime(text: pa.Array, spelling: str) -> Longs:
    times = _micros(pc.strptime(text, spelling, "us", error_is_null=True))
    # Before about 1650: a day or a two-digit year was read as the year.
    return np.where(times < -1e16, MISSING, times)
