"""The Rust core. Users and items are dense indices; -1 fills the end of a short list."""

from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Indices: TypeAlias = NDArray[np.int32]
_Offsets: TypeAlias = NDArray[np.int64]
_Lists: TypeAlias = tuple[_Indices, _Floats]
_Tables: TypeAlias = tuple[_Floats, _Floats, int]  # users, items, factors
_Rows: TypeAlias = tuple[_Offsets, _Indices]
_Sparse: TypeAlias = tuple[_Offsets, _Indices, _Floats]
_Eligible: TypeAlias = tuple[_Rows, _Indices | None, _Indices | None, int]
# Scores by stage, user and place; the same for the users' wide lists; and the users' traits.
_Opinions: TypeAlias = tuple[_Floats, _Floats, _Floats]
_Cpu: TypeAlias = tuple[str, int]  # back end, threads

BIAS_COLUMNS: int
BLEND_FEATURES: int
BLEND_TRAITS: int
MAX_FACTORS: int
MAX_ROWS: int
VERSION: str

def available_threads() -> int: ...
def backends() -> list[str]:
    """The instruction sets that this CPU can run, the fastest first."""

def row_stride(factors: int) -> int: ...
def contains(rows: _Rows, chosen: _Indices, lists: _Rows, item_count: int) -> NDArray[np.bool_]:
    """For each entry of each list, whether the row that is `chosen` for that list holds it too."""

def split_by_group(
    records: _Sparse, places: _Indices, offsets: _Offsets, rows: _Indices, values: _Floats, cpu: _Cpu
) -> None:
    """Fill one sparse matrix for each row of `offsets`. `places` holds each item's group and row."""

def crc32(bytes: NDArray[np.uint8], start: int) -> int: ...
def crc32_of_each(offsets: _Indices, bytes: NDArray[np.uint8]) -> NDArray[np.uint32]: ...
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
    """Trains `tables` in place on records given as (offsets, items, values).

    Negatives are drawn in step with the items' `tickets`.
    """

    def __new__(
        cls,
        records: _Sparse,
        tables: _Tables,
        *,
        pairwise: bool,
        deterministic: bool,
        seed: int,
        tickets: NDArray[np.uint16],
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
        eligible: _Eligible,
        width: int,
        cpu: _Cpu,
    ) -> _Lists: ...
    def score_lists(self, users: _Indices, items: _Indices, cpu: _Cpu) -> _Floats: ...
    def rerank(
        self, users: _Indices, candidates: _Lists, trained: NDArray[np.uint8] | None, width: int, cpu: _Cpu
    ) -> _Lists: ...

@final
class Product:
    """Rows of `left × right`, with `prior` added to each; `order` lists the columns by falling prior."""

    def __new__(cls, left: _Sparse, right: _Sparse, prior: _Floats, order: _Indices) -> Product: ...
    def dense(self, first: int, out: _Floats, cpu: _Cpu) -> None: ...
    def top_n(self, rows: _Indices, eligible: _Eligible, width: int, cpu: _Cpu) -> _Lists: ...
    def score_lists(self, rows: _Indices, items: _Indices, cpu: _Cpu) -> _Floats: ...

def best_of(items: _Indices, scores: _Floats, width: int, cpu: _Cpu) -> _Lists: ...
def blend(opinions: _Opinions, weights: _Floats, cpu: _Cpu) -> _Floats:
    """The weighted sum of the features, by user and place."""

def blend_features(opinions: _Opinions, cpu: _Cpu) -> _Floats:
    """By each stage's features in turn, then user and place."""

def sweep(matrix: _Floats, start: int, stop: int, cpu: _Cpu) -> bool:
    """One part of inverting a symmetric matrix; false if it is not positive definite."""

def fold_in(
    records: _Sparse,
    users: _Floats,
    items: _Floats,
    factors: int,
    negatives: _Indices | None,
    *,
    learning_rate: float,
    regularization: float,
    least_steps: int,
    least_epochs: int,
    cpu: _Cpu,
) -> None:
    """Train the rows of `users` against fixed items: pairwise if there are `negatives`, else pointwise."""
