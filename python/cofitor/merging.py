"""Joins sets of ratings, and logs of views and purchases, by id."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from cofitor import arrays
from cofitor.assembly import Rows, assemble
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.ids import Vocabulary
from cofitor.ratings import Ratings
from cofitor.reading import as_log


def with_logs(ratings: Ratings, examinations: Any, purchases: Any, num_threads: int | None = None) -> Ratings:
    parts = [ratings]
    if examinations is not None:
        parts.append(_as_views(examinations, num_threads))
    if purchases is not None:
        bought = _as_views(purchases, num_threads)
        parts.append(replace(bought, logged_purchases=np.ones(len(bought), bool)))
    for log in parts[1:]:
        for own, other in ((ratings.users, log.users), (ratings.items, log.items)):
            if slip := own.lost_zeros(other):
                raise InputError(f"in a log, {slip}")
            # Ids of another type that never match are the same ids written differently, such as 50.0.
            if own.ids.type != other.ids.type and own.match(other.ids).max() < 0:
                examples = (
                    f"it has ids such as {other.ids[0].as_py()!r}, and they have {own.ids[0].as_py()!r}"
                )
                raise InputError(f"a log shares no {own.kind} with the ratings: {examples}")
    return merge(parts, Cpu.choose(num_threads)) if len(parts) > 1 else ratings


def _as_views(log: Any, num_threads: int | None) -> Ratings:
    pairs = as_log(log, num_threads)
    return replace(pairs, values=np.full(len(pairs), np.nan, np.float32), logged_purchases=None)


def merge(parts: list[Ratings], cpu: Cpu) -> Ratings:
    """All the parts' pairs on the first part's scale. Of two ratings of a pair, the later one stays."""
    users = reduce(Vocabulary.union, (part.users for part in parts))
    items = reduce(Vocabulary.union, (part.items for part in parts))
    rows = Rows(
        np.concatenate([np.repeat(users.match(part.users.ids), np.diff(part.offsets)) for part in parts]),
        np.concatenate([arrays.take(items.match(part.items.ids), part.item_indices) for part in parts]),
        np.concatenate([part.values for part in parts]),
    )
    origin = parts[0].origin
    times = [part.timestamps for part in parts if part.timestamps is not None]
    if len(times) == len(parts):
        rows.timestamps = np.concatenate(times)
    elif parts[0].timestamps is not None:
        origin = replace(
            origin, why_no_timestamps="a log that was joined to the ratings has no usable timestamps"
        )
    if any(part.logged_purchases is not None for part in parts):
        rows.purchased = np.concatenate(
            [
                np.zeros(len(part), bool) if part.logged_purchases is None else part.logged_purchases
                for part in parts
            ]
        )
    # A pair that is in a log as well as in the ratings is no duplicate.
    return replace(assemble(rows, users, items, parts[0].scale, origin, "last", cpu), origin=origin)
