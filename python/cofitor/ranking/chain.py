"""The fitted form of a cascade: each ranker narrows the list of the one before."""

import math
from dataclasses import dataclass

from cofitor import checks
from cofitor.arrays import Floats, Indices
from cofitor.cpu import Cpu
from cofitor.ranking.ranker import Eligible, Lists, Ranker

MAX_KEEP = 1e6


def list_length(k: int, multiple: float) -> int:
    return math.ceil(k * multiple - 1e-9)


@dataclass(frozen=True, eq=False, repr=False)
class Chain(Ranker):
    stages: tuple[Ranker, ...]
    # The list's length after each stage but the last, as a multiple of k.
    keep: tuple[float, ...]

    @property
    def seconds_per_user(self) -> float:
        return sum(stage.seconds_per_user for stage in self.stages)

    @property
    def parts(self) -> tuple[Ranker, ...]:
        return self.stages

    def validate(self, users: int, items: int) -> None:
        for stage, multiple in zip(self.stages, (*self.keep, 1), strict=True):
            stage.validate(users, items)
            checks.number("keep", multiple, 1, MAX_KEEP)

    def _lengths(self, k: int) -> list[int]:
        return [list_length(k, multiple) for multiple in (*self.keep, 1)]

    def trace(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> list[Lists]:
        first, *later = self._lengths(k)
        lists = [self.stages[0].top(users, eligible, first, cpu)]
        for stage, length in zip(self.stages[1:], later, strict=True):
            lists.append(stage.rerank(users, lists[-1], length, cpu))
        return lists

    def top(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> Lists:
        return self.trace(users, eligible, k, cpu)[-1]

    def score(self, users: Indices, items: Indices, cpu: Cpu) -> Floats:
        return self._later_scores(self.stages[1:], users, items, self.stages[0].score(users, items, cpu), cpu)

    def rerank(self, users: Indices, candidates: Lists, k: int, cpu: Cpu) -> Lists:
        for stage, length in zip(self.stages, self._lengths(k), strict=True):
            candidates = stage.rerank(users, candidates, length, cpu)
        return candidates

    def rescore(self, users: Indices, items: Indices, earlier: Floats, cpu: Cpu) -> Floats:
        return self._later_scores(self.stages, users, items, earlier, cpu)

    @staticmethod
    def _later_scores(
        stages: tuple[Ranker, ...], users: Indices, items: Indices, scores: Floats, cpu: Cpu
    ) -> Floats:
        for stage in stages:
            scores = stage.rescore(users, items, scores, cpu)
        return scores
