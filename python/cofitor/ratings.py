"""Ratings, held by user and then item, so that the order of the input rows leaves no trace."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from cofitor import _native, arrays, checks
from cofitor.arrays import Doubles, Flags, Floats, Indices, Longs
from cofitor.errors import InputError
from cofitor.ids import Ids, Vocabulary, to_arrow
from cofitor.scale import Scale

if TYPE_CHECKING:
    from cofitor.summary import Summary


@dataclass(frozen=True)
class Origin:
    """How the ratings were read."""

    details: dict[str, str] = field(default_factory=dict)
    duplicates: int = 0
    why_no_timestamps: str = "the ratings have no timestamps; name their column with timestamp="


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """(user, item, rating) data with at most one row for each pair. Make it with `read_ratings`.

    The user with index `u` owns rows `offsets[u]` to `offsets[u + 1]`. A row whose value is NaN was
    examined but not rated.

    Attributes:
        users, items: The distinct ids, as `.as_list` or as the Arrow array `.ids`. An id's place is its
            index.
        item_indices, values: Each row's item and rating, as NumPy arrays.
        scale: Has `low`, `high` and `purchase_threshold`.
        timestamps: Each row's microseconds since 1970, or `None`.
    """

    users: Vocabulary
    items: Vocabulary
    offsets: Longs
    item_indices: Indices
    values: Floats
    scale: Scale
    timestamps: Longs | None = None  # microseconds since 1970
    logged_purchases: Flags | None = None
    origin: Origin = field(default_factory=Origin)

    @staticmethod
    @checks.public
    def from_arrays(users: Ids, items: Ids, values: Any, timestamps: Any = None, **options: Any) -> Ratings:
        """Ratings from columns of equal length. The options are those of `read_ratings`."""
        from cofitor.reading import read_ratings

        given = {"user": users, "item": items, "rating": values, "timestamp": timestamps}
        columns = {name: to_arrow(column, f"{name}s") for name, column in given.items() if column is not None}
        if len({len(column) for column in columns.values()}) > 1:
            lengths = ", ".join(f"{len(column):,} {name}s" for name, column in columns.items())
            raise InputError(f"the columns differ in length: {lengths}")
        return read_ratings(pa.table(columns), **options)

    def __len__(self) -> int:
        return len(self.values)

    def counts(self) -> str:
        """The numbers of ratings, users and items, as a line of text."""
        return f"{len(self):,} ratings, {len(self.users):,} users, {len(self.items):,} items"

    def __repr__(self) -> str:
        return f"<Ratings: {self.counts()}, scale {self.scale}>"

    @cached_property
    def item_counts(self) -> Doubles:
        """How many rows each item has."""
        return arrays.tally(self.item_indices, len(self.items))

    def user_indices(self) -> Indices:
        """The index of each row's user."""
        return arrays.row_of_entries(self.offsets)

    def purchased(self) -> Flags:
        """Which rows are purchases: those logged as such, or else those rated highly enough."""
        return self.scale.is_purchase(self.values) if self.logged_purchases is None else self.logged_purchases

    def holds(self, users: Indices, lists: tuple[Longs, Indices]) -> Flags:
        """Given a list of items for each of `users`, in compressed rows: which of them that user has."""
        return _native.contains((self.offsets, self.item_indices), users, lists, len(self.items))

    def row(self, user: int) -> Ratings:
        """The ratings of the user with this index, in the same item indices."""
        rows = slice(*self.offsets[user : user + 2])
        purchased = None if self.logged_purchases is None else self.logged_purchases[rows]
        offsets, users = np.array([0, rows.stop - rows.start]), self.users.subset(np.array([user], np.int32))
        return Ratings(
            users,
            self.items,
            offsets,
            self.item_indices[rows],
            self.values[rows],
            self.scale,
            None,
            purchased,
        )

    def spread(self, items: Indices, values: Doubles) -> Doubles:
        """For one user's ratings: a value for each row, from the values of some of their items."""
        result = np.zeros(len(self))
        result[np.searchsorted(self.item_indices, items)] = values
        return result

    def as_history(self) -> Ratings:
        """What a model keeps of its training data."""
        return replace(self, timestamps=None, origin=Origin())

    def to_arrow(self) -> pa.Table:
        """An Arrow table of user_id, item_id, rating and, where known, timestamp and purchased."""
        columns = {
            "user_id": self.users.ids.take(self.user_indices()),
            "item_id": self.items.ids.take(self.item_indices),
            "rating": pa.array(self.values, from_pandas=True),
        }
        if self.timestamps is not None:
            columns["timestamp"] = pa.array(self.timestamps, pa.timestamp("us"))
        if self.logged_purchases is not None:
            columns["purchased"] = pa.array(self.logged_purchases)
        return pa.table(columns)

    def summary(self) -> Summary:
        """A `Summary` of what was read and how it is understood."""
        from cofitor.summary import summarize

        return summarize(self)

    @checks.public
    def split(
        self,
        *fractions: float,
        by: Literal["random", "time", "user_time"] = "random",
        random_state: int | None = 0,
    ) -> tuple[Ratings, ...]:
        """Split the rows into a tuple of `Ratings` with these shares, which add up to 1.

        `by="time"` cuts at moments that hold for everyone, and `by="user_time"` cuts each user's own
        history; the first part is the earliest. Every part keeps this scale.
        """
        from cofitor.splitting import assign_parts

        parts = assign_parts(self, fractions, by, random_state)
        return tuple(self.filter(parts == part) for part in range(len(fractions)))

    @checks.public
    def with_logs(self, examinations: Any = None, purchases: Any = None) -> Ratings:
        """These ratings joined with (user, item) logs, given as anything that `read_ratings` takes.

        Logged pairs with no rating count as examined. `purchases` replaces the rating threshold.
        """
        from cofitor.merging import with_logs

        return with_logs(self, examinations, purchases)

    def filter(self, keep: Flags) -> Ratings:
        """The rows that `keep` marks, in the order of `to_arrow`, with only their users and items."""
        keep = np.asarray(keep)
        if keep.dtype != bool or keep.shape != (len(self),):
            raise InputError(f"filter() takes {len(self):,} booleans, one for each row")
        lengths = arrays.row_sums(self.offsets, keep)
        items, item_indices = self.items.narrowed(arrays.take(self.item_indices, keep))
        return replace(
            self,
            users=self.users.subset(np.flatnonzero(lengths).astype(np.int32)),
            items=items,
            offsets=arrays.offsets_of(lengths[lengths > 0]),
            item_indices=item_indices,
            values=arrays.take(self.values, keep),
            timestamps=None if self.timestamps is None else arrays.take(self.timestamps, keep),
            logged_purchases=None if self.logged_purchases is None else self.logged_purchases[keep],
        )
