"""Searches for settings with Optuna, for a given time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from cofitor.cpu import Cpu
from cofitor.errors import DivergenceError
from cofitor.extras import require
from cofitor.models.ease import EASE
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.sgd import SgdModel
from cofitor.ranking.ranker import Ranker
from cofitor.ratings import Ratings
from cofitor.recommending import Fitted
from cofitor.study.executor import Task
from cofitor.study.fits import Fits

# The ends of each log-uniform range that a trial draws from.
RANGES = {
    SgdModel: {"regularization": (3e-4, 0.2), "learning_rate": (0.003, 0.3), "epochs": (10, 500)},
    EASE: {"regularization": (1.0, 1e4)},
}


def timed_search(draw: Callable[[Any], Model], fits: Fits, k: int, seconds: float) -> Model:
    """The best of the models that `draw` makes from Optuna's trials, fitted."""
    optuna, executor = require("optuna", "tune"), fits.executor
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler(seed=fits.run.seed % 2**32)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        running: dict[Task[tuple[float, Ranker | None]], tuple[Any, Model]] = {}
        best: tuple[float, Model] | None = None
        end, in_time = monotonic() + seconds, True
        while in_time or running:
            while in_time and len(running) < executor.slots:
                model = draw(trial := study.ask())
                running[executor.submit(_attempt, fits.shared, model, k, among=executor.slots)] = trial, model
            trial, model = running.pop(task := executor.first_finished(running))
            ndcg, ranker = task()
            study.tell(trial, ndcg)
            if ranker is not None and (best is None or ndcg > best[0]):
                best = ndcg, model._with(Fitted(fits.history, ranker))
            in_time = monotonic() < end
    finally:
        optuna.logging.set_verbosity(verbosity)
    if best is None:
        raise DivergenceError("no trial finished without diverging; give more seconds")
    return best[1]


def drawn_stages(trial: Any, stages: Sequence[Model]) -> list[Model]:
    ask = {int: trial.suggest_int, float: trial.suggest_float}

    def draw(at: int, stage: Model) -> Model:
        ranges = next((ranges for kind, ranges in RANGES.items() if isinstance(stage, kind)), {})
        drawn = {
            name: ask[type(low)](f"{at}.{name}", low, high, log=True) for name, (low, high) in ranges.items()
        }
        return stage.with_settings(**drawn) if drawn else stage

    return [draw(at, stage) for at, stage in enumerate(stages)]


def _attempt(shared: tuple[Ratings, Run], model: Model, k: int, cpu: Cpu) -> tuple[float, Ranker | None]:
    history, run = shared[0], replace(shared[1], cpu=cpu)
    assert run.validation is not None
    model._check(history, run)
    try:
        ranker = model._train(history, run)
    except DivergenceError:
        return 0.0, None
    return run.validation.ndcg(ranker, cpu, k), ranker
