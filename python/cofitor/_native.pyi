"""The Rust core. Users and items are dense indices; -1 fills the end of a short list."""

from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Indices: TypeAlias = NDArray[np.int32]
_Offsets: TypeAlias = NDArray[np.int64]
_Lists: TypeAlias = tuple[_Indices, _Floats]
_Tables: TypeAlias = tuple[_Floats, _Floats, int]  # users, items, factors
_Cpu: TypeAlias = tuple[str, int]  # back end, threads

BIAS_COLUMNS: int
MAX_FACTORS: int
MAX_ROWS: int
VERSION: str

def available_threads() -> int: ...
def backends() -> list[str]:
    """The instruction sets that this CPU can run, the fastest first."""

def row_stride(factors: int) -> int: ...
def crc32(bytes: NDArray[np.uint8], start: int) -> int: ...
def group_by_user(users: _Indices, items: _Indices, offsets: _Offsets, order: _Offsets, cpu: _Cpu) -> None:
    """Fill `order` with the rows sorted by user, item and row, and `offsets` with each user's start."""

def apply_steps(
    steps: _Indices,
    tables: _Tables,
    *,
    pairwise: bool,
    learning_rate: float,
    regularization: float,
    backend: str,
) -> float:
    """Apply rows of (user, item, negative, bits of a float32 value) in order; return the summed loss."""

@final
class Trainer:
    """Trains `tables` in place on records given as (offsets, items, values)."""

    def __new__(
        cls,
        records: tuple[_Offsets, _Indices, _Floats],
        tables: _Tables,
        *,
        pairwise: bool,
        deterministic: bool,
        seed: int,
        cpu: _Cpu,
    ) -> Trainer: ...
    @property
    def slices_per_epoch(self) -> int: ...
    def run(self, slices: list[tuple[int, int, float]], regularization: float) -> list[tuple[int, float]]:
        """Train on each (epoch, slice, learning rate); return the steps and summed loss of each."""

    def steps(self, epoch: int, index: int) -> _Indices:
        """The steps that `run` applies for a slice, as `apply_steps` takes them."""

@final
class Screen:
    """An 8-bit copy of a model's items that bounds their scores."""

@final
class Scorer:
    def __new__(
        cls, users: _Floats, items: _Floats, factors: int, slope: float, intercept: float
    ) -> Scorer: ...
    def screen(self, cpu: _Cpu) -> Screen: ...
    def top_n(
        self,
        screen: Screen,
        users: _Indices,
        hidden: tuple[_Offsets, _Indices],
        allowed: _Indices | None,
        denied: _Indices | None,
        width: int,
        cpu: _Cpu,
    ) -> _Lists: ...
    def rerank(
        self, users: _Indices, candidates: _Lists, trained: NDArray[np.uint8] | None, width: int, cpu: _Cpu
    ) -> _Lists: ...
