"""The record of a stage's training."""

from dataclasses import dataclass
from typing import Any

from cofitor import plots
from cofitor.arrays import Doubles, Longs


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """How a stage's training went, as NumPy arrays with one entry for each epoch.

    Attributes:
        steps: The steps that were really applied.
        loss: The mean over those steps, without the regulariser.
        ndcg: NDCG@5 on the validation data, or NaN where it was not measured.
    """

    steps: Longs
    loss: Doubles
    ndcg: Doubles

    def plot(self) -> Any:
        """A Matplotlib figure of the loss and, if it was measured, the validation score."""
        return plots.by_epoch({"training loss": self.loss, "validation NDCG@5": self.ndcg})

    def __repr__(self) -> str:
        ends = f", loss {self.loss[0]:.4g} to {self.loss[-1]:.4g}" if len(self.loss) else ""
        return f"<Curve: {len(self.steps):,} epochs, {self.steps.sum():,} steps{ends}>"
