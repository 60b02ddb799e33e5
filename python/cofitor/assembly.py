"""Sorts rows into `Ratings`, and settles pairs that appear more than once."""

from dataclasses import dataclass, replace

import numpy as np

from cofitor import _native, arrays
from cofitor.arrays import Flags, Floats, Indices, Longs
from cofitor.cpu import Cpu
from cofitor.errors import InputError, LimitError
from cofitor.ids import Vocabulary
from cofitor.ratings import Origin, Ratings
from cofitor.scale import Scale


@dataclass
class Rows:
    """Rows in any order. `assemble` uses them up, so that no column is held twice for long."""

    users: Indices
    items: Indices
    values: Floats
    timestamps: Longs | None = None
    purchased: Flags | None = None


def assemble(
    rows: Rows,
    users: Vocabulary,
    items: Vocabulary,
    scale: Scale,
    origin: Origin,
    duplicates: str | None,
    cpu: Cpu,
) -> Ratings:
    count = len(rows.values)
    if count > _native.MAX_ROWS:
        raise LimitError(f"there are {count:,} ratings; the limit is {_native.MAX_ROWS:,}")
    offsets, order = arrays.grouped(rows.users, rows.items, len(users), cpu)
    del rows.users
    _keep(rows, order, cpu)
    del order

    repeats = np.zeros(count + 1, bool)
    np.equal(rows.items[1:], rows.items[:-1], out=repeats[1:-1])
    repeats[offsets] = False
    if repeats.any():
        involved = np.flatnonzero(repeats[:-1] | repeats[1:])
        pair = np.cumsum(~repeats[involved]) - 1
        winners, undecided = _settle(rows, involved, pair, duplicates)
        if len(undecided):
            first = undecided[0]
            user = users.as_list[np.searchsorted(offsets, first, "right") - 1]
            why = origin.why_no_timestamps if rows.timestamps is None else "their timestamps are equal"
            raise InputError(
                f"{len(np.unique(pair[np.searchsorted(involved, undecided)])):,} (user, item) pairs have "
                f"different ratings, such as user {user!r} and item {items.as_list[rows.items[first]]!r}. "
                f'Give duplicates="last" or duplicates="mean". The latest is not known, since {why}'
            )
        keep = np.ones(count, bool)
        keep[involved] = False
        keep[winners] = True
        offsets = arrays.offsets_of(arrays.row_sums(offsets, keep))
        _keep(rows, keep, cpu)
    origin = replace(origin, duplicates=origin.duplicates + count - len(rows.values))
    return Ratings(
        users, items, offsets, rows.items, rows.values, scale, rows.timestamps, rows.purchased, origin
    )


def _keep(rows: Rows, where: Longs | Flags, cpu: Cpu) -> None:
    for name in list(vars(rows)):
        if getattr(rows, name) is not None:
            setattr(rows, name, arrays.take(getattr(rows, name), where, cpu))


def _settle(rows: Rows, involved: Longs, pair: Longs, duplicates: str | None) -> tuple[Longs, Longs]:
    """The row that stands for each repeated pair, and the rows that contradict it with equal right."""
    values = rows.values[involved]
    rated = ~np.isnan(values)
    times = np.zeros(len(involved), np.int64) if rows.timestamps is None else rows.timestamps[involved]
    # A rating beats a mere view, then the later time wins, then the later row.
    starts = arrays.offsets_of(np.bincount(pair))[:-1]
    leading = rated == np.maximum.reduceat(rated, starts)[pair]
    leading &= times == np.maximum.reduceat(np.where(leading, times, times.min()), starts)[pair]
    best = np.maximum.reduceat(np.where(leading, np.arange(len(pair)), 0), starts)
    winners = involved[best]
    if rows.purchased is not None:
        rows.purchased[winners] = np.bincount(pair, rows.purchased[involved]) > 0
    if duplicates == "mean":
        with np.errstate(invalid="ignore"):
            rows.values[winners] = np.bincount(pair, np.where(rated, values, 0)) / np.bincount(pair, rated)
    rivals = rated & leading & (values != values[best][pair]) & (duplicates is None)
    return winners, involved[rivals]
