"""The one training loop. Native calls are short, so progress, Ctrl-C and checkpoints happen between them."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cofitor import _native, arrays, seeds
from cofitor.arrays import Doubles, Floats, Sparse
from cofitor.errors import DivergenceError
from cofitor.models.run import Run
from cofitor.progress import progress_bar
from cofitor.ranking.curve import Curve
from cofitor.ranking.factors import ITEM_BIAS, USER_BIAS, Factors, new_table

INITIAL_SPREAD = 0.005
SECONDS_PER_CALL = 0.03
VALIDATIONS = 25
TICKETS_PER_ITEM = 4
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


def starting_point(
    records: Sparse, user_bias: Doubles, item_bias: Doubles, factors: int, rng: np.random.Generator
) -> Factors:
    users, items = (
        _random_table(*side, factors, rng) for side in ((user_bias, USER_BIAS), (item_bias, ITEM_BIAS))
    )
    # These rows get no step, so their random start would only add noise to the biases' order.
    users[np.diff(records.offsets) == 0, _native.BIAS_COLUMNS :] = 0
    return Factors(users, items, factors)


def negative_tickets(records: Sparse, items: int, popularity: float) -> NDArray[np.uint16]:
    """How many times each item stands among the candidates for a negative; 0 if it has no record."""
    counts = arrays.tally(records.items, items)
    weights = (counts > 0) * counts**popularity
    if popularity and weights.any():
        weights = np.clip(
            np.round(TICKETS_PER_ITEM * weights / weights[counts > 0].mean()), counts > 0, 2**16 - 1
        )
    return weights.astype(np.uint16)


class Training:
    """Trains the tables of `start` in place."""

    def __init__(self, records: Sparse, start: Factors, recipe: Recipe, run: Run) -> None:
        self.records, self.live, self.recipe, self.run = records, start, recipe, run
        self.trainer = _native.Trainer(
            records,
            (start.users, start.items, start.factors),
            pairwise=recipe.pairwise,
            deterministic=run.deterministic,
            seed=int(seeds.generator(run.seed, f"{recipe.name} steps").integers(2**63)),
            tickets=negative_tickets(records, len(start.items), recipe.negative_popularity),
            cpu=run.cpu,
        )
        self.slices_done = 0
        # For each epoch: the steps really applied, their summed loss, and the validation score.
        self.steps, self.losses = np.zeros(recipe.epochs, np.int64), np.zeros(recipe.epochs)
        self.ndcg = np.full(recipe.epochs, np.nan)
        self.best = start.copy() if recipe.patience is not None else start
        if run.checkpoint is not None:
            state: dict[str, NDArray[Any]] = {
                "users": start.users,
                "items": start.items,
                "steps": self.steps,
                "losses": self.losses,
                "ndcg": self.ndcg,
            }
            self.slices_done = run.checkpoint.begin_stage(
                state | {"best_users": self.best.users, "best_items": self.best.items}
            )

    def finish(self) -> Factors:
        """Train to the last epoch, or until validation has not improved for `patience` epochs."""
        epochs, patience, validation = self.recipe.epochs, self.recipe.patience, self.run.validation
        validation = validation if self.run.record_curves or patience is not None else None
        gap = max(1, min(epochs // VALIDATIONS, (patience or epochs) // 3))
        for epoch in self.pausing_at([*range(gap, epochs, gap), epochs] if validation else [epochs]):
            if validation is None or epoch == 0:
                continue
            self.ndcg[epoch - 1] = validation.ndcg(self.result(self.live), self.run.cpu)
            best_epoch = int(np.nanargmax(self.ndcg)) + 1
            if patience is not None and best_epoch == epoch:
                self.best.users[:], self.best.items[:] = self.live.users, self.live.items
            if patience is not None and epoch - best_epoch >= patience:
                break
        if self.run.checkpoint is not None:
            self.run.checkpoint.note(self.slices_done, finished=True)
        return self.result(self.best)

    def pausing_at(self, epochs: Sequence[int]) -> Iterator[int]:
        """Train, and yield when each of these counts of epochs is done."""
        per_epoch, size, batch = self.trainer.slices_per_epoch, len(self.records.items), 1

        def steps() -> int:
            return self.slices_done * size // per_epoch

        with progress_bar(
            self.run.progress, self.recipe.name, epochs[-1] * size, "steps", steps()
        ) as advance:
            for epoch in epochs:
                while (left := epoch * per_epoch - self.slices_done) > 0:
                    started, before = time.perf_counter(), steps()
                    self._run_slices(min(batch, left))
                    if time.perf_counter() - started < SECONDS_PER_CALL and batch < left:
                        batch *= 2
                    advance(steps() - before)
                    if self.run.checkpoint is not None:
                        self.run.checkpoint.note(self.slices_done, finished=False)
                if left == 0:
                    yield epoch

    def result(self, tables: Factors) -> Factors:
        """A ranker on these tables, which must not be trained further while it is in use."""
        done = self.slices_done // self.trainer.slices_per_epoch
        for table in (tables.users, tables.items):
            if not all(np.abs(table[rows]).max() < LARGEST_VALUE for rows in _row_blocks(table)):
                raise self._diverged(done - 1)
        trained, steps = np.diff(self.records.offsets) > 0, self.steps[:done].copy()
        curve = Curve(steps, self.losses[:done] / np.where(steps > 0, steps, np.nan), self.ndcg[:done].copy())
        return replace(tables, trained=None if trained.all() else trained, curve=curve)

    def _run_slices(self, count: int) -> None:
        places = [divmod(self.slices_done + n, self.trainer.slices_per_epoch) for n in range(count)]
        places = [(epoch, index) for epoch, index in places if self.recipe.rate(epoch) > NEGLIGIBLE_RATE]
        slices = [(epoch, index, self.recipe.rate(epoch)) for epoch, index in places]
        results = self.trainer.run(slices, self.recipe.regularization)
        for (epoch, _), (steps, loss) in zip(places, results, strict=True):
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


def _row_blocks(table: Floats) -> Iterator[slice]:
    return arrays.blocks(len(table), arrays.BLOCK // table.shape[1])


def _random_table(biases: Doubles, bias_column: int, factors: int, rng: np.random.Generator) -> Floats:
    table = new_table(len(biases), factors, bias_column)
    table[:, bias_column] = biases
    columns = slice(_native.BIAS_COLUMNS, _native.BIAS_COLUMNS + factors)
    for rows in _row_blocks(table):
        table[rows, columns] = (
            2 * rng.random((rows.stop - rows.start, factors), np.float32) - 1
        ) * INITIAL_SPREAD
    return table
