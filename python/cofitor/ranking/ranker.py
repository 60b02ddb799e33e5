"""The interface that every fitted model has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar

from cofitor import _native
from cofitor.arrays import Floats, Indices, Longs
from cofitor.cpu import Cpu

NO_ITEM = -1
T = TypeVar("T")


class Lists(NamedTuple):
    """A row for each user, best first. `NO_ITEM` fills the end of a short list."""

    items: Indices
    scores: Floats


def best_of(items: Indices, scores: Floats, k: int, cpu: Cpu) -> Lists:
    """Each row's best `k`. Ties keep their order, and `NO_ITEM` goes last."""
    return Lists(*_native.best_of(items, scores, min(k, items.shape[1]), cpu.for_work(items.size * 1e-8)))


class Eligible(NamedTuple):
    """Which items may be listed."""

    hidden: tuple[Longs, Indices]  # each user's own, as compressed rows
    allowed: Indices | None
    denied: Indices | None
    most: int  # no list can be longer


class Ranker(ABC):
    """Subclasses are frozen dataclasses, and their fields are what a model file holds."""

    @abstractmethod
    def top(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> Lists:
        """Each user's best `k` eligible items."""

    @abstractmethod
    def score(self, users: Indices, items: Indices, cpu: Cpu) -> Floats:
        """The score of each item in each user's row of `items`; NaN for `NO_ITEM`."""

    def rerank(self, users: Indices, candidates: Lists, k: int, cpu: Cpu) -> Lists:
        """The best `k` of each user's list. Ties keep their order."""
        return best_of(candidates.items, self.score(users, candidates.items, cpu), k, cpu)

    def rescore(self, users: Indices, items: Indices, earlier: Floats, cpu: Cpu) -> Floats:
        """The scores that `rerank` gives to items that come with `earlier` ones."""
        return self.score(users, items, cpu)

    @property
    @abstractmethod
    def seconds_per_user(self) -> float:
        """Roughly what `top` costs on one thread, for sizing batches."""

    def validate(self, users: int, items: int) -> None:
        """Raise `ValueError` unless the fields, which came from a file, suit these counts."""
        raise ValueError("no file holds this kind of ranker")

    @property
    def parts(self) -> tuple["Ranker", ...]:
        """The rankers that this one is made of, or else itself."""
        return (self,)

    def trace(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> list[Lists]:
        """The lists after each stage; the last is that of `top`."""
        return [self.top(users, eligible, k, cpu)]

    def remembered(self, name: str, make: Callable[[], T]) -> T:
        """Something that follows from the fit, made when it is first needed."""
        if name not in vars(self):
            vars(self)[name] = make()
        value: T = vars(self)[name]
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out cached native objects, which are rebuilt on first use.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]
