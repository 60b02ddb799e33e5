"""Stages side by side, with their scores blended by weights that validation purchases set."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cofitor import arrays, checks, seeds
from cofitor.arrays import Floats
from cofitor.changes import Change
from cofitor.cpu import Cpu
from cofitor.models.blend_weights import fit_weights, only_stage
from cofitor.models.composite import Composite, checked_stages
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.ranking.blended import Blended, log_counts, user_traits
from cofitor.ranking.ranker import Ranker, best_of
from cofitor.ratings import Ratings
from cofitor.splitting import assign_parts
from cofitor.truth import VALIDATION_K, Truth

HELD_OUT = 0.15
LEAST_TO_HOLD_OUT = 20
MOST_USERS = 10_000
MAX_WIDE = 10_000


class Trial:
    """A blend in the making: the validation users' wide lists, and each stage's scores for them."""

    def __init__(self, truth: Truth, first: Ranker, wide: int, cpu: Cpu) -> None:
        self.truth, self.cpu = truth, cpu
        self.items, self.first_scores = truth.lists(first, wide, cpu)[0]
        self.hits = truth.hits(self.items)
        self.traits = standard_traits(truth.history)[0][truth.users]

    def scores_of(self, ranker: Ranker) -> Floats:
        users = self.truth.users
        size = self.cpu.threads * max(8, int(0.1 / ranker.seconds_per_user))
        return np.concatenate(
            [
                ranker.score(users[block], self.items[block], self.cpu)
                for block in arrays.blocks(len(users), size)
            ]
        )

    def loss_with(self, ranker: Ranker) -> float:
        """How well the first stage and this one explain the purchases together. It is steadier than NDCG."""
        scores = np.stack([self.first_scores, self.scores_of(ranker)])
        return fit_weights(scores, self.traits, self.hits, self.cpu).loss

    def conclude(self, draft: Blended) -> Blended:
        """Give the draft its weights. If a stage alone does better on users unseen, it gets them all."""
        users, scores = (
            self.truth.users,
            np.stack([self.first_scores, *map(self.scores_of, draft.rankers[1:])]),
        )
        unseen, half = np.empty(self.items.shape, np.float32), np.arange(len(users)) % 2 == 0
        for rows in (half, ~half):
            weights = fit_weights(scores[:, ~rows], self.traits[~rows], self.hits[~rows], self.cpu).weights
            unseen[rows] = replace(draft, weights=weights).blend(
                users[rows], scores[:, rows], scores[:, rows], self.cpu
            )
        each = np.array(
            [
                self.truth.ndcg_of(best_of(self.items, one, VALIDATION_K, self.cpu).items)
                for one in (*scores, unseen)
            ]
        )
        ndcg = each.mean(axis=1)
        best = int(ndcg[:-1].argmax())
        # The best of several stages is flattered by luck, so it must win by more than the noise.
        if ndcg[best] - ndcg[-1] > np.std(each[best] - each[-1]) / np.sqrt(len(users)):
            weights, ndcg[-1] = only_stage(best, len(scores)), ndcg[best]
        else:
            weights = fit_weights(scores, self.traits, self.hits, self.cpu).weights
        recall = float(self.hits.sum() / self.truth.relevant.sum())
        blended = replace(draft, weights=weights, ndcg=ndcg, recall=recall, judged=len(users))
        return replace(blended, shares=self._shares(blended, scores))

    def _shares(self, blended: Blended, scores: Floats) -> Any:
        """How much each stage's terms vary within a list, as a share of all stages'."""
        users, some = self.truth.users[:1000], scores[:, :1000]
        alone = (
            replace(blended, weights=blended.weights * (np.arange(len(scores)) == at)[:, None])
            for at in range(len(scores))
        )
        spreads = np.array(
            [
                np.ma.masked_invalid(one.blend(users, some, some, self.cpu)).std(axis=1).filled(0).mean()
                for one in alone
            ],
            np.float64,
        )
        return spreads / spreads.sum() if spreads.any() else blended.shares


def standard_traits(ratings: Ratings) -> tuple[Floats, Floats]:
    traits = user_traits(ratings, log_counts(ratings))
    scale = np.stack(
        [traits.mean(axis=0, dtype=np.float64), traits.std(axis=0, dtype=np.float64) + 0.01]
    ).astype(np.float32)
    return (traits - scale[0]) / scale[1], scale


@dataclass(frozen=True, eq=False, repr=False)
class Blending(Composite):
    """With `valid=`, that data sets the weights. Without it, some ratings are held out for them, and
    the stages are then trained again on everything."""

    @abstractmethod
    def _choose(self, ratings: Ratings, truth: Truth | None, run: Run) -> list[tuple[Model, Ranker]]:
        """The stages, and what each learned from `ratings`."""

    @property
    @abstractmethod
    def _wide(self) -> int: ...

    @property
    def _blended(self) -> Blended:
        ranker = self.fitted.ranker
        assert isinstance(ranker, Blended)
        return ranker

    @property
    def _stages(self) -> tuple[Model, ...]:
        return (*self._blended.models, self)

    @property
    def choices(self) -> "Choices":
        """The `Choices` of the fit: each stage's settings, validation score and weight."""
        blended, names = self._blended, self.stage_names
        stages = {
            name: {"model": model, "ndcg": float(ndcg), "weight": float(share)}
            for name, model, ndcg, share in zip(
                names, blended.models, blended.ndcg, blended.shares, strict=False
            )
        }
        return Choices(
            stages=stages,
            ndcg=float(blended.ndcg[-1]),
            wide=blended.wide,
            recall=blended.recall,
            users=blended.judged,
        )

    def _train(self, ratings: Ratings, run: Run) -> Blended:
        rng, truth = seeds.generator(run.seed, "validation"), run.validation or _held_out(ratings, run)
        truth = truth and truth.sample(MOST_USERS, rng)
        stages = self._choose(truth.history if truth else ratings, truth, run)
        blended = self._draft(stages, truth.history if truth else ratings)
        if truth is None:
            return blended
        blended = Trial(truth, blended.rankers[0], blended.wide, run.cpu).conclude(blended)
        if run.validation is not None:
            return blended
        models, emptied = blended.models, replace(blended, rankers=())
        del stages, blended, truth
        return _on_history(emptied, [model._train(ratings, run) for model in models], ratings)

    def _pairs(self, ranker: Blended) -> list[tuple[Model, Ranker]]:
        return list(zip(ranker.models, ranker.rankers, strict=True))

    def _fold_in(self, ranker: Blended, newcomers: Ratings, history: Ratings, cpu: Cpu) -> Blended:
        rankers = tuple(stage._fold_in(part, newcomers, history, cpu) for stage, part in self._pairs(ranker))
        traits = user_traits(newcomers, ranker.remembered("popularity", lambda: log_counts(history)))
        traits = (traits - ranker.trait_scale[0]) / ranker.trait_scale[1]
        return replace(
            ranker, rankers=rankers, hidden=(newcomers.offsets, newcomers.item_indices), traits=traits
        )

    def _update(self, ranker: Blended, change: Change, run: Run) -> Blended:
        (first, leader), *others = self._pairs(ranker)
        rankers = [
            first._update(leader, change, run),
            *(stage._update_lightly(part, change, run) for stage, part in others),
        ]
        return _on_history(ranker, rankers, change.ratings)

    def _draft(self, stages: list[tuple[Model, Ranker]], ratings: Ratings) -> Blended:
        """A blend that follows its first stage."""
        models, rankers = zip(*stages, strict=True)
        weights, hidden = only_stage(0, len(stages)), (ratings.offsets, ratings.item_indices)
        unknown, shares = np.full(len(stages) + 1, np.nan), weights.sum(axis=1, dtype=np.float64)
        wide = min(self._wide, len(ratings.items))
        return Blended(
            rankers, models, hidden, wide, weights, *standard_traits(ratings), unknown, shares, 0.0, 0
        )


def _on_history(blended: Blended, rankers: list[Ranker], ratings: Ratings) -> Blended:
    """The same weights, for stages that were trained on other ratings."""
    (traits, scale), hidden = standard_traits(ratings), (ratings.offsets, ratings.item_indices)
    wide = min(blended.wide, len(ratings.items))
    return replace(
        blended, rankers=tuple(rankers), hidden=hidden, wide=wide, traits=traits, trait_scale=scale
    )


def _held_out(ratings: Ratings, run: Run) -> Truth | None:
    if len(ratings) < LEAST_TO_HOLD_OUT:
        return None
    out = assign_parts(ratings, (1 - HELD_OUT, HELD_OUT), "random", run.seed) == 1
    if not ratings.purchased().any():
        # The best ratings that there are stand in, or every pair if none is rated.
        values = np.nan_to_num(ratings.values, nan=ratings.scale.low)
        ratings = replace(ratings, logged_purchases=values == values.max())
    truth = Truth.of(ratings.filter(~out), ratings.filter(out), run.cpu, "validation")
    return truth if len(truth.users) else None


class Choices(dict[str, Any]):
    """What a blend chose, as a dict that prints as a short report.

    Keys:
        stages: By name: the stage's `model`, its validation `ndcg` at 5, and its `weight` as a share.
        ndcg: The blend's validation NDCG@5.
        wide, recall: How many candidates the first stage gives, and the share of purchases that they hold.
        users: How many validation users were judged.
    """

    def __repr__(self) -> str:
        lines = ["weight  NDCG@5  stage"]
        lines += [
            f"{stage['weight']:6.0%}  {stage['ndcg']:6.4f}  {stage['model']}"
            for stage in self["stages"].values()
        ]
        if not self["users"]:
            return "\n".join([*lines, "There was nothing to validate on, so the first stage ranks alone."])
        wide = f"The first stage's {self['wide']} candidates hold {self['recall']:.0%} of the purchases"
        return "\n".join(
            [
                *lines,
                f"{'':6}  {self['ndcg']:6.4f}  the blend",
                f"{wide} of {self['users']:,} validation users.",
            ]
        )


@dataclass(frozen=True, eq=False, repr=False)
class Blend(Blending):
    """The first stage gives `wide` candidates, and a learned blend of all the stages' scores ranks them.

    Unlike a `Cascade`, no stage's opinion is thrown away. The stages given are used as settings only.
    """

    stages: Sequence[Model]
    wide: int = 100

    def __post_init__(self) -> None:
        self._set(
            stages=checked_stages(self.stages), wide=checks.whole_number("wide", self.wide, 1, MAX_WIDE)
        )

    @property
    def _wide(self) -> int:
        return self.wide

    def _check(self, ratings: Ratings, run: Run) -> None:
        for stage in self.stages:
            stage._check(ratings, run)

    def _choose(self, ratings: Ratings, truth: Truth | None, run: Run) -> list[tuple[Model, Ranker]]:
        return [(stage, stage._train(ratings, run)) for stage in self.stages]
