"""The baseline that gives everyone the same items."""

from dataclasses import dataclass
from typing import Literal

from cofitor import checks
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.ranking.factors import Factors, popularity
from cofitor.ratings import Ratings


@dataclass(frozen=True, eq=False, repr=False)
class Popular(Model):
    """Ranks items by their purchases, with ties going to the more rated, or by their ratings alone."""

    positives: Literal["purchased", "examined"] = "purchased"

    def __post_init__(self) -> None:
        checks.choice("positives", self.positives, ("purchased", "examined"))

    def _train(self, ratings: Ratings, run: Run) -> Factors:
        return popularity(ratings, self.positives, len(ratings.users))
