"""Turns the columns of some parts into rows of indices, ratings and times."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from cofitor.arrays import Doubles, Floats
from cofitor.assembly import Rows
from cofitor.errors import InputError
from cofitor.ids import Vocabulary
from cofitor.ratings import Origin
from cofitor.reading.part import Options, Parts
from cofitor.reading.timestamps import read_timestamps
from cofitor.reading.values import read_ids, read_values
from cofitor.scale import Scale, infer_bounds


def read_rows(parts: Parts, options: Options) -> tuple[Rows, Vocabulary, Vocabulary, Origin]:
    """The rows, their users and items, and how they were read. This uses the parts up."""
    if not parts.length:
        raise InputError(f"{parts.name} has no rows")
    parts = Parts(part for part in parts if part.length)
    readers: list[Callable[[], Any]] = [
        lambda: (
            read_values(parts, options.unrated)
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
    if options.scale is not None and (outside := (scale := Scale.of(options.scale)).is_outside(values)).any():
        row = int(outside.argmax())
        raise InputError(
            f"{parts.place(row)}: the rating {values[row]:g} is outside the scale {scale}; "
            f'correct it or scale=, or give unrated={values[row]:g} if it means "not rated"'
        )
    origin = Origin(parts.details) if why_none is None else Origin(parts.details, why_no_timestamps=why_none)
    pa.default_memory_pool().release_unused()
    return Rows(user_indices, item_indices, values, timestamps), users, items, origin


def scale_of(source: str, histogram: Callable[[], tuple[Floats, Doubles]], options: Options) -> Scale:
    """The scale that was given, or else the one that the ratings are on."""
    try:
        return Scale.of(options.scale or infer_bounds(*histogram()), options.purchase_threshold)
    except InputError as error:
        raise type(error)(f"{source}: {error}") from None
