"""What models that are made of other models have in common."""

from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any

from cofitor import checks
from cofitor.arrays import Doubles
from cofitor.errors import OptionError
from cofitor.models.model import Model
from cofitor.ranking.ranker import Ranker
from cofitor.ratings import Ratings
from cofitor.recommending import Fitted


@dataclass(frozen=True, eq=False, repr=False)
class Composite(Model):
    @property
    @abstractmethod
    def _stages(self) -> tuple[Model, ...]:
        """The model behind each of the ranker's parts."""

    @property
    def stage_names(self) -> list[str]:
        names = [type(stage).__name__ for stage in self._stages]
        repeated = {name for name, count in Counter(names).items() if count > 1}
        return [f"{name} {at}" if name in repeated else name for at, name in enumerate(names, 1)]

    def _pairs(self, ranker: Any) -> list[tuple[Model, Ranker]]:
        """Each stage's settings with its part of `ranker`."""
        return list(zip(self._stages, ranker.parts, strict=True))

    def _influences(
        self, ranker: Any, own: Ratings, history: Ratings, user: int, item: int
    ) -> Doubles | None:
        found = (stage._influences(part, own, history, user, item) for stage, part in self._pairs(ranker))
        return next((one for one in found if one is not None), None)

    def stage(self, which: int | str) -> Model:
        """One stage as a fitted model in its own right, by its position from 0 or its name."""
        fitted, names = self.fitted, self.stage_names
        checks.choice("the stage", which, [*names, *range(len(names))])
        at = names.index(which) if isinstance(which, str) else which
        return self._stages[at]._with(Fitted(fitted.history, fitted.ranker.parts[at]))


def unfitted(name: str, stage: object) -> Model:
    return checks.instance(name, stage, Model, "a model, such as BPR()")._with(None)  # type: ignore[type-abstract]


def checked_stages(stages: object) -> tuple[Model, ...]:
    if not isinstance(stages, list | tuple) or not stages:
        raise OptionError("stages must be a list of models, such as [WeightedBPR(), BPR()]")
    return tuple(unfitted("each stage", stage) for stage in stages)
