"""Stages in sequence, and the named methods that are presets of it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cofitor import checks
from cofitor.changes import Change
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.models.composite import Composite, checked_stages, unfitted
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.sgd import BPR, PMF, WeightedBPR
from cofitor.ranking.chain import MAX_KEEP, Chain
from cofitor.ranking.ranker import Ranker
from cofitor.ratings import Ratings


@dataclass(frozen=True, eq=False, repr=False)
class Staged(Composite):
    """Stages train independently, and only lists pass between them."""

    @property
    @abstractmethod
    def _plan(self) -> tuple[tuple[Model, ...], tuple[float, ...]]:
        """The stages, and the list's length after each but the last."""

    @abstractmethod
    def _with_stages(self, stages: Sequence[Model], keep: tuple[float, ...]) -> Model: ...

    @property
    def _stages(self) -> tuple[Model, ...]:
        return self._plan[0]

    def _check(self, ratings: Ratings, run: Run) -> None:
        for stage in self._plan[0]:
            stage._check(ratings, run)

    def _train(self, ratings: Ratings, run: Run) -> Chain:
        stages, keep = self._plan
        return Chain(tuple(stage._train(ratings, run) for stage in stages), keep)

    def _fold_in(self, ranker: Chain, newcomers: Ratings, history: Ratings, cpu: Cpu) -> Chain:
        return Chain(
            tuple(stage._fold_in(part, newcomers, history, cpu) for stage, part in self._pairs(ranker)),
            ranker.keep,
        )

    def _update(self, ranker: Chain, change: Change, run: Run) -> Chain:
        return Chain(
            tuple(stage._update(part, change, run) for stage, part in self._pairs(ranker)), ranker.keep
        )


@dataclass(frozen=True, eq=False, repr=False)
class Cascade(Staged):
    """The first stage picks from all unrated items, and each later one re-ranks and cuts that list.

    `keep` is the list's length after each stage but the last, as multiples of k. By default it is
    (3,) for two stages, (3, 2) for three, and so on. The stages given are used as settings only.
    """

    stages: Sequence[Model]
    keep: Sequence[float] | None = None

    def __post_init__(self) -> None:
        stages = checked_stages(self.stages)
        self._set(stages=stages, keep=_checked_keep(self.keep, len(stages)))

    @property
    def _plan(self) -> tuple[tuple[Model, ...], tuple[float, ...]]:
        return tuple(self.stages), tuple(self.keep or ())

    def _with_stages(self, stages: Sequence[Model], keep: tuple[float, ...]) -> Model:
        return Cascade(stages, keep)


@dataclass(frozen=True, eq=False, repr=False)
class Preset(Staged):
    """A cascade whose stages are named fields, any of which but the first may be `None`."""

    keep: Sequence[float] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        stages = {name: stage for name, stage in self.settings.items() if name != "keep"}
        self._set(
            **{
                name: unfitted(name, stage)
                for name, stage in stages.items()
                if stage is not None or name == "examine"
            }
        )
        self._set(keep=_checked_keep(self.keep, len(self._plan[0])))

    @property
    def _plan(self) -> tuple[tuple[Model, ...], tuple[float, ...]]:
        return tuple(value for value in self.settings.values() if isinstance(value, Model)), tuple(
            self.keep or ()
        )

    def _with_stages(self, stages: Sequence[Model], keep: tuple[float, ...]) -> Model:
        names = [name for name, value in self.settings.items() if isinstance(value, Model)]
        return self.with_settings(keep=keep, **dict(zip(names, stages, strict=True)))


@dataclass(frozen=True, eq=False, repr=False)
class CoFiToR(Preset):
    """The paper's method: examine keeps 3k items, score 2k, and purchase k.

    Each stage may be any model, and `score=None` gives CoFiToR(E,P). `keep` is as in `Cascade`.
    """

    examine: Model = field(default_factory=WeightedBPR)
    score: Model | None = field(default_factory=PMF)
    purchase: Model | None = field(default_factory=BPR)


@dataclass(frozen=True, eq=False, repr=False)
class ToR(Preset):
    """Transfer to Rank: unweighted BPR on every examined pair keeps 3k items, and PMF keeps k."""

    examine: Model = field(default_factory=lambda: BPR(positives="examined"))
    score: Model | None = field(default_factory=PMF)


def trained_stages(model: Model) -> list[Model]:
    """The models that train on their own for `model`: itself, or the stages of cascades at any depth."""
    if isinstance(model, Staged):
        return [inner for stage in model._stages for inner in trained_stages(stage)]
    return [model]


def assembled(model: Model, rankers: Iterator[Ranker]) -> Ranker:
    """The model's ranker, from one for each of its `trained_stages`."""
    if isinstance(model, Staged):
        return Chain(tuple(assembled(stage, rankers) for stage in model._stages), model._plan[1])
    return next(rankers)


def _checked_keep(keep: object, stages: int) -> tuple[float, ...]:
    if keep is None:
        return (3,) if stages == 2 else tuple(range(stages, 1, -1))
    if not isinstance(keep, list | tuple) or len(keep) != stages - 1:
        raise InputError(
            f"keep must hold {stages - 1} multiples of k, one for each stage but the last, not {keep!r}"
        )
    multiples = [checks.number("each entry of keep", multiple, 1, MAX_KEEP) for multiple in keep]
    if multiples != sorted(multiples, reverse=True):
        raise InputError(f"keep must not rise from stage to stage, as {keep!r} does")
    return tuple(int(multiple) if multiple.is_integer() else multiple for multiple in multiples)
