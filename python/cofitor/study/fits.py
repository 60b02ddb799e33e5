"""Trains each distinct stage once for a set of ratings."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cofitor import model_file
from cofitor.cpu import Cpu
from cofitor.models.cascade import assembled, trained_stages
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.sgd import SgdModel
from cofitor.ranking.ranker import Ranker
from cofitor.ratings import Ratings
from cofitor.recommending import Fitted
from cofitor.study.executor import Executor, Task


class Fits:
    """With a `folder`, the stages are kept there, so that they take little memory and outlive a crash."""

    def __init__(self, ratings: Ratings, run: Run, executor: Executor, folder: Path | None = None) -> None:
        self.history, self.executor, self.folder = ratings.as_history(), executor, folder
        validation = run.validation and replace(run.validation, history=self.history)
        self.run = replace(run, record_curves=False, validation=validation)
        self.rankers: dict[str, Ranker] = {}
        self.requested: dict[str, Task[dict[str, Ranker]]] = {}
        self.steps = 0

    @cached_property
    def shared(self) -> Any:
        """The history and the run, as the executor's tasks take them."""
        return self.executor.share((self.history, self.run))

    def request(self, models: Iterable[Model], splits: int = 1) -> None:
        """Submit the stages that these models lack. As many are wanted on each of `splits` splits."""
        runs: dict[str, dict[str, Model]] = {}
        for stage in (stage for model in models for stage in trained_stages(model)):
            if model_file.is_ours(stage) and _key(stage) not in self.requested and not self._has(stage):
                extendable = isinstance(stage, SgdModel) and stage._is_prefix_of_longer_runs
                run = _key(stage.with_settings(epochs=0) if extendable else stage)
                runs.setdefault(run, {})[_key(stage)] = stage
        for points in runs.values():
            next(iter(points.values()))._check(self.history, self.run)
        for points in runs.values():
            task = self.executor.submit(_train, self.shared, list(points.values()), among=splits * len(runs))
            self.requested |= dict.fromkeys(points, task)

    def model(self, model: Model) -> Model:
        """A fitted copy of `model`."""
        return model._with(Fitted(self.history, self.ranker(model)))

    def ranker(self, model: Model) -> Ranker:
        self.request([model])
        return assembled(model, map(self._stage, trained_stages(model)))

    def _stage(self, stage: Model) -> Ranker:
        if not model_file.is_ours(stage):
            # Its repr may not say all that sets it apart, and other machines may lack its code.
            stage._check(self.history, self.run)
            return stage._train(self.history, self.run)
        if task := self.requested.get(_key(stage)):
            rankers = task()
            curves = (getattr(ranker, "curve", None) for ranker in rankers.values())
            self.steps += max((int(curve.steps.sum()) for curve in curves if curve), default=0)
            for key, ranker in rankers.items():
                self._keep(key, ranker)
                del self.requested[key]
        return self.rankers[_key(stage)]

    def _path(self, key: str) -> Path | None:
        return self.folder and self.folder / f"{key}.stage"

    def _has(self, stage: Model) -> bool:
        key = _key(stage)
        if key not in self.rankers and (path := self._path(key)) and path.exists():
            self.rankers[key] = model_file.load_ranker(path, self.history)
        return key in self.rankers

    def _keep(self, key: str, ranker: Ranker) -> None:
        if path := self._path(key):
            model_file.save_ranker(ranker, path)
            ranker = model_file.load_ranker(path, self.history)
        self.rankers[key] = ranker


def _train(shared: tuple[Ratings, Run], points: list[Any], cpu: Cpu) -> dict[str, Ranker]:
    """One stage, or several that differ only in their epochs, as points on one run."""
    history, run = shared[0], replace(shared[1], cpu=cpu)
    if len(points) == 1:
        return {_key(points[0]): points[0]._train(history, run)}
    by_epochs = {stage.epochs: stage for stage in points}
    training = by_epochs[max(by_epochs)]._training(history, run)
    pauses: Iterator[int] = training.pausing_at(sorted(by_epochs))
    return {_key(by_epochs[epochs]): training.result(training.live.copy()) for epochs in pauses}


def _key(model: Model) -> str:
    return hashlib.sha256(repr(model._with(None)).encode()).hexdigest()[:16]
