"""The one training loop. Native calls are short, so progress, Ctrl-C and checkpoints happen between them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cofitor import _native, arrays, seeds
from cofitor.arrays import Doubles, Floats, Indices, Longs
from cofitor.errors import DivergenceError
from cofitor.models.run import Run
from cofitor.progress import progress_bar
from cofitor.ranking.curve import Curve
from cofitor.ranking.factors import ITEM_BIAS, USER_BIAS, Factors, new_table

INITIAL_SPREAD = 0.005
SECONDS_PER_CALL = 0.03
# No sound model comes near this, and sums of such values' products still fit a float32.
LARGEST_VALUE = 1e12


@dataclass(frozen=True)
class Problem:
    """A stage's records as compressed rows, its starting biases, and the map from its dots to scores."""

    offsets: Longs
    items: Indices
    values: Floats
    pairwise: bool
    user_bias: Doubles
    item_bias: Doubles
    slope: float = 1.0
    intercept: float = 0.0


@dataclass(frozen=True)
class Recipe:
    name: str
    factors: int
    regularization: float
    epochs: int
    rate: Callable[[int], float]


class Training:
    def __init__(self, problem: Problem, recipe: Recipe, run: Run) -> None:
        self.problem, self.recipe, self.run = problem, recipe, run
        rng = seeds.generator(run.seed, recipe.name)
        self.trained = np.diff(problem.offsets) > 0
        self.users = _initial_table(problem.user_bias, USER_BIAS, recipe.factors, rng)
        self.items = _initial_table(problem.item_bias, ITEM_BIAS, recipe.factors, rng)
        # These rows get no step, so their random start would only add noise to the biases' order.
        self.users[~self.trained, _native.BIAS_COLUMNS :] = 0
        self.trainer = _native.Trainer(
            (problem.offsets, problem.items, problem.values),
            (self.users, self.items, recipe.factors),
            pairwise=problem.pairwise,
            deterministic=run.deterministic,
            seed=int(rng.integers(2**63)),
            cpu=run.cpu,
        )
        self.slices_done = 0
        # For each epoch, the steps really applied and their summed loss.
        self.steps, self.losses = np.zeros(recipe.epochs, np.int64), np.zeros(recipe.epochs)

    def finish(self) -> Factors:
        """Train to the last epoch."""
        per_epoch, checkpoint = self.trainer.slices_per_epoch, self.run.checkpoint
        if checkpoint is not None:
            self.slices_done = checkpoint.begin_stage(
                users=self.users, items=self.items, steps=self.steps, losses=self.losses
            )
        total, batch = self.recipe.epochs * per_epoch, 1

        def steps() -> int:
            return self.slices_done * len(self.problem.items) // per_epoch

        records = self.recipe.epochs * len(self.problem.items)
        with progress_bar(self.run.progress, self.recipe.name, records, "steps", steps()) as advance:
            while self.slices_done < total:
                started, before = time.perf_counter(), steps()
                self._run_slices(min(batch, total - self.slices_done))
                batch = 2 * batch if time.perf_counter() - started < SECONDS_PER_CALL else batch
                advance(steps() - before)
                if checkpoint is not None:
                    checkpoint.note(self.slices_done, finished=self.slices_done == total)
        for table in (self.users, self.items):
            if not all(np.abs(table[rows]).max() < LARGEST_VALUE for rows in _row_blocks(table)):
                raise self._diverged(self.recipe.epochs - 1)
        trained = None if self.trained.all() else self.trained
        problem, curve = (
            self.problem,
            Curve(
                self.steps.copy(), self.losses / np.maximum(self.steps, 1), np.full(len(self.steps), np.nan)
            ),
        )
        return Factors(
            self.users, self.items, self.recipe.factors, problem.slope, problem.intercept, trained, curve
        )

    def _run_slices(self, count: int) -> None:
        places = [divmod(self.slices_done + n, self.trainer.slices_per_epoch) for n in range(count)]
        slices = [(epoch, index, self.recipe.rate(epoch)) for epoch, index in places]
        for (epoch, _), (steps, loss) in zip(
            places, self.trainer.run(slices, self.recipe.regularization), strict=True
        ):
            if not math.isfinite(loss):
                raise self._diverged(epoch)
            self.steps[epoch] += steps
            self.losses[epoch] += loss
        self.slices_done += count

    def _diverged(self, epoch: int) -> DivergenceError:
        return DivergenceError(
            f"{self.recipe.name} diverged in epoch {epoch + 1} at learning rate {self.recipe.rate(epoch):g}; "
            "lower learning_rate"
        )


def _row_blocks(table: Floats) -> list[slice]:
    return list(arrays.blocks(len(table), arrays.BLOCK // table.shape[1]))


def _initial_table(biases: Doubles, bias_column: int, factors: int, rng: np.random.Generator) -> Floats:
    table = new_table(len(biases), factors, bias_column)
    table[:, bias_column] = biases
    for rows in _row_blocks(table):
        uniform = rng.random((rows.stop - rows.start, factors), np.float32)
        table[rows, _native.BIAS_COLUMNS : _native.BIAS_COLUMNS + factors] = (
            2 * uniform - 1
        ) * INITIAL_SPREAD
    return table
