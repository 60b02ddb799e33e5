"""Array types, and operations on long arrays that take little extra memory."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cofitor import _native
from cofitor.cpu import Cpu

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int32]
Longs: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

# Small enough that temporaries do not count and Ctrl-C is heard between blocks.
BLOCK = 1 << 20
SHORT = 1 << 12


def blocks(length: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def table_blocks(table: NDArray[Any]) -> Iterator[slice]:
    return blocks(len(table), BLOCK // table.shape[1])


def tally(indices: Indices, size: int, weights: NDArray[Any] | None = None) -> Doubles:
    """How often each index occurs, or the sum of its weights."""
    total = np.zeros(size)
    for block in blocks(len(indices), max(BLOCK, size)):
        total += np.bincount(indices[block], None if weights is None else weights[block], size)
    return total


def row_blocks(offsets: Longs, size: int = BLOCK) -> Iterator[tuple[slice, slice]]:
    """Runs of whole rows that hold about `size` entries: (the rows, their entries)."""
    cuts = np.unique(np.r_[0, np.searchsorted(offsets, np.arange(size, offsets[-1], size)), len(offsets) - 1])
    for first, last in pairwise(cuts):
        yield slice(first, last), slice(offsets[first], offsets[last])


def row_sums(offsets: Longs, values: NDArray[Any]) -> Doubles:
    """The sum of each row, where row r is `values[offsets[r] : offsets[r + 1]]`."""
    if len(offsets) == 2:
        return values.sum(dtype=np.float64, keepdims=True)  # type: ignore[no-any-return]
    sums = np.zeros(len(offsets) - 1)
    for rows, entries in row_blocks(offsets):
        starts = offsets[rows] - entries.start
        filled = np.diff(starts, append=entries.stop - entries.start) > 0
        sums[rows][filled] = np.add.reduceat(values[entries], starts[filled], dtype=np.float64)
    return sums


def row_of_entries(offsets: Longs) -> Indices:
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def offsets_of(lengths: NDArray[Any]) -> Longs:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(dtype=np.int64, out=offsets[1:])
    return offsets


def entries_of(offsets: Longs, rows: NDArray[Any]) -> tuple[Longs, Longs]:
    """These rows' offsets if they stood alone in this order, and where their entries are."""
    own = offsets_of(lengths := offsets[rows + 1] - offsets[rows])
    return own, np.repeat(offsets[rows] - own[:-1], lengths) + np.arange(own[-1])


def take(values: NDArray[Any], where: NDArray[Any], cpu: Cpu | None = None) -> NDArray[Any]:
    """`values[where]`, for indices or a mask."""
    if cpu is not None and where.dtype != bool and len(where) > BLOCK:
        taken = np.empty(len(where), values.dtype)
        list(cpu.map(lambda part: values.take(where[part], out=taken[part], mode="clip"), blocks(len(where))))
        return taken
    masked = where.dtype == bool
    result = np.empty(np.count_nonzero(where) if masked else len(where), values.dtype)
    filled = 0
    for block in blocks(len(where)):
        part = values[block].compress(where[block]) if masked else values.take(where[block])
        result[filled : filled + len(part)] = part
        filled += len(part)
    return result


def pair_keys(users: Indices, items: Indices) -> Longs:
    """One number for each pair, which is negative if either index is."""
    return users.astype(np.int64) << 32 | items


def grouped(rows: Indices, columns: Indices, row_count: int, cpu: Cpu) -> tuple[Longs, Longs]:
    """Where each row starts once entries are sorted by row and column, and the order that sorts them."""
    offsets, order = np.empty(row_count + 1, np.int64), np.empty(len(rows), np.int64)
    _native.group_by_user(rows, columns, offsets, order, cpu.for_work(len(rows) * 1e-8))
    return offsets, order


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    offsets: Longs
    items: Indices
    values: Floats

    @classmethod
    def from_entries(
        cls, rows: Indices, columns: Indices, values: Floats, row_count: int, cpu: Cpu
    ) -> "Sparse":
        offsets, order = grouped(rows, columns, row_count, cpu)
        return cls(offsets, take(columns, order), take(values, order))

    def filled(self) -> Flags:
        """Which rows have an entry."""
        return self.offsets[1:] > self.offsets[:-1]

    def select(self, keep: Flags) -> "Sparse":
        if keep.all():
            return self
        if len(keep) < SHORT:
            return Sparse(offsets_of(keep)[self.offsets], self.items[keep], self.values[keep])
        return Sparse(
            offsets_of(row_sums(self.offsets, keep)), take(self.items, keep), take(self.values, keep)
        )

    def rows(self, rows: NDArray[Any]) -> "Sparse":
        """These rows, in this order."""
        offsets, entries = entries_of(self.offsets, rows)
        return Sparse(offsets, self.items[entries], self.values[entries])

    def transposed(self, columns: int, cpu: Cpu) -> "Sparse":
        return Sparse.from_entries(self.items, row_of_entries(self.offsets), self.values, columns, cpu)


def expect(array: object, dtype: type, *shape: int) -> None:
    """Check an array that came from a file."""
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.shape != shape:
        raise ValueError(f"an array is not of type {dtype.__name__} and shape {shape}")


def expect_rows(offsets: Longs, indices: Indices, rows: int, columns: int) -> None:
    """Check compressed rows that came from a file."""
    expect(offsets, np.int64, rows + 1)
    expect(indices, np.int32, int(offsets[-1]))
    in_range = indices.view(np.uint32).max(initial=0) < columns
    if not rows or offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any() or not in_range:
        raise ValueError("compressed rows are out of order or out of range")
