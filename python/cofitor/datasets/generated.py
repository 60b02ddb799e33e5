"""Generated ratings."""

import numpy as np
import pyarrow as pa

from cofitor import arrays, checks
from cofitor.arrays import Doubles, Indices, Longs
from cofitor.errors import InputError
from cofitor.ids import MAX_IDS, Vocabulary
from cofitor.ratings import Ratings
from cofitor.scale import Scale
from cofitor.seeds import checked_seed

TASTES = 16
# The share of a user's picks that come from their two tastes, not from the whole catalogue.
FIRST_TASTE, SECOND_TASTE = 0.45, 0.25
# The shares of 1 to 5 stars, about those of public film ratings.
STAR_SHARES = (0.06, 0.11, 0.27, 0.34, 0.22)


@checks.public
def synthetic(
    users: int = 2000, items: int = 1000, ratings: int | None = None, random_state: int | None = 0
) -> Ratings:
    """Generated 1–5 ratings with exactly these counts; by default, 50 a user where that fits.

    Activity and popularity are log-normal. Each item belongs to one of 16 tastes, and each user has
    two of them, whose items they pick more often and rate higher.
    """
    users, items = (
        checks.whole_number("users", users, 1, MAX_IDS),
        checks.whole_number("items", items, 1, MAX_IDS),
    )
    least = max(users, items)
    count = max(least, users * min(50, items // 4)) if ratings is None else ratings
    count = checks.whole_number("ratings", count, 1, 2**32)
    if not least <= count <= users * items:
        raise InputError(f"{users:,} users and {items:,} items need {least:,} to {users * items:,} ratings")
    rng = np.random.default_rng(checked_seed(random_state))

    offsets = arrays.offsets_of(_activity(rng, users, items, count))
    popularity = rng.lognormal(0, 1.6, items)
    item_taste = rng.integers(0, TASTES, items)
    user_tastes = rng.integers(0, TASTES, (users, 2))
    quality = rng.normal(0, 0.4, items) + 0.1 * np.log(popularity)
    generosity = rng.normal(0, 0.4, users)
    # Every item is given to one of the ratings' users, so that none is left out.
    owned = np.sort(
        (np.searchsorted(offsets, rng.choice(count, items, replace=False), "right") - 1) * items
        + np.arange(items)
    )

    picker = _Picker(rng, popularity, item_taste, user_tastes)
    item_indices, liking = np.empty(count, np.int32), np.empty(count, np.float32)
    for rows, entries in arrays.row_blocks(offsets):
        given = owned[slice(*np.searchsorted(owned, [rows.start * items, rows.stop * items]))]
        user, item = np.divmod(
            picker.fill(given, rows.start, np.diff(offsets[rows.start : rows.stop + 1])), items
        )
        fit = (item_taste[item] == user_tastes[user, 0]) + 0.6 * (item_taste[item] == user_tastes[user, 1])
        item_indices[entries] = item
        liking[entries] = fit + quality[item] + generosity[user] + rng.normal(0, 0.6, len(item))
    cuts = np.quantile(liking[:: 1 + count // arrays.BLOCK], np.cumsum(STAR_SHARES)[:-1])
    for block in arrays.blocks(count):
        liking[block] = 1 + np.searchsorted(cuts, liking[block])
    user_ids, item_ids = (pa.array(np.arange(1, size + 1)) for size in (users, items))
    scale = Scale.of((1, 5))
    return Ratings(
        Vocabulary("user", user_ids), Vocabulary("item", item_ids), offsets, item_indices, liking, scale
    )


def _activity(rng: np.random.Generator, users: int, items: int, count: int) -> Longs:
    """How many ratings each user gives: at least one, at most all, and `count` in total."""
    weights, lengths = rng.lognormal(0, 1.0, users), np.ones(users, np.int64)
    while missing := count - int(lengths.sum()):
        weights[lengths == items] = 0
        lengths = np.minimum(lengths + rng.multinomial(missing, weights / weights.sum()), items)
    return lengths


class _Picker:
    """Draws items by popularity, from a user's tastes or from the whole catalogue."""

    def __init__(
        self, rng: np.random.Generator, popularity: Doubles, item_taste: Longs, user_tastes: Longs
    ) -> None:
        self.rng, self.user_tastes, self.items = rng, user_tastes, len(popularity)
        # Each item has tickets in step with its popularity, and each taste's tickets lie together.
        tickets = np.ceil(popularity * (max(1e6, 8 * self.items) / popularity.sum())).astype(np.int64)
        by_taste = np.argsort(item_taste, kind="stable").astype(np.int32)
        self.urn: Indices = np.repeat(by_taste, tickets[by_taste])
        sizes = np.bincount(item_taste, tickets, TASTES)
        self.starts = np.r_[np.where(sizes > 0, arrays.offsets_of(sizes)[:-1], 0), 0]
        self.sizes = np.r_[np.where(sizes > 0, sizes, len(self.urn)), len(self.urn)]

    def fill(self, pairs: Longs, first_user: int, lengths: Longs) -> Longs:
        """Add to sorted keys (user × items + item) until each user has `lengths` distinct items."""
        users = np.arange(first_user, first_user + len(lengths))
        bounds = np.r_[users, users[-1] + 1] * self.items
        for _ in range(8):
            user = np.repeat(users, lengths - np.diff(np.searchsorted(pairs, bounds)))
            source = np.searchsorted([FIRST_TASTE, FIRST_TASTE + SECOND_TASTE], self.rng.random(len(user)))
            taste = np.where(source == 2, TASTES, self.user_tastes[user, source % 2])
            ticket = self.starts[taste] + (self.rng.random(len(user)) * self.sizes[taste]).astype(np.int64)
            pairs = np.sort(np.r_[pairs, user * self.items + self.urn[ticket]])
            pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        # The most active users have used up the popular items, and take the rest evenly.
        starts, extra = np.searchsorted(pairs, bounds), [pairs]
        for row in np.flatnonzero(np.diff(starts) < lengths):
            had = pairs[starts[row] : starts[row + 1]] - bounds[row]
            ranks = self.rng.choice(self.items - len(had), lengths[row] - len(had), replace=False)
            extra.append(bounds[row] + ranks + np.searchsorted(had - np.arange(len(had)), ranks, "right"))
        return np.sort(np.concatenate(extra))
