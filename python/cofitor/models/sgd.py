"""The three stage models. Each is a view of the ratings, trained by one of two update rules."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np

from cofitor import _native, arrays, checks, seeds
from cofitor.arrays import Doubles, Indices, Sparse
from cofitor.changes import Change
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.interrupts import interruptibly
from cofitor.models import folding, views
from cofitor.models.loop import Recipe
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.starting import Totals, negative_tickets, starting_point
from cofitor.models.training import Training
from cofitor.ranking.factors import USER_BIAS, Factors, new_table
from cofitor.ratings import Ratings
from cofitor.scale import Scale

MAX_EPOCHS = 10_000_000
# An update's share of the epochs, and of the first learning rate if that falls.
UPDATE_SHARE = 0.04
UPDATE_RATE = 0.15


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
    def _records(self, ratings: Ratings, centre: float) -> Sparse:
        """What to train on. `centre` is the rating that a score of 0 stands for."""

    @abstractmethod
    def _tables(
        self, records: Sparse, totals: Totals, scale: Scale, centre: float, rng: np.random.Generator
    ) -> Factors:
        """The tables to start from, for the users of `records`."""

    def _centre(self, ratings: Ratings) -> float:
        return 0

    def _start(
        self, ratings: Ratings, rng: np.random.Generator, centre: float | None = None
    ) -> tuple[Sparse, Factors]:
        centre = self._centre(ratings) if centre is None else centre
        records = self._records(ratings, centre)
        totals = Totals.of(records, len(ratings.items), self._recipe.pairwise)
        return records, self._tables(records, totals, ratings.scale, centre, rng)

    @property
    @abstractmethod
    def _recipe(self) -> Recipe: ...

    @property
    def _is_prefix_of_longer_runs(self) -> bool:
        return True

    def _training(self, ratings: Ratings, run: Run) -> Training:
        def prepare() -> Training:
            return Training(
                *self._start(ratings, seeds.generator(run.seed, type(self).__name__)), self._recipe, run
            )

        return interruptibly(prepare) if len(ratings) > arrays.BLOCK else prepare()

    def _train(self, ratings: Ratings, run: Run) -> Factors:
        return self._training(ratings, run).finish()

    def _negatives(self, ranker: Factors, history: Ratings) -> Indices | None:
        def tickets() -> Indices:
            records = arrays.tally(self._records(history, 0).items, len(history.items))
            counts = negative_tickets(records, self._recipe.negative_popularity)
            return np.repeat(np.arange(len(counts), dtype=np.int32), counts)

        return ranker.remembered("negatives", tickets) if self._recipe.pairwise else None

    def _fold_in(self, ranker: Factors, newcomers: Ratings, history: Ratings, cpu: Cpu) -> Factors:
        records = self._records(newcomers, ranker.intercept)
        users = new_table(len(newcomers.users), self.factors, USER_BIAS)
        folding.fit_users(users, records, ranker, self._negatives(ranker, history), self._recipe, cpu)
        return ranker.for_users(users, records.filled())

    def _update(self, ranker: Factors, change: Change, run: Run) -> Factors:
        """Fit the touched users to the items as they are, and then train everything a little."""
        records, start = self._start(change.ratings, seeds.generator(run.seed, "update"), ranker.intercept)
        for table, old, sources in (
            (start.users, ranker.users, change.users),
            (start.items, ranker.items, change.items),
        ):
            table[sources >= 0] = old[sources[sources >= 0]]
        touched, recipe = np.flatnonzero(change.touched), self._recipe
        epochs = math.ceil(UPDATE_SHARE * self.epochs) if len(touched) else 0
        if epochs:
            users = start.users[touched]
            folding.fit_users(
                users, records.rows(touched), start, self._negatives(start, change.ratings), recipe, run.cpu
            )
            start.users[touched] = users
        # A falling rate picks up from near where the fit ended, and a constant one stays as it is.
        rate = min(
            self.learning_rate, max(recipe.rate(max(self.epochs - 1, 0)), UPDATE_RATE * self.learning_rate)
        )
        falling = rate < self.learning_rate
        brief = replace(
            recipe,
            epochs=epochs,
            patience=None,
            rate=lambda epoch: rate * (1 - falling * epoch / max(epochs, 1)),
        )
        # Each update draws other steps, though the seed is the same.
        run = replace(run, seed=run.seed ^ len(change.ratings))
        return replace(Training(records, start, brief, run).finish(), curve=ranker.curve)

    def _influences(self, ranker: Factors, own: Ratings, history: Ratings, user: int, item: int) -> Doubles:
        records, negatives = self._records(own, ranker.intercept), self._negatives(ranker, history)
        return own.spread(
            records.items, folding.shares_of_score(records, ranker, user, item, negatives, self._recipe)
        )


@dataclass(frozen=True, eq=False, repr=False)
class PairwiseModel(SgdModel):
    _: KW_ONLY
    schedule: Literal["constant", "linear"] = "constant"
    negative_popularity: float = 0.0
    patience: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("schedule", self.schedule, ("constant", "linear"))
        self._set(negative_popularity=checks.number("negative_popularity", self.negative_popularity, 0, 1))
        if self.patience is not None:
            self._set(patience=checks.whole_number("patience", self.patience, 1, MAX_EPOCHS))

    def _check(self, ratings: Ratings, run: Run) -> None:
        if self.patience is not None and run.validation is None:
            raise InputError("patience stops training by validation, so fit needs valid=")

    def _tables(
        self, records: Sparse, totals: Totals, scale: Scale, centre: float, rng: np.random.Generator
    ) -> Factors:
        shares, no_bias = totals.counts / totals.users, np.zeros(len(records.offsets) - 1)
        return starting_point(records, no_bias, shares - shares.mean(), self.factors, rng)

    @property
    def _is_prefix_of_longer_runs(self) -> bool:
        return self.schedule == "constant" and self.patience is None

    def _rate(self, epoch: int) -> float:
        return self.learning_rate * (1 - epoch / self.epochs if self.schedule == "linear" else 1)

    @property
    def _recipe(self) -> Recipe:
        return Recipe(
            type(self).__name__,
            True,
            self.regularization,
            self.epochs,
            self._rate,
            self.negative_popularity,
            self.patience,
        )


@dataclass(frozen=True, eq=False, repr=False)
class WeightedBPR(PairwiseModel):
    """What will they examine? BPR on every rated pair, weighted by (2^rating − 1) / 32.

    Args:
        factors: The length of each user's and item's vector, without the biases.
        regularization: How strongly each step shrinks the factors and biases that it touches.
        epochs: Passes over the training pairs, with one step for each pair.
        schedule: `"linear"` lowers the learning rate to zero over the epochs.
        negative_popularity: Draw negatives in step with their popularity raised to this, from 0 to 1.
        patience: Keep the best epoch on `valid=`, and stop after this many that are no better.
    """

    def _records(self, ratings: Ratings, centre: float) -> Sparse:
        return views.weighted(ratings)


@dataclass(frozen=True, eq=False, repr=False)
class BPR(PairwiseModel):
    """What will they purchase? BPR on the purchases, or with `positives="examined"` on every pair.

    The other settings are those of `WeightedBPR`.
    """

    positives: Literal["purchased", "examined"] = "purchased"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("positives", self.positives, ("purchased", "examined"))

    def _check(self, ratings: Ratings, run: Run) -> None:
        super()._check(ratings, run)
        if self.positives == "purchased" and not ratings.purchased().any():
            raise InputError(
                f"BPR has no purchases: no rating reaches {ratings.scale.purchase_threshold:g} "
                f"on the scale {ratings.scale}. Read them with another scale= or purchase_threshold="
            )

    def _records(self, ratings: Ratings, centre: float) -> Sparse:
        return views.VIEWS[self.positives](ratings)


@dataclass(frozen=True, eq=False, repr=False)
class PMF(SgdModel):
    """How will they score it? Predicts ratings from factors and biases, trained on the squared error.

    The learning rate is multiplied by `decay` after each epoch. The other settings are those of
    `WeightedBPR`.
    """

    epochs: int = 100
    decay: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(decay=checks.positive("decay", self.decay, most=1))

    def _check(self, ratings: Ratings, run: Run) -> None:
        if np.isnan(ratings.values).all():
            raise InputError("PMF has no ratings to learn from: every row is a view with no rating")

    def _centre(self, ratings: Ratings) -> float:
        return float(np.mean(ratings.values, dtype=np.float64, where=~np.isnan(ratings.values)))

    def _tables(
        self, records: Sparse, totals: Totals, scale: Scale, centre: float, rng: np.random.Generator
    ) -> Factors:
        user_bias = arrays.row_sums(records.offsets, records.values) / np.maximum(np.diff(records.offsets), 1)
        start = starting_point(
            records, user_bias, totals.sums / np.maximum(totals.counts, 1), self.factors, rng
        )
        return replace(start, slope=scale.per_star, intercept=centre)

    def _records(self, ratings: Ratings, centre: float) -> Sparse:
        return views.scored(ratings, centre)

    def _rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay**epoch

    @property
    def _recipe(self) -> Recipe:
        return Recipe(type(self).__name__, False, self.regularization, self.epochs, self._rate)
