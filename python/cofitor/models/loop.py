"""The one training loop. Its calls are short, so progress, Ctrl-C and checkpoints happen between them."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cofitor import arrays
from cofitor.arrays import Doubles, Floats, Longs
from cofitor.errors import DivergenceError
from cofitor.progress import progress_bar
from cofitor.ranking.curve import Curve

# No sound model comes near this, and sums of such values' products still fit a float32.
LARGEST_VALUE = 1e12
# Steps at a lower rate are lost in float32's rounding, so they are not taken.
NEGLIGIBLE_RATE = 1e-12


@dataclass(frozen=True)
class Recipe:
    name: str
    pairwise: bool
    regularization: float
    epochs: int
    rate: Callable[[int], float]
    negative_popularity: float = 0.0
    patience: int | None = None

    def diverged(self, epoch: int) -> DivergenceError:
        return DivergenceError(
            f"{self.name} diverged in epoch {epoch + 1} at learning rate {self.rate(epoch):g}; "
            "lower learning_rate"
        )

    def check_tables(self, epoch: int, *tables: Floats) -> None:
        for table in tables:
            if not all(np.abs(table[rows]).max() < LARGEST_VALUE for rows in arrays.table_blocks(table)):
                raise self.diverged(epoch)


class Trainer(Protocol):
    """`_native.Trainer`, or a cluster's workers."""

    @property
    def slices_per_epoch(self) -> int: ...

    def run(self, slices: list[tuple[int, int, float]], regularization: float) -> list[tuple[int, float]]: ...


class Loop:
    """Takes a trainer through the epochs of a recipe, each of `size` steps."""

    seconds_per_call = 0.03

    def __init__(self, trainer: Trainer, size: int, recipe: Recipe, progress: bool | None) -> None:
        self.trainer, self.size, self.recipe, self.progress = trainer, size, recipe, progress
        self.slices_done = 0
        # For each epoch: the steps really applied, and their summed loss.
        self.steps, self.losses = np.zeros(recipe.epochs, np.int64), np.zeros(recipe.epochs)

    def pausing_at(self, epochs: Sequence[int]) -> Iterator[int]:
        """Train, and yield when each of these counts of epochs is done."""
        per_epoch, batch = self.trainer.slices_per_epoch, 1

        def steps() -> int:
            return self.slices_done * self.size // per_epoch

        with progress_bar(
            self.progress, self.recipe.name, epochs[-1] * self.size, "steps", steps()
        ) as advance:
            for epoch in epochs:
                while (left := epoch * per_epoch - self.slices_done) > 0:
                    started, before = time.perf_counter(), steps()
                    self._run_slices(min(batch, left))
                    if time.perf_counter() - started < self.seconds_per_call and batch < left:
                        batch *= 2
                    advance(steps() - before)
                    self._after_call()
                if left == 0:
                    yield epoch

    def _after_call(self) -> None:
        """The place for a checkpoint."""

    def _run_slices(self, count: int) -> None:
        places = [divmod(self.slices_done + n, self.trainer.slices_per_epoch) for n in range(count)]
        places = [(epoch, index) for epoch, index in places if self.recipe.rate(epoch) > NEGLIGIBLE_RATE]
        slices = [(epoch, index, self.recipe.rate(epoch)) for epoch, index in places]
        results = self.trainer.run(slices, self.recipe.regularization)
        for (epoch, _), (steps, loss) in zip(places, results, strict=True):
            if not math.isfinite(loss):
                raise self.recipe.diverged(epoch)
            self.steps[epoch] += steps
            self.losses[epoch] += loss
        self.slices_done += count


def curve_of(steps: Longs, losses: Doubles, ndcg: Doubles | None = None) -> Curve:
    ndcg = np.full(len(steps), np.nan) if ndcg is None else ndcg.copy()
    return Curve(steps.copy(), losses / np.where(steps > 0, steps, np.nan), ndcg)
