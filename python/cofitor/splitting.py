"""Assigns each rating to a part of a split."""

import numpy as np
from numpy.typing import NDArray

from cofitor import arrays, checks
from cofitor.errors import InputError
from cofitor.ratings import Ratings
from cofitor.seeds import checked_seed


def assign_parts(
    ratings: Ratings, fractions: tuple[float, ...], by: str, random_state: int | None
) -> NDArray[np.int8]:
    checks.choice("by", by, ("random", "time", "user_time"))
    shares = [checks.positive("each share", fraction, most=1) for fraction in fractions]
    if not 2 <= len(shares) <= 100 or abs(sum(shares) - 1) > 1e-6:
        raise InputError(f"split() takes 2 to 100 shares that add up to 1, such as 0.8, 0.2; got {fractions}")
    cuts = np.cumsum(shares)[:-1]
    rng = np.random.default_rng(checked_seed(random_state))
    if by == "random":
        sizes = np.diff(np.round(cuts * len(ratings)).astype(np.int64), prepend=0, append=len(ratings))
        parts = np.repeat(np.arange(len(shares), dtype=np.int8), sizes)
        rng.shuffle(parts)
    elif ratings.timestamps is None:
        raise InputError(f"cannot split by time: {ratings.origin.why_no_timestamps}")
    elif by == "time":
        # Ratings made at one moment stay together, so no part sees the time of a later one.
        moments = np.quantile(ratings.timestamps, cuts, method="inverted_cdf")
        parts = np.searchsorted(moments, ratings.timestamps).astype(np.int8)
    else:
        users = ratings.user_indices()
        # Ties go at random: by item they would always hold out the highest ids.
        luck, parts = rng.integers(0, 2**16, len(users), np.uint16), np.empty(len(users), np.int8)
        counts = np.diff(ratings.offsets)
        # Short sorts stay in the cache.
        for _, run in arrays.row_blocks(ratings.offsets, arrays.SHORT):
            order, own = np.lexsort((luck[run], ratings.timestamps[run], users[run])), users[run]
            share_before = (np.arange(run.start, run.stop) - ratings.offsets[own]) / counts[own]
            parts[run][order] = np.searchsorted(cuts - 1e-9, share_before)
    for part in np.flatnonzero(np.bincount(parts, minlength=len(shares)) == 0):
        raise InputError(
            f"part {part + 1} of the split by {by!r} would be empty; there are too few ratings or times"
        )
    return parts
