"""The fitted form of BPR, PMF and `Popular`: a score is a user's row times an item's row."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cofitor import _native, arrays, checks
from cofitor.arrays import Flags, Floats, Indices
from cofitor.cpu import Cpu
from cofitor.ranking.curve import Curve
from cofitor.ranking.ranker import Eligible, Lists, Ranker
from cofitor.ratings import Ratings

# A user's row is (bias, 1, factors..., zeros) and an item's is (1, bias, factors..., zeros).
USER_BIAS, ITEM_BIAS = 0, 1
HUGE_PAGE = 1 << 21


def new_table(rows: int, factors: int, bias_column: int) -> Floats:
    """A table with zero biases and factors, whose rows start on cache lines."""
    size = rows * _native.row_stride(factors) * 4
    # NumPy asks for huge pages from 4 MiB up, and they spare the random row accesses a TLB miss.
    alignment = HUGE_PAGE if size > HUGE_PAGE // 8 else 64
    memory = np.zeros(size + 2 * alignment, np.uint8)
    start = -memory.__array_interface__["data"][0] % alignment
    table = memory[start : start + size].view(np.float32).reshape(rows, -1)
    table[:, 1 - bias_column] = 1
    return table


@dataclass(frozen=True, eq=False, repr=False)
class Factors(Ranker):
    users: Floats
    items: Floats
    factors: int
    # Reported scores are `slope × dot + intercept`, which puts PMF's on the ratings' scale.
    slope: float = 1.0
    intercept: float = 0.0
    # The users that had something to train on, if not all had.
    trained: Flags | None = None
    curve: Curve | None = None

    @cached_property
    def _scorer(self) -> _native.Scorer:
        return _native.Scorer(self.users, self.items, self.factors, self.slope, self.intercept)

    @cached_property
    def _trained_bytes(self) -> "np.typing.NDArray[np.uint8] | None":
        return None if self.trained is None else self.trained.view(np.uint8)

    def _screen(self, cpu: Cpu) -> _native.Screen:
        owner: Factors = vars(self).get("owner", self)
        return owner.remembered("screen", lambda: owner._scorer.screen(cpu.for_work(self.items.size * 1e-9)))

    def for_users(self, users: Floats, trained: Flags | None) -> "Factors":
        """The same items, and their screen, for other users."""
        other = Factors(users, self.items, self.factors, self.slope, self.intercept, trained)
        other.remembered("owner", lambda: self)
        return other

    @property
    def seconds_per_user(self) -> float:
        return 2e-6 + self.items.size * 1e-11

    def validate(self, users: int, items: int) -> None:
        arrays.expect(self.users, np.float32, users, _native.row_stride(self.factors))
        arrays.expect(self.items, np.float32, items, _native.row_stride(self.factors))
        checks.positive("slope", self.slope)
        checks.number("intercept", self.intercept)
        if self.trained is not None:
            arrays.expect(self.trained, np.bool_, users)

    def copy(self) -> "Factors":
        users, items = (new_table(len(table), self.factors, USER_BIAS) for table in (self.users, self.items))
        users[:], items[:] = self.users, self.items
        return replace(self, users=users, items=items)

    def top(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> Lists:
        return Lists(*self._scorer.top_n(self._screen(cpu), users, eligible, min(k, eligible.most), cpu))

    def score(self, users: Indices, items: Indices, cpu: Cpu) -> Floats:
        return self._scorer.score_lists(users, items, cpu)

    def rerank(self, users: Indices, candidates: Lists, k: int, cpu: Cpu) -> Lists:
        """A user who had nothing to train on keeps their list."""
        width = min(k, candidates.items.shape[1])
        return Lists(*self._scorer.rerank(users, candidates, self._trained_bytes, width, cpu))

    def rescore(self, users: Indices, items: Indices, earlier: Floats, cpu: Cpu) -> Floats:
        scores = self.score(users, items, cpu)
        return scores if self.trained is None else np.where(self.trained[users, None], scores, earlier)


def popularity(ratings: Ratings, positives: str, users: int) -> Factors:
    """Scores each item by its count of examinations, or of purchases with examinations breaking ties."""
    counts = ratings.item_counts
    if positives == "purchased":
        counts = arrays.tally(ratings.item_indices, len(counts), ratings.purchased()) + counts / (
            counts.max() + 1
        )
    items = new_table(len(counts), 0, ITEM_BIAS)
    items[:, ITEM_BIAS] = counts
    return Factors(new_table(users, 0, USER_BIAS), items, 0)
