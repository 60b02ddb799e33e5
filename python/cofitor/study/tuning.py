"""Chooses a model's settings by validation NDCG."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from cofitor import checks
from cofitor.errors import InputError
from cofitor.models.cascade import Staged
from cofitor.models.composite import unfitted
from cofitor.models.ease import EASE
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.ranking.chain import list_length
from cofitor.ranking.ranker import Lists
from cofitor.reading import as_ratings
from cofitor.recommending import checked_k
from cofitor.study.executor import executing
from cofitor.study.fits import Fits
from cofitor.study.timed_search import drawn_stages, timed_search
from cofitor.truth import Truth

PAPER_GRID: dict[str, Sequence[Any]] = {"regularization": (0.001, 0.01, 0.1), "epochs": (100, 500, 1000)}
EASE_GRID: dict[str, Sequence[Any]] = {"regularization": (10, 30, 100, 300, 1000, 3000)}
LENGTHS = (10, 5, 3, 2, 1)


@checks.public
def tune(
    model: Model,
    train: Any,
    valid: Any,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    list_lengths: bool = False,
    seconds: float | None = None,
    k: int = 5,
    random_state: int | None = 0,
    num_threads: int | None = None,
    deterministic: bool = False,
    progress: bool | None = None,
    ray: str | None = None,
) -> Model:
    """Return a copy of `model` with the settings that have the best NDCG on `valid`, fitted on `train`.

    Args:
        grid: The values to try for each setting, in every stage that has it. By default the paper's
            regularisations and epochs, or ridges for `EASE`. Every combination of stages is scored.
        list_lengths: Also choose a cascade's `keep`.
        seconds: Search with Optuna in place of a grid, and start no trial after this long.
        ray: The address of a Ray cluster that is to run the fits.
    """
    model, k = unfitted("model", model), checked_k(k)
    if seconds is not None and grid is not None:
        raise InputError("give grid= or seconds=, not both")
    run = Run.of(random_state, num_threads, deterministic, progress)
    train = as_ratings(train, num_threads)
    truth = Truth.of(train, as_ratings(valid, num_threads), run.cpu, "validation").require_users()
    seconds = None if seconds is None else checks.positive("seconds", seconds)
    keeps = _keeps(model, list_lengths)

    def draw(trial: Any) -> Model:
        stages = drawn_stages(trial, _stages_of(model))
        return _rebuilt(model, stages, keeps[trial.suggest_categorical("keep", range(len(keeps)))])

    with executing(ray, num_threads, progress) as executor:
        fits = Fits(train, replace(run, validation=truth), executor)
        if seconds is not None:
            return timed_search(draw, fits, k, seconds)
        return grid_search(model, fits, truth, k, grid, list_lengths)


def _stages_of(model: Model) -> tuple[Model, ...]:
    return model._plan[0] if isinstance(model, Staged) else (model,)


def _keeps(model: Model, list_lengths: bool) -> list[tuple[float, ...]]:
    own = model._plan[1] if isinstance(model, Staged) else ()
    return (
        list(dict.fromkeys([own, *combinations_with_replacement(LENGTHS, len(own))]))
        if list_lengths
        else [own]
    )


def _rebuilt(model: Model, stages: Sequence[Model], keep: tuple[float, ...]) -> Model:
    return model._with_stages(stages, keep) if isinstance(model, Staged) else stages[0]


def grid_search(
    model: Model,
    fits: Fits,
    truth: Truth,
    k: int,
    grid: Mapping[str, Sequence[Any]] | None = None,
    list_lengths: bool = False,
) -> Model:
    stages, cpu = _stages_of(model), fits.run.cpu
    known = {name for stage in stages for name in stage.settings}
    for name, values in (grid or {}).items():
        if name not in known or not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            hint = checks.suggestion(name, known - {name})
            raise InputError(f"grid[{name!r}] must list values for a setting of a stage{hint}")
    variants = [_variants(stage, grid) for stage in stages]
    fits.request(variant for options in variants for variant in options)
    rankers = [[fits.ranker(variant) for variant in options] for options in variants]

    def outcomes(
        chosen: tuple[Model, ...], lists: Lists | None, keep: tuple[float, ...]
    ) -> Iterator[tuple[float, tuple[Model, ...]]]:
        """Combinations that begin alike share those stages' lists."""
        depth = len(chosen)
        length = list_length(k, (*keep, 1)[depth])
        for variant, ranker in zip(variants[depth], rankers[depth], strict=True):
            narrowed = (
                truth.lists(ranker, length, cpu)[0]
                if lists is None
                else ranker.rerank(truth.users, lists, length, cpu)
            )
            if depth + 1 < len(stages):
                yield from outcomes((*chosen, variant), narrowed, keep)
            else:
                yield float(truth.ndcg_of(narrowed.items, k).mean()), (*chosen, variant)

    results = (
        (ndcg, chosen, keep)
        for keep in _keeps(model, list_lengths)
        for ndcg, chosen in outcomes((), None, keep)
    )
    return fits.model(_rebuilt(model, *max(results, key=lambda result: result[0])[1:]))


def grid_stages(model: Model) -> list[Model]:
    """Every stage that the default grid tries for `model`."""
    return [variant for stage in _stages_of(model) for variant in _variants(stage, None)]


def _variants(stage: Model, grid: Mapping[str, Sequence[Any]] | None) -> list[Model]:
    if grid is None:
        grid = EASE_GRID if isinstance(stage, EASE) else PAPER_GRID
    axes = {name: values for name, values in grid.items() if name in stage.settings}
    return (
        [stage.with_settings(**dict(zip(axes, values, strict=True))) for values in product(*axes.values())]
        if axes
        else [stage]
    )
