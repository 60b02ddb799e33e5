"""The fitted form of a blend: the first stage gives a wide list, and a weighted sum of features ranks it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cofitor import _native, arrays, checks
from cofitor.arrays import Doubles, Floats, Indices, Longs
from cofitor.cpu import Cpu
from cofitor.ranking.ranker import NO_ITEM, Eligible, Lists, Ranker, best_of
from cofitor.ratings import Ratings

# The feature that orders a list as its stage does, with the most weight on the top.
MAIN_FEATURE = 2


def log_counts(ratings: Ratings) -> Floats:
    return np.log1p(ratings.item_counts).astype(np.float32)


def user_traits(ratings: Ratings, popularity: Floats) -> Floats:
    """How much each user rates, how readily they purchase, and how popular their items are."""
    lengths = np.maximum(np.diff(ratings.offsets), 1)
    share = (arrays.row_sums(ratings.offsets, ratings.purchased()) + 1) / (lengths + 4)
    mainstream = arrays.row_sums(ratings.offsets, arrays.take(popularity, ratings.item_indices)) / lengths
    return np.column_stack([np.log(lengths), np.log(share), mainstream]).astype(np.float32)


def opinions(scores: Floats, wide: Floats, traits: Floats) -> tuple[Floats, Floats, Floats]:
    """As the core takes them: scores by (stage, user, place), those of the wide lists, and the traits."""
    return np.ascontiguousarray(scores), np.ascontiguousarray(wide), np.ascontiguousarray(traits)


@dataclass(frozen=True, eq=False, repr=False)
class Blended(Ranker):
    rankers: tuple[Ranker, ...]
    # The unfitted model behind each ranker.
    models: tuple[Any, ...]
    hidden: tuple[Longs, Indices]
    wide: int
    weights: Floats  # by stage and feature
    traits: Floats  # by user, standardised
    trait_scale: Floats  # the mean and the spread that they were standardised by
    # What validation showed, for reports: NDCG@5 of each stage's order and then of the blend's,
    # each stage's share of the blend, the share of purchases in the wide list, and the count of users.
    ndcg: Doubles
    shares: Doubles
    recall: float
    judged: int

    @property
    def parts(self) -> tuple[Ranker, ...]:
        return (*self.rankers, self)

    @property
    def seconds_per_user(self) -> float:
        return sum(ranker.seconds_per_user + self.wide * 1e-7 for ranker in self.rankers)

    def validate(self, users: int, items: int) -> None:
        for ranker, _ in zip(self.rankers, self.models, strict=True):
            ranker.validate(users, items)
        checks.whole_number("wide", self.wide, 1, items)
        arrays.expect_rows(*self.hidden, users, items)
        arrays.expect(self.weights, np.float32, len(self.rankers), _native.BLEND_FEATURES)
        arrays.expect(self.traits, np.float32, users, _native.BLEND_TRAITS)
        arrays.expect(self.trait_scale, np.float32, 2, _native.BLEND_TRAITS)

    def stage_scores(self, users: Indices, items: Indices, cpu: Cpu, first: Floats | None = None) -> Floats:
        scores = [self.rankers[0].score(users, items, cpu) if first is None else first]
        return np.stack(scores + [ranker.score(users, items, cpu) for ranker in self.rankers[1:]])

    def blend(self, users: Indices, scores: Floats, wide: Floats, cpu: Cpu) -> Floats:
        given = opinions(scores, wide, self.traits[users])
        return _native.blend(given, self.weights, cpu.for_work(scores.size * 3e-9))

    def _candidates(
        self, users: Indices, eligible: Eligible, k: int, cpu: Cpu
    ) -> tuple[Indices, Floats, Floats]:
        """The candidates, their stages' scores, and their blended scores."""
        first = self.rankers[0].top(users, eligible, max(k, self.wide), cpu)
        filtered = eligible.allowed is not None or eligible.denied is not None
        filtered = filtered or not np.may_share_memory(eligible.hidden[0], self.hidden[0])
        if filtered:
            # One pass over both lists, since a stage's cost is mostly for the user.
            plain = self._wide_list(users, cpu)
            items, known = np.hstack([first.items, plain.items]), np.hstack([first.scores, plain.scores])
            both = self.stage_scores(users, items, cpu, known)
            scores, wide = np.split(both, [first.items.shape[1]], axis=2)
        else:
            scores = self.stage_scores(users, first.items, cpu, first.scores)
            wide = scores[:, :, : self.wide]
        return first.items, scores, self.blend(users, scores, wide, cpu)

    def _wide_list(self, users: Indices, cpu: Cpu) -> Lists:
        """The list with no filter. Scores are relative to it, so that a filter never changes one."""
        return self.rankers[0].top(users, Eligible(self.hidden, None, None, self.wide), self.wide, cpu)

    def top(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> Lists:
        items, _, blended = self._candidates(users, eligible, k, cpu)
        return best_of(items, blended, k, cpu)

    def trace(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> list[Lists]:
        items, scores, blended = self._candidates(users, eligible, k, cpu)
        return [
            *(best_of(items, stage, items.shape[1], cpu) for stage in scores),
            best_of(items, blended, k, cpu),
        ]

    def score(self, users: Indices, items: Indices, cpu: Cpu) -> Floats:
        distinct, place = np.unique(users, return_inverse=True)
        first = self._wide_list(distinct, cpu)
        wide = self.stage_scores(distinct, first.items, cpu, first.scores)
        scores = self.blend(users, self.stage_scores(users, items, cpu), wide[:, place], cpu)
        return np.where(items == NO_ITEM, np.float32("nan"), scores)
