"""Trains each distinct stage once for a set of ratings."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cofitor import model_file
from cofitor.models.cascade import Staged
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.sgd import SgdModel
from cofitor.ranking.chain import Chain
from cofitor.ranking.ranker import Ranker
from cofitor.ratings import Ratings
from cofitor.recommending import Fitted


class Fits:
    """With a `folder`, the stages are kept there, so that they take little memory and outlive a crash."""

    def __init__(self, ratings: Ratings, run: Run, folder: Path | None = None) -> None:
        self.history, self.folder = ratings.as_history(), folder
        self.run = replace(run, record_curves=False)
        self.rankers: dict[str, Ranker] = {}
        self.steps = 0

    def model(self, model: Model) -> Model:
        """A fitted copy of `model`."""
        return model._with(Fitted(self.history, self.ranker(model)))

    def ranker(self, model: Model) -> Ranker:
        if isinstance(model, Staged):
            stages, keep = model._plan
            return Chain(tuple(map(self.ranker, stages)), keep)
        if not model_file.is_ours(model):
            # Its repr may not say all that sets it apart.
            return self._train(model)
        if not self._has(model):
            self._keep(model, self._train(model))
        return self.rankers[_key(model)]

    def prepare(self, stages: Iterable[Model]) -> None:
        """Train stages that differ only in their epochs as points on one run."""
        runs: dict[str, dict[int, SgdModel]] = {}
        for stage in stages:
            if (
                isinstance(stage, SgdModel)
                and model_file.is_ours(stage)
                and stage._is_prefix_of_longer_runs
                and not self._has(stage)
            ):
                runs.setdefault(_key(replace(stage, epochs=0)), {})[stage.epochs] = stage
        for points in runs.values():
            longest = points[max(points)]
            longest._check(self.history, self.run)
            training = longest._training(self.history, self.run)
            for epochs in training.pausing_at(sorted(points)):
                self._keep(points[epochs], training.result(training.live.copy()))
            self.steps += int(training.steps.sum())

    def _train(self, model: Model) -> Ranker:
        model._check(self.history, self.run)
        return model._train(self.history, self.run)

    def _path(self, model: Model) -> Path | None:
        return self.folder and self.folder / f"{_key(model)}.stage"

    def _has(self, model: Model) -> bool:
        if _key(model) not in self.rankers and (path := self._path(model)) and path.exists():
            self.rankers[_key(model)] = model_file.load_ranker(path, self.history)
        return _key(model) in self.rankers

    def _keep(self, model: Model, ranker: Ranker) -> None:
        if path := self._path(model):
            model_file.save_ranker(ranker, path)
            ranker = model_file.load_ranker(path, self.history)
        self.rankers[_key(model)] = ranker


def _key(model: Model) -> str:
    return hashlib.sha256(repr(model._with(None)).encode()).hexdigest()[:16]
