"""How a fit runs, as opposed to what it fits."""

from dataclasses import dataclass

from cofitor import checks
from cofitor.checkpoint import Checkpoint
from cofitor.cpu import Cpu
from cofitor.seeds import checked_seed
from cofitor.truth import Truth


@dataclass(frozen=True)
class Run:
    seed: int
    cpu: Cpu
    deterministic: bool
    progress: bool | None
    checkpoint: Checkpoint | None = None
    validation: Truth | None = None
    # Whether validation scores are measured for the learning curves, even where nothing depends on them.
    record_curves: bool = True

    @classmethod
    def of(
        cls, random_state: int | None, num_threads: int | None, deterministic: bool, progress: bool | None
    ) -> "Run":
        checks.choice("deterministic", deterministic, (True, False))
        checks.choice("progress", progress, (None, True, False))
        return cls(checked_seed(random_state), Cpu.choose(num_threads), deterministic, progress)
