"""The record of a stage's training."""

from dataclasses import dataclass
from typing import Any

from cofitor import plots
from cofitor.arrays import Doubles, Longs


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """One entry for each epoch."""

    steps: Longs  # really applied
    loss: Doubles  # the mean over those steps, without the regulariser
    ndcg: Doubles  # NDCG@5 on the validation data, or NaN where it was not measured

    def plot(self) -> Any:
        """A Matplotlib figure of the loss and, if it was measured, the validation score."""
        return plots.by_epoch({"training loss": self.loss, "validation NDCG@5": self.ndcg})

    def __repr__(self) -> str:
        ends = f", loss {self.loss[0]:.4g} to {self.loss[-1]:.4g}" if len(self.loss) else ""
        return f"<Curve: {len(self.steps):,} epochs, {self.steps.sum():,} steps{ends}>"
