"""Stages that users write in Python."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cofitor import arrays
from cofitor.arrays import Floats, Indices
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.ranking.ranker import NO_ITEM, Eligible, Lists, Ranker, best_of
from cofitor.ratings import Ratings

ScoreFunction: TypeAlias = Callable[[Indices, Indices], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Stage(Model):
    """Subclass this and write `learn` to get a model that also works in a `Cascade` or a `Blend`."""

    @abstractmethod
    def learn(self, ratings: Ratings) -> ScoreFunction:
        """Return a function `(users, items) -> scores`, where higher is better.

        Both arguments hold indices into `ratings.users.as_list` and `ratings.items.as_list`. `users`
        is a column and `items` has a row for each user; the scores must broadcast to `items`.
        """

    def _train(self, ratings: Ratings, run: Run) -> Ranker:
        return Scored(self.learn(ratings), len(ratings.items), type(self).__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Scored(Ranker):
    function: ScoreFunction
    items: int
    name: str

    @property
    def seconds_per_user(self) -> float:
        return self.items * 1e-7

    def score(self, users: Indices, items: Indices, cpu: Cpu) -> Floats:
        scores = np.asarray(self.function(users[:, None], np.maximum(items, 0)), np.float32)
        if scores.shape not in (items.shape, ()) or not np.isfinite(scores).all():
            raise InputError(
                f"{self.name} must give a finite score for each item, in an array of shape {items.shape}"
            )
        return np.where(items == NO_ITEM, np.float32("nan"), scores)

    def top(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> Lists:
        catalogue = np.arange(self.items, dtype=np.int32)
        candidates = catalogue if eligible.allowed is None else np.unique(eligible.allowed)
        candidates = candidates if eligible.denied is None else np.setdiff1d(candidates, eligible.denied)
        offsets, hidden = eligible.hidden
        found = []
        for block in arrays.blocks(len(users), 1 + arrays.BLOCK // self.items) if len(users) else [slice(0)]:
            items = np.tile(candidates, (len(users[block]), 1))
            for row, user in zip(items, users[block], strict=True):
                row[np.isin(row, hidden[offsets[user] : offsets[user + 1]])] = NO_ITEM
            found.append(best_of(items, self.score(users[block], items, cpu), k, cpu))
        return Lists(*map(np.concatenate, zip(*found, strict=True)))
