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
        keep, undecided = np.ones(count, bool), []
        # Runs that fit the cache. A log may repeat every pair.
        for _, run in arrays.row_blocks(offsets, 1 << 16):
            if len(involved := run.start + np.flatnonzero(repeats[run] | repeats[1:][run])):
                winners, contested = _settle(rows, involved, np.cumsum(~repeats[involved]) - 1, duplicates)
                keep[involved], keep[winners] = False, True
                undecided.append(contested)
        if len(contested := np.concatenate(undecided)):
            user = users.as_list[np.searchsorted(offsets, contested[0], "right") - 1]
            item = items.as_list[rows.items[contested[0]]]
            why = origin.why_no_timestamps if rows.timestamps is None else "their timestamps are equal"
            subject = "pairs have" if len(contested) > 1 else "pair has"
            raise InputError(
                f"{len(contested):,} (user, item) {subject} different ratings, such as user {user!r} and "
                f'item {item!r}. Give duplicates="last" or duplicates="mean". The latest is not known, '
                f"since {why}"
            )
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
    """The row that stands for each repeated pair, and those of them that an equal claim contradicts."""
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
    return winners, winners[np.unique(pair[rivals])]
