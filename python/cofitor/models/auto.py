"""The recommended model: a blend that chooses its own stages' settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cofitor.models.blend import Blend, Blending, Trial
from cofitor.models.ease import EASE
from cofitor.models.model import Model
from cofitor.models.popular import Popular
from cofitor.models.run import Run
from cofitor.models.sgd import WeightedBPR
from cofitor.models.views import VIEWS
from cofitor.progress import progress_bar
from cofitor.ranking.factors import Factors
from cofitor.ranking.ranker import Ranker
from cofitor.ratings import Ratings
from cofitor.truth import Truth

# With fewer validation users, a search would follow noise.
LEAST_USERS_TO_SEARCH = 50
SEARCH_USERS = 4000
# NDCG over a longer list than 5 picks the same settings with less noise.
SEARCH_K = 20
STRIDE = 2.5
MOST_MOVES = 4
MOST_DOUBLINGS = 2
# A blend can gain from factors that have collapsed to popularity, but similar items come from them too.
# So the BPR stage must keep this share of the NDCG that it starts with.
LEAST_KEPT = 0.8


class Candidate(NamedTuple):
    merit: float
    model: Model
    ranker: Ranker


@dataclass(frozen=True, eq=False, repr=False)
class Auto(Blending):
    """Tunes three views of EASE and a weighted BPR on validation data, and blends them with popularity.

    With `fit(train, valid=valid)`, `valid` serves only for those choices. Without it, some ratings are
    held out, and the chosen stages are then trained on everything. `choices` says what was chosen.
    """

    @property
    def _wide(self) -> int:
        return Blend.wide

    def _choose(self, ratings: Ratings, truth: Truth | None, run: Run) -> list[tuple[Model, Ranker]]:
        first, *others = _starting_stages(ratings)
        run = replace(run, validation=None)
        counts: list[tuple[Model, Ranker]] = [
            (one, one._train(ratings, run)) for one in (Popular(), Popular("examined"))
        ]
        if truth is None or len(truth.users) < LEAST_USERS_TO_SEARCH:
            return [(stage, stage._train(ratings, run)) for stage in (first, *others)] + counts

        truth = truth.sample(SEARCH_USERS, np.random.default_rng(run.seed))
        with progress_bar(run.progress, "Auto: tuning", 1 + len(others), "stages") as advance:

            def tune(stage: Model, merit: Callable[[Ranker], float]) -> Candidate:
                def attempt(model: Model) -> Candidate:
                    ranker = model._train(ratings, replace(run, progress=False))
                    return Candidate(merit(ranker), model, ranker)

                best = _search(attempt, stage)
                advance(1)
                return best

            def ndcg(ranker: Ranker) -> float:
                return truth.ndcg(ranker, run.cpu, SEARCH_K)

            leader = tune(first, ndcg)
            trial = Trial(truth, leader.ranker, self._wide, run.cpu)
            alone: list[float] = []

            def help_given(ranker: Ranker) -> float:
                if isinstance(ranker, Factors):
                    alone.append(ndcg(ranker))
                    if alone[-1] < LEAST_KEPT * alone[0]:
                        return -np.inf
                return -trial.loss_with(ranker)

            tuned = [leader, *(tune(stage, help_given) for stage in others)]
        stages = [(one.model, one.ranker) for one in tuned] + counts
        # The wide list comes from whichever stage ranks best on its own.
        lead = max(range(len(stages)), key=lambda at: ndcg(stages[at][1]) if at else leader.merit)
        return [stages.pop(lead), *stages]


def _starting_stages(ratings: Ratings) -> list[Model]:
    # The inversion costs max_items³, so this keeps its time in step with the count of ratings.
    max_items = int(np.clip((1e5 * len(ratings)) ** (1 / 3), 4000, EASE.max_items))

    def ease(view: str, neighbours: int) -> Model:
        values = VIEWS[view](ratings).values
        # A ridge suits the size of the values, and grows slowly with the ratings that an item has.
        ridge = (
            40
            * float(np.square(values).sum(dtype=np.float64))
            / len(ratings)
            * (len(ratings) / len(ratings.items)) ** 0.5
        )
        return EASE(float(f"{max(ridge, 1):.2g}"), view, 1.0, 0.5, max_items, neighbours)  # type: ignore[arg-type]

    bpr = WeightedBPR(62, 0.4, 0.01, 40, schedule="linear", negative_popularity=0.4)
    return [ease("weighted", 600), ease("examined", 400), ease("deviation", 400), bpr]


def _search(attempt: Callable[[Model], Candidate], stage: Model) -> Candidate:
    """Move the regularisation while that helps, and then double the epochs while that helps."""

    def climb(best: Candidate, setting: str, factor: float, moves: int) -> Candidate:
        for _ in range(moves):
            value = best.model.settings[setting] * factor
            trial = attempt(
                best.model.with_settings(**{setting: value if setting == "epochs" else float(f"{value:.2g}")})
            )
            if trial.merit <= best.merit:
                break
            best = trial
        return best

    start = attempt(stage)
    best = climb(start, "regularization", STRIDE, MOST_MOVES)
    best = climb(start, "regularization", 1 / STRIDE, MOST_MOVES) if best is start else best
    return climb(best, "epochs", 2, MOST_DOUBLINGS) if "epochs" in stage.settings else best
