"""The three stage models. Each is a view of the ratings, trained by one of two update rules."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np

from cofitor import _native, arrays, checks, seeds
from cofitor.arrays import Sparse
from cofitor.errors import InputError
from cofitor.models import views
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.training import Recipe, Training, starting_point
from cofitor.ranking.factors import Factors
from cofitor.ratings import Ratings

MAX_EPOCHS = 10_000_000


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
    def _start(self, ratings: Ratings, rng: np.random.Generator) -> tuple[Sparse, Factors]:
        """The records to train on, and the tables to start from."""

    @property
    @abstractmethod
    def _recipe(self) -> Recipe: ...

    @property
    def _is_prefix_of_longer_runs(self) -> bool:
        return True

    def _training(self, ratings: Ratings, run: Run) -> Training:
        return Training(
            *self._start(ratings, seeds.generator(run.seed, type(self).__name__)), self._recipe, run
        )

    def _train(self, ratings: Ratings, run: Run) -> Factors:
        return self._training(ratings, run).finish()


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

    @abstractmethod
    def _records(self, ratings: Ratings) -> Sparse: ...

    def _check(self, ratings: Ratings, run: Run) -> None:
        if self.patience is not None and run.validation is None:
            raise InputError("patience stops training by validation, so fit needs valid=")

    def _start(self, ratings: Ratings, rng: np.random.Generator) -> tuple[Sparse, Factors]:
        records = self._records(ratings)
        shares = arrays.tally(records.items, len(ratings.items)) / len(ratings.users)
        return records, starting_point(
            records, np.zeros(len(ratings.users)), shares - shares.mean(), self.factors, rng
        )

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
        schedule: `"linear"` lowers the learning rate to zero over the epochs.
        negative_popularity: Draw negatives in step with their popularity raised to this, from 0 to 1.
        patience: Keep the best epoch on `valid=`, and stop after this many that are no better.
    """

    def _records(self, ratings: Ratings) -> Sparse:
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
                f"BPR has no purchases to learn from: no rating reaches {ratings.scale.purchase_threshold:g} on "
                f"the scale {ratings.scale}. Read the ratings with another scale= or purchase_threshold="
            )

    def _records(self, ratings: Ratings) -> Sparse:
        return views.VIEWS[self.positives](ratings)


@dataclass(frozen=True, eq=False, repr=False)
class PMF(SgdModel):
    """How will they score it? The learning rate is multiplied by `decay` after each epoch."""

    epochs: int = 100
    decay: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(decay=checks.positive("decay", self.decay, most=1))

    def _check(self, ratings: Ratings, run: Run) -> None:
        if np.isnan(ratings.values).all():
            raise InputError("PMF has no ratings to learn from: every row is a view with no rating")

    def _start(self, ratings: Ratings, rng: np.random.Generator) -> tuple[Sparse, Factors]:
        mean = float(np.mean(ratings.values, dtype=np.float64, where=~np.isnan(ratings.values)))
        records = views.scored(ratings, mean)
        user_bias = arrays.row_sums(records.offsets, records.values) / np.maximum(np.diff(records.offsets), 1)
        counts = arrays.tally(records.items, len(ratings.items))
        item_bias = arrays.tally(records.items, len(counts), records.values) / np.maximum(counts, 1)
        start = starting_point(records, user_bias, item_bias, self.factors, rng)
        return records, replace(start, slope=ratings.scale.per_star, intercept=mean)

    def _rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay**epoch

    @property
    def _recipe(self) -> Recipe:
        return Recipe(type(self).__name__, False, self.regularization, self.epochs, self._rate)
