"""The baseline that gives everyone the same items."""

from dataclasses import dataclass
from typing import Literal

from cofitor import checks
from cofitor.cpu import Cpu
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.ranking.factors import USER_BIAS, Factors, new_table, popularity
from cofitor.ratings import Ratings


@dataclass(frozen=True, eq=False, repr=False)
class Popular(Model):
    """The same items for everyone: the most purchased, with ties going to the more rated.

    With `positives="examined"`, the most rated or seen.
    """

    positives: Literal["purchased", "examined"] = "purchased"

    def __post_init__(self) -> None:
        checks.choice("positives", self.positives, ("purchased", "examined"))

    def _train(self, ratings: Ratings, run: Run) -> Factors:
        return popularity(ratings, self.positives, len(ratings.users))

    def _fold_in(self, ranker: Factors, newcomers: Ratings, history: Ratings, cpu: Cpu) -> Factors:
        return ranker.for_users(new_table(len(newcomers.users), 0, USER_BIAS), None)
