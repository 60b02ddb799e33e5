"""Trains one stage in this process, with validation, early stopping and checkpoints."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cofitor import _native, arrays, seeds
from cofitor.arrays import Sparse
from cofitor.models.loop import Loop, Recipe, curve_of
from cofitor.models.run import Run
from cofitor.models.starting import negative_tickets
from cofitor.ranking.factors import Factors

VALIDATIONS = 25


class Training(Loop):
    """Trains the tables of `start` in place."""

    def __init__(self, records: Sparse, start: Factors, recipe: Recipe, run: Run) -> None:
        trainer = _native.Trainer(
            records,
            (start.users, start.items, start.factors),
            pairwise=recipe.pairwise,
            deterministic=run.deterministic,
            seed=int(seeds.generator(run.seed, f"{recipe.name} steps").integers(2**63)),
            tickets=negative_tickets(
                arrays.tally(records.items, len(start.items)), recipe.negative_popularity
            ),
            cpu=run.cpu,
        )
        super().__init__(trainer, len(records.items), recipe, run.progress)
        self.records, self.live, self.run = records, start, run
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

    def result(self, tables: Factors) -> Factors:
        """A ranker on these tables, which must not be trained further while it is in use."""
        done, trained = self.slices_done // self.trainer.slices_per_epoch, self.records.filled()
        self.recipe.check_tables(done - 1, tables.users, tables.items)
        curve = curve_of(self.steps[:done], self.losses[:done], self.ndcg[:done])
        return replace(tables, trained=None if trained.all() else trained, curve=curve)

    def _after_call(self) -> None:
        if self.run.checkpoint is not None:
            self.run.checkpoint.note(self.slices_done, finished=False)
