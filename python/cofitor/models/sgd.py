"""The three stage models. Each is a reading of the ratings, trained by one of two update rules."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cofitor import _native, arrays, checks
from cofitor.arrays import Flags, Floats, Indices, Longs
from cofitor.errors import InputError
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.training import Problem, Recipe, Training
from cofitor.ranking.factors import Factors
from cofitor.ratings import Ratings

MAX_EPOCHS = 10_000_000
# A view with no rating says nothing about liking, so it weighs as the middle of the scale.
VIEW_STARS = 3


@dataclass(frozen=True, eq=False, repr=False)
class SgdModel(Model):
    factors: int = 100
    learning_rate: float = 0.01
    regularization: float = 0.01
    epochs: int = 1000

    def __post_init__(self) -> None:
        self._set(
            factors=checks.whole_number("factors", self.factors, 1, _native.MAX_FACTORS),
            learning_rate=checks.positive("learning_rate", self.learning_rate),
            regularization=checks.number("regularization", self.regularization, least=0),
            epochs=checks.whole_number("epochs", self.epochs, 0, MAX_EPOCHS),
        )

    @abstractmethod
    def _problem(self, ratings: Ratings) -> Problem: ...

    def _rate(self, epoch: int) -> float:
        return self.learning_rate

    def _training(self, ratings: Ratings, run: Run) -> Training:
        recipe = Recipe(type(self).__name__, self.factors, self.regularization, self.epochs, self._rate)
        return Training(self._problem(ratings), recipe, run)

    def _train(self, ratings: Ratings, run: Run) -> Factors:
        return self._training(ratings, run).finish()


@dataclass(frozen=True, eq=False, repr=False)
class WeightedBPR(SgdModel):
    """What will they examine? BPR on every rated pair, weighted by (2^rating − 1) / 32."""

    def _problem(self, ratings: Ratings) -> Problem:
        weights = np.empty(len(ratings), np.float32)
        for block in arrays.blocks(len(ratings)):
            weights[block] = rating_weights(ratings.scale.to_stars(ratings.values[block]))
        return _pairwise(ratings, ratings.offsets, ratings.item_indices, weights)


@dataclass(frozen=True, eq=False, repr=False)
class BPR(SgdModel):
    """What will they purchase? BPR on the purchases, or with `positives="examined"` on every pair."""

    positives: Literal["purchased", "examined"] = "purchased"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("positives", self.positives, ("purchased", "examined"))

    def _check(self, ratings: Ratings) -> None:
        if self.positives == "purchased" and not ratings.purchased().any():
            raise InputError(
                f"BPR has no purchases to learn from: no rating reaches {ratings.scale.purchase_threshold:g} on "
                f"the scale {ratings.scale}. Read the ratings with another scale= or purchase_threshold="
            )

    def _problem(self, ratings: Ratings) -> Problem:
        offsets, items = _pairs(ratings, ratings.purchased() if self.positives == "purchased" else None)
        return _pairwise(ratings, offsets, items, np.ones(len(items), np.float32))


@dataclass(frozen=True, eq=False, repr=False)
class PMF(SgdModel):
    """How will they score it? The learning rate is multiplied by `decay` after each epoch."""

    epochs: int = 100
    decay: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(decay=checks.positive("decay", self.decay, most=1))

    def _rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay**epoch

    def _check(self, ratings: Ratings) -> None:
        if np.isnan(ratings.values).all():
            raise InputError("PMF has no ratings to learn from: every row is a view with no rating")

    def _problem(self, ratings: Ratings) -> Problem:
        rated = ~np.isnan(ratings.values)
        offsets, items = _pairs(ratings, None if rated.all() else rated)
        targets = arrays.take(ratings.values, rated)
        mean = float(targets.mean(dtype=np.float64))
        targets -= np.float32(mean)
        targets /= np.float32(ratings.scale.per_star)
        user_bias = arrays.row_sums(offsets, targets) / np.maximum(np.diff(offsets), 1)
        counts = arrays.tally(items, len(ratings.items))
        item_bias = arrays.tally(items, len(counts), targets) / np.maximum(counts, 1)
        return Problem(offsets, items, targets, False, user_bias, item_bias, ratings.scale.per_star, mean)


def rating_weights(stars: Floats) -> Floats:
    weights: Floats = (np.exp2(np.where(np.isnan(stars), np.float32(VIEW_STARS), stars)) - 1) / 32
    return weights


def _pairs(ratings: Ratings, keep: Flags | None) -> tuple[Longs, Indices]:
    if keep is None:
        return ratings.offsets, ratings.item_indices
    return arrays.offsets_of(arrays.row_sums(ratings.offsets, keep)), arrays.take(ratings.item_indices, keep)


def _pairwise(ratings: Ratings, offsets: Longs, items: Indices, weights: Floats) -> Problem:
    shares = arrays.tally(items, len(ratings.items)) / len(ratings.users)
    return Problem(offsets, items, weights, True, np.zeros(len(ratings.users)), shares - shares.mean())
