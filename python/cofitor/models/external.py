"""Lists that another library made, as a model that can be evaluated and compared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cofitor import arrays
from cofitor.arrays import Floats, Indices
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.ranking.ranker import NO_ITEM, Eligible, Lists, Ranker, best_of
from cofitor.ratings import Ratings


@dataclass(frozen=True, eq=False, repr=False)
class External(Model):
    """`lists` is a table of user_id and item_id, or a function that makes one from the training `Ratings`.

    Each user's rows are ordered by a `rank` or else a `score` column, or else as they stand. As for
    any model, only training items that the user has not rated can be listed; other rows are dropped.
    """

    lists: Any = None

    def _shown_settings(self) -> dict[str, Any]:
        return {}

    def _train(self, ratings: Ratings, run: Run) -> Ranker:
        given = self.lists(ratings) if callable(self.lists) else self.lists
        try:
            table = pa.table(given)
            sides = ((ratings.users, table["user_id"]), (ratings.items, table["item_id"]))
        except (KeyError, TypeError, ValueError):
            raise InputError("the lists must be a table with the columns user_id and item_id") from None
        users, items = (vocabulary.match(vocabulary.as_ids(column)) for vocabulary, column in sides)
        names = table.column_names
        place = (
            table["rank"].to_numpy()
            if "rank" in names
            else -table["score"].to_numpy()
            if "score" in names
            else np.zeros(len(table))
        )
        order = np.lexsort((place, users))
        pairs = arrays.pair_keys(users[order], items[order])
        distinct, starts = np.unique(users[order], return_index=True)
        usable = (pairs >= 0) & ~ratings.holds(distinct, (np.append(starts, len(order)), items[order]))
        order = order[usable][np.sort(np.unique(pairs[usable], return_index=True)[1])]
        if not len(order):
            raise InputError("the lists hold no training user with an unrated training item; check their ids")
        lengths = np.bincount(users[order], minlength=len(ratings.users))
        listed = np.full((len(lengths), lengths.max()), NO_ITEM, np.int32)
        listed[np.arange(lengths.max()) < lengths[:, None]] = items[order]
        return Listed(listed)


@dataclass(frozen=True, eq=False, repr=False)
class Listed(Ranker):
    """An item's score is 1 / its rank, or 0 if it is not listed."""

    items: Indices

    @property
    def seconds_per_user(self) -> float:
        return len(self.items[0]) * 1e-7

    def score(self, users: Indices, items: Indices, cpu: Cpu) -> Floats:
        scores = np.zeros(items.shape, np.float32)
        for rank, column in enumerate(self.items[users].T, 1):
            scores[items == column[:, None]] = 1 / rank
        return np.where(items == NO_ITEM, np.float32("nan"), scores)

    def top(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> Lists:
        items = self.items[users]
        if eligible.allowed is not None:
            items[~np.isin(items, eligible.allowed)] = NO_ITEM
        if eligible.denied is not None:
            items[np.isin(items, eligible.denied)] = NO_ITEM
        scores = np.where(items == NO_ITEM, np.nan, 1 / np.arange(1, items.shape[1] + 1))
        return best_of(items, scores.astype(np.float32), k, cpu)
