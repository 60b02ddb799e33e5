"""How a fit runs, as opposed to what it fits."""

from dataclasses import dataclass

from cofitor.checkpoint import Checkpoint
from cofitor.cpu import Cpu
from cofitor.truth import Truth


@dataclass(frozen=True)
class Run:
    seed: int
    cpu: Cpu
    deterministic: bool
    progress: bool | None
    checkpoint: Checkpoint | None = None
    validation: Truth | None = None
